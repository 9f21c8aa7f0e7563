"""Observations against their predictive intervals."""

from typing import TYPE_CHECKING

import pandas as pd

from biomezoo.plots.figure import BLUE, is_converged, new_figure, plain

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def prediction_plot(predictions: pd.DataFrame, observed: pd.Series) -> "Figure":
    figure = new_figure(5, 4.5, converged=is_converged(predictions))
    axes = figure.subplots()
    axes.vlines(observed, predictions["lower"], predictions["upper"], color=BLUE, alpha=0.2)
    axes.scatter(observed, predictions["mean"], s=9, color=BLUE)
    axes.axline((observed.mean(), observed.mean()), slope=1, color="black", linewidth=0.6)
    axes.set(
        xlabel=f"Observed {plain(observed.name)}", ylabel="Fitted, with 95% predictive interval"
    )
    axes.spines[["top", "right"]].set_visible(False)
    return figure
