import os
import subprocess
import sys
from contextlib import nullcontext

import h5py
import jax
import numpy as np
import numpyro
import pytest
from hypothesis import given
from hypothesis import strategies as st
from IPython import display
from rich.console import Console

import biomezoo as bz
from biomezoo.inference import model
from biomezoo.inference.run import driver
from biomezoo.inference.run.history import History
from biomezoo.models import registry
from helpers.toy_model import Autoregression


def interrupt_at(monkeypatch, wanted):
    def report(text, share):
        if wanted(text):
            raise KeyboardInterrupt

    monkeypatch.setattr(model, "progress_bar", lambda show: nullcontext(report))


def test_a_slower_chain_runs_longer_and_is_thinned():
    quick, slow = Autoregression(0).fit(), Autoregression(0.97).fit()
    assert quick.converged
    assert slow.converged
    assert quick.run.draws < 400 < 3000 < slow.run.draws
    assert 500 <= slow.draws["value"].shape[1] <= 1000
    assert slow.draws["value"].std() == pytest.approx(1, abs=0.06)


def test_the_cap_stops_a_hopeless_run_with_a_warning():
    with pytest.warns(bz.ConvergenceWarning, match="R-hat"):
        fit = Autoregression(0.9999).fit(max_draws=333)
    assert (fit.run.draws, fit.converged) == (333, False)


def test_fixed_draws_are_all_kept_and_tuning_ends_with_warm_up():
    fit = Autoregression(0).fit(draws=1234, warmup=37, chains=3)
    assert fit.draws["value"].shape == (3, 1234, 3)
    assert (fit.draws["tuned"] == 37).all()
    stride = fit.run.thinned_stride
    np.testing.assert_array_equal(fit.thinned["copy"], fit.draws["value"][:, ::stride])


def test_draws_depend_on_the_seed_and_not_on_the_chunks(monkeypatch):
    first = Autoregression(0.2).fit(seed=5).draws["value"]
    monkeypatch.setattr(driver, "_CHUNK_SECONDS", 1e-9)
    np.testing.assert_array_equal(Autoregression(0.2).fit(seed=5).draws["value"], first)
    assert not np.isin(Autoregression(0.2).fit(seed=6).draws["value"], first).any()
    assert not np.isin(first[0], first[1]).any()


def test_ctrl_c_returns_the_draws_so_far_and_resuming_completes_them(monkeypatch, tmp_path):
    toy, checkpoint = Autoregression(0.9), tmp_path / "run.npz"
    whole = toy.fit()
    with monkeypatch.context() as patch, pytest.warns(bz.ConvergenceWarning):  # noqa: PT031
        interrupt_at(patch, lambda text: "until converged" in text)
        part = toy.fit(checkpoint=checkpoint)
    assert part.run.interrupted
    assert 200 <= part.run.draws < whole.run.draws

    resumed = toy.fit(checkpoint=checkpoint, resume=True)
    for group in ("draws", "stats", "thinned"):
        np.testing.assert_equal(getattr(resumed, group), getattr(whole, group))


def test_ctrl_c_in_warm_up_has_no_draws_to_return_but_saves_its_place(monkeypatch, tmp_path):
    interrupt_at(monkeypatch, lambda text: text.startswith("warm-up"))
    with pytest.raises(KeyboardInterrupt):
        Autoregression(0).fit(checkpoint=tmp_path / "run.npz")
    assert (tmp_path / "run.npz").exists()


def test_a_checkpoint_is_neither_overwritten_nor_misapplied(tmp_path):
    checkpoint = tmp_path / "run.npz"
    Autoregression(0).fit(checkpoint=checkpoint)
    with pytest.raises(bz.InputError, match="already exists"):
        Autoregression(0).fit(checkpoint=checkpoint)
    with pytest.raises(bz.InputError, match="differs in seed"):
        Autoregression(0).fit(checkpoint=checkpoint, resume=True, seed=1)
    with pytest.raises(bz.InputError, match="differs in data"):
        Autoregression(0.1).fit(checkpoint=checkpoint, resume=True)
    checkpoint.write_bytes(checkpoint.read_bytes()[:100])
    with pytest.raises(bz.InputError, match="damaged"):
        Autoregression(0).fit(checkpoint=checkpoint, resume=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"chains": 0}, "chains must"),
        ({"draws": 2.5}, "draws must"),
        ({"sampler": "nut"}, "Did you mean 'nuts'"),
        ({"sampler": "nuts"}, "discrete"),
        ({"resume": True}, "needs the checkpoint"),
        ({"draws": 10**12}, "GiB"),
    ],
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises(bz.InputError, match=message):
        Autoregression(0).fit(**options)


@given(st.lists(st.integers(1, 40), min_size=1, max_size=12), st.integers(2, 30))
def test_history_keeps_evenly_spaced_draws_whatever_the_chunks(sizes, limit):
    history, numbers = History(limit), np.arange(sum(sizes))[None]
    for chunk in np.split(numbers, np.cumsum(sizes)[:-1], axis=1):
        history = history.extended({"x": chunk})
    kept = history.draws()["x"]
    np.testing.assert_array_equal(kept, numbers[:, :: history.stride])
    assert min(limit // 2, numbers.size) <= kept.size <= limit


def test_only_registered_models_and_whole_files_load(monkeypatch, tmp_path):
    monkeypatch.setattr(registry, "MODELS", dict(registry.MODELS))
    fit, path = Autoregression(0).fit(), tmp_path / "fit.nc"
    fit.save(path)
    with pytest.raises(bz.InputError, match="not a registered model"):
        bz.load(path)
    bz.register(Autoregression)
    np.testing.assert_equal(bz.load(path).draws, fit.draws)

    (tmp_path / "cut.nc").write_bytes(path.read_bytes()[:5000])
    with pytest.raises(bz.InputError, match="cut short"):
        bz.load(tmp_path / "cut.nc")
    with h5py.File(path, "r+") as file:
        file.attrs["biomezoo_format"] = 99
    with pytest.raises(bz.InputError, match="newer"):
        bz.load(path)


@pytest.mark.parametrize("method", ["sequential", "vectorized"])
def test_a_kernel_runs_under_numpyros_mcmc(float64, method):
    mcmc = numpyro.infer.MCMC(
        Autoregression(0.3).numpyro_kernel(),
        num_warmup=20,
        num_samples=1000,
        num_chains=2,
        chain_method=method,
        progress_bar=False,
    )
    mcmc.run(jax.random.key(0))
    assert mcmc.get_samples()["value"].std() == pytest.approx(1, abs=0.05)
    assert (mcmc.get_samples()["tuned"] == 20).all()


def test_a_notebook_shows_progress_in_one_updated_output(monkeypatch):
    shown = []

    class Handle:
        def update(self, page):
            shown.append(page.data)

    monkeypatch.setattr("rich.console._is_jupyter", lambda: True)
    monkeypatch.setattr(display, "display", lambda page, display_id: Handle())
    assert Console().is_jupyter
    Autoregression(0).fit()
    assert any("<progress" in page and "warm-up" in page for page in shown)
    assert shown[-1] == ""


def run_python(code, repository, **environment):
    paths = {"PYTHONPATH": str(repository / "tests")}
    subprocess.run([sys.executable, "-c", code], env=os.environ | paths | environment, check=True)


@pytest.mark.parametrize("chains", [5, 32])
def test_chains_sharded_over_several_devices_give_the_same_draws(repository, tmp_path, chains):
    run_python(
        "import jax, numpy as np; from helpers.toy_model import Autoregression\n"
        "from biomezoo.inference.run import chains\n"
        "advance, used = chains._advance, set()\n"
        "def spy(*given):\n"
        "    result = advance(*given)\n"
        "    used.add(result[0].value.device)\n"
        "    return result\n"
        "chains._advance = spy\n"
        f"fit = Autoregression(0.5).fit(chains={chains}, draws=500)\n"
        "assert len(used) == 3\n"
        f"np.save({str(tmp_path / 'draws.npy')!r}, fit.draws['value'])",
        repository,
        JAX_NUM_CPU_DEVICES="3",
        JAX_PLATFORMS="cpu",
    )
    alone = Autoregression(0.5).fit(chains=chains, draws=500).draws["value"]
    np.testing.assert_allclose(np.load(tmp_path / "draws.npy"), alone, atol=1e-9)


def test_fitting_and_plotting_change_no_global_setting(repository):
    run_python(
        "import jax, matplotlib, os, warnings, threadpoolctl\n"
        "import blackjax, formulaic, numpyro, scipy.cluster, scipy.fft, scipy.optimize, xarray\n"
        "def settings():\n"
        "    threads = [pool['num_threads'] for pool in threadpoolctl.threadpool_info()]\n"
        "    rc = {k: v for k, v in dict.items(matplotlib.rcParams)}\n"
        "    return {**jax.config.values, **os.environ}, rc, list(warnings.filters), threads\n"
        "before = settings()\n"
        "import biomezoo as bz\n"
        "study = bz.sim.orthus(24, 5, 2, zeros=0.2, seed=3)\n"
        "bz.Orthus(**study.inputs, **study.options).fit().plot.coefficients()._repr_png_()\n"
        "assert settings() == before",
        repository,
        OPENBLAS_NUM_THREADS="2",
    )
