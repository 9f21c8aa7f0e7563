"""What every simulator returns."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from biomezoo.data.files import PathLike, write_table


@dataclass(frozen=True)
class Simulation:
    """A simulated data set with its truth.

    `Model(**simulation.inputs, **simulation.options)` builds the model for it.

    Attributes:
        inputs: The tables, by the model's keyword for each.
        options: The model's other keywords, such as the formula.
        truth: For each result table by name, that table's key columns and a column `truth`.
        model: The name of the model that it is for, if that is not the simulator's own.

    Example:
        >>> simulation = bz.sim.example("pibble")
        >>> list(simulation.inputs)
        ['counts', 'metadata']
    """

    inputs: dict[str, pd.DataFrame]
    options: dict[str, Any]
    truth: dict[str, pd.DataFrame]
    model: str | None = None

    def save(self, folder: PathLike) -> list[Path]:
        """Write each table as a CSV file that the command line reads.

        Args:
            folder: Where to write them. The names of the true values' files start with `truth_`.

        Returns:
            The files' paths.

        Example:
            >>> bz.sim.example("pibble").save("tables")[0].name
            'counts.csv'
        """
        tables = {name: x.reset_index() if x.index.name else x for name, x in self.inputs.items()}
        tables |= {f"truth_{name}": table for name, table in self.truth.items()}
        paths = [Path(folder) / f"{name}.csv" for name in tables]
        for table, path in zip(tables.values(), paths, strict=True):
            write_table(table, path)
        return paths

    def compare(self, name: str, table: pd.DataFrame) -> pd.DataFrame:
        """Set a fit's results beside the truth.

        Args:
            name: One of the keys of `truth`.
            table: The fit's table of that name.

        Returns:
            The rows that have a true value, with the columns `truth` and `covered` added. `covered`
            says whether the interval holds the truth.

        Example:
            >>> table = bz.sim.example_fit("pibble").coefficients()
            >>> table = bz.sim.example("pibble").compare("coefficients", table)
            >>> coverage = table["covered"].mean()
        """
        truth = self.truth[name]
        if "scale" in table and "scale" not in truth:  # A true intercept is a log-ratio.
            table = table[table["scale"] != "log_proportion"]
        joined = table.merge(truth, on=[column for column in truth.columns if column in table])
        return joined.assign(covered=joined["truth"].between(joined["lower"], joined["upper"]))


def numbered(prefix: str, count: int, name: str | None = None) -> pd.Index:
    return pd.Index([f"{prefix}{i + 1:0{len(str(count))}}" for i in range(count)], name=name)


def tidy_truth(matrix: pd.DataFrame, rows: str, columns: str) -> pd.DataFrame:
    return matrix.rename_axis(index=rows, columns=columns).stack().rename("truth").reset_index()
