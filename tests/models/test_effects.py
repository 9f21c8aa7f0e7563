"""Small invented versions of what goes wrong on real tables: load, absences, tails and noise."""

import io
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import biomezoo as bz
from biomezoo.inference.summary.two_groups import Signs
from biomezoo.models.effects.formula_terms import FormulaTerms
from biomezoo.models.effects.load import measured_changes
from biomezoo.models.effects.unchanged_taxa import Errors, infer_shift

SAMPLES, TAXA = 60, 14
ILL = np.arange(SAMPLES) % 2 == 1
RISING, GONE, SPIKE = ["t0", "t1", "t2", "t3"], "t4", "t12"
STEADY = [f"t{i}" for i in range(5, 13)]
OF_STATUS = "term == 'status[T.ill]'"


@cache
def tables():
    """Four taxa rise sixfold, one vanishes, one is patchy, and the remainder rises too."""
    generator = np.random.default_rng(0)
    logs = generator.normal(0, 0.5, (SAMPLES, TAXA))
    logs[:, 12] = 0
    logs[np.ix_(ILL, [0, 1, 2, 3, 13])] += np.log(6)
    amounts = np.exp(logs)
    amounts[ILL, 4] = amounts[np.arange(SAMPLES) % 6 < 2, 5] = 0
    load = amounts.sum(axis=1)
    depths = np.where(ILL, 1000, 8000)
    counts = pd.DataFrame(generator.multinomial(depths, amounts / load[:, None])).add_prefix("t")
    metadata = pd.DataFrame({"status": np.where(ILL, "ill", "healthy"), "cells": 1e9 * load})
    metadata["noise"] = generator.normal(size=SAMPLES)
    return counts.rename(columns={"t13": "other"}), metadata


def pibble(**options):
    counts, metadata = tables()
    return bz.Pibble(counts, **{"metadata": metadata, "formula": "~ status + noise"} | options)


@pytest.fixture(scope="module")
def fit():
    return pibble().fit()


def assert_right(table):
    """From rows indexed by taxon."""
    assert list(table.index[table["selected"]]) == [*RISING, GONE]
    assert table.loc[RISING, "fold_change"].between(4, 9).all()
    assert table.loc[STEADY, "fold_change"].between(0.6, 1.6).all()
    assert table.at[GONE, "fold_change"] < 0.3


def true_load_change():
    return np.log(tables()[1]["cells"]).groupby(ILL).mean().diff().iloc[1]


def test_a_one_sided_change_and_an_absence_leave_the_other_taxa_alone(fit):
    assert fit.converged
    table = fit.coefficients(fdr=0.1)
    assert_right(table.query(OF_STATUS).set_index("feature"))
    assert not table.query("term != 'status[T.ill]'")["selected"].any()
    assert set(table.query(OF_STATUS)["comparison"]) == {"ill against healthy"}
    assert list(table["scale"].unique()) == ["log_proportion", "abundance"]
    change = fit.load_changes().iloc[0]
    assert change["lower"] < true_load_change() < change["upper"] < change["lower"] + 1
    assert (
        fit.coefficients("clr").query(OF_STATUS).set_index("feature")["mean"][STEADY] < -0.3
    ).all()


def test_absences_are_told_from_shallow_sequencing(fit):
    table = fit.prevalence_effects(fdr=0.1)
    assert list(table.query("selected")["feature"]) == [GONE]
    assert table.query("selected")["mean"].item() < -0.7
    zeros = fit.predictive_check().query("statistic == 'share of zeros'")
    assert zeros["p_value"].min() > 0.02
    present = fit.coefficients(when_present=True).query(OF_STATUS).set_index("feature")
    assert present.at[GONE, "lower"] < 0 < present.at[GONE, "upper"]


def test_log_proportions_are_those_of_the_counts(fit):
    counts, design = tables()[0], fit.model.design
    logs = np.log((counts[RISING + STEADY[1:]] + 0.5).div(counts.sum(axis=1), axis=0))
    table = fit.coefficients("log_proportion").pivot(index="term", columns="feature", values="mean")
    np.testing.assert_allclose(
        table.loc[design.columns, logs.columns], np.linalg.lstsq(design, logs)[0], atol=0.05
    )


def test_a_contrast_of_two_levels_is_their_coefficient(fit):
    contrast = fit.contrast({"status": "ill"}, {"status": "healthy"}, fdr=0.1).set_index("feature")
    assert_right(contrast)
    np.testing.assert_allclose(
        contrast["mean"], fit.coefficients().query(OF_STATUS)["mean"], atol=0.02
    )
    assert set(contrast["comparison"]) == {"status = ill against status = healthy"}


@pytest.mark.parametrize("option", [{"load": "cells"}, {"spike_in": SPIKE}])
def test_a_measured_load_is_used_and_saved(fit, option, tmp_path):
    replace(fit, model=pibble(**option)).save(tmp_path / "fit.nc")
    measured = bz.load(tmp_path / "fit.nc")
    assert_right(measured.coefficients(fdr=0.1).query(OF_STATUS).set_index("feature"))
    change = measured.load_changes().iloc[0]
    assert change["mean"] == pytest.approx(true_load_change(), abs=0.08)
    assert change["source"].endswith(*option.values())


def test_a_measured_load_overrules_a_cluster_of_steady_proportions(fit):
    metadata = tables()[1].assign(cells=lambda x: x["cells"] / np.where(ILL, 3, 1))
    halved = replace(fit, model=pibble(metadata=metadata, load="cells"))
    table = halved.coefficients(fdr=0.1).query(OF_STATUS).set_index("feature").loc[STEADY]
    assert table["selected"].all()
    assert table["fold_change"].between(0.2, 0.55).all()


def test_mean_proportions_are_the_observed_ones_despite_a_long_lower_tail():
    generator, metadata = np.random.default_rng(1), tables()[1]
    logs = generator.normal(size=(SAMPLES, TAXA))
    logs[:, 0] += 3 + ILL - generator.exponential(6, SAMPLES) * (generator.random(SAMPLES) < 0.3)
    counts = generator.multinomial(5000, softmax(logs, axis=1))
    fit = bz.Pibble(counts, metadata=metadata, formula="~ status + noise").fit()
    observed = pd.DataFrame(counts / 5000).groupby(ILL).mean().to_numpy()
    new = {"status": ["healthy", "ill"], "noise": 0}
    for options in ({"coordinates": "proportions"}, {"coordinates": "proportions", "noise": True}):
        predicted = fit.predict(new, **options)["mean"].to_numpy().reshape(2, -1)
        np.testing.assert_allclose(predicted, observed, atol=0.05)
    contrast = fit.contrast({"status": "ill"}, {"status": "healthy"}, "proportions", fdr=0.1)
    np.testing.assert_allclose(contrast["mean"], observed[1] - observed[0], atol=0.02)


@pytest.mark.parametrize(
    "name",
    [
        pytest.param("orthus", marks=pytest.mark.slow),
        pytest.param("micore", marks=pytest.mark.slow),
        "mediation",
    ],
)
def test_the_other_models_give_the_same_findings(name):
    counts, metadata = tables()
    if name == "mediation":
        fit = bz.LNMMediation(
            counts, metadata=metadata, treatment="status", mediators="noise"
        ).fit()
        table = fit.effects("abundance", fdr=0.1).set_index("taxon")
        assert not table.query("effect == 'indirect'")["selected"].any()
        table = table.query("effect == 'direct'")
    else:
        model, features = (
            (bz.MiCoRe, []) if name == "micore" else (bz.Orthus, [metadata[["noise"]]])
        )
        fit = model(counts, *features, metadata=metadata, formula="~ status").fit()
        table = fit.coefficients(fdr=0.1).query(OF_STATUS).set_index("feature")
    assert fit.converged
    assert_right(table)


def test_figures_name_their_scale_and_comparison(fit):
    for figure, scale in (
        (fit.plot.coefficients("status[T.ill]", fdr=0.1), "Fold change in abundance"),
        (fit.plot.coefficients("status[T.ill]", coordinates="clr"), "(CLR)"),
        (fit.plot.prevalence_effects("status[T.ill]"), "chance of being present"),
    ):
        figure.savefig(io.BytesIO(), format="png")
        assert scale in figure.get_supxlabel()
        assert "ill against healthy" in figure.axes[0].get_title().replace("\n", " ")


def test_with_no_cluster_of_unchanged_taxa_the_load_keeps_its_prior():
    generator = np.random.default_rng(0)
    errors = Errors.of(np.linspace(-3, 9, 30) + generator.normal(0, 0.3, (800, 30)))
    shifts, effects = infer_shift(errors, 1.0, generator)
    assert abs(shifts.mean()) < 0.2
    assert 0.85 < shifts.std() < 1.15
    assert Signs.of_draws(effects).positive[errors.mean > 2.5].min() > 0.95


def test_a_measured_loads_error_counts_subjects_and_not_rows():
    generator = np.random.default_rng(0)
    subjects, loads = np.arange(400) // 10, generator.normal(size=40)
    design = np.c_[np.ones(400), subjects % 2]
    draws = measured_changes(loads[subjects], design, subjects, (4000,), generator)
    assert draws[:, 1].std() == pytest.approx(loads.std() * 2 / 40**0.5, rel=0.1)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("~ diet + age", ["b:c against a", "per unit of age"]),
        ("~ C(ill) * age", ["1 against 0", "per unit of age", "1 against 0 × per unit of age"]),
        ("~ ill + log(age)", ["ill 1 against 0", "per unit of log(age)"]),
        ("~ 0 + diet + age", ["baseline", "per unit of age"]),
    ],
)
def test_terms_say_what_they_compare(formula, expected):
    metadata = pd.DataFrame(
        {"diet": ["a", "b:c"] * 6, "ill": [0, 0, 1] * 4, "age": np.arange(1.0, 13)}
    )
    design = bz.Pibble(np.ones((12, 2)), metadata=metadata, formula=formula).community.design
    assert FormulaTerms.of(design.matrix, design.covariates).comparisons == ["baseline", *expected]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"load": "cell"}, "no column 'cell', which load uses"),
        ({"load": "noise"}, "is not a positive amount"),
        ({"load": "status"}, "is not a number"),
        ({"spike_in": "t99"}, "is not a taxon"),
        ({"spike_in": GONE}, "has no reads in sample"),
        ({"load": "cells", "spike_in": SPIKE}, "Give one of them"),
        ({"prior": {"absence": 1}}, "is a share"),
        ({"prior": {"absence": 0.2}, "zero_inflation": False}, "needs zero_inflation"),
    ],
)
def test_bad_input_names_its_cause(options, message):
    with pytest.raises(bz.InputError, match=message):
        pibble(**options)


def test_thinning_puts_in_the_effects_that_it_states():
    counts = pd.DataFrame(np.full((2000, 20), 5000))
    study = bz.sim.thinning(counts, affected=0.3, lost=0.2, depth=0.5, seed=1)
    arms = study.inputs["counts"].groupby(study.inputs["metadata"]["group"])
    truth = {name: x["truth"].to_numpy() for name, x in study.truth.items()}
    assert [np.count_nonzero(x) for x in truth.values()] == [10, 4]
    np.testing.assert_allclose(
        np.log(arms.mean()).diff().iloc[1] - np.log(0.5), truth["coefficients"], atol=0.1
    )
    seen = arms.agg(lambda x: np.mean(x > 0))
    np.testing.assert_allclose(seen.diff().iloc[1], truth["prevalence_effects"], atol=0.05)
