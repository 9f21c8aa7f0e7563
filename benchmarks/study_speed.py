"""The CPU time of 100 replicates of a small pibble fit, beside that of one whole command.

Usage: python benchmarks/study_speed.py [BATCH ...]
"""

import sys
import tempfile
from pathlib import Path

from processes import biomezoo

PLAN = """
replicates = {replicates}
batch = {batch}
simulators = [{{ name = "pibble", samples = 40, taxa = 10 }}]
models = [{{ name = "pibble" }}]
"""


def cpu_seconds(folder: str, *words: str) -> float:
    return biomezoo(*words, cwd=Path(folder))[0]["cpu_s"]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        cpu_seconds(folder, "simulate", "pibble", "--samples=40", "--taxa=10", "--out=.")
        fit = "fit", "pibble", "--counts=counts.csv", "--metadata=metadata.csv", "--no-report"
        fit += "--formula=~ group + age", "--out=fit", "--overwrite"
        one = sorted(cpu_seconds(folder, *fit) for _ in range(4))[1]  # The first may compile.
        print(f"One command: {one:.1f} CPU s")
        for batch in map(int, sys.argv[1:] or ["1", "10"]):
            for replicates in (1, 100):  # The first fills the compilation cache.
                Path(folder, "plan.toml").write_text(
                    PLAN.format(replicates=replicates, batch=batch)
                )
                cost = cpu_seconds(
                    folder, "study", "plan.toml", "--no-report", f"--out={batch}-{replicates}"
                )
            print(f"100 replicates, batch {batch}: {cost:.1f} CPU s, {cost / one:.1f} commands")


if __name__ == "__main__":
    main()
