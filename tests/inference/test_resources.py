"""Limits on memory and cores, refusals that come before compiling, and forecasts of time."""

import math
import re
from itertools import count

import jax
import psutil
import pytest

import biomezoo as bz
from biomezoo.inference import model
from biomezoo.inference.diagnostics.convergence import Convergence
from biomezoo.inference.run import cgroups, footprint, forecast, resources
from biomezoo.inference.run.chains import outline
from biomezoo.inference.run.footprint import Footprint
from biomezoo.inference.run.forecast import Forecast
from biomezoo.inference.run.settings import Settings
from helpers.samplers import CASES, model_of
from helpers.toy_model import Autoregression

GIB = 2**30


@pytest.fixture
def confine(monkeypatch, tmp_path):
    """Lays out a cgroup file system of our own."""

    def confine(memberships, files):
        for name, text in ({"memberships": memberships} | files).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")
        monkeypatch.setattr(cgroups, "_MEMBERSHIPS", tmp_path / "memberships")
        monkeypatch.setattr(cgroups, "_MOUNT", tmp_path)

    return confine


@pytest.mark.parametrize(
    ("memberships", "files", "memory", "cores"),
    [
        pytest.param(
            "0::/slurm/job_7/step_0",
            {
                "slurm/memory.max": 9 * GIB,
                "slurm/job_7/memory.max": GIB,
                "slurm/job_7/step_0/memory.max": "max",
                "slurm/job_7/step_0/cpu.max": "max 100000",
                "slurm/job_8/memory.max": 1,
            },
            GIB,
            math.inf,
            id="SLURM, version 2",
        ),
        pytest.param(
            "4:memory:/slurm/job_7\n3:cpu,cpuacct:/slurm\n1:name=systemd:/\n0::/",
            {
                "memory/memory.limit_in_bytes": 2**63 - 4096,
                "memory/slurm/job_7/memory.limit_in_bytes": GIB,
                "cpu,cpuacct/cpu.cfs_quota_us": -1,
                "cpu,cpuacct/cpu.cfs_period_us": 100000,
                "cpu,cpuacct/slurm/cpu.cfs_quota_us": 200000,
                "cpu,cpuacct/slurm/cpu.cfs_period_us": 100000,
            },
            GIB,
            2,
            id="SLURM, version 1",
        ),
        pytest.param(
            "0::/", {"memory.max": GIB, "cpu.max": "150000 100000"}, GIB, 1.5, id="container"
        ),
        pytest.param(
            "4:memory:/docker/f00d",
            {"memory/memory.limit_in_bytes": GIB},
            GIB,
            math.inf,
            id="container that sees the host's paths",
        ),
        pytest.param("0::/user.slice", {}, math.inf, math.inf, id="no limit"),
    ],
)
def test_the_tightest_limit_above_the_process_holds(confine, memberships, files, memory, cores):
    confine(memberships, files)
    assert (cgroups.memory_limit(), cgroups.core_limit()) == (memory, cores)


def test_a_quota_limits_the_cores(monkeypatch):
    monkeypatch.setattr(resources, "_core_limit", lambda: 0.5)
    assert resources.usable_cores() == 1


@pytest.mark.parametrize("case", CASES)
def test_every_model_is_refused_by_its_cgroup_before_compiling(case, confine):
    large = model_of(case)
    confine("0::/job", {"job/memory.max": int(footprint._in_use()) + GIB // 2})
    events = []

    def listen(event, seconds, **details):
        events.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        with pytest.raises(bz.InputError, match=r"this job is limited to [\d.]+ GiB. Leave out"):
            large.fit(draws=3_000_000)
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
    assert not [event for event in events if "backend_compile" in event]


@pytest.mark.parametrize("case", CASES)
def test_a_rough_footprint_refuses_nothing_that_the_full_one_allows(case):
    small, settings = model_of(case), Settings(0, 4, 10, None, 20_000, "gibbs")
    full = Footprint.of(small.kernel, *outline(small.kernel, small.data), small.data)
    rough = small.rough_footprint() or full
    assert 0 < rough.bytes_for(settings) <= full.bytes_for(settings)


def test_a_model_that_knows_its_size_is_refused_before_its_data_are_prepared():
    class Huge(Autoregression):
        def __init__(self):
            pass

        def rough_footprint(self):
            return Footprint(self.kernel, draw=2**40)

    with pytest.raises(bz.InputError, match=r"GiB\. Keep fewer taxa"):
        Huge().fit()


@pytest.mark.parametrize(
    ("megabytes", "chains", "draws", "installed", "remedy"),
    [
        (1, 16, None, 16, "Use 4 chains"),
        (1, 4, 9000, 16, "Leave out draws"),
        (1, 16, 9000, 16, r"Use 4 chains \(.*\), and leave out draws"),
        (4, 4, None, 16, r"Shrink\. As it is, 4 chains of draws=\d+ "),
        (400, 16, None, 16, r"Shrink\.$"),
        (4, 4, None, 512, r"Raise the limit to \d+ GiB, .* Shrink\."),
        (1, 16, None, 512, "Use 4 chains .* Raise the limit"),
    ],
)
def test_the_remedy_that_works_and_costs_least_comes_first(
    megabytes, chains, draws, installed, remedy, confine, monkeypatch
):
    machine = psutil.virtual_memory()._replace(total=installed * GIB)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: machine)
    monkeypatch.setattr(footprint, "_in_use", lambda: GIB)
    confine("0::/", {"memory.max": 16 * GIB})
    size = Footprint(Autoregression.kernel, draw=megabytes * 2**20)
    with pytest.raises(bz.InputError, match=rf"16\.0 GiB\. {remedy}") as refusal:
        size.require_room(Settings(0, chains, 10, draws, 20_000, "gibbs"), "Shrink.")
    if offered := re.search(r"draws=(\d+)", str(refusal.value)):
        size.require_room(Settings(0, 4, 10, int(offered[1]), 20_000, "gibbs"), "Shrink.")


def forecast_of(draws, pace, iterations, checks=()):
    said, now = [], [0.0]
    told = Forecast(Settings(0, 4, 100, draws, 20_000, "gibbs"), said.append, lambda: now[0])
    for iteration in range(iterations):
        now[0] = 10 + pace * iteration
        if iteration in checks:
            told.checked(iteration - 100, Convergence(("slow",), 9, 1.2, 20, 40, 0, math.nan))
        told.reached(iteration)
    return said


def test_only_a_slow_fit_says_how_long_and_again_only_if_far_off():
    assert forecast_of(1000, 0.04, 1101) == []
    assert forecast_of(1100, 0.5, 1201) == ["Sampling will take about 10 minutes more."]
    first, second = forecast_of(None, 0.5, 400, checks=[300])
    assert first.endswith("about 5 minutes more, or up to 3 hours if it is slow to converge.")
    assert "about 32 minutes more" in second


@pytest.mark.parametrize("progress", [True, False])
def test_the_forecast_reaches_a_pipe(progress, monkeypatch, capsys):
    minutes = count(step=60)
    slowed = lambda *given: forecast.Forecast(*given, clock=lambda: next(minutes))  # noqa: E731
    monkeypatch.setattr(model, "Forecast", slowed)
    Autoregression(0).fit(progress=progress)
    printed = capsys.readouterr()
    assert (printed.out, printed.err.startswith("Sampling will take about")) == ("", progress)
