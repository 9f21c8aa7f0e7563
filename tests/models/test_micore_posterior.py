"""Whole MiCoRe fits: against NUTS, under changes that should not matter, and their results."""

import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import biomezoo as bz
from helpers.agreement import assert_tables_agree


@pytest.fixture(scope="module")
def study():
    return bz.sim.micore(30, 4, zeros=0.02, change=1.5, affected=0.5, seed=1)


@pytest.fixture(scope="module")
def fit(study):
    return bz.MiCoRe(**study.inputs, **study.options).fit(seed=1, draws=1500)


@pytest.mark.usefixtures("posterior_only")
def test_the_posterior_matches_nuts(fit):
    nuts = fit.model.fit(sampler="nuts", draws=700)
    assert fit.converged
    for name in ("coefficients", "correlation_changes", "partial_correlations"):
        assert_tables_agree(getattr(fit, name)(), getattr(nuts, name)())
    assert_tables_agree(*(x.covariances(profile={"x": 1.5}) for x in (fit, nuts)))


@pytest.mark.usefixtures("posterior_only")
def test_order_units_and_origin_do_not_matter(study, fit):
    counts, metadata = study.inputs["counts"].iloc[::-1, ::-1], study.inputs["metadata"] * 365 + 2e7
    other = bz.MiCoRe(counts, metadata=metadata, formula="~ x").fit(seed=2, draws=1500)
    swapped = {"taxon_a": "taxon_b", "taxon_b": "taxon_a"}
    assert_tables_agree(
        fit.correlation_changes(), other.correlation_changes().rename(columns=swapped)
    )
    assert_tables_agree(fit.variances(profile={"x": 1}), other.variances(profile={"x": 365 + 2e7}))


@pytest.mark.usefixtures("posterior_only")
def test_results_follow_from_the_draws(study, fit):
    x, loadings = study.inputs["metadata"]["x"], fit.draws["loadings"][:, :, 0]

    def covariance(value):
        added = loadings[:, :, 0] + value * loadings[:, :, 1]
        scale = np.exp(fit.draws["scale_slopes"] @ [1, value]) * fit.draws["unexplained_scale"]
        baseline = fit.draws["covariance"] * scale[..., None, None] ** 2
        return baseline + added[..., None] * added[..., None, :]

    def first_correlation(matrices):
        return matrices[..., 0, 1] / np.sqrt(matrices[..., 0, 0] * matrices[..., 1, 1])

    low, high = (first_correlation(covariance(value)).mean() for value in x.quantile([0.1, 0.9]))
    precision = np.linalg.pinv(covariance(2), 1e-6, hermitian=True)
    curve = fit.correlation_curve("taxon_1", "taxon_2")
    found = [
        (fit.correlation_changes(), high - low),
        (
            fit.correlation_changes(between=({"x": x.min()}, {"x": x.max()})),
            curve["mean"].iloc[-1] - curve["mean"][0],
        ),
        (curve, first_correlation(covariance(x.min())).mean()),
        (fit.correlations(), first_correlation(covariance(x.mean())).mean()),
        (fit.precisions(profile={"x": 2}), precision[..., 0, 0].mean()),
        (fit.partial_correlations(profile={"x": 2}), -first_correlation(precision).mean()),
    ]
    for table, expected in found:
        assert table["mean"][0] == pytest.approx(expected, rel=1e-3)
    spread = (
        fit.predict({"x": 2}, noise=True, draws=6000)["sd"] ** 2
        - fit.predict({"x": 2}, draws=6000)["sd"] ** 2
    )
    np.testing.assert_allclose(spread, fit.variances(profile={"x": 2})["mean"], rtol=0.12)


def test_loadings_do_not_depend_on_each_draws_sign(fit):
    signs = np.random.default_rng(0).choice([-1, 1], (*fit.draws["loadings"].shape[:2], 1, 1, 1))
    flipped = replace(fit, draws=fit.draws | {"loadings": signs * fit.draws["loadings"]})
    pd.testing.assert_frame_equal(flipped.loadings(), fit.loadings())
    known = np.outer([1, 0.4], np.linspace(-1, 1, fit.draws["loadings"].shape[-1]))
    noisy = signs * (known + np.random.default_rng(1).normal(0, 0.2, fit.draws["loadings"].shape))
    found = replace(fit, draws=fit.draws | {"loadings": noisy}).loadings()
    sign = np.sign(found["mean"] @ known.ravel())
    np.testing.assert_allclose(sign * found["mean"], known.ravel(), atol=0.02)
    np.testing.assert_allclose(found["sd"], 0.2, atol=0.02)


def test_a_saved_fit_gives_the_same_tables_and_every_plot_draws(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    loaded = bz.load(tmp_path / "fit.nc")
    for ours, theirs in zip(fit.results(), loaded.results(), strict=True):
        pd.testing.assert_frame_equal(ours.table, theirs.table)
    bz.write_report(loaded, tmp_path / "report.html")
    plot = loaded.plot
    for figure in (
        plot.network({"x": 2}),
        plot.networks(partial=True),
        plot.partial_correlations(),
        plot.r_squared(),
    ):
        figure.savefig(io.BytesIO(), format="png")


@pytest.mark.slow
def test_more_taxa_than_samples_at_rank_two_with_a_factor():
    inputs = bz.sim.micore(12, 15, zeros=0.1).inputs
    metadata = inputs["metadata"].assign(site=np.resize(list("abc"), 12))
    fit = bz.MiCoRe(inputs["counts"], metadata=metadata, formula="~ C(site) + x", rank=2).fit()
    assert fit.converged
    assert list(fit.correlation_changes()["term"].unique()) == ["C(site)[T.b]", "C(site)[T.c]", "x"]
    assert list(fit.correlation_curve("taxon_01", "taxon_02", "site")["value"]) == list("abc")
    fit.plot.correlation_curve("taxon_01", "taxon_02", "site").savefig(io.BytesIO(), format="png")


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"rank": 0}, "from 1 to 3"),
        ({"formula": None}, "needs a formula with a covariate"),
        ({"prior": {"coefficient_covariance": np.eye(2)}}, "4 × 4"),
        ({"prior": {"coefficient_covariance": 1, "coefficient_scale": 1}}, "fixes Γ"),
        ({"prior": {"coefficient_degrees_of_freedom": 3}}, "must exceed 3"),
    ],
)
def test_bad_settings_are_refused(study, changed, message):
    with pytest.raises(bz.InputError, match=message):
        bz.MiCoRe(**study.inputs | study.options | changed)
