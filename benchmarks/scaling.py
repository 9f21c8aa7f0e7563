"""How a converged fit's time and memory grow at ten times the samples, or three times the taxa.

Usage: python benchmarks/scaling.py [MODEL ... | largest]
"""

import sys
import tempfile
from pathlib import Path
from typing import Any

from processes import fit_command, print_table, simulated

BASES = {
    "pibble": {"samples": 100, "taxa": 25},
    "orthus": {"samples": 100, "taxa": 25, "features": 10},
    "micore": {"samples": 100, "taxa": 20},
    "mediation": {"samples": 100, "taxa": 30},
    "bnr": {"samples": 80, "nodes": 20},
    "rgm": {"environments": 4, "samples": 100, "taxa": 20, "sparsity_sd": 0.3},
}
LARGEST = {"samples": 1000, "taxa": 200}
_SEED = 8000


def cost(model: str, size: dict[str, Any]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch:
        words, out = simulated(model, size, Path(scratch), _SEED), Path(scratch, "fit")
        for _ in range(2):  # The first compiles.
            shortest = fit_command([*words, "--warmup=0", "--draws=8"], out, 0)
        whole = fit_command(words, out, 0)
    fit = {"sampling_s": whole["sampling_s"] - shortest["sampling_s"]}
    return {
        "model": model,
        "size": ", ".join(f"{x} {name}" for name, x in size.items()),
        **whole,
        **fit,
        "ms per iteration": 1000 * fit["sampling_s"] / whole["iterations"],
    }


def main(names: list[str]) -> None:
    if names == ["largest"]:
        print_table("The largest pibble", [cost("pibble", LARGEST)])
        return
    rows = []
    for name in names or BASES:
        base, width = BASES[name], "nodes" if name == "bnr" else "taxa"
        for change in ({}, {"samples": 10 * base["samples"]}, {width: 3 * base[width]}):
            rows.append(cost(name, base | change))
    print_table("Whole commands", rows)


if __name__ == "__main__":
    main(sys.argv[1:])
