"""A fit's answers, in the form that the command line writes and the report shows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

if TYPE_CHECKING:
    import matplotlib.figure

type Figure = matplotlib.figure.Figure
"""Named without importing matplotlib, which takes longer than a small fit."""


@dataclass(frozen=True)
class Result:
    """One of a model's answers, as the command line writes it and the report shows it."""

    name: str
    """The table's file name, without `.csv`."""
    title: str
    caption: str
    table: pd.DataFrame
    keys: tuple[str, ...]
    """The columns that name a row for a reader."""
    plots: tuple[Callable[[pd.DataFrame], Figure], ...] = ()

    @property
    def verdict(self) -> str:
        if "selected" not in self.table:
            return ""
        selected = self.table["selected"].sum()
        judged = self.table["error_probability"].count()
        return f"{selected:,} of {judged:,} selected" if judged else ""

    def strongest(self, rows: int) -> pd.DataFrame:
        return self.table.loc[strongest_first(self.table)[:rows]]


@dataclass(frozen=True)
class Explorer:
    """What the report shows of the taxon that a reader picks."""

    effects: pd.DataFrame
    """A summary table with `taxon`, and each effect's `name`."""
    values: pd.DataFrame
    """Samples by taxa."""
    is_zero: pd.DataFrame
    groups: pd.Series
    covariates: pd.DataFrame


def strongest_first(table: pd.DataFrame) -> pd.Index:
    """A summary table's index, from the clearest effect to the least clear."""
    if "p_value" in table:  # A table of checks: the worst comes first.
        return table.sort_values("p_value", kind="stable").index
    certainty = table.get("probability", (table["mean"] / table["sd"]).abs())
    order = pd.DataFrame({"error": table.get("error_probability", 0), "doubt": -certainty})
    return order.sort_values(["error", "doubt"], kind="stable").index
