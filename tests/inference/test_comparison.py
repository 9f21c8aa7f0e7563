"""`compare` against exact leave-one-out, and `calibrate` against a known fault."""

from dataclasses import replace

import arviz as az
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import biomezoo as bz
from biomezoo.inference.compare.comparison import Comparison
from biomezoo.inference.compare.folds import common_units, deal_folds
from biomezoo.models.regression.validation import RegressionValidation

pytestmark = pytest.mark.filterwarnings("ignore::biomezoo.ConvergenceWarning")

SAMPLES, DEPTH = 20, 30
FIRST = np.random.default_rng(0).binomial(DEPTH, special.expit(np.linspace(-5, 2, SAMPLES)))
COUNTS = pd.DataFrame({"a": FIRST, "b": DEPTH - FIRST}).rename(index="s{:02}".format)
PRIORS = {"wide": 12, "narrow": 1}


def toy(scale, counts=COUNTS):
    prior = {"coefficient_mean": 0, "coefficient_covariance": 1, "degrees_of_freedom": 10}
    return bz.Pibble(counts, prior=prior | {"covariance_scale": scale}, zero_inflation=False)


@pytest.fixture(scope="module")
def fits():
    return {name: toy(scale).fit(chains=2, draws=400) for name, scale in PRIORS.items()}


def exact_leave_one_out(model):
    """By quadrature over the mean, the variance and each sample's log-ratio."""
    means, logs, ratios = (
        np.linspace(-5, 3, 81),
        np.linspace(-2, 3.5, 56),
        np.linspace(-25, 20, 901),
    )
    mean, sd = means[:, None], np.exp(logs / 2)
    scale = model.prior.covariance_scale.item()
    prior = stats.invgamma(5, scale=scale / 2).pdf(sd**2) * sd**2 * stats.norm(0, sd).pdf(mean)
    chances = stats.binom(DEPTH, special.expit(ratios)[:, None]).pmf(FIRST) * 0.05
    likelihoods = stats.norm(mean[..., None], sd[:, None]).pdf(ratios) @ chances
    posterior = (prior * likelihoods.prod(axis=2))[..., None]
    return np.log(posterior.sum() / np.sum(posterior / likelihoods, axis=(0, 1)))


@pytest.mark.parametrize(("method", "label"), [("auto", "psis"), ("kfold", "20-fold")])
def test_both_methods_match_exact_leave_one_out(fits, method, label):
    result = bz.compare(fits, method=method, folds=SAMPLES)
    assert set(result.table["method"]) == {label}
    for name, fit in fits.items():
        exact, found = (
            exact_leave_one_out(fit.model),
            result.pointwise.query("model == @name")["elpd"],
        )
        np.testing.assert_allclose(found, exact, atol=0.2)
        assert result.table.set_index("model").at[name, "elpd"] == pytest.approx(
            exact.sum(), abs=0.4
        )
        loo = az.loo(fit.to_arviz())
        assert loo.elpd == pytest.approx(exact.sum(), abs=0.4)
        parameters = result.table.set_index("model").at[name, "parameters"]
        assert parameters == pytest.approx(loo.p, abs=0.4)
    assert result.table["difference"].iloc[0] == 0 > result.table["difference"].iloc[1]


@pytest.mark.parametrize(
    ("losses", "parameters", "choice"),
    [
        ([0, 0], 2, "other"),
        ([1, 2], 2, "other"),  # Under 4.
        ([1, 2], 12, "best"),
        ([2, 3], 2, "best"),  # Over 4, and five standard errors.
        ([-4, 13], 2, "other"),  # Over 4, but half a standard error.
    ],
)
def test_the_choice_is_the_simplest_model_that_is_about_as_good(losses, parameters, choice):
    elpd = [0, 0, *np.negative(losses)]
    pointwise = pd.DataFrame(
        {"model": np.repeat(["best", "other"], 2), "unit": [1, 2] * 2, "elpd": elpd}
    )
    fitted = {"best": 9, "other": parameters - sum(losses)}
    assert Comparison(pointwise, "psis", "", {}, fitted).choice == choice


def test_where_psis_fails_it_is_replaced_or_marked(fits, monkeypatch):
    honest = RegressionValidation.log_predictive

    def spoilt_in(rows):
        def log_predictive(self, fit, units, draws):
            densities = honest(self, fit, units, draws)
            if fit.model is self.model:
                densities[:, rows] += np.random.default_rng(0).normal(0, 8, (len(densities), 1))
            return densities

        monkeypatch.setattr(RegressionValidation, "log_predictive", log_predictive)

    spoilt_in([3])
    mended = bz.compare(fits)
    assert "with 2 exact refits" in repr(mended)
    exact = exact_leave_one_out(fits["wide"].model)
    np.testing.assert_allclose(mended.pointwise["elpd"][:SAMPLES], exact, atol=0.2)
    assert set(bz.compare(fits, method="psis").table["warning"]) == {"PSIS failed for 1 units"}
    spoilt_in([0, 1, 2])
    assert "By 2-fold refits" in repr(bz.compare(fits, folds=2))


def test_order_does_not_matter_but_other_data_are_refused(fits):
    reordered = toy(12, COUNTS.iloc[::-1, ::-1]).fit(draws=500)
    assert bz.compare([fits["wide"], reordered]).table["difference"].min() > -0.5
    for counts, message in (
        (COUNTS[1:], "only one has the samples 's00'"),
        (COUNTS.rename(columns={"a": "c"}), "only one has the columns"),
        (COUNTS + (COUNTS.index == "s03")[:, None], "differ in the samples 's03'"),
    ):
        with pytest.raises(bz.InputError, match=f"different data.*{message}"):
            bz.compare([fits["wide"], replace(reordered, model=toy(12, counts))])
    with pytest.raises(bz.InputError, match="share samples"):
        bz.compare({"one": reordered, "both": list(fits.values())})


def test_subjects_stay_together_and_strata_are_spread():
    trial = bz.sim.mediation(48, 4, visits=3, replicates=2)
    grouped = bz.LNMMediation(**trial.inputs, **trial.options)
    validations = [bz.Pibble(**trial.inputs).validation(), grouped.validation()]
    metadata, (_, units) = trial.inputs["metadata"], common_units(validations)
    assert [metadata.loc[ids, "subject"].value_counts().tolist() for ids in units] == [[6]] * 16
    arms = [metadata.at[ids[0], "treatment"] for ids in units]
    assert (pd.crosstab(deal_folds(units, validations, 4, 0), np.array(arms)) == 2).all(axis=None)


def test_calibration_passes_a_right_model_and_fails_one_with_another_prior(monkeypatch):
    sampling = {"chains": 1, "warmup": 50, "draws": 100}
    right = bz.calibrate(toy(12), 80, **sampling)
    assert right.ranks.shape == (80, 5)
    assert right.summary()["p_value"].min() > 0.01
    assert len(right.plot().axes) == 3
    monkeypatch.setattr(
        RegressionValidation, "_with", lambda self, counts, _: toy(0.5, COUNTS * 0 + counts)
    )
    assert bz.calibrate(toy(12), 40, **sampling).summary()["p_value"].min() < 0.001


def examples(name):
    if name == "bnr":
        return bz.BNR(**bz.sim.bnr("interaction", 40, 6, present=4).inputs)
    if name.startswith("rgm"):
        study = bz.sim.rgm(
            environments=2, samples=60, taxa=5, zeros=0.3 if "counts" in name else None
        )
        return bz.RGM(
            **study.inputs, **study.options, prior={"sparsity_sd": 1, "edge_effect_sd": 1}
        )
    if name == "micore":
        study = bz.sim.micore(30, 4)
        return bz.MiCoRe(**study.inputs, **study.options)
    study = bz.sim.orthus(24, 4, 2, visits=2)
    study.inputs["gaussian"].iloc[0, 0] = np.nan
    return bz.Orthus(**study.inputs, **study.options)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["orthus", "micore", "bnr", "rgm", "rgm of counts"])
def test_every_model_can_be_calibrated_and_refitted(name):
    model = examples(name)
    result = bz.calibrate(model, 30, chains=2, draws=200)
    print(f"\n{name}\n{result}")
    assert np.mean(np.abs(result.ranks - 0.5) <= 0.475) > 0.9
    fits = [model.fit(seed=seed, chains=2, draws=200) for seed in (0, 1)]
    table = bz.compare(fits, method="kfold", folds=2).table
    assert -table["se"].max() / 2 < table["difference"].min() < 0
