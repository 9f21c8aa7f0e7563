"""Every model at three sizes, on fresh simulated studies, beside NUTS and BDgraph.

Usage: python benchmarks/bench.py [MODEL ...] [--sizes SIZE ...] [--seed N]
"""

import argparse
import json
import secrets
import sys
import tempfile
from pathlib import Path
from typing import Any

from processes import biomezoo, fit_command, measure, print_table, simulated
from sizes import SIZES

HAVE_NUTS = "pibble", "orthus", "micore", "mediation"
STEPS = "import simulate read diagnostics tables save load predict plots report compare"


def script(name: str, *arguments: Any, **environment: str) -> str:
    command = [sys.executable, str(Path(__file__).with_name(name)), *map(str, arguments)]
    return measure(command, **environment)[1].strip()


def run_case(name: str, size: str, seed: int, nuts_seconds: float) -> dict[str, dict[str, Any]]:
    """A row for each table."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        python = json.loads(
            script(
                "in_python.py", name, size, seed, folder, JAX_ENABLE_COMPILATION_CACHE="0"
            ).splitlines()[-1]
        )
        words = simulated(name, SIZES[name][size], folder / "study", seed)
        cold, warm = (
            fit_command(words, folder / "fit", seed, JAX_COMPILATION_CACHE_DIR=f"{folder}/cache")
            for _ in range(2)
        )
    worst = python["min_ess"] / python["fit"]
    rows = {
        "Fits, in CPU seconds": {
            "Python: compile": python["compile"],
            "its wall": python["compile wall"],
            "fit": python["fit"],
            "GiB": python["GiB"],
            "command: cold": cold["cpu_s"],
            "warm": warm["cpu_s"],
            "warm wall": warm["wall_s"],
            "its GiB": warm["GiB"],
            "worst ESS/s": worst,
            "median ESS/s": python["median_ess"] / python["fit"],
            "draws": python["draws"],
            "converged": python["converged"] and warm["converged"],
            "recompiled": python["recompiled"],
        },
        "Other steps, in CPU seconds": {x: python[x] for x in STEPS.split() if x in python}
        | {"after sampling / command": (python["tables"] + python["save"]) / warm["cpu_s"]},
    }
    if name in HAVE_NUTS and nuts_seconds:
        nuts = json.loads(
            script("numpyro_nuts.py", name, size, seed, nuts_seconds).splitlines()[-1]
        )
        if "min_ess" in nuts:
            nuts["ratio of worst ESS/s"] = worst * nuts["cpu_s"] / nuts["min_ess"]
        rows["numpyro's NUTS"] = nuts
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(SIZES))
    parser.add_argument("--sizes", nargs="+", default=["small", "medium", "large"])
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
    parser.add_argument("--nuts-seconds", type=float, default=100, help="CPU time for each run.")
    arguments = parser.parse_intermixed_args()
    print(f"Seed {arguments.seed}. `biomezoo --help`: {biomezoo('--help')[0]['wall_s']:.2f} s.")
    tables: dict[str, list[dict[str, Any]]] = {}
    for name in arguments.models:
        for size in arguments.sizes:
            for title, row in run_case(name, size, arguments.seed, arguments.nuts_seconds).items():
                tables.setdefault(title, []).append({"model": name, "size": size} | row)
            print(f"Done: {name}, {size}", file=sys.stderr)
    for title, rows in tables.items():
        print_table(title, rows)
    if "rgm" in arguments.models:
        print(script("bdgraph.py", arguments.seed))


if __name__ == "__main__":
    main()
