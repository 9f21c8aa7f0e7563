"""A study's scores as tidy tables and figures."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from biomezoo.data.errors import InputError, require_known
from biomezoo.data.files import PathLike, replacing, write_table
from biomezoo.inference.summary.results import Figure
from biomezoo.plots.scores import score_plot, trade_off_plot
from biomezoo.sim.cell_store import CONVERGED, FAILED, UNCONVERGED, CellStore, is_outdated
from biomezoo.sim.cells import Cell

FILES = "scores.csv", "summary.csv", "cells.csv", "summary.pdf"
_SCORE = ["quantity", "metric", "threshold"]
_ORIGIN = ["release", "sampler_version", "outdated"]
_CREATOR = "biomezoo"


@dataclass(frozen=True, repr=False)
class Study:
    """The result of `study`. A cell is one simulated data set and one fit of it.

    Attributes:
        cells: A row per cell, with its settings, `replicate`, `status`, `reason`, the release and
            sampler that made it, its seeds and its time.
        table: A row per score of a cell, with `quantity`, `metric`, `threshold` and `value`. A
            failed cell has one row, with no score.

    Example:
        >>> from concurrent.futures import ThreadPoolExecutor
        >>> simulator = {"name": "bnr", "samples": 30, "nodes": 5, "present": 4}
        >>> model = {"name": "bnr", "fit": {"draws": 20}}
        >>> plan = {"replicates": 1, "simulators": [simulator], "models": [model]}
        >>> result = bz.study(plan, executor=ThreadPoolExecutor(1), progress=False)
        >>> len(result.cells)
        1
    """

    cells: pd.DataFrame
    table: pd.DataFrame

    @property
    def settings(self) -> list[str]:
        """The columns that tell apart cells of one replicate."""
        return list(self.table.columns[: self.table.columns.get_loc("replicate")])

    def summary(self, *, curves: bool = False) -> pd.DataFrame:
        """Average each score over the replicates.

        Unconverged cells count in the means. Cells of different releases or samplers never share a
        row.

        Args:
            curves: Add the scores at each threshold, which mediation has.

        Returns:
            A row per setting, `quantity` and `metric`, with its `mean` and standard error `se`, and
            how many of its cells converged, did not converge or failed.

        Example:
            >>> from concurrent.futures import ThreadPoolExecutor
            >>> simulator = {"name": "bnr", "samples": 30, "nodes": 5, "present": 4}
            >>> model = {"name": "bnr", "fit": {"draws": 20}}
            >>> plan = {"replicates": 1, "simulators": [simulator], "models": [model]}
            >>> result = bz.study(plan, executor=ThreadPoolExecutor(1), progress=False)
            >>> summary = result.summary()
        """
        keys = [*self.settings, *_ORIGIN]
        states = {
            x.replace(" ", "_"): self.cells["status"] == x for x in (CONVERGED, UNCONVERGED, FAILED)
        }
        counts = self.cells[keys].assign(**states).groupby(keys, dropna=False, sort=False).sum()
        scored = self.table[self.table["value"].notna() & (curves | self.table["threshold"].isna())]
        values = scored.groupby([*keys, *_SCORE], dropna=False, sort=False)["value"]
        means = values.agg(mean="mean", se="sem", scored="count").reset_index()
        summary = counts.reset_index().merge(means, how="left", on=keys)
        summary = summary[[*summary.columns.drop(_ORIGIN), *_ORIGIN]]
        return summary if curves else summary.drop(columns="threshold")

    def plot(self, metric: str | None = None, *, along: str | None = None) -> Figure:
        """Plot a score against a setting.

        Args:
            metric: The score, such as "coverage". By default, the first.
            along: One of `settings`. By default the first that a grid varies, or else the model.

        Returns:
            A figure with a panel per quantity, and a line per choice of the other settings.

        Example:
            >>> from concurrent.futures import ThreadPoolExecutor
            >>> simulator = {"name": "bnr", "samples": 30, "nodes": 5, "present": 4}
            >>> model = {"name": "bnr", "fit": {"draws": 20}}
            >>> plan = {"replicates": 1, "simulators": [simulator], "models": [model]}
            >>> result = bz.study(plan, executor=ThreadPoolExecutor(1), progress=False)
            >>> figure = result.plot("coverage")
        """
        summary = self.summary().dropna(subset="metric")
        if summary.empty:
            raise InputError("Every cell failed, so there is nothing to plot. See `cells`.")
        metric = metric or summary["metric"].iloc[0]
        along = along or [*self.settings[2:], "model"][0]
        require_known(metric, summary["metric"].unique(), "a metric of this study")
        require_known(along, self.settings, "a setting of this study")
        shown = self._with_lines(summary[summary["metric"] == metric], along)
        return score_plot(shown, along, metric, self._caveat())

    def plot_curves(self, quantities: tuple[str, ...] = ("direct", "indirect")) -> Figure:
        """Plot power against the false sign rate as the threshold falls, for a study of mediation.

        Args:
            quantities: The effects to show, from "direct", "indirect" and "total".

        Returns:
            A figure with a panel per effect and simulator.

        Example:
            >>> trials = [{"name": "mediation", "samples": 24, "taxa": 5}]
            >>> plan = {"simulators": trials, "models": [{"name": "mediation"}], "replicates": 2}
            >>> figure = bz.study(plan, workers=1).plot_curves()
        """
        summary = self.summary(curves=True).dropna(subset="threshold")
        shown = self._with_lines(summary[summary["quantity"].isin(quantities)], "simulator")
        if shown.empty:
            raise InputError("This study has no curves of those quantities.")
        keys, rates = ["quantity", "simulator", "line", "threshold"], ["false_sign_rate", "power"]
        wide = shown.pivot_table("mean", keys, "metric", sort=False).reindex(columns=rates)
        return trade_off_plot(wide.reset_index(), self._caveat())

    def save(self, folder: PathLike, *, plots: bool = True) -> None:
        """Write the tables as scores.csv, summary.csv and cells.csv.

        Args:
            folder: Where to write them.
            plots: Also write summary.pdf, with a page per metric.

        Example:
            >>> from concurrent.futures import ThreadPoolExecutor
            >>> simulator = {"name": "bnr", "samples": 30, "nodes": 5, "present": 4}
            >>> model = {"name": "bnr", "fit": {"draws": 20}}
            >>> plan = {"replicates": 1, "simulators": [simulator], "models": [model]}
            >>> result = bz.study(plan, executor=ThreadPoolExecutor(1), progress=False)
            >>> result.save("scores", plots=False)
        """
        scores, means, cells, figures = (Path(folder) / name for name in FILES)
        write_table(self.table, scores)
        write_table(summary := self.summary(), means)
        write_table(self.cells, cells)
        metrics = summary["metric"].dropna().unique()
        if not (plots and len(metrics)):
            if figures.is_file() and f"/Creator ({_CREATOR})".encode() in figures.read_bytes():
                figures.unlink()  # An earlier one would pass for these tables'.
            return
        from matplotlib.backends.backend_pdf import PdfPages

        with replacing(figures) as path, PdfPages(path, metadata={"Creator": _CREATOR}) as pages:
            for metric in metrics:
                pages.savefig(self.plot(metric))
            if self.table["threshold"].notna().any():
                pages.savefig(self.plot_curves())

    def __repr__(self) -> str:
        counts = self.cells["status"].value_counts()
        states = ", ".join(f"{n:,} {status}" for status, n in counts.items())
        outdated = self.cells["outdated"].sum()
        return f"{len(self.cells):,} cells: {states}." + f" {outdated:,} outdated." * bool(outdated)

    def _caveat(self) -> str:
        is_sound = (self.cells["status"] == CONVERGED) & ~self.cells["outdated"]
        return "" if is_sound.all() else repr(self)

    def _with_lines(self, summary: pd.DataFrame, along: str) -> pd.DataFrame:
        """Adds `line`, which names the other settings that vary."""
        varied = [x for x in self.settings if x != along and summary[x].nunique(dropna=False) > 1]

        def name(row: dict[str, str]) -> str:
            given = {x: row[x] for x in varied if pd.notna(row[x])}
            parts = [x if k in ("simulator", "model") else f"{k} {x}" for k, x in given.items()]
            if row["outdated"]:
                parts.append(f"outdated ({row['release']}, sampler {row['sampler_version']})")
            return ", ".join(parts)

        return summary.assign(line=np.array(list(map(name, summary.to_dict("records"))), object))


def gathered(cells: list[Cell], store: CellStore) -> Study:
    """The results of cells that have all ended."""
    places = pd.DataFrame([cell.keys for cell in cells])
    places = places[[*places.columns.drop("replicate"), "replicate"]]
    stored = [store.read(cell.name) or {} for cell in cells]
    outcomes = pd.DataFrame(stored).assign(outdated=list(map(is_outdated, cells, stored)))
    places = places.join(outcomes[["status", "reason", *_ORIGIN]])
    rows = [row for scores in outcomes["scores"] for row in scores]
    owners = outcomes.index.repeat(outcomes["scores"].map(len))
    scores = pd.DataFrame(rows, owners, [*_SCORE, "value"])
    scores = scores.astype({"threshold": float, "value": float})
    seeds = {name: [getattr(x, name) for x in cells] for name in ("data_seed", "fit_seed")}
    details = places.assign(**seeds, draws=outcomes["draws"], seconds=outcomes["seconds"])
    return Study(details, places.join(scores).reset_index(drop=True))
