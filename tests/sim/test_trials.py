"""The mediation simulators, and the scores of their effects."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special

import biomezoo as bz
from biomezoo.sim.power import _first_reaching
from biomezoo.sim.quantile_regression import LEVELS, Quantiles, fit_logistic


@pytest.fixture(scope="module")
def pilot():
    return bz.sim.mediation(300, 12, depth=300, noise=1, seed=1)


@pytest.fixture(scope="module")
def zinq(pilot):
    return bz.sim.ZINQ.of(**pilot.inputs, **pilot.options)


def truth_of(trial, effect, scale):
    rows = trial.truth["effects"].query(
        "effect == @effect and scale == @scale and mediator == 'all'"
    )
    return rows.set_index("taxon")["truth"]


@pytest.mark.parametrize("kind", ["synthetic", "tilting", "graphical ZINQ"])
def test_the_arms_of_a_large_trial_differ_by_the_true_total_effect(kind, pilot, zinq):
    trial = {
        "synthetic": lambda: bz.sim.mediation(40_000, 12, absence=0.1, factors=1),
        "tilting": lambda: bz.sim.tilting(pilot.inputs["counts"], 40_000),
        "graphical ZINQ": lambda: zinq.simulate(40_000, effect=1.5),
    }[kind]()
    counts, arms = trial.inputs["counts"], trial.inputs["metadata"]["treatment"]
    means = counts.div(counts.sum(axis=1), axis=0).groupby(arms, observed=True).mean()
    truth = truth_of(trial, "total", "proportion")
    np.testing.assert_allclose(means.diff().iloc[1], truth, atol=0.006)
    assert truth.abs().max() > 0.03
    assert (truth_of(trial, "direct", "log_abundance") != 0).sum() == 3


def test_tilting_has_the_synthetic_trials_effects(pilot):
    trials = bz.sim.mediation(taxa=12, seed=4), bz.sim.tilting(pilot.inputs["counts"], seed=4)
    np.testing.assert_array_equal(*(truth_of(x, "total", "log_abundance") for x in trials))


def test_zinq_keeps_idle_taxa_and_the_largest_effects(pilot, zinq):
    weak, strong = zinq.simulate(effect=0, slope=0), zinq.simulate(effect=3)
    idle = truth_of(strong, "total", "proportion") == 0
    assert idle.sum() == 9
    pd.testing.assert_frame_equal(*(x.inputs["counts"].loc[:, idle] for x in (weak, strong)))
    assert not idle[truth_of(pilot, "direct", "log_abundance").abs().idxmax()]
    plain = bz.sim.zinq(**pilot.inputs, **pilot.options)
    assert not truth_of(plain, "indirect", "log_abundance").any()
    assert "against control (the control)" in repr(bz.LNMMediation(**plain.inputs, **plain.options))


def test_zinq_reproduces_zeros_and_quartiles(pilot, zinq):
    replicas = pd.concat([zinq.replica(seed) for seed in range(20)], ignore_index=True)
    table = bz.sim.realism_table(pilot.inputs["counts"], replicas)
    zeros = table["statistic"] == "share of zeros"
    np.testing.assert_allclose(table["simulated"][zeros], table["real"][zeros], atol=0.02)
    np.testing.assert_allclose(table["simulated"][~zeros], table["real"][~zeros], rtol=0.2, atol=1)
    assert len(bz.sim.plot_realism(pilot.inputs["counts"], replicas, taxa=3).axes) == 6


def test_the_regressions_reach_their_optima():
    generator = np.random.default_rng(0)
    design = np.c_[np.ones(80), generator.normal(size=(80, 2))]
    values = design @ [1, 2, 0] + generator.exponential(size=80)
    found = Quantiles.fit(design, values[:, None], np.ones((80, 1), bool), ridge=0).coefficients[0]
    for level, coefficients in zip(LEVELS[2::4], found[2::4], strict=True):
        dual = optimize.linprog(-values, A_eq=design.T, b_eq=np.zeros(3), bounds=(level - 1, level))
        residuals = values - design @ coefficients
        assert np.sum(residuals * (level - (residuals < 0))) == pytest.approx(-dual.fun, rel=0.03)
    (slopes,) = fit_logistic(design, values[:, None] > 2)
    gradient = design.T @ ((values > 2) - special.expit(design @ slopes))
    np.testing.assert_allclose(gradient, slopes * [0, 1, 1], atol=1e-5)


def test_a_selected_true_zero_counts_as_a_wrong_sign():
    table = pd.DataFrame({"mean": [2, -1, 0.6, 0.1], "truth": [1, 1, 0, 1]})
    curve = bz.sim.sign_curve(
        table.eval("lower = mean - 0.5").eval("upper = mean + 0.5"), [0, 1, 2]
    )
    np.testing.assert_allclose(
        curve[["false_sign_rate", "power"]], [[2 / 3, 1 / 3], [0, 1 / 3], [0, 0]]
    )


def test_the_size_that_reaches_a_power_is_interpolated():
    powers = pd.DataFrame({"samples": [25, 100, 400], "mean": [0.2, 0.6, 0.55]})
    assert [_first_reaching(powers, x) for x in (0.1, 0.4, 0.8)] == [25, 50, None]


@pytest.mark.slow
def test_a_pilot_gives_a_sample_size_and_a_fit_its_threshold(pilot):
    sizes = bz.sim.sample_size(
        **pilot.inputs, **pilot.options, sizes=[12, 150], simulations=4, power=0.6
    )
    powers = sizes.table.query("metric == 'power' and quantity == 'total'")["mean"]
    assert powers.iloc[0] < 0.6 < powers.iloc[1]
    assert 12 < sizes.needed["total"] < 150
    assert f"total: about {sizes.needed['total']}" in repr(sizes)
    assert len(sizes.plot().axes) == 3
    fit = bz.LNMMediation(**pilot.inputs, **pilot.options).fit()
    table = pilot.compare("effects", bz.sim.calibrated_effects(fit, simulations=4))
    assert (table["simulated_false_sign_rate"] <= 0.1).all()
    found = table.query("selected")
    assert len(found) > 3
    assert (found["mean"] * found["truth"] > 0).mean() > 0.8
