"""Metabolite tables as they come."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import biomezoo as bz
from biomezoo.data.options import MeasurementOptions
from biomezoo.data.samples.new_samples import new_measurements
from biomezoo.data.tables.measurements import normal_moments, prepare_measurements
from helpers.datasets import assemble, assemble_environments

IDS = [f"s{x}" for x in range(40)]


def normal_table(seed=0):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(40, 6)), IDS, list("abcdef"))


@pytest.fixture
def counts():
    values = np.random.default_rng(1).poisson([50, 2, 400, 9, 1], (40, 5))
    return pd.DataFrame(values, IDS, ["t1", "t2", "t3", "t4", "spike"])


@given(st.integers(0, 1000), st.floats(0.7, 3), st.floats(-8, 15))
def test_intensities_are_refused_in_any_units_and_their_logs_are_not(seed, sd, mean):
    logs = mean + sd * normal_table(seed)
    logs.attrs = {"source": "gaussian"}
    with pytest.raises(bz.InputError, match="--transform log"):
        prepare_measurements(np.exp(logs), MeasurementOptions())
    pd.testing.assert_frame_equal(prepare_measurements(logs, MeasurementOptions())[0], logs)
    pd.testing.assert_frame_equal(
        prepare_measurements(np.exp(logs), MeasurementOptions(transform="log"))[0], logs
    )
    assert (
        prepare_measurements(np.exp(logs), MeasurementOptions(transform="none"))[0].min().min() > 0
    )


def test_zeros_are_undetected_and_useless_features_are_set_aside(counts):
    raw = np.exp(normal_table()).assign(e=7.0)
    raw.iloc[:5, 0] = raw.iloc[:21, 1] = 0
    raw.iloc[9, 2] = np.nan
    community = assemble(counts, raw, transform="log")
    assert list(community.gaussian) == ["a", "c", "d", "f"]
    assert np.isneginf(community.gaussian).sum().tolist() == [5, 0, 0, 0]
    notes = " ".join(community.notes)
    for part in ("most samples, and are set aside: 'b'", "none, and are set aside: 'e'", "5 zeros"):
        assert part in notes
    new = new_measurements(community, raw[4:10])
    assert new["a"].iloc[0] < np.log(raw["a"][5:].min())
    pd.testing.assert_frame_equal(new[1:], community.gaussian[5:10], check_names=False)


def test_the_best_measured_features_and_most_abundant_taxa_are_kept(counts):
    raw = np.exp(normal_table()) * [1e6, 1, 1e3, 1, 1e4, 1]
    raw.iloc[0, 0] = 0
    options = {"transform": "log", "max_features": 2, "max_taxa": 2, "spike_in": "spike"}
    community = assemble(counts.assign(spike=1), raw, **options)
    assert list(community.gaussian) == ["c", "e"]
    assert list(community.counts) == ["t1", "t3", "spike", "other"]
    np.testing.assert_array_equal(community.counts["other"], counts["t2"] + counts["t4"])


def test_moments_allow_for_what_was_not_detected():
    values = np.random.default_rng(0).normal(3, 2, (50_000, 1))
    moments = normal_moments(np.where(values < 2, -np.inf, values))
    np.testing.assert_allclose(np.ravel(moments), [3, 4, values[values < 2].mean()], atol=0.08)


def test_a_graph_takes_the_same_transform():
    raw = np.exp(2 * normal_table())
    with pytest.raises(bz.InputError, match="raw intensities"):
        bz.RGM(gaussian=raw)
    raw.iloc[:4, 0] = 0
    table = assemble_environments(gaussian=raw, transform="log").table
    np.testing.assert_allclose(table[4:], np.log(raw[4:]))
    assert -np.inf < table.iloc[0, 0] < table.iloc[4:, 0].min()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"transform": "log"}, "is negative, and has no log"),
        ({"transform": "log2"}, "Did you mean 'log'"),
        ({"max_features": 0}, "max_features must be a whole number"),
        ({"max_taxa": 2.5}, "max_taxa must be a whole number"),
    ],
)
def test_bad_options_are_refused(counts, options, message):
    with pytest.raises(bz.InputError, match=message):
        bz.Orthus(counts, normal_table(), **options)
