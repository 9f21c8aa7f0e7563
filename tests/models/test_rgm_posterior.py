"""RGM's public fit: against enumeration, under changes that should not matter, and its results."""

import io
from dataclasses import replace

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp, softmax

import biomezoo as bz
from biomezoo.inference.mcmc.kernel import full_precision
from biomezoo.models.rgm.marginals import left_out_predictors, score_intervals
from biomezoo.models.rgm.schedule import schedule_for
from helpers.graphs import all_graphs, log_evidences

NAMES = "a$1$", "<b>", "=c", "d/e"


@pytest.fixture(scope="module")
def counts_study():
    """Two unequal environments. One lacks a taxon, and one sample has no reads."""
    study = bz.sim.rgm(environments=2, samples=80, taxa=4, zeros=0.3, sparsity=0.5, seed=5)
    counts = study.inputs["counts"].set_axis(NAMES, axis=1).iloc[:-25].copy()
    counts.iloc[80:, 3] = counts.iloc[0] = 0
    pairs = [(a, b) for i, a in enumerate(NAMES) for b in NAMES[i + 1 :]]
    edge_covariates = pd.DataFrame(pairs, columns=["node_a", "node_b"]).assign(w=np.arange(6.0))
    return study.inputs | study.options | {"counts": counts, "edge_covariates": edge_covariates}


@pytest.fixture(scope="module")
def fit(counts_study):
    return bz.RGM(**counts_study).fit(seed=1, draws=1200)


def assert_edges_agree(first, second):
    def keyed(table):
        ends = np.sort(table[["node_a", "node_b"]].to_numpy(str), axis=1).T
        return table.set_axis(pd.MultiIndex.from_arrays([table["environment"], *ends])).query(
            "informed"
        )

    first, second = keyed(first).align(keyed(second))
    error = np.hypot(first["probability_mcse"], second["probability_mcse"])
    assert error.max() < 0.04
    assert ((first["probability"] - second["probability"]).abs() <= 5 * error + 0.005).all()
    assert ((first["mean"] - second["mean"]).abs() <= 0.25 * first["sd"] + 0.002).all()


def test_edge_probabilities_match_enumeration_on_three_nodes():
    generator, sd = np.random.default_rng(2), 1.2
    chain = np.array([[1, 0.5, 0], [0, 1, 0.3], [0, 0, 1]])
    values = [generator.normal(size=(size, 3)) @ chain for size in (15, 30)]
    prior = dict.fromkeys(["sparsity_sd", "location_sd"], sd) | {"precision_rate": 1}
    sites = pd.DataFrame({"site": np.repeat(["a", "b"], [15, 30])})
    fit = bz.RGM(gaussian=np.vstack(values), metadata=sites, environment="site", prior=prior).fit(
        draws=4000
    )

    # The 8 × 8 pairs of graphs, with the latent network integrated out over draws from its prior.
    sparsity = generator.normal(0, sd, (2, 40_000))
    locations = generator.normal(0, sd, (2, 40_000, 2))
    terms = np.stack([*sparsity, np.vecdot(*locations)])
    constants = 3 * logsumexp([0 * terms[0], terms[0], terms[1], terms.sum(axis=0)], axis=0)
    edges = all_graphs(3)[0].astype(float)
    counts = np.broadcast_arrays(edges.sum(axis=1)[:, None], edges.sum(axis=1), edges @ edges.T)
    log_prior = logsumexp(np.stack(counts, axis=-1) @ terms - constants, axis=-1)
    joint = softmax(log_prior + log_evidences(values[0])[:, None] + log_evidences(values[1]))
    exact = np.r_[joint.sum(axis=1) @ edges, joint.sum(axis=0) @ edges]

    table = fit.edges()
    assert fit.converged
    assert np.ptp(exact) > 0.3
    assert table["probability_mcse"].max() < 0.006
    assert (np.abs(table["probability"] - exact) < 4 * table["probability_mcse"] + 0.003).all()
    only_first = np.einsum("gh,ge,he->e", joint, edges, 1 - edges)
    np.testing.assert_allclose(fit.differences("a", "b")["only_first"], only_first, atol=0.02)


def test_order_and_the_units_of_covariates_do_not_matter(counts_study, fit):
    pairs = counts_study["edge_covariates"].rename(columns={"node_a": "node_b", "node_b": "node_a"})
    changed = {
        "counts": counts_study["counts"].iloc[::-1, ::-1],
        "edge_covariates": pairs.assign(w=1000 * pairs["w"] - 7)[::-1],
    }
    other = bz.RGM(**counts_study | changed).fit(seed=2, draws=800)
    assert_edges_agree(fit.edges(), other.edges())
    ours, theirs = fit.edge_effects().iloc[0], other.edge_effects().iloc[0]
    assert abs(ours["mean"] - 1000 * theirs["mean"]) < 0.25 * ours["sd"]


def test_gaussian_data_ignore_units_origins_and_adjusted_covariates():
    generator = np.random.default_rng(0)
    metadata = pd.DataFrame({"site": np.repeat(["a", "b"], 20), "age": generator.normal(size=40)})
    values, options = generator.normal(size=(40, 3)), {"environment": "site", "formula": "~ age"}
    moved = (values + metadata[["age"]].to_numpy() * [1, 5, -2]) * [1e-4, 1, 1e6]
    moved += 100 * (metadata[["site"]] == "a").to_numpy()
    plain = bz.RGM(gaussian=values, metadata=metadata, **options).data
    other = bz.RGM(
        gaussian=moved, metadata=metadata.assign(age=12 * metadata["age"] + 9), **options
    ).data
    np.testing.assert_allclose(plain.scatters, other.scatters, atol=1e-6)
    assert plain.samples.sum() == pytest.approx(40 - 2 - 1)


def test_an_absent_taxon_and_an_empty_sample_are_handled_and_reported(fit):
    edges = fit.edges(fdr=0.1)
    unseen = (edges["environment"] == "env2") & (edges["node_b"] == "d/e")
    assert fit.converged
    assert (edges["informed"] == ~unseen).all()
    assert edges.loc[unseen, ["probability", "mean"]].isna().all(axis=None)
    assert not edges.loc[unseen, "selected"].any()
    assert edges.loc[~unseen, "probability"].between(0, 1).all()
    assert "d/e in env2" in repr(fit)
    assert "no reads, which are left out: 'sample001'" in repr(fit)
    assert len(fit.differences("env1", "env2")) == 3


def test_tables_agree_with_the_draws(fit):
    edges, present = fit.edges().query("informed"), fit.draws["partial_correlations"] != 0
    np.testing.assert_allclose(
        edges["probability"], present.mean(axis=(0, 1)).ravel()[edges.index], atol=0.04
    )
    expected = edges.groupby("environment")["probability"].sum()
    np.testing.assert_allclose(fit.environments()["edges"], expected)
    np.testing.assert_allclose(fit.statistic("edges")["mean"], expected, atol=0.2)
    assert list(fit.statistic(nx.number_of_nodes)["mean"]) == [4, 3]
    for _, own in fit.edges(fdr=0.1).query("selected").groupby("environment"):
        assert own["error_probability"].mean() <= 0.1


def test_the_check_of_fit_flags_a_taxon_with_two_modes(counts_study, fit):
    assert not fit.marginals()["poor_fit"].any()
    np.testing.assert_allclose(
        *fit.marginals()[["zeros", "expected_zeros"]].T.to_numpy(), atol=0.08
    )
    counts = counts_study["counts"].copy()
    counts.iloc[1:, 0] = np.resize([5, 6, 5000, 5100], len(counts) - 1)
    metadata = counts_study["metadata"].assign(size=np.linspace(1, 2, 160))
    changed = {
        "counts": counts[counts_study["counts"].any(axis=1)],
        "metadata": metadata,
        "size_factors": "size",
    }
    with pytest.warns(bz.ConvergenceWarning):
        short = bz.RGM(**counts_study | changed).fit(warmup=0, draws=8)
    assert short.marginals()["poor_fit"][0]
    assert short.to_networkx().graph["warning"]


def test_graphml_holds_the_selected_edges(fit, tmp_path):
    selected = fit.edges(fdr=0.3).query("selected")
    fit.write_graphml(tmp_path / "all.graphml", fdr=0.3)
    graph = nx.read_graphml(tmp_path / "all.graphml", force_multigraph=True)
    assert set(graph) == set(NAMES)
    assert len({key for *_, key in graph.edges(keys=True)}) == len(selected) > 1
    one, row = fit.to_networkx("env1", fdr=0.3), selected.iloc[0]
    assert one[row["node_a"]][row["node_b"]]["partial_correlation"] == row["mean"]


def test_a_saved_fit_gives_the_same_tables_and_every_plot_draws(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    loaded = bz.load(tmp_path / "fit.nc")
    for ours, theirs in zip(fit.results(), loaded.results(), strict=True):
        pd.testing.assert_frame_equal(ours.table, theirs.table)
    assert loaded.model.inputs().digest() == fit.model.inputs().digest()
    bz.write_report(loaded, tmp_path / "report.html")
    assert "&lt;b&gt;" in (tmp_path / "report.html").read_text()
    plot = loaded.plot
    for figure in (
        plot.network("env2"),
        plot.partial_correlations("env2"),
        plot.differences("env1", "env2", fdr=0.1),
    ):
        figure.savefig(io.BytesIO(), format="png")
    with pytest.raises(bz.InputError, match="Name an environment"):
        plot.network()
    with pytest.raises(bz.InputError, match="Did you mean 'env1'"):
        loaded.edges("Env1")


def test_one_graph_needs_no_metadata_and_finds_a_chain(tmp_path):
    values = np.random.default_rng(0).normal(size=(300, 6)).cumsum(axis=1)
    fit = bz.RGM(gaussian=values, link="probit").fit()
    graph = fit.to_networkx(fdr=0.05)
    assert fit.converged
    assert nx.is_isomorphic(graph, nx.path_graph(6))
    assert [result.name for result in fit.results()] == ["edges", "environments"]
    bz.write_report(fit, tmp_path / "report.html")
    fit.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(bz.load(tmp_path / "fit.nc").edges(), fit.edges())


@pytest.mark.parametrize("spread", [0, 2, 5])
def test_a_schedule_visits_every_node_as_often_as_it_says(spread):
    inflations = 1 + np.random.default_rng(spread).lognormal(spread, spread, 9)
    sweeps, order, visits = map(np.asarray, schedule_for(inflations))
    np.testing.assert_array_equal(np.bincount(order[:sweeps].ravel()), visits)
    assert visits.min() >= 1
    assert visits[inflations.argmax()] == visits.max()


def test_exactly_dependent_columns_and_misspelt_options_are_refused():
    values = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 4)), columns=list("abcd"))
    for changed, message in (
        ({"gaussian": values.assign(d=-2 * values["a"])}, "'a', 'd' determine each other"),
        ({"gaussian": values.sub(values.mean(axis=1), axis=0).round(4)}, "centred log-ratios"),
        ({"enviroment": "site"}, "Did you mean 'environment'"),
        ({"prior": {"location_sd": 0}}, "must be positive"),
    ):
        with pytest.raises(bz.InputError, match=message):
            bz.RGM(**{"gaussian": values} | changed)
    assert bz.RGM(gaussian=np.random.default_rng(0).normal(size=(8, 20))).data.samples[
        0
    ] == pytest.approx(7)


def test_held_out_counts_match_a_simulation_of_the_copula(fit):
    model, generator = fit.model, np.random.default_rng(0)
    one = replace(fit, draws={name: x[:1, :1] for name, x in fit.draws.items()})
    rows = np.flatnonzero((model.environment == 0) & (model.dataset.table.max(axis=1) < 6))[:4]
    found = model.validation().log_predictive(one, list(rows[:, None]), 1)[0]
    precision = np.eye(4)
    precision[model.ends] = precision[model.ends[::-1]] = -one.draws["partial_correlations"][
        0, 0, 0
    ]
    scores = generator.multivariate_normal(np.zeros(4), np.linalg.inv(precision), 2_000_000)
    depth = one.draws["depth_effect"][0, 0, 0]
    scores = (1 - depth**2) ** 0.5 * scores / scores.std(axis=0) + depth * generator.normal(
        size=(len(scores), 1)
    )
    counts = model.dataset.table.to_numpy(float)
    with full_precision():
        own = left_out_predictors(counts, model.design, model.marginals.coefficients, model.prior)
    lower, upper = (x[rows, None] for x in score_intervals(counts, np.asarray(own)))
    expected = np.log(((lower < scores) & (scores <= upper)).all(axis=2).mean(axis=1))
    assert len(expected) > 1
    np.testing.assert_allclose(found, expected, atol=0.15)
