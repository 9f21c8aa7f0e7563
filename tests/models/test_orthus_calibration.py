"""Calibration of the public `fit()`. Run by `make test-slow`."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import biomezoo as bz
from biomezoo.data.taxa.coordinates import proportions
from biomezoo.models.counts.log_ratios import to_clr
from helpers.calibration import Calibration, truth_quantiles

pytestmark = pytest.mark.slow

SAMPLES, TAXA, FEATURES, DEPTH = 40, 12, 2, 25
SIZE = TAXA - 1 + FEATURES


def test_truths_from_the_prior_are_covered_with_half_the_cells_zero():
    generator = np.random.default_rng(0)
    metadata = pd.DataFrame({"a": np.arange(SAMPLES) % 2, "b": generator.normal(size=SAMPLES)})
    design = np.c_[np.ones(SAMPLES), metadata]
    scale = 7 * np.eye(SIZE)
    scale[: TAXA - 1, : TAXA - 1] += 7
    spread, freedom = np.diag([2, 0.5, 0.25]), SIZE + 5
    prior = {
        "coefficient_mean": 0,
        "coefficient_covariance": spread,
        "covariance_scale": scale,
        "degrees_of_freedom": freedom,
    }

    quantiles, zeros, converged = {"coefficients": [], "variances": [], "cross": []}, [], []
    for seed in range(200):
        covariance = stats.invwishart(freedom, scale).rvs(random_state=generator)
        coefficients = stats.matrix_normal(None, spread, covariance).rvs(random_state=generator)
        noise = generator.multivariate_normal(np.zeros(SIZE), covariance, SAMPLES)
        responses = to_clr((design @ coefficients + noise).T, TAXA).T
        counts = generator.multinomial(DEPTH, proportions(responses[:, :TAXA]))
        fit = bz.Orthus(
            counts,
            responses[:, TAXA:],
            metadata=metadata,
            formula="~ a + b",
            prior=prior,
            zero_inflation=False,
        ).fit(seed=seed)

        truth = to_clr(to_clr(covariance, TAXA).T, TAXA)
        tree = fit.to_arviz()
        quantiles["coefficients"].append(
            truth_quantiles(fit.draws["coefficients"], to_clr(coefficients.T, TAXA).T)
        )
        variances = tree["marginal_posterior"]["variance"][..., :TAXA]
        quantiles["variances"].append(truth_quantiles(variances, np.diag(truth)[:TAXA]))
        cross = fit.covariance_draws()[:, :, :TAXA, TAXA:]
        quantiles["cross"].append(truth_quantiles(cross, truth[:TAXA, TAXA:]))
        zeros.append(np.mean(counts == 0))
        converged.append(fit.converged)

    results = {name: Calibration(np.array(rows)) for name, rows in quantiles.items()}
    print(f"\nzeros {np.mean(zeros):.3f}, converged {sum(converged)}", *results.items(), sep="\n")
    assert np.mean(zeros) >= 0.5
    assert all(converged)
    for result in results.values():
        result.assert_calibrated()


@pytest.mark.parametrize(
    ("model", "has_absences"), [(bz.Orthus, False), (bz.Orthus, True), (bz.MiCoRe, True)]
)
def test_the_learned_prior_covers_truths_drawn_from_it(model, has_absences):
    generator = np.random.default_rng(0)
    metadata = pd.DataFrame({"a": np.arange(SAMPLES) % 2, "subject": np.arange(SAMPLES) // 4})
    counts = generator.multinomial(100, proportions(generator.normal(size=(SAMPLES, 8))))
    options = {
        "gaussian": generator.normal(size=(SAMPLES, 3)),
        "prior": {"coefficient_covariance": 1},
    }
    if model is bz.MiCoRe:
        options = {"group": "subject", "prior": {"coefficient_scale": 0.5, "group_scale": 1}}
    design = model(counts, metadata=metadata, formula="~ a", zero_inflation=has_absences, **options)
    result = bz.calibrate(design, 200, chains=2, draws=150)
    zeros = np.mean([design.validation().prior_draw(x)[0].community.counts == 0 for x in range(20)])
    print(f"\n{design}, zeros {zeros:.2f}\n{result.summary()}")
    for kind in ("coefficient", "variance", *["prevalence"] * has_absences):
        Calibration(result.kinds[kind].quantiles).assert_calibrated()
