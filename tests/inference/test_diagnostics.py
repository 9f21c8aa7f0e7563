import arviz as az
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from biomezoo.inference.diagnostics.convergence import Monitored, assess
from biomezoo.inference.diagnostics.mixing import diagnose, monte_carlo_error
from biomezoo.inference.summary.posterior import summarise
from biomezoo.inference.summary.selection import select


def autoregressive(seed, persistence, shape):
    return lfilter([1], [1, -persistence], np.random.default_rng(seed).normal(size=shape))


@given(
    seed=st.integers(0, 1000),
    persistence=st.sampled_from([-0.6, 0, 0.5, 0.9, 0.999]),
    chains=st.integers(2, 5),
    length=st.integers(8, 300),
    tied=st.booleans(),
)
def test_r_hat_and_ess_equal_arviz(seed, persistence, chains, length, tied):
    draws = autoregressive(seed, persistence, (4, chains, length))
    # On a binary grid both libraries fold about the median without rounding, and so tie alike.
    draws = np.round(draws * (2 if tied else 2**12))
    r_hat, ess = diagnose(draws)
    np.testing.assert_allclose(r_hat, [az.rhat(x) for x in draws], rtol=1e-4)
    np.testing.assert_allclose(ess, [az.ess(x) for x in draws], rtol=1e-3)


def test_summary_equals_numpy_across_blocks():
    draws = autoregressive(0, 0.3, (5500, 4, 200)) + np.arange(5500)[:, None, None] / 2000
    deltas = np.linspace(0, 2, len(draws))
    table = summarise(draws, deltas)
    flat = draws.reshape(len(draws), -1)
    np.testing.assert_allclose(table["mean"], flat.mean(axis=1))
    np.testing.assert_allclose(table["sd"], flat.std(axis=1, ddof=1))
    np.testing.assert_allclose(table[["lower", "upper"]].T, np.quantile(flat, [0.025, 0.975], 1))
    np.testing.assert_allclose(table["p_positive"], (flat > 0).mean(axis=1))
    beyond = np.maximum(*((sign * flat > deltas[:, None]).mean(axis=1) for sign in (1, -1)))
    np.testing.assert_allclose(table["error_probability"], 1 - beyond)


def verdict(draws, **kind):
    return assess([Monitored([f"q{i}" for i in range(len(draws))], draws, **kind)])


@pytest.fixture
def good():
    return autoregressive(0, 0, (40, 4, 1000))


def test_independent_draws_converge(good):
    assert verdict(good).converged


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda x: x + np.array([[1.0], [0], [0], [0]]), "R-hat is"),
        (lambda x: x * np.array([[6.0], [1], [1], [1]]), "R-hat is"),
        (lambda x: np.repeat(x[:, :10], 100, axis=1), "ESS is"),
        (np.ones_like, "never moves"),
        (lambda x: np.where(x > 3, np.nan, x), "not finite"),
    ],
)
def test_one_bad_quantity_fails_the_fit_and_is_named(good, spoil, message):
    good[7] = spoil(good[7])
    assert any(message in problem and "q7" in problem for problem in verdict(good).problems)


def test_at_most_one_in_twenty_may_be_mediocre(good):
    mediocre = np.repeat(good[:, :, :70], 15, axis=2)[:, :, :1000]
    mediocre = mediocre[diagnose(mediocre).r_hat < 1.03]
    assert verdict(np.concatenate([mediocre[:2], good[2:]])).converged
    assert "92.5% of quantities" in str(verdict(np.concatenate([mediocre[:3], good[3:]])))


def test_indicators_are_judged_by_the_error_of_their_probability(good):
    indicators = (good > 0).astype(float)
    indicators[0] = 1
    assert verdict(indicators, is_indicator=True).converged
    assert monte_carlo_error(indicators)[1:].mean() == pytest.approx(0.5 / 4000**0.5, rel=0.25)
    assert "undecided" in str(verdict(indicators[:, :, :40], is_indicator=True))
    indicators[1] = np.array([[1], [1], [0], [0]])
    assert "probability of q1" in str(verdict(indicators, is_indicator=True))


def test_a_quantity_that_is_mostly_left_out_is_not_judged(good):
    good[0] = 0
    good[1, 1:] = 0
    assert verdict(good, has_mass_at_zero=True).quantities == 38
    assert verdict(good, has_mass_at_zero=True).converged


@given(st.lists(st.integers(0, 20), min_size=1, max_size=30), st.sampled_from([0.05, 0.1, 0.3]))
def test_selection_is_the_largest_set_within_the_rate(twentieths, fdr):
    errors = np.array(twentieths) / 20
    chosen = select(errors, fdr)
    assert errors[chosen].sum() <= fdr * chosen.sum() + 1e-9
    if not chosen.all():
        next_best = errors[~chosen].min()
        assert (errors[chosen] < next_best).all()
        assert next_best >= 0.5 or errors[errors <= next_best].mean() > fdr
    assert (errors[chosen] < 0.5).all()
