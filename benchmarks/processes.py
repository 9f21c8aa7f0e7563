"""The cost of a child process. This stays light, since a child inherits its peak memory."""

import json
import os
import shlex
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

_GIB_PER_MAXRSS = 2**-30 if sys.platform == "darwin" else 2**-20
_FIGURES = "converged", "draws", "max_r_hat", "min_ess", "median_ess"


def measure(
    command: list[str], cwd: Path | None = None, **environment: str
) -> tuple[dict[str, float], str]:
    """Its CPU seconds, wall seconds and peak memory, and what it printed."""
    started = time.perf_counter()
    with subprocess.Popen(
        command,
        cwd=cwd,
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if (code := os.waitstatus_to_exitcode(status)) not in (0, 3):  # 3 is "not converged".
        raise RuntimeError(f"{shlex.join(command)} failed with status {code}:\n{printed}")
    return {
        "cpu_s": usage.ru_utime + usage.ru_stime,
        "wall_s": time.perf_counter() - started,
        "GiB": usage.ru_maxrss * _GIB_PER_MAXRSS,
    }, printed


def biomezoo(*words: str, cwd: Path | None = None, **environment: str) -> tuple[dict, str]:
    return measure([sys.executable, "-m", "biomezoo", *words], cwd, **environment)


def fit_command(
    words: list[str], out: Path, seed: int, cwd: Path | None = None, **environment: str
) -> dict[str, Any]:
    """The cost and the verdict of `biomezoo fit`."""
    flags = f"--seed={seed}", f"--out={out}", "--overwrite", "--no-report"
    cost, _ = biomezoo("fit", *words, *flags, cwd=cwd, **environment)
    diagnostics = json.loads((out / "diagnostics.json").read_text())
    iterations = diagnostics["chains"] * (diagnostics["warmup"] + diagnostics["draws"])
    sampling = {"sampling_s": diagnostics["cpu_seconds"], "iterations": iterations}
    return cost | sampling | {name: diagnostics[name] for name in _FIGURES}


def simulated(model: str, size: dict[str, Any], folder: Path, seed: int) -> list[str]:
    """Write a study to `folder`. Returns the words that follow `biomezoo fit`."""
    flags = (f"--{name.replace('_', '-')}={value}" for name, value in size.items())
    _, printed = biomezoo("simulate", model, *flags, f"--seed={seed}", f"--out={folder}")
    return shlex.split(printed.splitlines()[-1])[2:-2]


def print_table(title: str, rows: list[dict[str, Any]]) -> None:
    """As Markdown."""

    def cell(value: Any) -> str:
        if isinstance(value, float):
            return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
        return str(value)

    columns = list(dict.fromkeys(name for row in rows for name in row))
    lines = [columns, ["---"] * len(columns), *([row.get(x, "") for x in columns] for row in rows)]
    print(f"\n{title}\n", *(f"| {' | '.join(map(cell, x))} |" for x in lines), sep="\n", flush=True)
