"""Calibration of RGM's public `fit()`, and its error rates. Run by `make test-slow`."""

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import biomezoo as bz
from biomezoo.inference.mcmc.forwards import draw_sites
from biomezoo.inference.mcmc.kernel import full_precision
from biomezoo.models.rgm.latent_network import EdgeCovariates
from biomezoo.models.rgm.prior import resolve_prior
from biomezoo.models.rgm.program import Problem, rgm
from biomezoo.sim.graphs import weibull_counts
from helpers.calibration import Calibration

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::biomezoo.ConvergenceWarning")]

PRIOR = {"sparsity_sd": 1.5}
NODES, ENVIRONMENT = 6, np.repeat([0, 1], 60)


@pytest.mark.parametrize("zeros", [None, 0.6])
def test_truths_from_the_prior_are_covered(zeros):
    first, second = np.triu_indices(NODES, 1)
    no_covariates = EdgeCovariates.of(np.zeros((0, len(first))))
    # The data are standardised, so any rates give the same truths.
    problem = Problem(
        "logit", NODES, ENVIRONMENT, no_covariates, resolve_prior(PRIOR | {"precision_rate": 1})
    )
    draw = jax.jit(lambda key: draw_sites(key, rgm, problem))
    generator, quantiles, edges = np.random.default_rng(0), [], []
    metadata = pd.DataFrame({"site": ENVIRONMENT})
    for seed in range(200):
        with full_precision():
            sites = jax.device_get(draw(jax.random.key(seed)))
        precisions = sites["precisions"]
        scores = (
            sites["scores"] / np.sqrt(np.einsum("kjj->kj", np.linalg.inv(precisions)))[ENVIRONMENT]
        )
        if zeros is None:
            data = {"gaussian": scores}
        else:
            loadings = generator.normal(0, problem.prior.depth_sd, 2)[ENVIRONMENT, None]
            scores += loadings * generator.normal(size=loadings.shape)
            scores /= np.hypot(1, loadings)
            counts, sizes = weibull_counts(generator, scores.reshape(2, -1, NODES), zeros)
            data = {"counts": counts.reshape(-1, NODES), "size_factors": "size"}
            metadata["size"] = sizes.ravel()
        model = bz.RGM(**data, metadata=metadata, environment="site", prior=PRIOR)
        fit = model.fit(seed=seed, chains=2, warmup=30, draws=150)

        scales = np.einsum("kjj->kj", precisions) ** -0.5
        truth = -precisions[:, first, second] * scales[:, first] * scales[:, second]
        draws, seen = fit.draws["partial_correlations"], model.is_informed
        # Ties at zero are broken at random, as are the ranks of edges that the data cannot show.
        below, tied = (draws < truth).mean(axis=(0, 1)), (draws == truth).mean(axis=(0, 1))
        quantiles.append(
            (below * seen + generator.random(seen.shape) * np.where(seen, tied, 1)).ravel()
        )
        edges.append(
            np.c_[fit.edges()["probability"], truth.ravel() != 0, [seed] * truth.size][seen.ravel()]
        )

    probability, present, data_set = np.vstack(edges).T
    bins = np.digitize(probability, [0.1, 0.3, 0.6, 0.9])
    stated, actual = (np.bincount(bins, x) / np.bincount(bins) for x in (probability, present))
    calibration = Calibration(np.array(quantiles))
    # A data set's edges share its sparsity, so the data sets are the replicates.
    excess = np.zeros((200, len(stated)))
    np.add.at(excess, (data_set.astype(int), bins), probability - present)
    p_values = stats.ttest_1samp(excess, 0).pvalue
    print(f"\nzeros {zeros}: {calibration}", *np.round([stated, actual, p_values], 4), sep="\n")
    assert len(p_values) * p_values.min() > 0.001
    if zeros is None:
        calibration.assert_calibrated()
    else:  # Plug-in marginals target no joint posterior, so ranks are not quite uniform.
        assert 0.92 <= calibration.coverage <= 0.98
