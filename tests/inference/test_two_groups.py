"""The two-group model, and the rule that selects by it."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from biomezoo.inference.summary.selection import with_errors, with_selection
from biomezoo.inference.summary.two_groups import (
    Signs,
    sign_probabilities,
    sparse_draws,
    without_prior,
)


def selected(estimates, sds):
    table = with_errors(pd.DataFrame({"mean": estimates}), estimates, sds)
    return with_selection(table, 0.1)["selected"].to_numpy()


def test_the_false_share_is_held_and_noise_is_left_alone():
    generator, shares, found, alarms = np.random.default_rng(0), [], [], 0
    for _ in range(200):
        sds = generator.uniform(0.2, 0.6, 60)
        truth = generator.normal(0, 1.5, 60) * (generator.random(60) < 0.25)
        estimates = generator.normal(truth, sds)
        chosen = selected(estimates, sds)
        shares.append(np.sum(chosen & ~(truth * estimates > 0)) / max(chosen.sum(), 1))
        found.extend(chosen[np.abs(truth) > 4 * sds])
        alarms += selected(estimates - truth, sds).any()
    assert 0.04 < np.mean(shares) < 0.1
    assert np.mean(found) > 0.95
    assert alarms <= 20


@given(st.integers(0, 2**32 - 1), st.integers(1, 40), st.sampled_from([1e-9, 1, 1e9]))
def test_probabilities_ignore_order_and_units_and_follow_the_sign(seed, rows, unit):
    generator = np.random.default_rng(seed)
    sds, order = generator.lognormal(size=rows), generator.permutation(rows)
    estimates = sds * generator.standard_cauchy(rows)
    signs = np.array(sign_probabilities(estimates, sds))
    turned = sign_probabilities(-unit * estimates[order], unit * sds[order])
    np.testing.assert_allclose(turned, signs[::-1, order], atol=1e-6)
    assert (signs.sum(axis=0) <= 1 + 1e-9).all()
    assert ((signs[0] >= signs[1]) == (estimates >= 0)).all()


def test_draws_have_the_same_probabilities():
    estimates, sds = np.array([5, -2.5, 1, 0.2, -0.7, 3]), np.ones(6)
    draws = sparse_draws(estimates, sds, 40_000, np.random.default_rng(0))
    np.testing.assert_allclose(Signs.of_draws(draws), sign_probabilities(estimates, sds), atol=0.01)


def test_a_normal_prior_is_divided_out():
    precision = 1 / 0.4**2 + 1 / 0.5**2
    found = without_prior(np.array(2 / 0.4**2 / precision), np.array(precision**-0.5), 0.5)
    assert found == pytest.approx((2, 0.4))


def test_certain_rows_carry_no_other_term_no_remainder_and_no_doubtful_direction():
    table = pd.DataFrame(
        [("a", f"t{i}", 0.0, 0.0) for i in range(20)]
        + [("a", "fair", 0.4, 0.01), ("a", "unlikely", 0.6, 0.01), ("a", "either", 0.2, 0.2)]
        + [("a", "Other", 0.0, 0.0), ("b", "alone", 0.4, 0.01)],
        columns=["term", "feature", "error_probability", "p_opposite"],
    )
    chosen = with_selection(table, 0.1, ["term"]).query("selected")
    assert list(chosen["feature"][19:]) == ["t19", "fair"]
