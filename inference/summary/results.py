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
    """One of a model's answers, as the command line writes it and the report shows it.

    Args:
        name: The table's file name, without `.csv`.
        title: Its heading in the report.
        caption: What the table means, in a sentence or two.
        table: The answer.
        keys: The columns that name a row for a reader.
        plots: Functions that each make a figure from the table.

    Example:
        >>> from biomezoo import extend
        >>> table = bz.sim.example_fit("bnr").nodes(fdr=0.1)
        >>> result = extend.Result("nodes", "Nodes", "Which nodes matter.", table, ("node",))
    """

    name: str
    title: str
    caption: str
    table: pd.DataFrame
    keys: tuple[str, ...]
    plots: tuple[Callable[[pd.DataFrame], Figure], ...] = ()

    @property
    def verdict(self) -> str:
        """How many rows are selected, in words. Empty if no rows are judged."""
        if "selected" not in self.table:
            return ""
        selected = self.table["selected"].sum()
        judged = self.table["error_probability"].count()
        return f"{selected:,} of {judged:,} selected" if judged else ""

    def strongest(self, rows: int) -> pd.DataFrame:
        """Pick the clearest effects, or from a table of checks the worst.

        Args:
            rows: How many to pick.

        Returns:
            Those rows of the table, the clearest first.

        Example:
            >>> fit = bz.sim.example_fit("bnr")
            >>> len(fit.results()[0].strongest(3))
            3
        """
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
