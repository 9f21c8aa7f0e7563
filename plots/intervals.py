"""Posterior means with their intervals."""

import math
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from biomezoo.inference.fit import strongest_first
from biomezoo.plots.figure import (
    BLUE,
    GREY,
    LABEL_POINTS,
    is_converged,
    label_inches,
    new_figure,
    plain,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_PANELS_PER_ROW = 4


def interval_plot(
    table: pd.DataFrame, *, row: str, panel: str, top: int | None, axis_label: str
) -> "Figure":
    """A panel per value of `panel`, for the `top` values of `row` with the clearest effects."""
    names = table.loc[strongest_first(table), row].unique()
    shown = table[table[row].isin(names[:top])]
    panels = dict(list(shown.groupby(panel, sort=False)))
    order = list(next(iter(panels.values())).sort_values("mean")[row])
    order += [name for name in names[:top] if name not in order]
    labels = [plain(name) for name in order]

    columns = min(len(panels), _PANELS_PER_ROW)
    rows = math.ceil(len(panels) / columns)
    figure = new_figure(
        max(5.5, 0.6 + label_inches(labels) + 2.4 * columns),
        0.8 + rows * (0.7 + 0.17 * len(order)),
        converged=is_converged(table),
    )
    grid = figure.subplots(rows, columns, sharey=True, squeeze=False)
    for axes, (title, part) in zip(grid.flat, panels.items(), strict=False):
        _draw_intervals(axes, part, pd.Index(order).get_indexer(part[row]))
        axes.set_title(plain(title).replace(":", ":\n"), fontsize=9)
    for axes in grid.flat[len(panels) :]:
        axes.set_visible(False)
    grid[0, 0].set_yticks(range(len(order)), labels)
    grid[0, 0].set_ylim(-0.7, len(order) - 0.3)

    meaning = "selected" if "selected" in table else "interval excludes zero"
    subset = f" The {len(order)} clearest of {len(names)}." if len(order) < len(names) else ""
    figure.supxlabel(f"{axis_label}.\nFilled: {meaning}.{subset}", fontsize=9)
    return figure


def _draw_intervals(axes: "Axes", part: pd.DataFrame, heights: np.ndarray) -> None:
    clear = part.get("selected", (part["lower"] > 0) | (part["upper"] < 0))
    colours = list(np.where(clear, BLUE, GREY))
    axes.axvline(0, color="black", linewidth=0.6)
    axes.hlines(heights, part["lower"], part["upper"], colors=colours, linewidth=1.3)
    fills = np.where(clear, BLUE, "white")
    axes.scatter(part["mean"], heights, s=18, facecolors=fills, edgecolors=colours, zorder=3)
    axes.grid(axis="y", color="#eeeeee")
    axes.set_axisbelow(True)
    axes.tick_params(labelsize=LABEL_POINTS)
    axes.spines[["top", "right"]].set_visible(False)
