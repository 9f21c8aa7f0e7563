"""What all figures share: colours, safe text, and the mark of a fit with a warning."""

import math
from typing import TYPE_CHECKING

import pandas as pd

from biomezoo.data.taxa.taxonomy import label_column
from biomezoo.inference.summary.results import Figure

if TYPE_CHECKING:
    import matplotlib.axes

type Axes = matplotlib.axes.Axes

# Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE = "#0072b2"
VERMILION = "#d55e00"
GREEN = "#009e73"
PURPLE = "#cc79a7"
ORANGE = "#e69f00"
SKY = "#56b4e9"
COLOURS = BLUE, ORANGE, GREEN, PURPLE, SKY, VERMILION
GREY = "#8c8c8c"
LABEL_POINTS = 8
_INCHES_PER_CHARACTER = 0.065
_LONGEST_LABEL = 48
_PAIR = " – "


def new_figure(width: float, height: float, *, warning: str) -> Figure:
    # matplotlib takes longer to import than a small fit takes to run.
    from biomezoo.plots.notebook_figure import NotebookFigure

    figure = NotebookFigure(figsize=(width, height), layout="constrained")
    if warning:
        title = f"{warning.upper()}: do not rely on this figure"
        figure.suptitle(title, color=VERMILION, weight="bold")
    return figure


def one_panel(width: float, height: float, *, warning: str) -> tuple[Figure, Axes]:
    figure = new_figure(width, height, warning=warning)
    axes = figure.subplots()
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def panel_grid(
    panels: int, inches: tuple[float, float], *, warning: str = "", per_row: int = 3, **shared: bool
) -> tuple[Figure, list[Axes]]:
    """A figure with this many panels, each of about this width and height."""
    columns = min(panels, per_row)
    rows = math.ceil(panels / columns)
    width, height = max(5.5, 0.6 + inches[0] * columns), 0.6 + inches[1] * rows
    figure = new_figure(width, height, warning=warning)
    grid = list(figure.subplots(rows, columns, squeeze=False, **shared).flat)  # type: ignore[call-overload]
    for axes in grid:
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=LABEL_POINTS)
    for axes in grid[panels:]:
        axes.set_visible(False)
    return figure, grid[:panels]


def warning_of(table: pd.DataFrame) -> str:
    return next(iter(table.get("warning", [])), "")


def with_pair_names(table: pd.DataFrame, kind: str = "node") -> pd.DataFrame:
    """Adds `pair`, which names both ends."""
    first, second = (table[readable(table, f"{kind}_{end}")] for end in "ab")
    return table.assign(pair=first + _PAIR + second)


def readable(table: pd.DataFrame, column: str) -> str:
    """The column of names that goes with a column of ids, or that column itself."""
    label = label_column(column)
    return label if label in table else column


def plain(name: object) -> str:
    """A name that matplotlib will not read as mathematics, shortened in the middle if long."""
    return _PAIR.join(map(_shortened, str(name).split(_PAIR, 1))).replace("$", r"\$")


def _shortened(text: str) -> str:
    return f"{text[: _LONGEST_LABEL - 15]}…{text[-14:]}" if len(text) > _LONGEST_LABEL else text


def label_inches(labels: list[str]) -> float:
    return _INCHES_PER_CHARACTER * max(map(len, labels))
