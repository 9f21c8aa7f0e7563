"""One plan on local processes, Dask and a real SLURM. Run by `make test-slow`."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest

import biomezoo as bz

pytestmark = pytest.mark.slow

PLAN = {
    "replicates": 3,
    "simulators": [{"name": "pibble", "samples": 24, "taxa": 5, "grid": {"effect": [0, 2]}}],
    "models": [{"name": "pibble"}],
    "fit": {"draws": 8000},
    "slurm": {"cpus_per_task": 1, "time": 10, "cells_per_job": 3},
}


@pytest.fixture(scope="module")
def local():
    result = bz.study(PLAN)
    assert (result.cells["status"] == "converged").all()
    return result.table


def test_dask_gives_the_same_table(local, tmp_path):
    from distributed import Client

    with Client(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as client:
        table = bz.study(PLAN, tmp_path, executor=client.get_executor()).table
    pd.testing.assert_frame_equal(table, local, check_exact=True)


def output(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return found


@pytest.fixture
def slurm(monkeypatch):
    if not shutil.which("slurmctld") or os.geteuid():
        pytest.skip("needs root and Debian's slurm-wlm")
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        ports = [str(x.getsockname()[1]) for x in (a, b)]
    with tempfile.TemporaryDirectory() as state:  # A socket's path must be short.
        monkeypatch.setenv("SLURM_CONF", f"{state}/slurm.conf")
        script = Path(__file__).with_name("single_node_slurm.sh")
        with subprocess.Popen([script, state, *ports]) as cluster:
            try:
                wait_for(Path(state, "node.pid").exists, 30)
                wait_for(lambda: output("sinfo", "-ho", "%T") == "idle", 60)
                yield
            finally:
                cluster.terminate()


@pytest.mark.usefixtures("slurm")
def test_slurm_gives_the_same_table_even_if_its_jobs_are_preempted(local, tmp_path):
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(bz.study, PLAN, tmp_path, executor="slurm")
        wait_for(lambda: running.done() or len(list(tmp_path.glob("running/*.npz"))) == 2)
        array = output("squeue", "-ho", "%F").split()[0]
        subprocess.run(
            ["scancel", "--signal=USR2", array], check=True
        )  # The warning of preemption.
        table = running.result(timeout=400).table
    assert "Requeued job" in "".join(log.read_text() for log in tmp_path.glob("slurm/*_log.out"))
    pd.testing.assert_frame_equal(table, local, check_exact=True)
