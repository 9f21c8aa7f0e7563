"""Residuals against the normal distribution."""

from collections.abc import Sequence
from itertools import cycle

import numpy as np
import pandas as pd
from scipy.special import ndtri

from biomezoo.inference.summary.results import Figure
from biomezoo.plots import figure as style


def residual_plot(residuals: pd.DataFrame, named: Sequence[str]) -> Figure:
    """A normal quantile plot of every column, with some in colour."""
    expected = ndtri((np.arange(len(residuals)) + 0.5) / len(residuals))
    figure, axes = style.one_panel(6.5, 5, warning="")  # They do not depend on the chains.
    axes.plot(expected, np.sort(residuals, axis=0), color="#c8c8c8", linewidth=0.5)
    for name, colour in zip(named, cycle(style.COLOURS)):
        axes.plot(expected, np.sort(residuals[name]), color=colour, label=" " + style.plain(name))
    axes.axline((0, 0), slope=1, color="black", linewidth=0.6)
    axes.set(xlabel="Normal quantile", ylabel="Quantile residual")
    axes.legend(title="Worst fits", frameon=False, fontsize=style.LABEL_POINTS, title_fontsize=9)
    return figure
