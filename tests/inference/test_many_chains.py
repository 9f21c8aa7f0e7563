"""Many short chains, as a GPU runs them by default. All but the `gpu` tests run on a CPU."""

import arviz as az
import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal, stats

import biomezoo as bz
from biomezoo.inference.diagnostics.mixing import diagnose, monte_carlo_error, split_chains
from biomezoo.inference.run import chains
from biomezoo.models.registry import find_model
from helpers.agreement import assert_tables_agree
from helpers.toy_model import Autoregression

STUDIES = {
    "pibble": ({"samples": 40, "taxa": 8, "visits": 2}, "coefficients"),
    "orthus": ({"samples": 40, "taxa": 8, "features": 3}, "cross_covariances"),
    "micore": ({"samples": 60, "taxa": 5}, "correlation_changes"),
    "mediation": ({"samples": 40, "taxa": 8}, "coefficients"),
    "bnr": ({"samples": 80, "nodes": 8, "present": 4}, "edges"),
    "rgm": ({"environments": 3, "samples": 60, "taxa": 8}, "environments"),
}


@given(seed=st.integers(0, 1000), persistence=st.sampled_from([0, 0.9]), half=st.integers(4, 30))
def test_nested_r_hat_equals_arviz_with_halves_as_superchains(seed, persistence, half):
    noise = np.random.default_rng(seed).normal(size=(1, 32, 2 * half))
    draws = np.round(signal.lfilter([1], [1, -persistence], noise) * 2**12)
    halves = split_chains(draws)[0]
    superchains = [2 * (chain % 8) + part for chain in range(32) for part in (0, 1)]

    def nested(values):
        ranks = stats.rankdata(values).reshape(values.shape)
        scores = stats.norm.ppf((ranks - 3 / 8) / (ranks.size + 1 / 4))
        return az.rhat_nested(scores, superchain_ids=superchains, method="identity")

    expected = max(nested(halves), nested(np.abs(halves - np.median(halves))))
    assert diagnose(draws).r_hat[0] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("count", [64, 67])
def test_short_chains_pass_unless_they_remember_their_start_or_drift(count):
    noise = np.random.default_rng(0).normal(size=(count, 150))
    mixed = signal.lfilter([0.6], [1, -0.8], noise)[:, 100:]
    remembers, drifts = mixed + (np.arange(count) % 8 < 2)[:, None], mixed + np.arange(50) / 30
    assert az.rhat(mixed) > 1.1
    r_hat = diagnose(np.array([mixed, remembers, drifts])).r_hat
    assert r_hat[0] < 1.03 < 1.05 < r_hat[1:].min()

    stuck = np.broadcast_to((np.arange(count) % 8 < 4)[None, :, None], (1, count, 50))
    assert monte_carlo_error(stuck)[0] > 0.1


def test_many_chains_share_eight_starts_and_stop_early():
    frozen = Autoregression(1)
    with pytest.warns(bz.ConvergenceWarning, match="R-hat"):
        values = frozen.fit(chains=32, draws=8).draws["value"][:, 0, 0]
    np.testing.assert_array_equal(values, np.tile(values[:8], 4))
    assert len(set(values)) == 8

    fit = Autoregression(0.3).fit(chains=64)
    assert (fit.converged, fit.run.draws) == (True, 50)
    assert fit.draws["value"].std() == pytest.approx(1, abs=0.04)


def test_chains_end_warm_up_with_the_same_tuning(orthus_fit):
    assert np.ptp(orthus_fit.stats["step_size"]) == 0
    assert np.ptp(orthus_fit.stats["n_steps"], axis=0).max() == 0


def test_a_resumed_run_keeps_its_chains_whatever_the_devices_default(monkeypatch, tmp_path):
    checkpoint = tmp_path / "run.npz"
    Autoregression(0).fit(checkpoint=checkpoint)
    monkeypatch.setattr(chains, "FEW_CHAINS", 64)
    assert Autoregression(0).fit().settings.chains == 64
    assert Autoregression(0).fit(checkpoint=checkpoint, resume=True).settings.chains == 4


@pytest.mark.parametrize("name", STUDIES)
@pytest.mark.parametrize(
    "platform",
    [pytest.param("cpu", marks=pytest.mark.slow), pytest.param("gpu", marks=pytest.mark.gpu)],
)
def test_many_short_chains_agree_with_four_long_ones(platform, name):
    size, table = STUDIES[name]
    study = getattr(bz.sim, name)(**size, seed=2)
    model = find_model(name)(**study.inputs, **study.options)
    with jax.default_device("cpu"):
        long = model.fit(draws=1500)
    with jax.default_device(platform):
        short, again = (model.fit(chains=64 if platform == "cpu" else None) for _ in range(2))
    print(name, short.sampling, short.verdict)
    assert short.run.device == jax.devices(platform)[0].device_kind
    assert short.settings.chains >= 64
    assert short.converged
    np.testing.assert_equal(short.draws, again.draws)
    assert_tables_agree(getattr(short, table)(), getattr(long, table)())
