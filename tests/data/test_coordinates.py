import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skbio.stats import composition

import biomezoo as bz
from biomezoo.data.taxa.coordinates import contrasts, proportions

log_abundances = st.lists(st.floats(-8, 8), min_size=2, max_size=9).map(np.array)


def names(values):
    return [f"t{i}" for i in range(len(values))]


@given(log_abundances, st.data())
def test_coordinates_equal_scikit_bio(logs, data):
    shares, taxa = proportions(logs), names(logs)
    reference = data.draw(st.integers(0, len(logs) - 1))
    alr = contrasts("alr", taxa, reference=taxa[reference])
    np.testing.assert_allclose(shares, composition.closure(np.exp(logs)))
    np.testing.assert_allclose(contrasts("clr", taxa) @ logs, composition.clr(shares), atol=1e-9)
    np.testing.assert_allclose(alr @ logs, composition.alr(shares, reference), atol=1e-9)
    np.testing.assert_allclose(contrasts("ilr", taxa) @ logs, composition.ilr(shares), atol=1e-9)


def test_iqlr_divides_by_the_taxa_of_middling_variance():
    variances = np.array([9, 1, 2, 3, 4, 5, 6, 7, 8.0])
    logs = np.random.default_rng(0).normal(size=9)
    weights = contrasts("iqlr", names(logs), clr_variances=variances)
    np.testing.assert_allclose(weights @ logs, logs - logs[3:8].mean())


def test_contrasts_must_sum_to_zero():
    with pytest.raises(bz.InputError, match="sum to zero"):
        contrasts(pd.DataFrame({"a": [1], "b": [1]}), ["a", "b", "c"])
