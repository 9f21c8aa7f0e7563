"""Time whole commands on the public data sets.

Usage: python benchmarks/public_data.py DATA_FOLDER [--seeds N] [--simulated] [--keep DIR] [JOB ...]
"""

import argparse
import shlex
import statistics
import sys
import tempfile
from pathlib import Path

from processes import fit_command, print_table, simulated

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
    "crohns-no-absences": f"{CROHNS} --no-zero-inflation",
    "crohns-laplace": f"{CROHNS} --method laplace",
    "amgut": "micore --counts amgut/counts.csv --metadata amgut/metadata.csv --formula '~ BMI'",
    "mindfulness": MINDFULNESS,
    "mindfulness-no-absences": f"{MINDFULNESS} --no-zero-inflation",
    "mindfulness-factors": f"{MINDFULNESS} --factors 2",
    "mindfulness-baseline": f"{MINDFULNESS} --baseline timepoint=1",
    "paired": "orthus --counts paired/counts.csv --gaussian paired/metabolites.csv "
    "--min-prevalence 0.1",
    "infants": "orthus --counts infants/counts.csv --gaussian infants/metabolites.csv "
    "--metadata infants/metadata.csv --min-prevalence 0.1 --transform log --group subject",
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


ALIKE = {
    "crohns": ("pibble", {"samples": 250, "taxa": 49, "zeros": 0.36}),
    "amgut": ("micore", {"samples": 100, "taxa": 11}),
    "mindfulness": (
        "mediation",
        {"samples": 118, "taxa": 55, "mediators": 4, "visits": 2, "replicates": 3, "depth": 24000},
    ),
    "paired": ("orthus", {"samples": 240, "taxa": 172, "features": 462, "zeros": 0.5}),
    "kashyap": ("orthus", {"samples": 12, "taxa": 114, "features": 405}),
    "bnr_example": ("bnr", {"scenario": "theoretical", "samples": 100, "nodes": 30}),
    "bnr_theoretical_n500": ("bnr", {"scenario": "theoretical"}),
    "bnr_interaction_n500": ("bnr", {"scenario": "interaction"}),
    "soil": ("bnr", {"samples": 50, "nodes": 90}),
    "rgm_small": ("rgm", {}),
    "rgm_paper": ("rgm", {"environments": 13, "samples": 346, "taxa": 87}),
}
"""Simulated studies of the same sizes. Each seed gives another one."""
_FIRST_STUDY = 7000  # Far from the seeds of any tuning.


def run(name: str, arguments: argparse.Namespace, scratch: Path) -> dict[str, str]:
    runs, out = [], arguments.keep.absolute() / name if arguments.keep else scratch / "fit"
    for seed in range(arguments.seeds):
        words, folder = shlex.split(JOBS[name]), arguments.data
        if arguments.simulated:
            words, folder = simulated(*ALIKE[name], scratch / str(seed), _FIRST_STUDY + seed), None
        shapes_vary = arguments.simulated and words[0] == "bnr"
        if not seed or shapes_vary:
            fit_command([*words, "--warmup=0", "--draws=8"], out, 0, folder)  # Fills the cache.
        runs.append(fit_command(words, out / str(seed), seed, folder))

    def summary(figure: str) -> str:
        values = sorted(result[figure] for result in runs)
        spread = f" ({values[0]:.4g}–{values[-1]:.4g})" if figure == "cpu_s" else ""
        return f"{statistics.median(values):.4g}{spread}"

    converged = f"{sum(result['converged'] for result in runs)} of {len(runs)}"
    return {"job": name} | {x: summary(x) for x in runs[0]} | {"converged": converged}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("jobs", nargs="*")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--simulated", action="store_true", help="Studies of the same sizes.")
    parser.add_argument("--keep", type=Path, help="A folder to leave the results in.")
    arguments = parser.parse_intermixed_args()
    if not (arguments.simulated or arguments.data.is_dir()):
        print(f"Skipped: {arguments.data} does not exist.")
        return
    rows = []
    for name in arguments.jobs or (ALIKE if arguments.simulated else JOBS):
        with tempfile.TemporaryDirectory() as scratch:
            rows.append(run(name, arguments, Path(scratch)))
        print(rows[-1], file=sys.stderr)
    print_table("Medians of whole commands", rows)


if __name__ == "__main__":
    main()
