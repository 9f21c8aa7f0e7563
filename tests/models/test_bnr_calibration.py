"""Calibration of BNR's public `fit()`. Run by `make test-slow`."""

import dataclasses

import jax
import numpy as np
import pytest
from scipy import stats

import biomezoo as bz
from biomezoo.inference.mcmc.forwards import draw_sites
from biomezoo.inference.mcmc.kernel import full_precision
from biomezoo.models.bnr.program import bnr
from helpers.calibration import Calibration, truth_quantiles

pytestmark = pytest.mark.slow

PRIOR = {
    "covariate_precision": 1,
    "active_share": [2, 2],
    "noise_variance": [3, 1],
    "edge_rate": [3, 1],
}


@pytest.mark.parametrize("form", ["free", "tied"])
def test_truths_from_the_prior_are_covered(form):
    inputs = bz.sim.bnr("interaction", 50, 8, present=4).inputs
    model = bz.BNR(**inputs, main_effects=form, rank=3, prior=PRIOR)
    units, unobserved = model.units, model.problem._replace(response=None)
    draw = jax.jit(lambda key: draw_sites(key, bnr, unobserved, 8, form == "tied"))

    quantiles, nodes, converged = {"edges": [], "noise": []}, [], []
    for seed in range(200):
        with full_precision():
            sites = jax.device_get(draw(jax.random.key(seed)))
        # The units stay fixed, so that the prior does not depend on the response.
        response = 0 * model.dataset.response + units.response * sites["response"]
        drawn = model.of(
            dataclasses.replace(model.dataset, response=response),
            model.columns,
            units,
            model.prior,
            form,
        )
        fit = drawn.fit(seed=seed)

        edges = sites["effects"][: len(model.layout.edges)] * units.response / units.edges
        quantiles["edges"].append(truth_quantiles(fit.draws["edge_effects"], edges))
        noise_sd = units.response * np.sqrt(sites["noise_variance"])
        quantiles["noise"].append(truth_quantiles(fit.draws["noise_sd"], noise_sd))
        influential = sites["node_is_active"] * (form == "free" or sites["signs"].any())
        nodes.append(np.c_[fit.nodes()["probability"], influential])
        converged.append(fit.converged)

    results = {name: Calibration(np.array(rows)) for name, rows in quantiles.items()}
    probability, influential = np.vstack(nodes).T
    bins = np.digitize(probability, [0.4, 0.6, 0.9])
    sizes = np.bincount(bins)
    stated, actual = (np.bincount(bins, x) / sizes for x in (probability, influential))
    print(f"\n{form}: converged {sum(converged)}", *results.items(), stated, actual, sep="\n")
    assert all(converged)
    assert (np.abs(stated - actual) < 4 * np.sqrt(stated * (1 - stated) / sizes)).all()
    results["edges"].assert_calibrated()
    # One value per data set, so the number covered is exactly binomial.
    assert stats.binomtest(round(200 * results["noise"].coverage), 200, 0.95).pvalue > 0.01
    assert results["noise"].uniformity_p_value > 0.001
