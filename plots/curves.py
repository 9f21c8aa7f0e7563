"""A quantity against a covariate."""

import pandas as pd

from biomezoo.inference.summary.results import Figure
from biomezoo.plots.figure import BLUE, Axes, one_panel, panel_grid, plain, warning_of


def curve_plot(
    curve: pd.DataFrame, observed: pd.Series, *, title: tuple[str, ...], axis_label: str
) -> Figure:
    """A band over the numbers in `value`, with a tick per sample, or an interval per level."""
    figure, axes = one_panel(6, 4, warning=warning_of(curve))
    if isinstance(observed.dtype, pd.CategoricalDtype):
        places = range(len(curve))
        axes.vlines(places, curve["lower"], curve["upper"], color=BLUE)
        axes.plot(places, curve["mean"], "o", color=BLUE)
        axes.set_xticks(places, list(map(plain, curve["value"])))
        axes.set_xlim(-0.5, len(curve) - 0.5)
    else:
        _draw_band(axes, curve["value"], curve)
        along_axis = axes.get_xaxis_transform()
        axes.plot(observed, [0.02] * len(observed), "|k", alpha=0.4, transform=along_axis)
    axes.axhline(0, color="black", linewidth=0.6)
    axes.set(xlabel=plain(observed.name), ylabel=f"{axis_label}, with 95% interval")
    axes.set_title(" and\n".join(map(plain, title)), fontsize=9)
    return figure


def band_grid(
    table: pd.DataFrame, *, along: str, panels: list[str], x_label: str, y_label: str
) -> Figure:
    """A mean and its interval along a column, in a panel per value of the columns `panels`."""
    parts = list(table.groupby(panels, sort=False))
    figure, grid = panel_grid(len(parts), (3.1, 2.5), warning=warning_of(table))
    for axes, (names, part) in zip(grid, parts, strict=True):
        _draw_band(axes, part[along], part)
        axes.axhline(0, color="black", linewidth=0.6)
        axes.set_title("\n".join(map(plain, names)), fontsize=9)
    figure.supxlabel(x_label, fontsize=9)
    figure.supylabel(y_label, fontsize=9)
    return figure


def _draw_band(axes: Axes, places: pd.Series, curve: pd.DataFrame) -> None:
    axes.fill_between(places, curve["lower"], curve["upper"], color=BLUE, alpha=0.2, linewidth=0)
    axes.plot(places, curve["mean"], color=BLUE)
