"""Whole BNR fits: against an independent answer, and under changes that should not matter."""

import jax
import numpy as np
import pandas as pd
import pytest

import biomezoo as bz
from biomezoo.inference.mcmc.forwards import draw_sites
from biomezoo.inference.mcmc.kernel import full_precision
from biomezoo.models.bnr.problem import low_rank_effects
from biomezoo.models.bnr.program import bnr
from helpers.agreement import assert_tables_agree

OPTIONS = {"formula": "~ dose", "rank": 3}


@pytest.fixture(scope="module")
def study():
    simulation = bz.sim.bnr("interaction", 150, 8, present=4, influential=0.5, effect=3, seed=2)
    response = simulation.inputs["response"]
    response["dose"] = np.random.default_rng(0).normal(5, 1, len(response))
    response["y"] += 2 * response["dose"]
    return simulation


def fit_to(networks, response, seed=0):
    return bz.BNR(networks, response, response_column="y", **OPTIONS).fit(seed=seed, draws=1000)


@pytest.fixture(scope="module")
def fit(study):
    return fit_to(**study.inputs)


@pytest.mark.parametrize("form", ["free", pytest.param("tied", marks=pytest.mark.slow)])
def test_posterior_matches_importance_sampling_from_the_program(form):
    """With few samples the prior is a usable proposal; γ and δ are integrated out by hand."""
    generator, tied = np.random.default_rng(0), form == "tied"
    upper = np.triu(generator.normal(size=(8, 3, 3)))
    response = 2 * upper[:, 0, 1] + upper[:, 0, 0] + generator.normal(size=8)
    prior = {"covariate_precision": 1, "active_share": [2, 2], "edge_rate": [2, 0.5]}
    model = bz.BNR(upper, response, main_effects=form, rank=2, prior=prior)
    problem, shrunk = model.problem, 3 + 3 * tied

    def weighted_draw(key):
        sites = draw_sites(key, bnr, problem._replace(response=None), 3, tied)
        latents = sites["node_is_active"][:, None] * sites["latents"]
        pairs = np.vstack([problem.edges, np.c_[range(3), range(3)]])
        centre = low_rank_effects(latents, sites["signs"], pairs)
        centre = centre if tied else centre.at[3:].set(sites["effects"][3:])
        scaled = problem.weights[:, :shrunk] * sites["edge_scales"]
        spread = np.eye(8) + 1 + scaled @ problem.weights[:, :shrunk].T
        gap = problem.response - problem.weights @ centre
        log_weight = jax.scipy.stats.multivariate_normal.logpdf(
            gap, np.zeros(8), sites["noise_variance"] * spread
        )
        effects = centre.at[:shrunk].add(scaled.T @ jax.numpy.linalg.solve(spread, gap))
        matters = (sites["signs"] != 0).any() | (not tied)
        return log_weight, effects, sites["node_is_active"] * matters

    with full_precision():
        keys = jax.random.split(jax.random.key(0), 1_000_000)
        log_weights, effects, active = map(np.asarray, jax.jit(jax.vmap(weighted_draw))(keys))
    weights = np.exp(log_weights - log_weights.max())
    weights /= weights.sum()
    assert 1 / np.sum(weights**2) > 3000

    fit = model.fit(draws=4000)
    ours = pd.concat([fit.edges(), fit.main_effects()])
    units = model.units.response / np.repeat([model.units.edges, model.units.node_values], 3)
    assert (np.abs(ours["mean"] - units * (weights @ effects)) < 0.08 * ours["sd"]).all()
    np.testing.assert_allclose(fit.nodes()["probability"], weights @ active, atol=0.025)


def test_drivers_and_a_covariate_are_found(study, fit):
    assert fit.converged
    nodes = study.compare("nodes", fit.nodes())
    assert list(nodes["probability"] > 0.5) == list(nodes["influential"]), nodes
    dose = fit.covariates().set_index("term").loc["dose"]
    assert dose["lower"] < 2 < dose["upper"] < 2.5
    scores = bz.sim.score_bnr(fit, study)
    assert scores["node_auc"] == 1
    assert scores["response_mse"] == pytest.approx(1, abs=0.4)


def test_an_unrelated_response_leaves_probabilities_low(study):
    response = study.inputs["response"].assign(y=np.random.default_rng(1).normal(size=150))
    fit = fit_to(study.inputs["networks"], response)
    assert fit.nodes()["probability"].mean() < 0.15
    assert not fit.edges(fdr=0.1)["selected"].any()


@pytest.mark.parametrize("factor", [0.01, 100])
def test_units_and_order_change_no_conclusion(study, fit, factor):
    networks, response = study.inputs["networks"], study.inputs["response"]
    networks = networks.assign(weight=networks["weight"] * 7).sample(frac=1, random_state=0)
    response = response.assign(y=response["y"] * factor + 1000, dose=response["dose"] / 50 + 3)
    other = fit_to(networks, response, seed=1)
    assert_tables_agree(fit.edges(), other.edges(), scale=7 / factor)
    np.testing.assert_allclose(other.nodes()["probability"], fit.nodes()["probability"], atol=0.04)
    errors = (each.edges(fdr=0.1)["error_probability"] for each in (fit, other))
    assert (next(errors) - next(errors)).abs().mean() < 0.03


def test_names_of_nodes_do_not_matter(study, fit):
    names = list(fit.nodes()["node"])
    reverse = dict(zip(names, names[::-1], strict=True))
    networks = study.inputs["networks"].replace({"node_a": reverse, "node_b": reverse})
    other = fit_to(networks, study.inputs["response"]).edges()
    other = other.assign(node_a=other["node_b"].map(reverse), node_b=other["node_a"].map(reverse))
    assert_tables_agree(fit.edges(), other)


def test_rank_15_is_stable_and_agrees(study, fit):
    other = bz.BNR(**study.inputs, response_column="y", formula="~ dose", rank=15).fit()
    assert other.converged
    np.testing.assert_allclose(other.nodes()["probability"], fit.nodes()["probability"], atol=0.1)


def test_prediction_is_the_frobenius_product_with_the_coefficient_matrix(study, fit):
    names, matrix = fit.nodes()["node"], fit.coefficient_matrix()
    upper = np.triu(np.random.default_rng(0).uniform(size=(8, 8)))
    network = pd.DataFrame(upper + np.triu(upper, 1).T, names, names)
    new = {"new": network}, pd.DataFrame({"dose": [4.0]}, ["new"])
    predicted = fit.predict(new[0], metadata=new[1]).iloc[0]
    intercept, dose, _ = fit.covariates()["mean"]
    expected = intercept + 4 * dose + (network * matrix).sum().sum()
    assert predicted["mean"] == pytest.approx(expected, rel=1e-5)
    assert fit.predict(new[0], metadata=new[1], noise=False)["sd"][0] < predicted["sd"]

    observed = study.inputs["response"]["y"].to_numpy()
    fitted = fit.predict()
    assert 0.92 < np.mean((fitted["lower"] < observed) & (observed < fitted["upper"])) <= 1
    with pytest.raises(bz.InputError, match="give their metadata"):
        fit.predict(new[0])
    with pytest.raises(bz.InputError, match="no node 'stranger'"):
        fit.predict([pd.DataFrame([[1]], ["stranger"], ["stranger"])], metadata=new[1])


def test_what_never_varies_is_marked_and_still_predicted(tmp_path):
    generator = np.random.default_rng(0)
    counts = pd.DataFrame(generator.integers(0, 2, (60, 4)), columns=list("abcd"))
    counts = counts.assign(e=1, f=1, never=0)
    pairs = ["a", "a", "c", "e", "a"], ["b", "c", "d", "f", "never"]
    meta = pd.DataFrame({"node_a": pairs[0], "node_b": pairs[1]})
    response = pd.Series(3 * counts["a"] * counts["b"] + generator.normal(size=60))
    bz.BNR(response=response, counts=counts, meta_network=meta).fit().save(tmp_path / "fit.nc")

    fit = bz.load(tmp_path / "fit.nc")
    nodes = fit.nodes(fdr=0.1).set_index("node")
    assert list(nodes.index[~nodes["informed"]]) == ["e", "f", "never"]
    assert nodes.loc[["e", "never"], ["probability", "mean"]].isna().all().all()
    assert list(fit.edges()["node_b"]) == ["b", "c", "d"]
    assert np.isnan(fit.coefficient_matrix().at["e", "f"])

    pd.testing.assert_frame_equal(fit.predict(counts=counts), fit.predict())
    seen, unseen = (fit.predict(counts=counts.assign(a=1, never=n), noise=False) for n in (0, 1))
    assert (unseen["sd"] > 1.5 * seen["sd"]).all()


def test_a_saved_fit_gives_the_same_answers_and_every_plot(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    loaded = bz.load(tmp_path / "fit.nc")
    assert loaded.model.inputs().digest() == fit.model.inputs().digest()
    for name in ("nodes", "edges", "main_effects", "covariates", "predict"):
        pd.testing.assert_frame_equal(getattr(loaded, name)(), getattr(fit, name)())
    assert loaded.to_arviz()["posterior"]["edge_effects"].sizes["edge"] == 28

    bz.write_report(loaded, tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text().count("<img") == 7  # With the predictive check.
    bars = loaded.plot.nodes().axes[0]
    labels = [label.get_text() for label in bars.get_yticklabels()]
    drawn = dict(zip(labels, (bar.get_width() for bar in bars.patches), strict=True))
    assert drawn == pytest.approx(fit.nodes().set_index("node")["probability"].to_dict())
    arcs = sum(len(x.get_segments()) for x in loaded.plot.network().axes[0].collections[:2])
    assert arcs == fit.edges(fdr=0.1)["selected"].sum() > 0
    assert len(loaded.plot.edges(top=5).axes[0].get_yticklabels()) == 5
