"""Posterior means with their intervals."""

import math
import re
import textwrap

import numpy as np
import pandas as pd

from biomezoo.inference.summary.results import Figure, strongest_first
from biomezoo.plots import figure as style
from biomezoo.plots.figure import BLUE, GREY, LABEL_POINTS, label_inches, plain, warning_of

_PANELS_PER_ROW = 4
_TITLE_WIDTH = 32


def interval_plot(
    table: pd.DataFrame,
    *,
    row: str,
    panel: str,
    top: int | None,
    axis_label: str,
    as_folds: bool = False,
) -> Figure:
    """A panel per value of `panel`, for the `top` values of `row` with the clearest effects.

    `as_folds` marks an axis of log changes with the factors that they stand for.
    """
    names = table.loc[strongest_first(table), row].unique()
    shown = table[table[row].isin(names[:top])]
    panels = dict(list(shown.groupby(panel, sort=False)))
    order = list(next(iter(panels.values())).sort_values("mean")[row])
    order += [name for name in names[:top] if name not in order]
    labels = [plain(name) for name in order]

    rows = math.ceil(len(panels) / _PANELS_PER_ROW)
    columns = math.ceil(len(panels) / rows)
    width = max(5.5, 0.6 + label_inches(labels) + 2.4 * columns)
    height = 0.8 + rows * (0.7 + 0.17 * len(order))
    figure = style.new_figure(width, height, warning=warning_of(table))
    grid = figure.subplots(rows, columns, sharey=True, squeeze=False)
    for axes, (title, part) in zip(grid.flat, panels.items(), strict=False):
        _draw_intervals(axes, part, pd.Index(order).get_indexer(part[row]))
        if as_folds:
            _mark_folds(axes)
        breaks = "(?<=:) ?" + "| (?=against )" * (len(str(title)) > _TITLE_WIDTH)
        lines = map(plain, re.split(breaks, str(title), maxsplit=2))
        axes.set_title("\n".join(textwrap.fill(line, _TITLE_WIDTH) for line in lines), fontsize=9)
    for axes in grid.flat[len(panels) :]:
        axes.set_visible(False)
    grid[0, 0].set_yticks(range(len(order)), labels)
    grid[0, 0].set_ylim(-0.7, len(order) - 0.3)

    subset = f" The {len(order)} clearest of {len(names)}." if len(order) < len(names) else ""
    needs_key = "selected" in table or not _is_clear(shown).all()
    key = f"Filled: {_meaning(table)}." if needs_key else ""
    figure.supxlabel(f"{axis_label}.\n{key}{subset}".strip(), fontsize=9)
    return figure


def ranked_interval_plot(table: pd.DataFrame, *, rows_label: str, axis_label: str) -> Figure:
    """Every row's interval, in order of its mean, for tables too long to name each row."""
    ranked = table.sort_values("mean")
    places, colours = np.arange(len(ranked)) + 1, list(np.where(_is_clear(ranked), BLUE, "#c8c8c8"))
    figure, axes = style.one_panel(8, 3.6, warning=warning_of(table))
    width = np.clip(500 / len(ranked), 0.3, 2)
    axes.vlines(places, ranked["lower"], ranked["upper"], colors=colours, linewidth=width)
    axes.plot(places, ranked["mean"], ".", color="black", markersize=1 + width)
    axes.axhline(0, color="black", linewidth=0.6)
    axes.set_xlabel(
        f"{rows_label} in order of their mean, with 95% intervals. Blue: {_meaning(table)}."
    )
    axes.set_ylabel(axis_label, fontsize=9)
    return figure


def probability_plot(
    table: pd.DataFrame, *, row: str, top: int | None, probability_label: str, effect_label: str
) -> Figure:
    """A bar for each row's `probability`, beside its interval if any row has one."""
    shown = table.loc[strongest_first(table)[:top][::-1]]
    labels, heights = list(map(plain, shown[row])), np.arange(len(shown))
    panels = 1 + shown["mean"].notna().any()
    width, height = 1 + label_inches(labels) + 3.2 * panels, 1.2 + 0.17 * len(shown)
    figure = style.new_figure(width, height, warning=warning_of(table))
    bars, *intervals = figure.subplots(1, panels, sharey=True, squeeze=False)[0]
    likely = shown.get("selected", shown["probability"] > 0.5)
    bars.barh(heights, shown["probability"], color=list(np.where(likely, BLUE, "#c8c8c8")))
    bars.set(xlim=(0, 1), ylim=(-0.7, len(shown) - 0.3), xlabel=probability_label)
    bars.set_yticks(heights, labels)
    bars.tick_params(labelsize=LABEL_POINTS)
    bars.spines[["top", "right"]].set_visible(False)
    for axes in intervals:
        _draw_intervals(axes, shown.assign(selected=likely), heights)
        axes.set_xlabel(effect_label)
    meaning = "selected" if "selected" in table else "more likely than not"
    subset = f" The {len(shown)} likeliest of {len(table)}." if len(shown) < len(table) else ""
    figure.supxlabel(f"Blue: {meaning}.{subset}", fontsize=9)
    return figure


def _mark_folds(axes: style.Axes) -> None:
    low, high = axes.get_xlim()
    if not 0.7 < high - low < 60:  # Too narrow or wide for round factors.
        axes.xaxis.set_major_formatter(
            lambda x, _: f"{np.exp(x):.4g}" if abs(x) < 60 else f"exp({x:g})"
        )
        return
    base = next(x for x in (1.5, 2, 4, 10, 100, 1e3, 1e6) if high - low < 5.5 * np.log(x))
    powers = np.arange(np.ceil(low / np.log(base)), high / np.log(base))
    labels = [f"{'1/' * int(x < 0)}{base ** abs(x):,.7g}" for x in powers]
    axes.set_xticks(powers * np.log(base), labels)


def _is_clear(table: pd.DataFrame) -> pd.Series:
    return table.get("selected", (table["lower"] > 0) | (table["upper"] < 0))


def _meaning(table: pd.DataFrame) -> str:
    return "selected" if "selected" in table else "interval excludes zero"


def _draw_intervals(axes: style.Axes, part: pd.DataFrame, heights: np.ndarray) -> None:
    clear = _is_clear(part)
    colours = list(np.where(clear, BLUE, GREY))
    axes.axvline(0, color="black", linewidth=0.6)
    axes.hlines(heights, part["lower"], part["upper"], colors=colours, linewidth=1.3)
    fills = np.where(clear, BLUE, "white")
    axes.scatter(part["mean"], heights, s=18, facecolors=fills, edgecolors=colours, zorder=3)
    axes.locator_params(axis="x", nbins=5)
    axes.grid(axis="y", color="#eeeeee")
    axes.set_axisbelow(True)
    axes.tick_params(labelsize=LABEL_POINTS)
    axes.spines[["top", "right"]].set_visible(False)
