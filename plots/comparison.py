"""How far each model's predictions fall short of the best one's."""

import numpy as np

from biomezoo.inference.compare.comparison import NEGLIGIBLE, Comparison
from biomezoo.inference.summary.results import Figure
from biomezoo.plots.figure import BLUE, LABEL_POINTS, label_inches, new_figure, plain


def plot_comparison(comparison: Comparison) -> Figure:
    """Each model's difference in ELPD from the best, with two standard errors either side."""
    table = comparison.table[::-1]
    labels, heights = list(map(plain, table["model"])), np.arange(len(table))
    warning = "; ".join(dict.fromkeys(comparison.warnings.values()))
    figure = new_figure(5.5 + label_inches(labels), 1.5 + 0.35 * len(table), warning=warning)
    axes = figure.subplots()
    axes.axvspan(-NEGLIGIBLE, 0, color="#dddddd")
    axes.errorbar(
        table["difference"], heights, xerr=2 * table["difference_se"], fmt="none", color=BLUE
    )
    fills = np.where(table["model"] == comparison.choice, BLUE, "white")
    axes.scatter(table["difference"], heights, facecolors=fills, edgecolors=BLUE, zorder=3)
    axes.set_yticks(heights, labels)
    axes.set(ylim=(-0.6, len(table) - 0.4), xlabel="ELPD minus the best, ± two standard errors")
    axes.tick_params(labelsize=LABEL_POINTS)
    axes.spines[["top", "right"]].set_visible(False)
    figure.supxlabel("Grey: about as good as the best. Filled: the simplest of those.", fontsize=9)
    return figure
