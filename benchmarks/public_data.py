"""Time whole commands on the public data sets.

Usage: python benchmarks/public_data.py DATA_FOLDER [--seeds N] [--keep DIR] [JOB ...]
"""

import argparse
import json
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CROHNS = (
    "pibble --counts crohns/counts.csv --metadata crohns/metadata.csv "
    "--formula '~ diagnosis + disease_stat + age'"
)
BNR = "bnr --networks {0}/edges.csv --response {0}/response.csv"
RGM = (
    "rgm --gaussian {0}/gaussian.csv --metadata {0}/metadata.csv --environment environment "
    "--edge-covariates {0}/edge_covariates.csv"
)
MINDFULNESS = (
    "mediation --counts mindfulness/counts.csv --metadata mindfulness/metadata.csv "
    "--treatment treatment --mediators sleep_disturbance,fatigue,cold_cereal,fruit "
    "--replicates subject,timepoint --group subject --formula '~ C(timepoint)'"
)
JOBS = {
    "crohns": CROHNS,
    "crohns-laplace": f"{CROHNS} --method laplace",
    "amgut": "micore --counts amgut/counts.csv --metadata amgut/metadata.csv --formula '~ BMI'",
    "mindfulness": MINDFULNESS,
    "mindfulness-zero-inflation": f"{MINDFULNESS} --zero-inflation",
    "mindfulness-factors": f"{MINDFULNESS} --factors 2",
    "mindfulness-baseline": f"{MINDFULNESS} --baseline timepoint=1",
    "paired": "orthus --counts paired/counts.csv --gaussian paired/metabolites.csv "
    "--min-prevalence 0.1",
    "kashyap": "orthus --counts kashyap/counts.csv --gaussian kashyap/metabolites.csv",
    **{
        name: BNR.format(name)
        for name in ("bnr_example", "bnr_theoretical_n500", "bnr_interaction_n500", "soil")
    },
    **{f"bnr_example-{n}-draws": f"{BNR.format('bnr_example')} --draws {n}" for n in (800, 1000)},
    "rgm_small": RGM.format("rgm_small"),
    "rgm_paper-fixed": f"{RGM.format('rgm_paper')} --warmup 20 --draws 40",
    "rgm_paper": RGM.format("rgm_paper"),
    "hmp": "rgm --counts hmp/counts.csv --metadata hmp/metadata.csv --environment body_site "
    "--taxonomy hmp/taxonomy.csv",
}


def run(job: str, data: Path, seed: int, keep: Path | None = None) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as scratch:
        out = keep.absolute() / str(seed) if keep else scratch
        command = [sys.executable, "-m", "biomezoo", "fit", *shlex.split(job), "--no-report"]
        started = time.perf_counter()
        process = subprocess.Popen(
            [*command, f"--seed={seed}", f"--out={out}", "--overwrite"],
            cwd=data,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        _, _, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - started
        diagnostics = json.loads(Path(out, "diagnostics.json").read_text())
    cpu = usage.ru_utime + usage.ru_stime
    return {
        "cpu_s": cpu,
        "wall_s": wall,
        "wall/cpu": wall / cpu,
        "GiB": usage.ru_maxrss / 2**20,
        **{
            name: diagnostics[name]
            for name in ("converged", "draws", "max_r_hat", "min_ess", "median_ess")
        },
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("jobs", nargs="*", default=list(JOBS))
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--keep", type=Path, help="A folder to leave the results in.")
    arguments = parser.parse_args()
    if not arguments.data.is_dir():
        print(f"Skipped: {arguments.data} does not exist.")
        return
    for name in arguments.jobs:
        run(f"{JOBS[name]} --warmup=1 --draws=8", arguments.data, 0)  # Fills the compilation cache.
        keep = arguments.keep and arguments.keep / name
        runs = [run(JOBS[name], arguments.data, seed, keep) for seed in range(arguments.seeds)]
        print(f"{name}: median (least to most) of {len(runs)} seeds")
        for figure in runs[0]:
            values = sorted(result[figure] for result in runs)
            middle = statistics.median(values)
            print(f"  {figure:11}{middle:.4g} ({values[0]:.4g} to {values[-1]:.4g})")


if __name__ == "__main__":
    main()
