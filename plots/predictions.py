"""Observations against their predictive intervals."""

import numpy as np
import pandas as pd

from biomezoo.inference.summary.results import Figure
from biomezoo.plots.figure import BLUE, VERMILION, one_panel, panel_grid, plain, warning_of


def prediction_plot(predictions: pd.DataFrame, observed: pd.Series) -> Figure:
    figure, axes = one_panel(5, 4.5, warning=warning_of(predictions))
    axes.vlines(observed, predictions["lower"], predictions["upper"], color=BLUE, alpha=0.2)
    axes.scatter(observed, predictions["mean"], s=9, color=BLUE)
    axes.axline((observed.mean(), observed.mean()), slope=1, color="black", linewidth=0.6)
    axes.set_xlabel(f"Observed {plain(observed.name)}")
    axes.set_ylabel("Fitted, with 95% predictive interval")
    return figure


def check_plot(checks: pd.DataFrame) -> Figure:
    """For each statistic of several features, its replicated values against the observed ones."""
    panels = [(name, x) for name, x in checks.groupby("statistic", sort=False) if len(x) > 1]
    figure, grid = panel_grid(len(panels), (3.1, 3.1), warning=warning_of(checks))
    for axes, (name, part) in zip(grid, panels, strict=True):
        is_inside = part["observed"].between(part["lower"], part["upper"])
        colours = list(np.where(is_inside, BLUE, VERMILION))
        axes.vlines(part["observed"], part["lower"], part["upper"], colors=colours, alpha=0.4)
        axes.scatter(part["observed"], part["mean"], s=9, c=colours)
        axes.axline((part["observed"].mean(),) * 2, slope=1, color="black", linewidth=0.6)
        axes.set_title(f"{name}: {(~is_inside).sum()} of {len(part)} outside", fontsize=9)
        axes.set(xlabel="Observed", ylabel="Replicated")
    figure.supxlabel(
        "Each point is a row of the check, with its 95% interval.\nOrange: the data lie outside.",
        fontsize=9,
    )
    return figure
