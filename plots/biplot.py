"""Samples and the responses that place them, in the plane of two components."""

import numpy as np
import pandas as pd

from biomezoo.inference.summary.results import Figure
from biomezoo.plots import figure as style

_COLOURS = {"taxon": style.BLUE, "feature": style.VERMILION}
_LABEL_GAP = 0.06  # Of the loadings' range, between two names on one side.


def biplot(
    samples: pd.DataFrame, arrows: pd.DataFrame, axis_labels: tuple[str, str], *, warning: str = ""
) -> Figure:
    """Both tables have `x` and `y`. Samples may have a `group`; arrows have `name` and `kind`."""
    margins = 2 * style.label_inches([style.plain(x) for x in arrows["name"]])
    figure = style.new_figure(6.5 + margins, 6.2, warning=warning)
    axes, reach = figure.subplots(), 1.1 * arrows[["x", "y"]].abs().to_numpy().max()
    points = samples[["x", "y"]] * reach / (1.05 * samples[["x", "y"]].abs().to_numpy().max())
    groups = samples.get("group", pd.Series("Samples", samples.index))
    if pd.api.types.is_numeric_dtype(groups):
        shown = axes.scatter(points["x"], points["y"], s=14, c=groups, cmap="cividis", alpha=0.7)
        label = style.plain(samples.attrs["colour"])
        figure.colorbar(shown, location="top", shrink=0.4, label=label)
    else:
        palette = [style.GREY, style.GREEN, style.ORANGE, style.PURPLE, style.SKY]
        for number, (name, own) in enumerate(points.groupby(groups, observed=True)):
            colour, marker = palette[number % 5], "os^D"[number // 5 % 4]
            label = style.plain(name)
            axes.plot(*own.T.to_numpy(), marker, ms=3.5, c=colour, alpha=0.6, label=label)
    for kind, colour in _COLOURS.items():
        axes.plot([], color=colour, label=f"{kind.capitalize()} loadings")
    for is_right, side in arrows.groupby(arrows["x"] > 0):
        _draw_side(axes, side.sort_values("y"), 1 if is_right else -1, reach)
    axes.axhline(0, color=style.GREY, linewidth=0.6, zorder=0)
    axes.axvline(0, color=style.GREY, linewidth=0.6, zorder=0)
    axes.set(xlim=(-reach, reach), ylim=(-reach, reach), xlabel=axis_labels[0], aspect="equal")
    axes.set_title(f"Upwards: {axis_labels[1]}", fontsize=10)
    axes.tick_params(labelsize=style.LABEL_POINTS, axis="y", direction="in", pad=-24)
    axes.tick_params(labelsize=style.LABEL_POINTS, axis="x")
    figure.legend(loc="outside lower center", frameon=False, fontsize=style.LABEL_POINTS, ncols=5)
    return figure


def _draw_side(axes: style.Axes, arrows: pd.DataFrame, side: int, reach: float) -> None:
    """Names stand in the margin, in the order of their arrows, so that none covers another."""
    steps = _LABEL_GAP * reach * np.arange(len(arrows))
    lowered = arrows["y"].to_numpy() - steps
    spaced = np.maximum.accumulate(lowered) + np.minimum.accumulate(lowered[::-1])[::-1]
    for arrow, height in zip(arrows.to_dict("records"), spaced / 2 + steps, strict=True):
        colour, tip = _COLOURS[arrow["kind"]], (arrow["x"], arrow["y"])
        axes.annotate("", tip, (0, 0), arrowprops={"arrowstyle": "->", "color": colour})
        axes.plot([tip[0], side * reach], [tip[1], height], ":", color=colour, linewidth=0.6)
        name = axes.text(side * 1.02 * reach, height, style.plain(arrow["name"]), color=colour)
        name.set(ha="left" if side > 0 else "right", va="center", fontsize=style.LABEL_POINTS)
