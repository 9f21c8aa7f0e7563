"""Calibration of MiCoRe, subjects and missing values. Run by `make test-slow`."""

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import biomezoo as bz
from biomezoo.inference.mcmc.forwards import draw_sites
from biomezoo.inference.mcmc.kernel import full_precision
from biomezoo.models.counts.log_ratios import to_clr
from biomezoo.models.regression.program import regression
from helpers.calibration import Calibration, truth_quantiles

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::biomezoo.ConvergenceWarning")]

SAMPLES, TAXA, DEPTH = 40, 6, 20
METADATA = pd.DataFrame(
    {"x": np.repeat(np.linspace(-1.5, 1.5, 8), 5), "subject": np.arange(SAMPLES) // 5}
)
PRIOR = {"coefficient_mean": 0, "covariance_scale": 8, "degrees_of_freedom": 12}
COUNTS = np.full((SAMPLES, TAXA), DEPTH // TAXA)
RUN = {"chains": 2, "warmup": 100, "draws": 200}


def draws_from(model):
    draw = jax.jit(lambda key: draw_sites(key, regression, model.problem, False))
    for seed in range(200):
        with full_precision():
            sites = jax.device_get(draw(jax.random.key(seed)))
        yield seed, sites


def assert_calibrated(quantiles, zeros):
    results = {
        name: Calibration(np.array([row[name] for row in quantiles])) for name in quantiles[0]
    }
    print(f"\nzeros {np.mean(zeros):.2f}", *results.items(), sep="\n")
    for result in results.values():
        assert result.uniformity_p_value > 0.001
        if result.quantiles.shape[1] > 1:
            result.assert_calibrated()
        else:  # One value per data set, so the number covered is exactly binomial.
            assert stats.binomtest(round(200 * result.coverage), 200, 0.95).pvalue > 0.01


def test_correlation_changes_are_covered():
    options = {"metadata": METADATA, "formula": "~ x", "prior": PRIOR | {"coefficient_scale": 0.5}}
    options["zero_inflation"] = False
    model, quantiles, zeros = bz.MiCoRe(COUNTS, **options), [], []
    first, second = np.triu_indices(TAXA, 1)

    def change(baseline, loadings):
        added = np.moveaxis(model.changes[0].rows @ loadings, -2, 0)
        matrices = baseline + added[..., None] * added[..., None, :]
        sds = np.sqrt(np.diagonal(matrices, axis1=-2, axis2=-1))
        return np.diff(matrices[..., first, second] / sds[..., first] / sds[..., second], axis=0)[0]

    for seed, sites in draws_from(model):
        draws = bz.MiCoRe(sites["counts"], **options).fit(seed=seed, **RUN).draws
        coefficients = to_clr(sites["coefficients"].T, TAXA).T
        truth = change(to_clr(to_clr(sites["covariance"], TAXA).T, TAXA), coefficients[2:])
        quantiles.append(
            {
                "changes": truth_quantiles(
                    change(draws["covariance"], draws["loadings"][:, :, 0]), truth
                ),
                "coefficients": truth_quantiles(draws["coefficients"], coefficients[:2]),
            }
        )
        zeros.append(np.mean(sites["counts"] == 0))
    assert_calibrated(quantiles, zeros)


def test_subjects_and_missing_values_are_covered():
    prior = PRIOR | {"coefficient_covariance": 1, "group_scale": 1}
    options = {"metadata": METADATA, "formula": "~ x", "group": "subject", "prior": prior}
    options["zero_inflation"] = False
    generator, quantiles, zeros = np.random.default_rng(0), [], []
    is_gap = generator.random((SAMPLES, 2)) < 0.2
    for seed, sites in draws_from(
        bz.Orthus(COUNTS, generator.normal(size=is_gap.shape), **options)
    ):
        model = bz.Orthus(sites["counts"], np.where(is_gap, np.nan, sites["gaussian"]), **options)
        draws = model.fit(seed=seed, **RUN).draws
        truths = {
            "coefficients": to_clr(sites["coefficients"].T, TAXA).T,
            "imputed": sites["gaussian"][is_gap],
            "group_scale": sites["group_scale"],
        }
        quantiles.append({name: truth_quantiles(draws[name], x) for name, x in truths.items()})
        zeros.append(np.mean(sites["counts"] == 0))
    assert_calibrated(quantiles, zeros)
