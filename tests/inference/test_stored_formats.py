"""Fits and checkpoints written by each released format must keep opening.

The files hold simulated data. Add a folder for a new format; never regenerate an old one.
"""

import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import biomezoo as bz

STORED = Path(__file__).parents[1] / "stored"


@pytest.mark.filterwarnings("ignore::biomezoo.ConvergenceWarning")
@pytest.mark.parametrize(
    "table", sorted(STORED.glob("*/*.csv")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_a_stored_fit_opens_and_its_checkpoint_resumes(table, tmp_path):
    model, method = table.stem.split("_", 1)
    fit = bz.load(table.with_name(f"{model}.nc"))
    expected = pd.read_csv(table)
    found = fit.coefficients("clr") if method == "coefficients" else getattr(fit, method)()
    pd.testing.assert_frame_equal(found[list(expected)], expected, rtol=1e-4)
    lacking = set() if "presence_slopes" in fit.draws else {"prevalence_effects"}
    assert {result.name for result in fit.results()} == set(fit.table_names) - lacking
    assert all(len(result.table) for result in fit.checks())

    checkpoint = shutil.copy(table.with_name(f"{model}.npz"), tmp_path)
    np.testing.assert_equal(bz.checkpoint_draws(checkpoint)["draws"], fit.draws)
    has_older_sampler = (table.parent.name, model) == ("format_2", "mediation")
    with pytest.warns(match="cannot be continued") if has_older_sampler else nullcontext():
        longer = fit.model.fit(chains=2, warmup=20, draws=30, checkpoint=checkpoint, resume=True)
    for name, stored in fit.draws.items():
        assert longer.draws[name].shape[1] == (10 if has_older_sampler else 30)
        np.testing.assert_array_equal(longer.draws[name][:, :10], stored)


def test_a_stored_study_opens_without_running_anything(tmp_path):
    folder = shutil.copytree(STORED / "study_format_1", tmp_path / "study")
    with ThreadPoolExecutor(1) as executor:
        executor.shutdown()
        result = bz.study(folder / "plan.toml", folder, executor=executor)
    assert result.cells["status"].tolist() == ["not converged", "failed"]
    assert result.table["value"].count() > 5
