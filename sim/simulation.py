"""What every simulator returns."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from biomezoo.data.files import PathLike, write_table


@dataclass(frozen=True)
class Simulation:
    """`Model(**simulation.inputs, **simulation.options)` fits it."""

    inputs: dict[str, pd.DataFrame]
    """Tables by the model's keyword."""
    options: dict[str, Any]
    """The model's other keywords, such as the formula."""
    truth: dict[str, pd.DataFrame]
    """By the name of a result table: that table's key columns, and `truth`."""
    model: str | None = None
    """The name of the model that it is for, if not the simulator's own."""

    def save(self, folder: PathLike) -> list[Path]:
        """Write each table as a CSV file that the command line reads."""
        tables = {
            name: table.reset_index() if table.index.name else table
            for name, table in self.inputs.items()
        }
        tables |= {f"truth_{name}": table for name, table in self.truth.items()}
        paths = [Path(folder) / f"{name}.csv" for name in tables]
        for table, path in zip(tables.values(), paths, strict=True):
            write_table(table, path)
        return paths

    def compare(self, name: str, table: pd.DataFrame) -> pd.DataFrame:
        """A result table with the columns `truth` and `covered` added."""
        truth = self.truth[name]
        if "scale" in table and "scale" not in truth:  # A true intercept is a log-ratio.
            table = table[table["scale"] != "log_proportion"]
        joined = table.merge(truth, on=[column for column in truth.columns if column in table])
        return joined.assign(covered=joined["truth"].between(joined["lower"], joined["upper"]))


def numbered(prefix: str, count: int, name: str | None = None) -> pd.Index:
    return pd.Index([f"{prefix}{i + 1:0{len(str(count))}}" for i in range(count)], name=name)


def tidy_truth(matrix: pd.DataFrame, rows: str, columns: str) -> pd.DataFrame:
    return matrix.rename_axis(index=rows, columns=columns).stack().rename("truth").reset_index()
