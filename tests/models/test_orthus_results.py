"""Tables, plots and storage of an orthus fit."""

import warnings

import arviz as az
import numpy as np
import pandas as pd
import pytest

import biomezoo as bz

SUMMARY = ["mean", "sd", "lower", "upper", "p_positive", "r_hat", "ess"]


def means(table, row, column):
    return table.pivot(index=row, columns=column, values="mean")


def test_tables_have_the_promised_columns(orthus_fit):
    assert list(orthus_fit.coefficients()) == [
        "term",
        "feature",
        "comparison",
        "scale",
        *SUMMARY,
        "fold_change",
        "fold_lower",
        "fold_upper",
    ]
    cross = orthus_fit.cross_covariances(fdr=0.1)
    assert list(cross) == [
        "taxon",
        "feature",
        *SUMMARY,
        "error_probability",
        "p_opposite",
        "selected",
    ]
    assert list(orthus_fit.cross_covariances(fdr=0.1, delta=0.1))[-3:] == [
        "delta",
        "error_probability",
        "selected",
    ]
    assert len(cross) == 5 * 2
    assert cross.notna().all().all()


def test_coefficients_agree_between_coordinates(orthus_fit):
    clr = means(orthus_fit.coefficients("clr"), "term", "feature").filter(like="taxon")
    np.testing.assert_allclose(clr.sum(axis=1), 0, atol=1e-9)

    alr = means(orthus_fit.coefficients("alr", reference="taxon_2"), "term", "feature")
    expected = clr.sub(clr["taxon_2"], axis=0).drop(columns="taxon_2")
    pd.testing.assert_frame_equal(alr.filter(like="taxon"), expected)

    ilr = means(orthus_fit.coefficients("ilr"), "term", "feature").filter(like="ilr")
    np.testing.assert_allclose(np.linalg.norm(ilr, axis=1), np.linalg.norm(clr, axis=1))

    iqlr = means(orthus_fit.coefficients("iqlr"), "term", "feature").filter(like="taxon")
    typical = orthus_fit.variances()[:5].sort_values("mean")["feature"][1:4]
    pd.testing.assert_frame_equal(iqlr, clr.sub(clr[typical].mean(axis=1), axis=0))

    balance = pd.DataFrame({"taxon_1": [1], "taxon_3": [-1]}, ["1 over 3"])
    custom = means(orthus_fit.coefficients(balance), "term", "feature")["1 over 3"]
    np.testing.assert_allclose(custom, clr["taxon_1"] - clr["taxon_3"])

    shares = means(orthus_fit.coefficients("proportions"), "term", "feature")
    np.testing.assert_allclose(shares.sum(axis=1), 1)


def test_compositions_follow_the_counts_and_resolve_zeros(study, orthus_fit):
    shares = means(orthus_fit.compositions(), "sample_id", "taxon")
    counts = study.inputs["counts"]
    np.testing.assert_allclose(shares.sum(axis=1), 1, rtol=1e-5)
    assert (shares > 0).all().all()
    assert np.abs(shares - counts.div(counts.sum(axis=1), axis=0)).mean().mean() < 0.02


def test_whole_matrices_agree_with_the_tables_under_a_given_prior(published_fit):
    draws = published_fit.covariance_draws()
    table = published_fit.cross_covariances().set_index(["taxon", "feature"])
    whole = draws.mean(["chain", "draw"]).to_series().loc[table.index]
    assert ((whole - table["mean"]).abs() < 0.12 * table["sd"]).all()


def test_selection_skips_intercepts_and_respects_delta(orthus_fit):
    table = orthus_fit.coefficients(fdr=0.1, delta=0.2)
    assert not table.query("term == 'Intercept'")["selected"].any()
    assert 0 <= table.query("selected")["error_probability"].mean() <= 0.1
    assert not orthus_fit.coefficients(fdr=0.1, delta=50)["selected"].any()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.coefficients("crl"), "Did you mean 'clr'"),
        (lambda fit: fit.coefficients("alr", reference="nobody"), "not a taxon"),
        (lambda fit: fit.coefficients(reference="taxon_1"), "'alr' only"),
        (lambda fit: fit.covariances("proportions"), "not linear"),
        (lambda fit: fit.coefficients(fdr=10), "between 0 and 1"),
        (lambda fit: fit.plot.coefficients("weight"), "not a term"),
        (lambda fit: fit.plot.trace("nothing"), "No quantity matches"),
    ],
)
def test_bad_requests_are_explained(orthus_fit, call, message):
    with pytest.raises(bz.InputError, match=message):
        call(orthus_fit)


def test_a_saved_fit_gives_the_same_answers(orthus_fit, tmp_path):
    orthus_fit.save(tmp_path / "fit.nc")
    loaded = bz.load(tmp_path / "fit.nc")
    assert repr(loaded) == repr(orthus_fit)
    assert loaded.model.inputs().digest() == orthus_fit.model.inputs().digest()
    for name in ("coefficients", "correlations", "cross_covariances", "compositions"):
        pd.testing.assert_frame_equal(getattr(loaded, name)(), getattr(orthus_fit, name)())


def test_a_saved_fit_opens_in_plain_arviz(orthus_fit, tmp_path):
    orthus_fit.save(tmp_path / "fit.nc")
    tree = az.from_netcdf(tmp_path / "fit.nc")
    assert tree["posterior"]["coefficients"].dims == ("chain", "draw", "term", "feature")
    table = orthus_fit.coefficients("clr")
    np.testing.assert_allclose(az.rhat(tree)["coefficients"].values.ravel(), table["r_hat"], 1e-4)
    np.testing.assert_allclose(az.ess(tree)["coefficients"].values.ravel(), table["ess"], 1e-3)
    assert az.extract(tree, num_samples=5).sizes["sample"] == 5
    assert tree["observed_data"]["counts"].shape == (24, 5)
    assert "covariance" in orthus_fit.to_arviz(covariance=True)["posterior"]


def test_names_stay_text_and_non_convergence_is_marked_everywhere(study, tmp_path):
    names = ["<script>alert(1)</script>", "=1+1", r"$\nonsense{$", "a/b", "_é"]
    counts = study.inputs["counts"].set_axis(names, axis=1)
    with pytest.warns(bz.ConvergenceWarning):
        fit = bz.Orthus(**study.inputs | study.options | {"counts": counts}).fit(draws=12)

    fit.save(tmp_path / "fit.nc")
    loaded = bz.load(tmp_path / "fit.nc")
    assert list(loaded.variances()["feature"][:5]) == names
    assert (loaded.coefficients()["warning"] == "not converged").all()
    assert loaded.to_arviz()["posterior"].attrs["converged"] == 0
    assert "NOT CONVERGED" in repr(loaded)
    assert "<script>" not in loaded._repr_html_()

    bz.write_report(loaded, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "NOT CONVERGED" in page
    assert "&lt;script&gt;alert(1)" in page
    assert "<script>alert" not in page
    assert "http" not in page.replace(";base64,", "\0").split("\0")[0]

    for name in (
        "coefficients",
        "feature_coefficients",
        "covariances",
        "cross_correlations",
        "trace",
    ):
        figure = getattr(loaded.plot, name)()
        with warnings.catch_warnings(action="error"):
            assert figure._repr_png_().startswith(b"\x89PNG")
        assert "NOT CONVERGED" in figure.get_suptitle()


def test_coefficient_plot_shows_the_tables_intervals_under_their_labels(study, orthus_fit):
    taxonomy = pd.DataFrame({"genus": ["Blautia", "Dorea"]}, ["taxon_1", "taxon_4"])
    fit = bz.Orthus(**study.inputs, **study.options, taxonomy=taxonomy).fit()
    table = fit.coefficients().query("term == 'age'")[:5].set_index("label")
    (axes,) = fit.plot.coefficients("age").axes
    labels = [label.get_text() for label in axes.get_yticklabels()]
    drawn = {labels[int(y)]: x for x, y in axes.collections[-1].get_offsets()}
    assert drawn == pytest.approx(table["mean"].to_dict())
    assert {"Blautia", "Dorea", "taxon_2"} <= set(drawn)


def test_heat_map_cells_match_their_labels(orthus_fit):
    axes = orthus_fit.plot.cross_covariances().axes[0]
    rows, columns = (
        [label.get_text() for label in labels]
        for labels in (axes.get_yticklabels(), axes.get_xticklabels())
    )
    expected = means(orthus_fit.cross_covariances(), "taxon", "feature").loc[rows, columns]
    np.testing.assert_allclose(axes.images[0].get_array(), expected)
