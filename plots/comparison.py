"""How far each model's predictions fall short of the best one's."""

import numpy as np

from biomezoo.inference.compare.comparison import NEGLIGIBLE, Comparison
from biomezoo.inference.summary.results import Figure
from biomezoo.plots.figure import BLUE, LABEL_POINTS, label_inches, one_panel, plain


def plot_comparison(comparison: Comparison) -> Figure:
    """Plot how far each model's predictions fall short of the best one's.

    A point is a difference in expected log predictive density (ELPD), with two standard errors on
    either side.

    Args:
        comparison: What `compare` returned.

    Returns:
        A matplotlib figure.

    Example:
        >>> fit = bz.sim.example_fit("bnr")
        >>> fits = {"first": fit, "second": fit.model.fit(seed=1, draws=20, progress=False)}
        >>> figure = bz.plot_comparison(bz.compare(fits, method="psis", draws=40, progress=False))
    """
    table = comparison.table[::-1]
    differences = table["difference"]
    labels, heights = list(map(plain, table["model"])), np.arange(len(table))
    warning = "; ".join(dict.fromkeys(comparison.warnings.values()))
    figure, axes = one_panel(5.5 + label_inches(labels), 1.5 + 0.35 * len(table), warning=warning)
    axes.axvspan(-NEGLIGIBLE, 0, color="#dddddd")
    axes.errorbar(differences, heights, xerr=2 * table["difference_se"], fmt="none", color=BLUE)
    fills = np.where(table["model"] == comparison.choice, BLUE, "white")
    axes.scatter(differences, heights, facecolors=fills, edgecolors=BLUE, zorder=3)
    axes.set_yticks(heights, labels)
    axes.set(ylim=(-0.6, len(table) - 0.4), xlabel="ELPD minus the best, ± two standard errors")
    axes.tick_params(labelsize=LABEL_POINTS)
    figure.supxlabel("Grey: about as good as the best. Filled: the simplest of those.", fontsize=9)
    return figure
