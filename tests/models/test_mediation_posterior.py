"""Mediation's public fit: against NUTS, its invariances, and what it answers."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import biomezoo as bz
from helpers.agreement import assert_tables_agree
from helpers.mediation import COMPONENTS, make_metadata, make_model

pytestmark = pytest.mark.filterwarnings("ignore::biomezoo.ConvergenceWarning")

TAXA = 4


@pytest.mark.parametrize(
    "case", [x if x == "all" else pytest.param(x, marks=pytest.mark.slow) for x in COMPONENTS]
)
def test_the_posterior_matches_nuts(case):
    metadata = make_metadata(6)
    design = make_model(case, metadata, np.full((len(metadata), TAXA), 5))
    model, _ = design.validation().prior_draw(0)
    ours, nuts = (
        model.fit(draws=1500),
        model.fit(
            sampler="nuts", draws={"base": 700, "all": 1100}.get(case, 2500), warmup=200, chains=2
        ),
    )
    for table in ("coefficients", "mediator_coefficients", "taxon_parameters"):
        first, second = (
            getattr(x, table)().drop(columns="warning", errors="ignore") for x in (ours, nuts)
        )
        assert_tables_agree(first, second)


@pytest.fixture(scope="module")
def trial():
    return bz.sim.mediation(60, 8, effect=1.5, slope=1, shift=1.5, seed=2)


@pytest.fixture(scope="module")
def fit(trial):
    return bz.LNMMediation(**trial.inputs, **trial.options).fit(draws=1200)


def test_order_units_and_origin_do_not_matter(trial, fit):
    counts, metadata = trial.inputs["counts"], trial.inputs["metadata"]
    other = metadata.assign(mediator_1=1e7 - 300 * metadata["mediator_1"])
    options = trial.options | {"mediators": ["mediator_2", "mediator_1"]}
    refit = bz.LNMMediation(counts.iloc[::-1, ::-1], metadata=other, **options).fit(
        draws=1200, seed=1
    )
    assert_tables_agree(fit.effects("clr"), refit.effects("clr"))
    assert_tables_agree(fit.effects("proportion"), refit.effects("proportion"))


def test_true_effects_are_found_and_add_up(trial, fit):
    table = trial.compare(
        "effects", fit.effects(["abundance", "clr", "proportion", "log_abundance"], fdr=0.1)
    )
    assert table["covered"].mean() > 0.85
    found = table.query("scale.str.endswith('abundance') and mediator == 'all'")
    assert found.loc[found["truth"].abs() > 1, "selected"].all()
    assert not table.query("mediator == 'mediator_2'")["selected"].any()
    means = table.query("mediator == 'all'").pivot(
        index=["scale", "taxon"], columns="effect", values="mean"
    )
    np.testing.assert_allclose(means["direct"] + means["indirect"], means["total"], atol=1e-6)


def test_proportions_match_each_arms_own_samples_moved_by_the_mediators(trial, fit):
    counts, metadata = trial.inputs["counts"], trial.inputs["metadata"]
    shares, arm = (
        counts.div(counts.sum(axis=1), axis=0).to_numpy(),
        metadata["treatment"] == "treated",
    )
    untreated, shifts = np.split(np.concatenate(fit.draws["mediator_coefficients"]), 2, axis=1)
    slopes = np.concatenate(fit.draws["coefficients"] + fit.draws["log_prevalence_coefficients"])

    missed = 0.2 / 1000  # The fit gives a zero a part of a read, where these shares have none.

    def outcome(treated, moved):
        own = metadata.loc[arm == treated, ["mediator_1", "mediator_2"]].mean().to_numpy()
        change = (untreated + shifts * np.array(moved) - own) @ slopes[:, 2:]
        tilted = shares[arm == treated] * np.exp(change)
        return np.mean(tilted / tilted.sum(axis=2, keepdims=True), axis=(0, 1))

    for held, name in enumerate(["control", "treatment"]):
        table = fit.effects("proportion", held_at=name).groupby(["effect", "mediator"])
        expected = {
            ("direct", "all"): outcome(1, held) - outcome(0, held),
            ("indirect", "all"): outcome(held, 1) - outcome(held, 0),
            ("indirect", "mediator_1"): outcome(held, [1, held]) - outcome(held, [0, held]),
        }
        for key, values in expected.items():
            rows = table.get_group(key)
            assert (np.abs(rows["mean"] - values) < 0.4 * rows["sd"] + missed).all()
    np.testing.assert_allclose(fit.counterfactual("treated")["mean"], outcome(1, 1), atol=0.004)
    crossed = fit.counterfactual("treated", "control")
    assert (np.abs(crossed["mean"] - outcome(1, 0)) < 0.4 * crossed["sd"] + missed).all()
    fixed = fit.counterfactual("control", {"mediator_1": 1, "mediator_2": 2}, scale="clr")
    np.testing.assert_allclose(
        fixed["mean"], np.mean([1, 0, 1, 2] @ fit.draws["coefficients"], (0, 1))
    )


def test_the_sensitivity_curve_undoes_a_known_confounder(trial):
    generator, size = np.random.default_rng(0), 60
    metadata = trial.inputs["metadata"].assign(arm=lambda x: 1.0 * (x["treatment"] == "treated"))
    error = (
        np.linalg.qr(np.c_[np.ones(size), metadata["arm"], generator.normal(size=size)])[0][:, 2]
        * size**0.5
    )
    metadata["mediator_1"] = 2 * metadata["arm"] + error
    logs = generator.normal(0, 0.5, (size, 8))
    logs[:, 0] += error  # No mediator moves this taxon, but the same hidden cause moves both.
    counts = pd.DataFrame(
        generator.multinomial(5000, softmax(logs, axis=1)), metadata.index
    ).add_prefix("t")
    fit = bz.LNMMediation(counts, metadata=metadata, **trial.options).fit(draws=200)
    actual = np.corrcoef(error, logs[:, 0] - logs.mean(axis=1))[0, 1]
    curve = fit.sensitivity("mediator_1", [0, actual], taxa="t0").query("effect == 'indirect'")
    assert curve["lower"].iloc[0] > 1
    assert curve["lower"].iloc[1] < 0 < curve["upper"].iloc[1]


def test_checks_pass_and_a_saved_fit_gives_the_same_tables_and_plots(fit, tmp_path):
    assert fit.predictive_check()["p_value"].min() > 0.005
    fit.save(tmp_path / "fit.nc")
    loaded = bz.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(loaded.effects(fdr=0.1), fit.effects(fdr=0.1))
    assert len(loaded.plot.effects().axes) == len(loaded.plot.effects("indirect").axes) == 3
    assert len(loaded.plot.sensitivity(top=2).axes) == 2


def test_the_report_holds_each_taxons_data_as_text(trial, tmp_path):
    counts = trial.inputs["counts"].rename(columns={"taxon_1": "</script><b>$x$"})
    fit = bz.LNMMediation(counts, metadata=trial.inputs["metadata"], **trial.options).fit(draws=20)
    bz.write_report(fit, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    data = json.loads(re.search(r'id="explorer-data">(.*?)</script>', page)[1])
    assert {taxon["label"] for taxon in data["taxa"]} == set(counts)
    assert all(len(taxon["values"]) == len(counts) for taxon in data["taxa"])
    assert "<b>$x$" not in page


def test_several_arms_a_chosen_control_and_a_baseline():
    metadata = make_metadata(6).assign(arm=lambda x: np.array(["a", "b", "c"])[x["subject"] % 3])
    options = {"replicates": "subject,visit", "group": "subject", "baseline": {"visit": 0}}
    counts = np.ones((len(metadata), TAXA))
    model = bz.LNMMediation(
        counts,
        metadata=metadata,
        treatment="arm",
        mediators="m1",
        reference_level={"arm": "b"},
        **options,
    )
    assert model.coords["term"] == ["Intercept", "after baseline", "arm[T.a]", "arm[T.c]", "m1"]
    assert not model.dataset.arms[(metadata["visit"] == 0).to_numpy()].to_numpy().any()
    assert set(model.effect_keys["control"]) == {"b"}
    assert "no baseline, who are kept: '0'" in model.notes[-1]
    again = bz.LNMMediation.from_inputs(model.inputs())
    assert (repr(again), again.inputs().digest()) == (repr(model), model.inputs().digest())
    pilot = bz.sim.ZINQ.of(**model.dataset.as_keywords()).pilot
    np.testing.assert_array_equal(pilot.terms.iloc[model.dataset.first_rows], model.dataset.terms)


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"arm": "control"}, {}, "only one level"),
        ({}, {"formula": "~ x + m1"}, "'m1' is both a mediator and a covariate"),
        ({}, {"formula": "~ arm"}, "'arm' is both the treatment"),
        (
            {"m1": lambda x: x["m1"].where(x.index != 3)},
            {},
            "'m1': the value is missing for sample '3'",
        ),
        (
            {},
            {"baseline": "visit=9", "group": "subject"},
            "'9' is not a level that can be the baseline",
        ),
        ({}, {"baseline": "visit=0"}, "needs group"),
        ({}, {"baseline": "visit"}, "COLUMN=LEVEL"),
        ({}, {"replicates": None}, "--replicates"),
        ({}, {"replicates": "subject"}, "but differ in 'm1'"),
        ({"m2": lambda x: 3 * x["m1"]}, {}, "'m2' is collinear with 'm1'"),
        ({}, {"mediators": "m1,m3"}, "no column 'm3'"),
        ({}, {"treatment": "x"}, "Group a dose"),
        ({}, {"factors": 3}, "from 0 to 2"),
        ({}, {"formula": "~ 0 + x"}, "needs its intercept"),
        ({}, {"zero_inflated": True}, "Did you mean 'zero_inflation'"),
        ({}, {"prior": {"responding": 2}}, "is a share"),
    ],
)
def test_bad_input_names_its_cause(columns, options, message):
    metadata = make_metadata(12).assign(**columns)
    usual = {"treatment": "arm", "mediators": "m1,m2", "replicates": "subject,visit"}
    with pytest.raises(bz.InputError, match=re.escape(message)):
        bz.LNMMediation(np.ones((len(metadata), TAXA)), metadata=metadata, **usual | options)


def test_coarse_scales_that_repeat_by_chance_are_not_taken_for_replicates():
    metadata = pd.DataFrame(
        np.random.default_rng(0).integers(5, size=(200, 3)), columns=["arm", "a", "b"]
    )
    model = bz.LNMMediation(np.ones((200, 3)), metadata=metadata, treatment="arm", mediators="a,b")
    assert model.dataset.specimens is None
