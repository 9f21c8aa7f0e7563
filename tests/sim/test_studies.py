"""The study runner: the same table however it runs, and nothing lost or repeated."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import psutil
import pytest

import biomezoo as bz
from biomezoo.sim.plan import read_plan
from helpers import toy_study
from helpers.toy_model import Autoregression


def in_process(plan, out=None, **options):
    with ThreadPoolExecutor(1) as executor:
        return bz.study(plan, out, executor=executor, **options)


def test_a_cell_depends_on_its_content_and_runs_once(tmp_path):
    log = tmp_path / "log"
    first = in_process(toy_study.plan(log, 2, [0.5]), tmp_path / "out")
    grown = in_process(toy_study.plan(log), tmp_path / "out")
    assert len(toy_study.runs(log)) == len(grown.cells) == 6
    fresh = in_process(toy_study.plan(log, 3, [0.5, 0.1]))
    order = ["model_persistence", "replicate", "metric"]
    pd.testing.assert_frame_equal(*(x.table.set_index(order).sort_index() for x in (grown, fresh)))
    assert len(first.table.merge(grown.table)) == len(first.table) == 6
    assert grown.cells["data_seed"].nunique() == 3
    assert grown.cells["fit_seed"].nunique() == 6
    assert len(pd.read_csv(tmp_path / "out/scores.csv")) == len(grown.table)
    assert (tmp_path / "out/summary.pdf").read_bytes().startswith(b"%PDF")


def test_an_older_samplers_cells_are_marked_and_summarised_apart(tmp_path, monkeypatch):
    log, out = tmp_path / "log", tmp_path / "out"
    assert not in_process(toy_study.plan(log, 2, [0.5]), out).cells["outdated"].any()
    older = {path.read_bytes() for path in out.glob("cells/*")}
    monkeypatch.setattr(Autoregression, "sampler_version", 2)
    plan = toy_study.plan(log, 3, [0.5])
    with pytest.warns(bz.OlderSamplerWarning, match="2 cells"):
        mixed = in_process(plan, out)
    assert mixed.cells["sampler_version"].tolist() == [1, 1, 2]
    rows = mixed.summary().query("metric == 'rmse'")
    assert rows[["outdated", "scored"]].to_numpy().tolist() == [[True, 2], [False, 1]]
    assert "2 outdated" in mixed.plot("rmse").get_supxlabel()

    renewed = in_process(plan, out, rerun_outdated=True)
    assert (len(toy_study.runs(log)), renewed.cells["outdated"].any()) == (5, False)
    assert {path.read_bytes() for path in out.glob("outdated/*")} == older


@pytest.mark.parametrize("damage", [lambda x: x.replace("0.", "1.", 1), lambda x: x[:40], len])
def test_a_damaged_cell_is_refused(damage, tmp_path):
    plan = toy_study.plan(tmp_path / "log", 1, [0.5])
    in_process(plan, tmp_path / "out", plots=False)
    (path,) = tmp_path.glob("out/cells/*")
    path.write_text(str(damage(path.read_text())))
    with pytest.raises(bz.InputError, match="is damaged"):
        in_process(plan, tmp_path / "out")


def test_a_failed_cell_keeps_its_checkpoint_until_a_retry_succeeds(tmp_path, monkeypatch):
    plan, out = toy_study.plan(tmp_path / "log", 1, [0.5]), tmp_path / "out"
    with monkeypatch.context() as patch:
        patch.setattr(Autoregression, "monitor", lambda *_: 1 / 0)
        assert in_process(plan, out).cells["status"].item() == "failed"
    assert len(list(out.glob("running/*.npz"))) == 1
    assert in_process(plan, out, retry_failed=True).cells["status"].item() == "converged"
    assert not list(out.glob("running/*.npz"))


def test_skipping_the_plots_removes_stale_ones_but_not_the_users(tmp_path):
    result = in_process(toy_study.plan(tmp_path / "log", 1, [0.5]), tmp_path)
    result.save(tmp_path, plots=False)
    assert not (tmp_path / "summary.pdf").exists()
    (tmp_path / "summary.pdf").write_text("mine")
    result.save(tmp_path, plots=False)
    assert (tmp_path / "summary.pdf").read_text() == "mine"


def test_vmapped_replicates_give_the_same_table(tmp_path, monkeypatch):
    from biomezoo.inference.run import chains

    plan, lanes, together = toy_study.plan(tmp_path / "log", 5, [0.6]), [], chains._advance_together
    monkeypatch.setattr(
        chains, "_advance_together", lambda *x: lanes.append(len(x[1])) or together(*x)
    )
    alone, batched = in_process(plan), in_process(plan | {"batch": 3})
    assert set(lanes) == {3}
    assert alone.cells["draws"].nunique() > 1
    pd.testing.assert_frame_equal(alone.table, batched.table)


def test_failed_and_unconverged_cells_stay_in_the_summary(tmp_path):
    log = tmp_path / "log"
    plan = toy_study.plan(log, 2, [0.1, 0.999], grid={"fault": ["", "raises"]}) | {"batch": 2}
    result = in_process(plan, tmp_path / "out")
    counts = result.summary().groupby(["fault", "model_persistence"])[
        ["converged", "not_converged", "failed"]
    ]
    assert counts.first().to_numpy().tolist() == [[2, 0, 0], [0, 2, 0], [0, 0, 2], [0, 0, 2]]
    reasons = result.table.groupby("status")["reason"].first()
    assert reasons["failed"] == "ZeroDivisionError: on purpose"
    assert reasons["not converged"].startswith("NOT CONVERGED")
    assert "4 failed" in result.plot("rmse").get_supxlabel()
    in_process(plan, tmp_path / "out")
    assert len(toy_study.runs(log)) == 8
    in_process(plan, tmp_path / "out", retry_failed=True)
    assert len(toy_study.runs(log)) == 12


def test_a_killed_worker_costs_only_a_cell_that_keeps_killing_it(tmp_path):
    plan = toy_study.plan(tmp_path / "log", 1, [0.1], grid={"fault": ["dies once", "dies"]})
    cells = bz.study(plan, tmp_path / "out", workers=1).cells
    assert cells["status"].tolist() == ["converged", "failed"]
    assert "SIGKILL" in cells["reason"][1]
    assert len(toy_study.runs(tmp_path / "log")) == 4


def test_a_killed_study_resumes_with_nothing_lost_or_repeated(tmp_path, repository):
    log, out = tmp_path / "log", tmp_path / "out"
    fault = "hangs the third time"
    script = "import biomezoo as bz; from helpers.toy_study import plan; "
    script += f"bz.study(plan({str(log)!r}, fault={fault!r}), {str(out)!r}, workers=1)"
    process = psutil.Popen(
        [sys.executable, "-c", script], env=os.environ | {"PYTHONPATH": str(repository / "tests")}
    )
    while len(toy_study.runs(log)) < 3:
        assert process.poll() is None
        time.sleep(0.02)
    workers = process.children()
    process.kill()
    while any(x.is_running() and x.status() != psutil.STATUS_ZOMBIE for x in workers):
        time.sleep(0.05)
    finished, started = len(list(out.glob("cells/*.json"))), len(toy_study.runs(log))
    assert (finished, started) == (2, 3)
    plan = toy_study.plan(log, fault=fault)
    resumed = in_process(plan, out)
    assert len(toy_study.runs(log)) - started == 6 - finished
    pd.testing.assert_frame_equal(resumed.table, in_process(plan).table)


PLAN = """
replicates = 2
[fit]
draws = 50
[slurm]
time = 5
[[simulators]]
name = "pibble"
taxa = 4
grid = { samples = [10, 20] }
[[models]]
name = "pibble"
formula = "~ age"
prior = { covariance_scale = 1 }
[small]
replicates = 1
"""


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        *(
            (key, key + "x", f"'{key}x' is not")
            for key in (
                "replicates",
                "draws",
                "time",
                "taxa",
                "samples",
                "formula",
                "grid",
                "covariance_scale",
                "models",
                "pibble",
            )
        ),
        ("replicates = 1", "replicate = 1", "Did you mean 'replicates'"),
        ("name =", "nmae =", "has 'nmae'"),
        ("[10, 20]", "10", "needs a list"),
        ("[10, 20]", "[10, 10]", "repeat no value"),
        ("draws = 50", "draws = 1", "draws must be"),
        ("taxa = 4", "taxa = ", "is not TOML"),
    ],
)
def test_a_misspelt_key_is_refused_before_any_work(right, wrong, message, tmp_path):
    (tmp_path / "plan.toml").write_text(PLAN.replace(right, wrong, 1))
    with pytest.raises(bz.InputError, match=message):
        bz.study(tmp_path / "plan.toml", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_folder_of_other_results_is_left_alone(tmp_path):
    (tmp_path / "summary.csv").write_text("mine")
    with pytest.raises(bz.InputError, match="but no study"):
        bz.study(toy_study.plan(tmp_path / "log"), tmp_path)


def test_the_example_plans_are_valid(repository, tmp_path):
    (tmp_path / "pilot").mkdir()
    for name in ("counts", "metadata"):
        (tmp_path / f"pilot/{name}.csv").touch()
    sizes = {}
    for plan in repository.glob("plans/*.toml"):
        (tmp_path / plan.name).write_bytes(plan.read_bytes())
        sizes[plan.stem] = [
            len(read_plan(tmp_path / plan.name, small=x).cells) for x in (True, False)
        ]
    assert sizes == {"bnr": [4, 120], "mediation": [4, 160], "rgm": [4, 20]}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["bnr", "mediation", "rgm"])
def test_the_example_plans_run_at_their_small_setting(name, repository, tmp_path):
    command = [
        sys.executable,
        "-m",
        "biomezoo",
        "study",
        repository / f"plans/{name}.toml",
        "--small",
    ]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert pd.read_csv(tmp_path / f"{name}-small/summary.csv")["mean"].notna().all()
