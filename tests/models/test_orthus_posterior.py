"""Whole fits: against NUTS, and under the changes that should not matter."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import biomezoo as bz
from helpers.agreement import assert_tables_agree

TABLES = "coefficients", "variances", "cross_covariances", "cross_correlations"


@pytest.fixture(
    scope="module",
    params=[("study", "orthus_fit"), ("published_study", "published_fit")],
    ids=["default", "published"],
)
def fitted(request):
    return tuple(map(request.getfixturevalue, request.param))


def refit(study, **changed):
    return bz.Orthus(**study.inputs | study.options | changed).fit(seed=2, draws=1000)


@pytest.mark.usefixtures("posterior_only")
@pytest.mark.parametrize(
    "fit", [pytest.param("orthus_fit", marks=pytest.mark.slow), "published_fit"]
)
def test_posterior_matches_nuts(fit, request):
    """In `make test`, the next test holds the learned prior to NUTS."""
    orthus_fit = request.getfixturevalue(fit)
    nuts = orthus_fit.model.fit(sampler="nuts", draws=1000)
    assert nuts.converged
    for name in (*TABLES, "covariances", "correlations", "feature_covariances"):
        assert_tables_agree(getattr(orthus_fit, name)(), getattr(nuts, name)())
    assert_tables_agree(orthus_fit.coefficients("clr"), nuts.coefficients("clr"))
    assert_tables_agree(orthus_fit.covariances("ilr"), nuts.covariances("ilr"))


@pytest.mark.usefixtures("posterior_only")
def test_posterior_with_absences_matches_nuts(study):
    fit = refit(study, zero_inflation=True)
    nuts = fit.model.fit(sampler="nuts", draws=600)
    assert nuts.converged
    for name in (*TABLES, "covariances", "feature_covariances", "prevalence_effects"):
        assert_tables_agree(getattr(fit, name)(), getattr(nuts, name)())


def test_agreement_check_notices_another_prior(fitted):
    study, orthus_fit = fitted
    other = refit(study, prior={"coefficient_covariance": 0.05, "coefficient_mean": 0})
    with pytest.raises(AssertionError):
        assert_tables_agree(orthus_fit.coefficients(), other.coefficients())


@pytest.mark.usefixtures("posterior_only")
def test_order_of_samples_and_taxa_does_not_matter(fitted):
    study, orthus_fit = fitted
    counts = study.inputs["counts"]
    other = refit(study, counts=counts.sample(frac=1, random_state=0).iloc[:, ::-1])
    for name in TABLES:
        assert_tables_agree(getattr(orthus_fit, name)(), getattr(other, name)())


@pytest.mark.usefixtures("posterior_only")
def test_units_and_origin_of_the_gaussian_table_do_not_matter(fitted):
    study, orthus_fit = fitted
    other = refit(study, gaussian=study.inputs["gaussian"] * 1e9 + 1e14)
    assert_tables_agree(orthus_fit.cross_covariances(), other.cross_covariances(), scale=1e-9)
    assert_tables_agree(orthus_fit.cross_correlations(), other.cross_correlations())
    slopes = "term != 'Intercept' and feature.str.startswith('metabolite')"
    assert_tables_agree(
        orthus_fit.coefficients().query(slopes), other.coefficients().query(slopes), scale=1e-9
    )


def test_rank_estimates_and_their_errors_ignore_order_and_units(study):
    counts, gaussian = study.inputs["counts"], study.inputs["gaussian"].copy()
    logs = np.log(counts + 0.5)
    gaussian["metabolite_1"] += 8 * (logs["taxon_1"] - logs.mean(axis=1))
    changed = {"counts": counts.iloc[::-1, ::-1], "gaussian": gaussian * 1e9 + 1e14}
    fit, other = refit(study, gaussian=gaussian), refit(study, **changed)
    ours, others = (
        x.cross_correlations(fdr=0.1).set_index(["taxon", "feature"]).sort_index()
        for x in (fit, other)
    )
    assert ours["selected"].any()
    np.testing.assert_allclose(ours["mean"], others["mean"], atol=0.08)

    # A doubtful pair's error moves by 0.1 between seeds, as ranks swap. So the draws are shared.
    order = [4, 3, 2, 1, 0, 5, 6]
    slopes = fit.draws["coefficients"][..., order] * np.repeat([1, 1e9], [5, 2])
    slopes[:, :, 0, 5:] += 1e14
    same = {"coefficients": slopes, "sample_scales": fit.draws["sample_scales"][..., ::-1]}
    mirrored = replace(
        other, draws=other.draws | same, thinned={"clr": fit.thinned["clr"][..., ::-1, ::-1]}
    )
    table = mirrored.cross_correlations(fdr=0.1).set_index(["taxon", "feature"]).sort_index()
    np.testing.assert_allclose(ours["error_probability"], table["error_probability"], atol=0.01)


def test_units_origin_and_reference_level_do_not_change_the_prior_of_fitted_values(study):
    def prior_of_fitted_values(metadata, **options):
        inputs = study.inputs | {"metadata": metadata}
        model = bz.Orthus(**inputs, formula="~ group * age", **options)
        design = model.community.design.matrix.to_numpy()
        root = design @ model.prior.coefficient_root
        return np.hstack([design @ model.prior.coefficient_mean, root @ root.T])

    metadata = study.inputs["metadata"]
    as_dates = metadata.assign(age=metadata["age"] * 365 + 2e7)
    np.testing.assert_allclose(
        prior_of_fitted_values(as_dates, reference_level={"group": "treated"}),
        prior_of_fitted_values(metadata),
        atol=1e-6,
    )


def test_units_of_a_covariate_only_rescale_its_effect(fitted):
    study, orthus_fit = fitted
    metadata = study.inputs["metadata"]
    other = refit(study, metadata=metadata.assign(age=metadata["age"] * 365 + 2e7))
    age = "term == 'age'"
    assert_tables_agree(orthus_fit.coefficients().query(age), other.coefficients().query(age), 365)


def test_a_sample_with_no_reads_changes_nothing(published_study):
    study = published_study
    counts, metadata = study.inputs["counts"].copy(), study.inputs["metadata"]
    counts.iloc[0] = 0
    prior = {"coefficient_mean": 0, "coefficient_covariance": 1, "covariance_scale": 4}
    options = study.options | {"metadata": metadata, "prior": prior, "zero_inflation": False}
    with_empty, without = (
        bz.Pibble(table, **options).fit(draws=1000) for table in (counts, counts.iloc[1:])
    )
    assert "sample_01" in repr(with_empty)
    assert_tables_agree(with_empty.coefficients("clr"), without.coefficients("clr"))
    assert_tables_agree(with_empty.covariances(), without.covariances())


@pytest.mark.parametrize("change", ["very deep", "unseen taxon", "absent in one group"])
def test_awkward_tables_converge(fitted, change):
    study, _ = fitted
    counts = study.inputs["counts"].copy()
    if change == "very deep":
        counts = counts * 10**7
    elif change == "unseen taxon":
        counts.iloc[:, 2] = 0
    else:
        counts.iloc[::2, 2] = 0
    fit = bz.Orthus(**study.inputs | study.options | {"counts": counts}).fit()
    assert fit.converged


def test_a_given_prior_is_used_as_given(study, tmp_path):
    path = tmp_path / "prior.toml"
    path.write_text(
        "coefficient_mean = 0.5\ncoefficient_covariance = [4, 1, 9]\n"
        "covariance_scale = 3\ndegrees_of_freedom = 12\n"
    )
    problem = bz.Orthus(**study.inputs, **study.options, prior=path).problem
    prior = problem.prior
    assert problem.shrinkage is None
    expected = 3 * np.eye(6)
    expected[:4, :4] += 3
    np.testing.assert_array_equal(prior.coefficient_mean, np.full((3, 6), 0.5))
    np.testing.assert_array_equal(prior.coefficient_root, np.diag([2, 1, 3]))
    np.testing.assert_array_equal(prior.covariance_scale, expected)
    assert prior.degrees_of_freedom == 12


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        ({"covariance_scal": 1}, "Did you mean 'covariance_scale'"),
        ({"covariance_scale": np.eye(4)}, "6 × 6"),
        ({"covariance_scale": -np.eye(6)}, "positive definite"),
        ({"covariance_scale": np.tril(np.ones((6, 6))) + np.eye(6)}, "symmetric"),
        ({"coefficient_covariance": 0}, "positive definite"),
        ({"coefficient_mean": "zero"}, "must be a number"),
        ({"degrees_of_freedom": 7}, "must exceed 7"),
        ({"degrees_of_freedom": 12, "prior_samples": 3}, "only one of them"),
    ],
)
def test_a_bad_prior_is_refused(study, prior, message):
    with pytest.raises(bz.InputError, match=message):
        bz.Orthus(**study.inputs, **study.options, prior=prior)


def test_a_misspelt_option_is_refused(study):
    with pytest.raises(bz.InputError, match="Did you mean 'formula'"):
        bz.Orthus(**study.inputs, formual="~ age")


def test_a_table_too_large_for_memory_is_refused_at_once():
    counts = pd.DataFrame(np.ones((3, 400_000), int))
    with pytest.raises(bz.InputError, match=r"GiB.*min_prevalence"):
        bz.Pibble(counts)
