"""Clustered heat maps of a table of pairs."""

import numpy as np
import pandas as pd

from biomezoo.inference.summary.results import Figure, strongest_first
from biomezoo.plots.figure import LABEL_POINTS, label_inches, new_figure, plain, warning_of

_INCHES_PER_CELL = 0.145
_SHORTEST_SIDE = 2.5
_MOST_NAMED_COLUMNS = 55
_MOST_OPTIMALLY_ORDERED = 500


def heatmap(
    table: pd.DataFrame,
    row: str,
    column: str,
    *,
    top: int | None,
    scale_label: str,
    symmetric: bool = False,
) -> Figure:
    """Posterior means for the `top` rows and columns that hold the clearest pairs.

    A `symmetric` table lists each pair once.
    """
    if symmetric:
        mirrored = table[table[row] != table[column]].rename(columns={row: column, column: row})
        table = pd.concat([table, mirrored], ignore_index=True)
    ranked = table.loc[strongest_first(table)]
    if symmetric:
        ranked = ranked.sort_values(row, key=lambda _: ranked[row] == ranked[column], kind="stable")
    row_names = ranked[row].unique()
    column_names = row_names if symmetric else ranked[column].unique()
    means = table.pivot(index=row, columns=column, values="mean")
    means = means.reindex(row_names[:top], columns=column_names[:top])
    order = _clustered(means)
    means = means.loc[order, order if symmetric else _clustered(means.T)]

    row_labels, column_labels = list(map(plain, means.index)), list(map(plain, means.columns))
    height, width = (max(_INCHES_PER_CELL * side, _SHORTEST_SIDE) for side in means.shape)
    size = 1.5 + width + label_inches(row_labels), 0.9 + height + label_inches(column_labels)
    figure = new_figure(*size, warning=warning_of(table))
    axes = figure.subplots()
    limit = np.nanmax(np.abs(means))
    image = axes.imshow(means, cmap="RdBu_r", vmin=-limit, vmax=limit, aspect="auto")
    axes.set_facecolor("#dddddd")
    axes.set_yticks(range(len(row_labels)), row_labels, fontsize=LABEL_POINTS)
    axes.set_xticks(range(len(column_labels)), column_labels, fontsize=LABEL_POINTS, rotation=90)
    figure.colorbar(image, label=scale_label, shrink=0.6, aspect=25)

    notes = ["Posterior means."]
    if means.isna().to_numpy().sum() > symmetric * len(means):
        notes.append("Grey: no estimate.")
    if "selected" in table:
        selected = table.pivot(index=row, columns=column, values="selected")
        heights, places = np.nonzero(selected.reindex_like(means).eq(True))
        axes.scatter(places, heights, s=9, c="black", edgecolors="white", linewidths=0.5)
        notes.append("Dots: selected.")
    if means.shape != (len(row_names), len(column_names)):
        whole = f"{len(row_names)} × {len(column_names)}"
        notes.append(f"The clearest {means.shape[0]} × {means.shape[1]} of {whole}.")
    figure.supxlabel(" ".join(notes), fontsize=9)
    return figure


def probability_heatmap(table: pd.DataFrame, row: str, column: str, *, least: float) -> Figure:
    """A few rows by the many columns whose `probability` reaches `least` in some row."""
    grid = table.pivot(index=row, columns=column, values="probability")
    reaches = grid.max() >= min(least, grid.max(axis=None))
    shown = grid.loc[:, reaches]
    shown = shown.loc[_clustered(shown.fillna(0)), _clustered(shown.fillna(0).T)]
    row_labels, column_labels = list(map(plain, shown.index)), list(map(plain, shown.columns))
    are_named = len(column_labels) <= _MOST_NAMED_COLUMNS
    height = 1.6 + 0.25 * len(shown) + are_named * label_inches(column_labels)
    figure = new_figure(9 + label_inches(row_labels), height, warning=warning_of(table))
    axes = figure.subplots()
    image = axes.imshow(shown, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="nearest")
    axes.set_facecolor("#aaaaaa")
    axes.set_yticks(range(len(row_labels)), row_labels, fontsize=LABEL_POINTS)
    named = column_labels if are_named else []
    axes.set_xticks(range(len(named)), named, fontsize=LABEL_POINTS, rotation=90)
    figure.colorbar(image, label="Probability", aspect=15, pad=0.02)
    note = f"The {reaches.sum():,} likeliest {column}s of {len(reaches):,}, clustered."
    figure.supxlabel(note, fontsize=9)
    return figure


def _clustered(means: pd.DataFrame) -> pd.Index:
    from scipy.cluster.hierarchy import leaves_list, linkage

    if len(means) < 3:
        return means.index
    filled = means.fillna(np.nanmax(means)).to_numpy()
    tree = linkage(filled, "average", optimal_ordering=len(means) <= _MOST_OPTIMALLY_ORDERED)
    return means.index[leaves_list(tree)]
