"""Fits and checkpoints written by each released format must keep opening.

The files hold simulated data. Add a folder for a new format; never regenerate an old one.
"""

import shutil
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import biomezoo as bz
from biomezoo.inference.run.chains import Chains
from biomezoo.sim import cells

STORED = Path(__file__).parents[1] / "stored"
# The samplers of checkpoints that do not name theirs.
UNNUMBERED = {"format_1": 0, "format_2": 0, "checkpoint_format_2": 1}
EACH_CHECKPOINT = pytest.mark.parametrize(
    "path", sorted(STORED.glob("*/*.npz")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)


@pytest.mark.filterwarnings("ignore::biomezoo.ConvergenceWarning")
@pytest.mark.parametrize(
    "table", sorted(STORED.glob("*/*.csv")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_a_stored_fit_gives_its_tables(table):
    model, method = table.stem.split("_", 1)
    fit = bz.load(table.with_name(f"{model}.nc"))
    expected = pd.read_csv(table)
    found = fit.coefficients("clr") if method == "coefficients" else getattr(fit, method)()
    pd.testing.assert_frame_equal(found[list(expected)], expected, rtol=1e-4)
    lacking = set() if "presence_slopes" in fit.draws else {"prevalence_effects"}
    assert {result.name for result in fit.results()} == set(fit.table_names) - lacking
    assert all(len(result.table) for result in fit.checks())


@EACH_CHECKPOINT
def test_a_stored_checkpoint_opens_with_all_its_draws(path, tmp_path):
    checkpoint, fit = shutil.copy(path, tmp_path), bz.load(path.with_suffix(".nc"))
    alone, opened = bz.load(checkpoint), fit.model.open_checkpoint(checkpoint)
    for group in ("draws", "thinned", "stats"):
        np.testing.assert_equal(getattr(alone, group), getattr(fit, group))
        np.testing.assert_equal(getattr(opened, group), getattr(fit, group))
    assert opened.diagnostics().equals(fit.diagnostics())
    assert (type(alone) is type(fit)) == (path.parent.name not in UNNUMBERED)
    alone.save(tmp_path / "alone.nc")
    np.testing.assert_equal(bz.load(tmp_path / "alone.nc").draws, fit.draws)
    shutil.copy(path.with_suffix(".nc"), tmp_path / "fit.nc")
    assert type(bz.load(checkpoint)) is type(fit)


@pytest.mark.filterwarnings("ignore::biomezoo.ConvergenceWarning")
@EACH_CHECKPOINT
def test_a_stored_checkpoint_goes_on_under_its_own_sampler_only(path, tmp_path, monkeypatch):
    checkpoint, fit = shutil.copy(path, tmp_path), bz.load(path.with_suffix(".nc"))
    written_by = bz.load(checkpoint).run.sampler_version
    assert written_by == (fit.run.sampler_version or UNNUMBERED[path.parent.name])
    resume = partial(
        fit.model.fit, chains=2, warmup=20, draws=30, checkpoint=checkpoint, resume=True
    )
    if written_by < fit.model.sampler_version:
        monkeypatch.setattr(Chains, "start", lambda chains: sys.exit("starts again"))
        with pytest.warns(bz.OlderSamplerWarning), pytest.raises(SystemExit, match="starts again"):
            resume()
        assert (tmp_path / f"{path.stem}-older-1.npz").read_bytes() == path.read_bytes()
        return
    with warnings.catch_warnings(action="error", category=bz.OlderSamplerWarning):
        longer = resume()
    for name, stored in fit.draws.items():
        assert longer.draws[name].shape[1] == 30
        np.testing.assert_array_equal(longer.draws[name][:, :10], stored)


@pytest.mark.parametrize("stored", sorted(STORED.glob("study_*")), ids=lambda path: path.name)
def test_a_stored_study_opens_without_running_anything(stored, tmp_path, monkeypatch):
    monkeypatch.setattr(cells, "_RELEASE", "a later release")
    folder = shutil.copytree(stored, tmp_path / "study")
    executor = ThreadPoolExecutor(1)
    executor.shutdown()
    with pytest.warns(bz.OlderSamplerWarning, match="2 cells"):
        result = bz.study(folder / "plan.toml", folder, executor=executor)
    assert result.cells["status"].tolist() == ["not converged", "failed"]
    assert result.table["value"].count() > 5
    assert pd.read_csv(folder / "scores.csv")["outdated"].all()
