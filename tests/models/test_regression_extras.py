"""Subjects, missing measurements, Laplace's method, and what follows a regression's fit."""

import io

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import biomezoo as bz
from biomezoo.data.samples.new_samples import new_counts
from biomezoo.data.taxa.coordinates import proportions
from biomezoo.models.counts.absences import AbsencePrior, Presence
from biomezoo.models.orthus.between_tables import features_given_counts
from biomezoo.models.regression.prediction import JointDraw
from biomezoo.models.regression.term import Rows
from biomezoo.models.regression.terms.sample_scales import mean_square_scale
from biomezoo.models.regression.terms.subjects import Subjects
from helpers.agreement import assert_tables_agree
from helpers.regression import make_problem

TREATED, CONTROL = {"group": "treated"}, {"group": "control"}


@pytest.fixture(scope="module")
def repeated():
    study = bz.sim.orthus(24, 4, 2, zeros=0.05, visits=3, seed=2)
    gaussian = study.inputs["gaussian"].copy()
    gaussian.iloc[[1, 5, 9], 0] = gaussian.iloc[5, 1] = np.nan
    raw = np.exp(gaussian).mask(gaussian.rank() <= [0, 4], 0)
    return study.inputs | study.options | {"gaussian": raw, "transform": "log"}


@pytest.fixture(scope="module")
def repeated_fit(repeated):
    return bz.Orthus(**repeated).fit(seed=1, draws=1000)


def wide(table, column="feature", value="mean"):
    return table.pivot(index="sample_id", columns=column, values=value)


@pytest.mark.slow
@pytest.mark.usefixtures("posterior_only")
def test_subjects_and_gaps_match_nuts(repeated, repeated_fit):
    nuts = repeated_fit.model.fit(sampler="nuts", draws=700)
    assert repeated_fit.converged
    limit = np.log(repeated["gaussian"]["metabolite_2"].where(lambda x: x > 0).min())
    assert (repeated_fit.imputed().query("feature == 'metabolite_2'")["upper"] < limit).sum() == 4
    for name in ("coefficients", "variances", "cross_correlations", "imputed", "subject_variation"):
        assert_tables_agree(getattr(repeated_fit, name)(), getattr(nuts, name)())


@pytest.mark.usefixtures("posterior_only")
def test_subjects_and_gaps_ignore_order_and_units(repeated, repeated_fit):
    changed = {
        "counts": repeated["counts"].iloc[::-1, ::-1],
        "gaussian": repeated["gaussian"] ** 7,
    }
    other = bz.Orthus(**repeated | changed).fit(seed=2, draws=1000)
    assert_tables_agree(repeated_fit.imputed(), other.imputed(), scale=1 / 7)
    for name in ("cross_correlations", "subject_variation"):
        assert_tables_agree(getattr(repeated_fit, name)(), getattr(other, name)())


def test_a_fit_with_subjects_and_gaps_is_saved_whole(repeated_fit, tmp_path):
    repeated_fit.save(tmp_path / "fit.nc")
    loaded = bz.load(tmp_path / "fit.nc")
    assert loaded.model.inputs().digest() == repeated_fit.model.inputs().digest()
    for name in ("imputed", "subject_effects", "cross_covariances", "predictive_check"):
        pd.testing.assert_frame_equal(getattr(loaded, name)(), getattr(repeated_fit, name)())


def test_a_known_subject_is_predicted_with_its_effect(repeated, repeated_fit):
    new = {"group": "control", "age": 40, "subject": ["subject_1", "stranger"]}
    means = wide(repeated_fit.predict(new, draws=4000))
    effect = (
        repeated_fit.subject_effects().query("subject == 'subject_1'").set_index("feature")["mean"]
    )
    np.testing.assert_allclose((means.iloc[0] - means.iloc[1])[effect.index], effect, atol=1e-5)
    within, ratio = repeated_fit.covariance_draws().to_numpy(), repeated_fit.draws["group_scale"]
    own = mean_square_scale(repeated_fit.draws, np.array([1, 0, 40]))
    expected = np.einsum("cdjj,cd->j", within, own + ratio**2) / ratio.size
    sds = (
        repeated_fit.predict(new, noise=x, draws=4000).query("sample_id == '1'")["sd"]
        for x in (True, False)
    )
    np.testing.assert_allclose(next(sds) ** 2 - next(sds) ** 2, expected, rtol=0.15)
    assert (
        repeated_fit.r_squared(with_subjects=True)["mean"][0]
        > repeated_fit.r_squared()["mean"][0] + 0.02
    )


def test_predictions_and_contrasts_follow_from_the_coefficients(orthus_fit):
    new = pd.DataFrame({"age": [30, 60], "group": ["control", "treated"]}, ["a", "b"])
    expected = np.array([[1, 0, 30], [1, 1, 60]]) @ orthus_fit.draws["coefficients"]
    found = wide(orthus_fit.predict(new, draws=4000)).filter(like="taxon")
    np.testing.assert_allclose(found, expected[..., :5].mean(axis=(0, 1)), atol=1e-9)
    shares = wide(orthus_fit.predict(new, "proportions")).filter(like="taxon")
    np.testing.assert_allclose(shares.sum(axis=1), 1)
    counts = wide(orthus_fit.predict(new, "counts", depth=500)).filter(like="taxon")
    np.testing.assert_allclose(counts.sum(axis=1), 500)
    contrast = orthus_fit.contrast(TREATED, CONTROL, "ilr", fdr=0.1)
    effects = orthus_fit.coefficients("ilr")
    np.testing.assert_allclose(
        contrast["upper"], effects.query("term == 'group[T.treated]'")["upper"]
    )
    assert contrast["selected"].any()


def test_r_squared_is_near_that_of_least_squares(study, orthus_fit):
    design, gaussian = orthus_fit.model.problem.design, study.inputs["gaussian"]
    plain = 1 - np.linalg.lstsq(design, gaussian)[1] / (len(design) * gaussian.var(ddof=0))
    np.testing.assert_allclose(
        orthus_fit.r_squared().set_index("feature")["mean"][plain.index], plain, atol=0.15
    )


def test_predictive_checks_pass_a_good_fit_and_fail_a_bad_prior(study, orthus_fit):
    checks = orthus_fit.predictive_check()
    zeros = checks.query("statistic == 'share of zeros'")
    np.testing.assert_allclose(zeros["observed"], (study.inputs["counts"] == 0).mean())
    assert checks["p_value"].min() > 0.01
    narrow = {"coefficient_mean": 0, "coefficient_covariance": 1e-6, "covariance_scale": 0.01}
    model = bz.Orthus(**study.inputs, **study.options, prior=narrow, zero_inflation=False)
    assert (model.prior_predictive_check()["p_value"] == 0).mean() > 0.7
    model.plot_prior_predictive_check().savefig(io.BytesIO(), format="png")


def test_data_from_the_prior_pass_its_check_as_often_as_stated(orthus_fit):
    """In every statistic. Other data need not: the default's wide intercept expects few taxa."""
    validation = orthus_fit.model.validation()
    checks = pd.concat(
        validation.prior_draw(seed)[0].prior_predictive_check(draws=40, seed=seed)
        for seed in range(25)
    )
    # A further draw lies outside 40 others with chance 2/41, in each row.
    outside = (checks["p_value"] == 0).groupby([checks["statistic"], checks["feature"]]).sum()
    assert len(outside) == 21
    assert stats.binom(25, 2 / 41).sf(outside.max() - 1) > 0.001 / len(outside)
    assert checks["p_value"].lt(0.5).mean() > 0.3
    by_default = orthus_fit.model.prior_predictive_check(draws=1000)
    surprises = by_default.query("p_value < 0.01")
    assert list(surprises["statistic"]) == ["mean richness", "sd of richness"]
    assert (surprises["observed"] > surprises["upper"]).all()


def test_taxa_are_predicted_by_their_regression_on_the_seen_features(study, orthus_fit):
    gaussian, metadata = study.inputs["gaussian"][:2].copy(), study.inputs["metadata"]
    gaussian.iloc[:, 0] += 6
    gaussian.iloc[1, 1] = np.nan
    found = wide(orthus_fit.predict_taxa(gaussian, metadata, draws=4000), "taxon")
    covariance = orthus_fit.covariance_draws().to_numpy()
    for row, seen in enumerate(([5, 6], [5])):
        mean = orthus_fit.model.problem.design[row] @ orthus_fit.draws["coefficients"]
        gaps = gaussian.iloc[row].dropna().to_numpy() - mean[..., seen]
        shift = covariance[..., :5, seen] @ np.linalg.solve(
            covariance[..., seen, :][..., seen], gaps[..., None]
        )
        assert np.abs(shift.mean(axis=(0, 1))).max() > 0.3
        np.testing.assert_allclose(
            found.iloc[row], (mean[..., :5] + shift[..., 0]).mean(axis=(0, 1)), atol=0.1
        )


@pytest.mark.parametrize("log_odds", [None, np.array([2.0, 0.5, 3.0])])
def test_features_given_counts_match_importance_sampling(log_odds):
    generator = np.random.default_rng(0)
    root = np.array([[1, 0, 0], [0, 1, 0], [-1, -1, 0], [1.5, -0.5, 0.4]])
    values = {"coefficients": np.array([[0.5, 0, -0.5, 7]]), "group_scale": 0.5}
    values |= {
        "subject_effects": np.zeros((0, 4)),
        "absence_logit": -(0 if log_odds is None else log_odds),
    }
    presence = None if log_odds is None else Presence.of(np.ones((3, 1)), AbsencePrior())
    problem = make_problem(3, 3, 1)._replace(terms=(Subjects(None, None, 0),), presence=presence)
    draw = JointDraw(values, root, problem)
    counts = np.array([[9, 0, 1], [0, 0, 0], [2, 30, 5]])
    rows = Rows(np.ones((3, 1)), np.arange(3))
    found = features_given_counts([draw] * 3000, rows, counts, generator)[..., 0]
    free = values["coefficients"] + 1.25**0.5 * generator.normal(size=(200_000, 3)) @ root.T
    is_absent = generator.logistic(size=(200_000, 3)) > (np.inf if log_odds is None else log_odds)
    logs = special.log_softmax(free[:, :3] - 1e9 * is_absent, axis=1)
    weights = proportions(counts @ (logs - 1e9 * is_absent.all(axis=1, keepdims=True)).T)
    mean = weights @ free[:, 3]
    sd = np.sqrt(weights @ free[:, 3] ** 2 - mean**2)
    np.testing.assert_allclose((found.mean(axis=0) - mean) / sd, 0, atol=0.08)
    np.testing.assert_allclose(found.std(axis=0), sd, rtol=0.06)


def test_canonical_correlations_tell_related_tables_from_shuffled_ones(study, published_study):
    counts = study.inputs["counts"]
    noise = np.random.default_rng(0).normal(size=(24, 2))
    tied = noise * [0.2, 1] + np.log(
        (counts[["taxon_1"]] + 0.5).to_numpy() / (counts[["taxon_3"]] + 0.5).to_numpy()
    ) * [1, 0]
    related, unrelated = (
        bz.Orthus(**study.inputs | study.options | {"gaussian": x}).fit() for x in (tied, noise)
    )
    found, by_chance = (x.canonical_correlations().iloc[0] for x in (related, unrelated))
    published = bz.Orthus(**study.inputs | published_study.options | {"gaussian": tied}).fit()
    assert published.canonical_correlations().eval("lower > chance and selected")[0]
    assert found["mean"] > found["chance"]
    assert found["selected"]
    assert not by_chance["selected"]
    assert by_chance["lower"] < by_chance["chance"] < by_chance["upper"]
    loadings = related.canonical_loadings(1).set_index("feature")["mean"]
    assert abs(loadings["gaussian_0"]) > 2 * abs(loadings["gaussian_1"])
    assert loadings["taxon_1"] * loadings["taxon_3"] < 0
    # By chance the noise correlates with one taxon here, though less than a real effect must.
    graph = related.to_networkx(delta=0.4)
    assert set(graph.edges) <= set(related.to_networkx().edges)
    assert graph.number_of_edges() > 0
    assert all("gaussian_0" in edge for edge in graph.edges)
    places = related.canonical_scores().query("component == 1")
    assert places["taxa"].corr(places["features"]) > 0.8
    related.plot.biplot(colour="group").savefig(io.BytesIO(), format="png")
    related.plot.network().savefig(io.BytesIO(), format="png")
    predicted = wide(related.predict_gaussian(counts.T, study.inputs["metadata"], draws=200))
    assert np.corrcoef(predicted["gaussian_0"], tied[:, 0])[0, 1] > 0.9


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.predict({"group": "placebo", "age": 3}), "'placebo' is not a level"),
        (lambda fit: fit.predict({"group": "treated"}), "has no column 'age'"),
        (lambda fit: fit.predict({"group": "treated", "age": "old"}), "'old' is not a number"),
        (lambda fit: fit.contrast({"arm": 1}, CONTROL), "'arm' is not a column"),
        (lambda fit: fit.contrast({"group": "placebo"}, CONTROL), "'placebo' is not a level"),
        (lambda fit: fit.contrast(CONTROL, CONTROL), "are the same"),
        (lambda fit: fit.predict_taxa(fit.model.community.gaussian), "need metadata"),
        (
            lambda fit: fit.predict_gaussian(fit.model.community.counts.iloc[:, 1:]),
            "lacks the taxon",
        ),
        (lambda fit: fit.subject_effects(), "no subjects"),
    ],
)
def test_bad_new_samples_are_refused(orthus_fit, call, message):
    with pytest.raises(bz.InputError, match=message):
        call(orthus_fit)


def test_bad_groups_and_gaps_are_refused(repeated):
    metadata, gaussian = repeated["metadata"], repeated["gaussian"]
    for changed, message in (
        ({"group": "patient"}, "no column 'patient', which group uses"),
        ({"group": "group"}, "both the group and in the formula"),
        ({"metadata": metadata.assign(subject=range(24))}, "24 subjects for 24 samples"),
        ({"gaussian": gaussian * np.nan}, "or none"),
        ({"gaussian": gaussian.astype(object).fillna("<LOD")}, "'<LOD' is not a number"),
    ):
        with pytest.raises(bz.InputError, match=message):
            bz.Orthus(**repeated | changed)
    with pytest.raises(bz.InputError, match="allows no group="):
        bz.Orthus(**repeated).fit(method="laplace")


def test_laplace_is_close_for_deep_counts_and_says_what_it_is(published_study, tmp_path):
    study = published_study
    model = bz.Orthus(**study.inputs | study.options | {"counts": 3 * study.inputs["counts"] + 8})
    exact, rough = model.fit(draws=1000), model.fit(method="laplace", draws=1000)
    for name in ("coefficients", "cross_correlations"):
        assert_tables_agree(getattr(exact, name)(), getattr(rough, name)().drop(columns="warning"))
    ratios = rough.compositions("clr")["sd"] / exact.compositions("clr")["sd"]
    assert ratios.mean() == pytest.approx(1, abs=0.05)

    rough.save(tmp_path / "fit.nc")
    loaded = bz.load(tmp_path / "fit.nc")
    with pytest.raises(bz.InputError, match="is a fit"):
        bz.write_report(loaded, tmp_path / "fit.nc")
    bz.write_report(loaded, tmp_path / "report.html")
    tables = [x.table for x in (*loaded.results(), *loaded.checks())] + [loaded.predict()]
    assert all((table["warning"] == "approximate").all() for table in tables)
    texts = (
        repr(loaded),
        loaded.plot.coefficients().get_suptitle(),
        (tmp_path / "report.html").read_text(),
    )
    assert all("APPROXIMATE" in text for text in (*texts, loaded.to_arviz().attrs["convergence"]))
    assert loaded.overview()["approximate"]


def test_new_samples_need_no_metadata_without_a_formula_and_may_have_unseen_taxa(study):
    counts, gaussian = study.inputs["counts"], study.inputs["gaussian"]
    fit = bz.Orthus(counts.rename(columns={"taxon_5": "other"}), gaussian).fit(method="laplace")
    np.testing.assert_array_equal(
        new_counts(fit.model.community, counts.assign(novel=2))["other"], counts["taxon_5"] + 2
    )
    assert "published model" in repr(fit)
    with pytest.raises(bz.InputError, match="or zero inflation"):
        bz.Orthus(counts, gaussian, zero_inflation=True).fit(method="laplace")
    assert len(fit.predict_taxa(gaussian[:3], draws=8)) == 3 * 5
    assert len(fit.predict(pd.DataFrame({"unused": [1, 2]}), draws=8)) == 2 * 7
