"""Scores of simulation studies."""

from itertools import cycle, product
from typing import Literal, TypedDict

import pandas as pd

from biomezoo.inference.summary.results import Figure
from biomezoo.plots.figure import COLOURS, LABEL_POINTS, panel_grid, plain

type _Dash = Literal["-", "--", ":", "-.", "none"]

_MARKERS = "os^Dv<"
_DASHES: tuple[_Dash, ...] = "-", "--", ":", "-."


class _Style(TypedDict):
    linestyle: _Dash
    color: str
    marker: str
    markersize: float


def score_plot(summary: pd.DataFrame, along: str, metric: str, caveat: str = "") -> Figure:
    """`mean` and `se` against a column, with a panel per `quantity` and a colour per `line`."""
    places, styles = summary[along], _styles(summary)
    is_numeric = places.dtype.kind in "if" and places.notna().all()
    codes, names = pd.factorize(places, use_na_sentinel=False)
    if not is_numeric:
        dodge = pd.factorize(summary["line"])[0] - (len(styles) - 1) / 2
        places = codes + 0.5 * dodge / len(styles)
    panels = summary.assign(place=places).sort_values("place").groupby("quantity")
    figure, grid = panel_grid(len(panels), (3.3, 2.7))
    for axes, (quantity, part) in zip(grid, panels, strict=True):
        for line, points in part.groupby("line"):
            style = styles[line] if is_numeric else styles[line] | {"linestyle": "none"}
            axes.errorbar(points["place"], points["mean"], points["se"].fillna(0), **style)
        if not is_numeric:
            axes.set_xticks(range(len(names)), list(map(plain, names)), rotation=20, ha="right")
            axes.set_xlim(-0.6, len(names) - 0.4)
        axes.set(xlabel=plain(along), ylabel=plain(metric.replace("_", " ")))
        axes.set_title(plain(quantity), fontsize=9)
    return _finished(figure, styles, f"Means of replicates, ± one standard error. {caveat}")


def trade_off_plot(curves: pd.DataFrame, caveat: str = "") -> Figure:
    """`power` against `false_sign_rate`, with a panel per `quantity` and `simulator`."""
    styles, panels = _styles(curves), curves.groupby(["quantity", "simulator"], sort=False)
    order = sorted(panels.groups, key=lambda key: key[0])
    per_row = min(curves["simulator"].nunique(), 4)
    figure, grid = panel_grid(len(panels), (3.1, 2.7), per_row=per_row, sharex=True)
    for axes, key in zip(grid, order, strict=True):
        for line, points in panels.get_group(key).sort_values("threshold").groupby("line"):
            axes.plot(points["false_sign_rate"], points["power"], markevery=[0], **styles[line])
        axes.set(xlabel="False sign rate", ylabel="Power", ylim=(-0.02, 1.02))
        axes.set_title(plain(f"{key[1]}: {key[0]}"), fontsize=9)
    note = f"As the threshold falls to 0, which is marked. {caveat}"
    return _finished(figure, styles, note)


def _styles(table: pd.DataFrame) -> dict[str, _Style]:
    looks = cycle(product(_DASHES, zip(COLOURS, _MARKERS, strict=True)))
    return {
        line: {"linestyle": dash, "color": colour, "marker": marker, "markersize": 4}
        for line, (dash, (colour, marker)) in zip(table["line"].unique(), looks, strict=False)
    }


def _finished(figure: Figure, styles: dict[str, _Style], note: str) -> Figure:
    from matplotlib.lines import Line2D

    if len(styles) > 1:
        columns = max(int(figure.get_figwidth() / (0.7 + 0.065 * max(map(len, styles)))), 1)
        figure.set_figheight(figure.get_figheight() + 0.2 * -(-len(styles) // columns))
        figure.legend(
            [Line2D([], [], **style) for style in styles.values()],
            [line.replace("$", r"\$") for line in styles],
            loc="outside upper center",
            ncols=columns,
            fontsize=LABEL_POINTS,
            frameon=False,
        )
    figure.supxlabel(note.strip(), fontsize=9, wrap=True)
    return figure
