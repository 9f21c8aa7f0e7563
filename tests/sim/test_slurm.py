"""Studies against mock SLURM commands. `test_clusters.py` has a real one."""

from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

import biomezoo as bz
from biomezoo.sim import slurm
from biomezoo.sim.plan import read_plan
from helpers import mock_slurm, toy_study


@pytest.fixture
def on_cluster(tmp_path, monkeypatch):
    """Runs a toy study, and returns it with the job scripts."""
    monkeypatch.setattr(slurm, "_FIRST_POLL_SECONDS", 0.3)
    monkeypatch.setattr(slurm, "_POLL_GROWTH", 1)

    def run(plan, **behaviour):
        mock_slurm.install(tmp_path / "bin", monkeypatch, **behaviour)
        result = bz.study(plan, tmp_path / "out", executor="slurm", plots=False)
        return result, mock_slurm.scripts(tmp_path / "bin")

    return run


def test_arrays_keep_to_the_clusters_size_and_srun_gets_the_cores(on_cluster, tmp_path):
    settings = {"cells_per_job": 1, "cpus_per_task": 3, "array_parallelism": 1, "mem": "8G"}
    plan = toy_study.plan(tmp_path / "log", 3, [0.1]) | {"slurm": settings}
    result, scripts = on_cluster(plan, max_array_size=2)
    assert ["#SBATCH --array=0-1%1" in script for script in scripts] == [True, False]
    assert all("--cpus-per-task=3" in script.rpartition("\nsrun ")[2] for script in scripts)
    seeds = [int(run) for run in toy_study.runs(tmp_path / "log")]
    assert seeds == result.cells["data_seed"].tolist()  # The second array waited its turn.
    with ThreadPoolExecutor(1) as executor:
        pd.testing.assert_frame_equal(result.table, bz.study(plan, executor=executor).table)


def stopped_plan(tmp_path, signal, times):
    """Its fit is sent `signal` at its first checks of convergence, `times` in all."""
    options = {"log": str(tmp_path / "stops"), "signal": signal, "times": times}
    return toy_study.plan(tmp_path / "log", 1) | {
        "models": [{"name": toy_study.Stopped, "persistence": 0.7, **options}],
        "fit": {},  # No cap on the draws, since the seed varies with the folder.
        "slurm": {"time": "2:00:00"},
    }


@pytest.mark.parametrize(
    ("signal", "times", "requeues", "submitted"),
    [("SIGUSR2", 1, True, 1), ("SIGUSR2", 1, False, 2), ("SIGKILL", 2, True, 3)],
)
def test_a_job_that_runs_out_of_time_goes_on_from_its_checkpoint(
    signal, times, requeues, submitted, on_cluster, tmp_path
):
    result, scripts = on_cluster(stopped_plan(tmp_path, signal, times), requeues=requeues)
    assert result.cells["status"].tolist() == ["converged"]
    assert len(scripts) == submitted
    assert "#SBATCH --time=120\n" in scripts[0]
    starts = list(map(int, toy_study.runs(tmp_path / "stops")))
    assert len(starts) == times + 1
    assert starts[0] == 0 < min(starts[1:])


def test_a_cell_that_kills_its_job_fails_without_sacct(on_cluster, tmp_path):
    result, _ = on_cluster(toy_study.plan(tmp_path / "log", 1, [0.1], fault="dies"))
    assert "ended with no result" in result.cells["reason"].item()


def test_jobs_too_short_to_get_anywhere_are_not_submitted_for_ever(on_cluster, tmp_path):
    plan = toy_study.plan(tmp_path / "log", 1, [0.1], fault="runs out of time")
    with pytest.raises(bz.InputError, match="Raise time"):
        on_cluster(plan, requeues=False)
    assert not list((tmp_path / "out/cells").iterdir())


def test_a_silent_controller_is_waited_for_but_not_for_ever(tmp_path, monkeypatch):
    mock_slurm.install(tmp_path / "bin", monkeypatch)
    once = '#!/bin/sh\necho >> "$0.calls"; [ "$(wc -l < "$0.calls")" = 2 ] && echo 7_1'
    (tmp_path / "bin/squeue").write_text(once)
    monkeypatch.setattr(slurm, "_FIRST_POLL_SECONDS", 0)
    queues = slurm._queues()
    assert next(queues) == {"7_1"}
    with pytest.raises(bz.InputError, match="squeue does not answer"):
        next(queues)


def settings_of(**given):
    return read_plan(toy_study.plan("log") | {"slurm": given}).slurm


@pytest.mark.parametrize(
    ("time", "minutes"),
    [
        *[(90, 90), ("90", 90), (1.5, 2), ("10:30", 11), ("2:00:00", 120), ("1-12", 2160)],
        *[("1-0:30", 1470), ("2-01:02:03", 2943), ("UNLIMITED", 0), (1, 1)],
    ],
)
def test_time_is_read_as_slurm_reads_it(time, minutes):
    settings = settings_of(time=time)
    assert settings["time"] == minutes
    assert 0 < settings["signal_delay_s"] <= 90


@pytest.mark.parametrize(
    "given",
    [
        *({key: "1\ntouch injected"} for key in ("partition", "mem", "time", "cpus_per_task")),
        *({"account": text} for text in ("a\n", "a\rb", "a --wrap=b", "$(b)", "", ["a"], True)),
        {"time": "2h"},
        {"time": -1},
        {"cells_per_job": 0},
        {"signal_delay_s": 3600},
    ],
)
def test_a_value_cannot_become_a_line_of_the_script(given):
    with pytest.raises(bz.InputError, match=rf"\[slurm\] in the plan: {next(iter(given))}"):
        settings_of(**given)


def test_slurms_own_syntax_is_allowed():
    given = {"constraint": "[a100*2&ib]|(v100)", "gres": "gpu:a100:2", "partition": "short,long"}
    assert settings_of(**given).items() >= given.items()


@pytest.mark.parametrize("name", ["two\nlines", "100%job"])
def test_nor_can_the_folders_name(name, tmp_path, monkeypatch):
    mock_slurm.install(tmp_path / "bin", monkeypatch)
    with pytest.raises(bz.InputError, match="SLURM misreads"):
        bz.study(toy_study.plan(tmp_path / "log"), tmp_path / name, executor="slurm")
