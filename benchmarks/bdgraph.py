"""One graph, by RGM and by R's BDgraph (Debian's r-cran-bdgraph), each run with two seeds."""

import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from processes import print_table

import biomezoo as bz

SIZES = (100, 15), (200, 30), (350, 60)
_CALL = """
given <- commandArgs(TRUE); set.seed(as.integer(given[2]))
data <- as.matrix(read.csv(given[1], row.names = 1))
used <- system.time(fit <- BDgraph::bdgraph(data, iter = 20000, cores = 1, verbose = FALSE))
links <- t(unclass(BDgraph::plinks(fit, round = 4)))
cat(used[1] + used[2], links[lower.tri(links)])
"""


def by_bdgraph(study: Any, seed: int) -> tuple[float, np.ndarray]:
    with tempfile.TemporaryDirectory() as folder:
        study.save(folder)
        command = ["Rscript", "-e", _CALL, str(Path(folder, "gaussian.csv")), str(seed)]
        printed = subprocess.run(command, check=True, capture_output=True).stdout
    numbers = np.array(printed.split(), float)
    return numbers[0], numbers[1:]


def by_rgm(study: Any, seed: int) -> tuple[float, np.ndarray]:
    model = bz.RGM(gaussian=study.inputs["gaussian"])
    model.fit(warmup=0, draws=8)
    started = time.process_time()
    edges = model.fit(seed=seed).edges()
    return time.process_time() - started, edges["probability"].to_numpy()


def main(seed: int) -> None:
    is_installed = ["Rscript", "-e", "library(BDgraph)"]
    if not shutil.which("Rscript") or subprocess.run(is_installed, capture_output=True).returncode:
        print("\nSkipped BDgraph, which is not installed.")
        return
    rows = []
    for samples, nodes in SIZES:
        study = bz.sim.rgm(environments=1, samples=samples, taxa=nodes, sparsity_sd=0, seed=seed)
        for tool, run in (("biomezoo", by_rgm), ("BDgraph", by_bdgraph)):
            seconds, chances = zip(*(run(study, seed + i) for i in range(2)), strict=True)
            rows.append(
                {
                    "samples × nodes": f"{samples} × {nodes}",
                    "tool": tool,
                    "CPU s": np.mean(seconds),
                    "AUC": bz.sim.auc(study.truth["edges"]["truth"] != 0, chances[0]),
                    "largest gap between seeds": np.abs(np.subtract(*chances)).max(),
                }
            )
    print_table("One graph", rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore", bz.ConvergenceWarning)
    main(int(sys.argv[1]))
