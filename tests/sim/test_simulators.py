import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import biomezoo as bz
from biomezoo.sim.networks import _shared_history


@pytest.mark.parametrize("zeros", [0.1, 0.5])
def test_counts_have_the_asked_share_of_zeros(zeros):
    assert (
        bz.sim.pibble(200, 40, zeros=zeros).inputs["counts"] == 0
    ).mean().mean() == pytest.approx(zeros, abs=0.02)


def test_deep_counts_show_the_stated_truth():
    study = bz.sim.orthus(20_000, 4, 2, zeros=1e-7, affected=1)
    logs, metadata = np.log(study.inputs["counts"] + 0.5), study.inputs["metadata"]
    responses = np.c_[logs.sub(logs.mean(axis=1), axis=0), study.inputs["gaussian"]]
    design = np.c_[np.ones(len(logs)), metadata["group"] == "treated", metadata["age"]]
    estimates = np.linalg.lstsq(design, responses)[0]
    covariance = np.cov((responses - design @ estimates).T)
    np.testing.assert_allclose(estimates.ravel(), study.truth["coefficients"]["truth"], atol=0.15)
    np.testing.assert_allclose(
        covariance[:4, 4:].ravel(), study.truth["cross_covariances"]["truth"], atol=0.1
    )


def noise_in(simulation):
    nodes = simulation.truth["nodes"]
    effects = pd.concat(
        [simulation.truth["edges"], nodes.assign(node_a=nodes["node"], node_b=nodes["node"])]
    )
    terms = simulation.inputs["networks"].merge(effects, on=["node_a", "node_b"])
    signal = (terms["weight"] * terms["truth"]).groupby(terms["sample_id"]).sum()
    return simulation.inputs["response"]["y"] - signal


@pytest.mark.parametrize(
    ("scenario", "has_edges", "has_mains"),
    [("theoretical", True, False), ("additive", False, True), ("interaction", True, True)],
)
def test_network_responses_are_the_truth_plus_unit_noise(scenario, has_edges, has_mains):
    simulation = bz.sim.bnr(scenario, 2000, influential=0.8, brownian=True)
    assert stats.kstest(noise_in(simulation), "norm").pvalue > 0.001
    assert simulation.truth["edges"]["truth"].any() == has_edges
    assert simulation.truth["nodes"]["truth"].any() == has_mains
    assert set(simulation.inputs["networks"].groupby("sample_id").size()) == {28 + 8 * has_mains}


def test_redundancy_caps_the_interaction_response_and_augmentation_copies_it():
    free, capped = (bz.sim.bnr(name).inputs["response"] for name in ("interaction", "redundancy"))
    assert free["y"].max() > 7
    pd.testing.assert_frame_equal(capped, free.clip(upper=7))
    response = bz.sim.bnr(samples=1000, augmented=1000).inputs["response"]["y"].to_numpy()
    assert np.std(response[1000:] - response[:1000]) == pytest.approx(
        response[:1000].std() / 2, rel=0.1
    )


def test_brownian_covariance_is_the_shared_branch_length():
    history = _shared_history("((a:1,b:2):3,c:5);", ["a", "b", "c"])
    np.testing.assert_allclose(history, [[4, 3, 0], [3, 5, 0], [0, 0, 5]])


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 4)), min_size=2, max_size=20))
def test_auc_counts_pairs(items):
    true, false = ([score for is_true, score in items if is_true == kind] for kind in (True, False))
    wins = [(a > b) + (a == b) / 2 for a in true for b in false]
    np.testing.assert_allclose(
        bz.sim.auc(*zip(*items, strict=True)), np.mean(wins) if wins else np.nan
    )


def test_rgm_data_follow_their_true_graphs():
    study = bz.sim.rgm(environments=2, samples=20_000, taxa=4, sparsity=0, seed=1)
    values, truth = study.inputs["gaussian"][:20_000], study.truth["edges"]["truth"][:6]
    precision = np.linalg.inv(values.cov())
    scales = np.diag(precision) ** -0.5
    np.testing.assert_allclose(values.var(), 1, atol=0.05)
    np.testing.assert_allclose(
        -(precision * scales * scales[:, None])[np.triu_indices(4, 1)], truth, atol=0.03
    )
    assert 0 < np.count_nonzero(truth) < 6
    counts = bz.sim.rgm(environments=2, samples=2000, taxa=4, zeros=0.6).inputs["counts"]
    assert (counts == 0).mean(axis=None) == pytest.approx(0.6, abs=0.02)


def test_micore_correlations_change_as_stated():
    study = bz.sim.micore(60_000, 5, zeros=0.001)
    logs, x = np.log(study.inputs["counts"] + 0.5), study.inputs["metadata"]["x"]
    clr = logs.sub(logs.mean(axis=1), axis=0)
    low, high = (clr[(x - end).abs() < 0.2].corr() for end in x.quantile([0.1, 0.9]))
    truth = study.truth["correlation_changes"]["truth"]
    np.testing.assert_allclose((high - low).stack(), truth, atol=0.06)
    assert truth.abs().max() > 0.4
    assert not bz.sim.micore(change=0).truth["correlation_changes"]["truth"].any()
