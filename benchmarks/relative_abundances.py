"""Do percentages give the findings of the counts that they were made from?

Usage: python benchmarks/relative_abundances.py DATA_FOLDER [--samples N] [--taxa N]
"""

import argparse
from pathlib import Path

import pandas as pd
from processes import print_table

import biomezoo as bz

_LEAST_PREVALENCE = 0.15


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--samples", type=int, default=240)
    parser.add_argument("--taxa", type=int, default=40)
    arguments = parser.parse_args()

    folder = arguments.data / "colorectal"
    counts = bz.read_counts(folder / "counts.csv").sample(arguments.samples, random_state=0)
    metadata = bz.read_metadata(folder / "metadata.csv").assign(reads=counts.sum(axis=1))
    # The first common species in the table's order. `aggregate` sums all others into one.
    kept = counts.columns[(counts > 0).mean() >= _LEAST_PREVALENCE][: arguments.taxa]
    names = pd.DataFrame({"species": kept}, kept)
    percentages = (100 * counts.div(counts.sum(axis=1), axis=0)).round(5)  # As MetaPhlAn rounds.

    def findings(table: pd.DataFrame, depth: str | None, seed: int) -> pd.DataFrame:
        model = bz.Pibble(
            table,
            metadata=metadata,
            formula="~ group + study",
            reference_level={"group": "CTR"},
            taxonomy=names,
            aggregate="species",
            depth=depth,
        )
        fit = model.fit(seed=seed, progress=False)
        tables = {
            "abundance": fit.coefficients(fdr=0.1),
            "prevalence": fit.prevalence_effects(fdr=0.1),
        }
        rows = pd.concat(tables, names=["effect"]).query("term == 'group[T.CRC]'")
        return rows.droplevel(1).set_index("feature", append=True)

    reference, rows = findings(counts, None, 0), []
    for name, table, depth in (
        ("Counts, another seed", counts, None),
        ("Percentages, with depth=", percentages, "reads"),
        ("Percentages, by detection limit", percentages, None),
    ):
        found = findings(table, depth, 1)
        means = [x.loc["abundance", "mean"] for x in (reference, found)]
        rows.append(
            {
                "Input": name,
                "Findings from counts": reference["selected"].sum(),
                "Findings": found["selected"].sum(),
                "In both": (reference["selected"] & found["selected"]).sum(),
                "Correlation of effects": f"{means[0].corr(means[1]):.4f}",
                "Largest change, in sd": "{:.2f}".format(
                    ((means[0] - means[1]).abs() / reference.loc["abundance", "sd"]).max()
                ),
            }
        )
    print_table("Cancer against controls, at an FDR of 0.1", rows)


if __name__ == "__main__":
    main()
