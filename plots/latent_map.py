"""Points in a latent plane, with their uncertainty."""

from collections.abc import Sequence
from itertools import cycle

import numpy as np
from jaxtyping import Float

from biomezoo.inference.summary.results import Figure
from biomezoo.plots import figure as style

_HALF_MASS_RADIUS = 1.177  # Of a bivariate normal, in sds.


def latent_map(
    draws: Float[np.ndarray, "draw point 2"], names: Sequence[str], *, warning: str
) -> Figure:
    """Points are numbered, since similar ones lie close."""
    labels = [f"{number}  {style.plain(name)}" for number, name in enumerate(names, 1)]
    figure, axes = style.one_panel(6.5 + style.label_inches(labels), 5.5, warning=warning)
    angles = np.linspace(0, 2 * np.pi, 60)
    circle = _HALF_MASS_RADIUS * np.array([np.cos(angles), np.sin(angles)])
    for number, (points, colour) in enumerate(zip(draws.swapaxes(0, 1), cycle(style.COLOURS))):
        centre, (variances, directions) = points.mean(axis=0), np.linalg.eigh(np.cov(points.T))
        outline = centre[:, None] + directions * np.sqrt(np.abs(variances)) @ circle
        axes.fill(*outline, color=colour, alpha=0.2, linewidth=0)
        axes.plot(*centre, "o", color=colour, markersize=5, label=labels[number])
        turn = 2.4 * number  # The golden angle keeps neighbours' numbers apart.
        offset = 8 * np.cos(turn), 8 * np.sin(turn)
        text = axes.annotate(str(number + 1), centre, offset, textcoords="offset points")
        text.set(ha="center", va="center", fontsize=style.LABEL_POINTS)
    axes.axhline(0, color=style.GREY, linewidth=0.6, zorder=0)
    axes.axvline(0, color=style.GREY, linewidth=0.6, zorder=0)
    axes.set(xlabel="First latent axis", ylabel="Second latent axis")
    axes.set_aspect("equal", adjustable="datalim")
    figure.legend(
        loc="outside right center",
        frameon=False,
        fontsize=style.LABEL_POINTS,
        ncols=1 + len(names) // 30,
    )
    key = "Those far from the origin in the same direction share edges. Shaded: 50% regions."
    figure.supxlabel(key, fontsize=9)
    return figure
