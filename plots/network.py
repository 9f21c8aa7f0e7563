"""A picture of the selected nodes and edges."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from biomezoo.inference.fit import strongest_first
from biomezoo.plots import figure as style

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def network_plot(
    nodes: pd.DataFrame, edges: pd.DataFrame, *, top: int, node_label: str
) -> "Figure":
    """Nodes on a circle, so that labels never overlap, shaded by `probability`."""
    import networkx as nx

    selected = edges.loc[strongest_first(edges)].query("selected")
    shown = selected[:top]
    graph = nx.Graph(zip(shown["node_a"], shown["node_b"], strict=True))
    graph.add_nodes_from(nodes.loc[nodes["selected"], "node"])
    if not graph:
        figure = style.new_figure(5, 1, converged=style.is_converged(nodes))
        figure.text(0.5, 0.4, "No node or edge is selected.", ha="center")
        return figure

    order = list(nx.utils.cuthill_mckee_ordering(graph))  # Puts neighbours side by side.
    members = nodes.set_index("node", drop=False).loc[order]
    labels = list(map(style.plain, members[style.readable(nodes, "node")]))
    angles = pd.Series(2 * np.pi * np.arange(len(order)) / len(order), order)
    radius = max(1.8, 0.03 * len(order))  # In inches.
    reach = radius + 0.25 + style.label_inches(labels)
    figure = style.new_figure(2 * reach + 1, 2 * reach + 0.6, converged=style.is_converged(nodes))
    axes = figure.subplots()
    axes.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal")
    axes.set_axis_off()

    places = pd.DataFrame({"x": radius * np.cos(angles), "y": radius * np.sin(angles)})
    _draw_edges(axes, shown, places)
    shades = members["probability"]
    dots = axes.scatter(
        places["x"], places["y"], 90, shades, cmap="Greys", vmin=0, vmax=1, edgecolors="k", zorder=3
    )
    for label, angle in zip(labels, angles, strict=True):
        left = np.cos(angle) < 0
        axes.text(
            (radius + 0.15) * np.cos(angle),
            (radius + 0.15) * np.sin(angle),
            label,
            rotation=np.degrees(angle) + 180 * left,
            rotation_mode="anchor",
            ha="right" if left else "left",
            va="center",
            fontsize=style.LABEL_POINTS,
        )
    figure.colorbar(dots, label=node_label, shrink=0.4, aspect=15)
    figure.supxlabel(
        f"{len(shown)} of {len(selected)} selected edges, clearest first. Width shows size;\n"
        "solid orange is positive and dashed blue negative.",
        fontsize=9,
    )
    return figure


def _draw_edges(axes: "Axes", edges: pd.DataFrame, places: pd.DataFrame) -> None:
    largest = edges["mean"].abs().max()
    for first, second, mean in edges[["node_a", "node_b", "mean"]].itertuples(index=False):
        ends = places.loc[[first, second]]
        colour, dashes = (style.VERMILION, "-") if mean > 0 else (style.BLUE, "--")
        width = 0.4 + 2.6 * abs(mean) / largest
        axes.plot(ends["x"], ends["y"], dashes, color=colour, linewidth=width, alpha=0.75)
