"""A quantity against a covariate."""

from typing import TYPE_CHECKING

import pandas as pd

from biomezoo.plots.figure import BLUE, new_figure, plain, warning_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def curve_plot(
    curve: pd.DataFrame, observed: pd.Series, *, title: tuple[str, ...], axis_label: str
) -> "Figure":
    """A band over the numbers in `value`, with a tick per sample, or an interval per level."""
    figure = new_figure(6, 4, warning=warning_of(curve))
    axes = figure.subplots()
    if isinstance(observed.dtype, pd.CategoricalDtype):
        places = range(len(curve))
        axes.vlines(places, curve["lower"], curve["upper"], color=BLUE)
        axes.plot(places, curve["mean"], "o", color=BLUE)
        axes.set_xticks(places, list(map(plain, curve["value"])))
        axes.set_xlim(-0.5, len(curve) - 0.5)
    else:
        axes.fill_between(
            curve["value"], curve["lower"], curve["upper"], color=BLUE, alpha=0.2, linewidth=0
        )
        axes.plot(curve["value"], curve["mean"], color=BLUE)
        axes.plot(
            observed, [0.02] * len(observed), "|k", alpha=0.4, transform=axes.get_xaxis_transform()
        )
    axes.axhline(0, color="black", linewidth=0.6)
    axes.set(xlabel=plain(observed.name), ylabel=f"{axis_label}, with 95% interval")
    axes.set_title(" and\n".join(map(plain, title)), fontsize=9)
    axes.spines[["top", "right"]].set_visible(False)
    return figure
