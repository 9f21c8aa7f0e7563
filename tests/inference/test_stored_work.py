"""Saved fits and checkpoints: never misread, never joined across samplers, never lost."""

import shutil
import subprocess
import sys
from dataclasses import replace

import arviz as az
import h5py
import numpy as np
import pytest
import xarray as xr

import biomezoo as bz
from biomezoo.inference.run import driver
from biomezoo.inference.store.claims import claimed_file
from biomezoo.inference.store.inputs import Inputs
from biomezoo.models import registry
from helpers.toy_model import Autoregression

pytestmark = pytest.mark.filterwarnings("ignore::biomezoo.ConvergenceWarning")


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setattr(registry, "MODELS", dict(registry.MODELS))
    bz.register(Autoregression)


@pytest.fixture
def saved(tmp_path):
    Autoregression(0).fit().save(tmp_path / "fit.nc")
    return tmp_path / "fit.nc"


@pytest.fixture
def checkpoint(tmp_path):
    Autoregression(0.5).fit(draws=20, checkpoint=tmp_path / "run.npz")
    return tmp_path / "run.npz"


@pytest.mark.parametrize("kind", ["saved", "checkpoint"])
def test_damage_anywhere_is_refused_or_harmless(kind, request):
    path = request.getfixturevalue(kind)
    whole, expected, refusals = path.read_bytes(), bz.load(path).to_arviz(), []
    for start in range(8, len(whole), 509):
        path.write_bytes((whole[:start] + bytes(512) + whole[start + 512 :])[: len(whole)])
        try:
            assert bz.load(path).to_arviz().identical(expected)
        except bz.InputError as error:
            refusals.append(str(error))
    assert len(refusals) > len(whole) / 509 / 2
    assert all("damaged" in refusal for refusal in refusals)


def test_a_fit_survives_a_copy_by_arviz_and_an_added_group_but_no_edit(saved, tmp_path):
    copy = tmp_path / "copy.nc"
    with az.from_netcdf(saved) as tree:
        tree.to_netcdf(copy)
    xr.Dataset({"mine": 1}).to_netcdf(copy, mode="a", group="notes")
    np.testing.assert_equal(bz.load(copy).draws, bz.load(saved).draws)
    with h5py.File(saved, "r+") as file:
        file["posterior/value"][0, 0, 0] = 7
    with pytest.raises(bz.InputError, match="checksum fails for 'posterior/value'"):
        bz.load(saved)


def test_a_fit_that_another_process_has_locked_opens(saved):
    hold = "import h5py, sys; file = h5py.File(sys.argv[1], 'r+'); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", hold, saved], **pipes) as holder:
        holder.stdout.readline()
        with pytest.raises(BlockingIOError):
            h5py.File(saved)
        assert bz.load(saved).converged
        holder.communicate(b"\n")


def test_a_checkpoint_opens_as_the_fit_of_its_run(tmp_path):
    fit = Autoregression(0.5).fit(draws=30, seed=4, checkpoint=tmp_path / "run.npz")
    opened = bz.load(tmp_path / "run.npz")
    assert (opened.settings, opened.verdict) == (fit.settings, fit.verdict)
    assert replace(opened.run, seconds=0, cpu_seconds=0) == replace(
        fit.run, seconds=0, cpu_seconds=0
    )
    assert opened.values().equals(fit.values())
    with pytest.raises(bz.InputError, match="another model, data"):
        Autoregression(0.4).open_checkpoint(tmp_path / "run.npz")


def test_inputs_of_every_kind_survive_packing():
    variables = {
        "table": (("row", "column"), [[1.5, np.nan]], {"size": np.int64(2)}),
        "flag": True,
        "nothing": ("none", np.array([], object)),
    }
    group = xr.Dataset(variables, {"row": np.array(["é/1"], object), "column": ["a", "b"]})
    inputs = Inputs({"data": group}, {"variant": {"rank": 2}})
    unpacked = Inputs.unpacked(*inputs.packed())
    assert unpacked.groups["data"].identical(group)
    assert unpacked.digest() == inputs.digest()


def raise_the_version(monkeypatch):
    monkeypatch.setattr(Autoregression, "sampler_version", Autoregression.sampler_version + 1)


def forget_to_raise_it(monkeypatch):
    kernel = Autoregression.kernel
    more = lambda *given: kernel.record(*given) | {"more": given[1].tuned}  # noqa: E731
    monkeypatch.setattr(Autoregression, "kernel", replace(kernel, record=more))


@pytest.mark.parametrize("change", [raise_the_version, forget_to_raise_it])
def test_an_older_samplers_checkpoint_is_kept_and_not_continued(change, checkpoint, monkeypatch):
    before, earlier = checkpoint.read_bytes(), checkpoint.with_name("run-older-1.npz")
    earlier.write_text("set aside once before")
    change(monkeypatch)
    with pytest.warns(bz.OlderSamplerWarning, match="kept as run-older-2.npz.*starts again"):
        fit = Autoregression(0.5).fit(draws=40, checkpoint=checkpoint, resume=True)
    np.testing.assert_equal(fit.draws, Autoregression(0.5).fit(draws=40).draws)
    kept = checkpoint.with_name("run-older-2.npz")
    assert (kept.read_bytes(), earlier.read_text()) == (before, "set aside once before")
    assert (bz.load(kept).run.draws, bz.load(kept).run.sampler_version) == (20, 1)


def test_a_newer_samplers_checkpoint_is_left_alone(checkpoint, monkeypatch):
    monkeypatch.setattr(Autoregression, "sampler_version", 0)
    with pytest.raises(bz.InputError, match="newer sampler"):
        Autoregression(0.5).fit(draws=40, checkpoint=checkpoint, resume=True)
    assert list(checkpoint.parent.iterdir()) == [checkpoint]


def test_one_run_at_a_time_writes_a_checkpoint_and_clears_up_after_a_killed_one(checkpoint):
    with claimed_file(checkpoint), pytest.raises(bz.InputError, match="in use by another run"):
        Autoregression(0.5).fit(draws=40, checkpoint=checkpoint, resume=True)
    shutil.copy(checkpoint, checkpoint.with_name(".run.npz.123.partial"))
    Autoregression(0.5).fit(draws=40, checkpoint=checkpoint, resume=True)
    assert list(checkpoint.parent.iterdir()) == [checkpoint]


def test_a_process_that_is_told_to_exit_saves_its_place(monkeypatch, tmp_path):
    monkeypatch.setattr(driver, "_CHECKPOINT_SECONDS", 1e9)
    with monkeypatch.context() as patch, pytest.raises(SystemExit):  # noqa: PT012
        patch.setattr(Autoregression, "monitor", lambda *_: sys.exit(1))
        Autoregression(0).fit(checkpoint=tmp_path / "run.npz")
    opened = bz.load(tmp_path / "run.npz")
    assert opened.run.draws == 200
