"""A picture of the selected nodes and edges."""

import math
from collections.abc import Container

import numpy as np
import pandas as pd
from jaxtyping import Float

from biomezoo.inference.summary.results import Figure, strongest_first
from biomezoo.plots import figure as style

type _Ends = Float[np.ndarray, "edge 2"]

_PANELS_PER_ROW = 4
_MOST_NAMED_IN_A_GRID = 45
_TITLE_HEIGHT = 0.35  # In radii.
_MOST_EDGES_IN_A_PANEL = 200
_BOW = 0.6
_KEY = "Width shows size;\nsolid orange is positive and dashed blue negative."


def network_plot(
    nodes: pd.DataFrame,
    edges: pd.DataFrame,
    *,
    top: int,
    node_label: str,
    shade: str = "probability",
    italic: Container[str] = (),
) -> Figure:
    """Nodes on a circle, so that labels never overlap, shaded by the column `shade`."""
    import networkx as nx

    selected = edges.loc[strongest_first(edges)].query("selected")
    shown = selected[:top]
    graph = nx.Graph(zip(shown["node_a"], shown["node_b"], strict=True))
    graph.add_nodes_from(nodes.loc[nodes["selected"], "node"])
    if not graph:
        figure = style.new_figure(5, 1, warning=style.warning_of(edges))
        figure.text(0.5, 0.4, "No node or edge is selected.", ha="center")
        return figure

    order = list(nx.utils.cuthill_mckee_ordering(graph))  # Puts neighbours side by side.
    members = nodes.set_index("node", drop=False).loc[order]
    labels = list(map(style.plain, members[style.readable(nodes, "node")]))
    radius = max(1.8, 0.03 * len(order))  # In inches.
    reach = radius + 0.25 + style.label_inches(labels)
    figure = style.new_figure(2 * reach + 1, 2 * reach + 0.6, warning=style.warning_of(edges))
    axes = figure.subplots()
    axes.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal")
    axes.set_axis_off()

    places = _on_a_circle(order, radius)
    _draw_edges(axes, shown, places, shown["mean"].abs().max())
    dots = axes.scatter(places["x"], places["y"], 90, members[shade], edgecolors="k", zorder=3)
    dots.set(cmap="Greys", clim=(0, max(members[shade].max(), 1)))
    _name_nodes(axes, places, labels, radius + 0.15, italic)
    figure.colorbar(dots, label=node_label, shrink=0.4, aspect=15)
    key = f"{len(shown)} of {len(selected)} selected edges, clearest first. {_KEY}"
    figure.supxlabel(key + " Features are in italics." * bool(italic), fontsize=9)
    return figure


def edge_network(edges: pd.DataFrame, top: int, italic: Container[str] = ()) -> Figure:
    """The same from a table of edges alone. Nodes are shaded by their selected edges."""
    nodes = _nodes_of(edges)
    return network_plot(
        nodes, edges, top=top, shade="degree", node_label="Selected edges", italic=italic
    )


def network_grid(edges: pd.DataFrame, *, panel: str) -> Figure:
    """The selected edges for each value of `panel`, with the nodes in the same places in all."""
    import networkx as nx

    selected = edges[edges["selected"]]
    drawn = selected.loc[strongest_first(selected)].groupby(panel).head(_MOST_EDGES_IN_A_PANEL)
    graph = nx.Graph(zip(drawn["node_a"], drawn["node_b"], strict=True))
    nodes = pd.unique(edges[["node_a", "node_b"]].to_numpy().ravel())
    if len(nodes) <= _MOST_NAMED_IN_A_GRID or not graph:  # Otherwise lone ones only crowd the rest.
        graph.add_nodes_from(nodes)
    places = _on_a_circle(list(nx.utils.cuthill_mckee_ordering(graph)), 1)
    names = edges[panel].unique()
    columns = min(len(names), _PANELS_PER_ROW)
    rows = math.ceil(len(names) / columns)
    labels = _nodes_of(edges).set_index("node")["label"][places.index].map(style.plain).tolist()
    are_named = len(labels) <= _MOST_NAMED_IN_A_GRID
    reach = 1.1 + are_named * style.label_inches(labels)
    radius = 1.2 if are_named or rows > 1 else 1.7  # In inches.
    width = max(2 * radius * reach * columns, 6)
    height = 0.7 + radius * (_TITLE_HEIGHT + 2 * reach) * rows
    figure = style.new_figure(width, height, warning=style.warning_of(edges))
    largest = selected["mean"].abs().max() * (1 if are_named else 2)
    thinnest = 0.4 if are_named else 0.15
    grid = figure.subplots(rows, columns, squeeze=False)
    for axes in grid.flat:
        axes.set(xlim=(-reach, reach), ylim=(-reach, reach + _TITLE_HEIGHT), aspect="equal")
        axes.set_axis_off()
    for axes, name in zip(grid.flat, names, strict=False):
        own = selected[selected[panel] == name]
        shown = drawn[drawn[panel] == name]
        _draw_edges(axes, shown, places, largest, thinnest)
        axes.scatter(places["x"], places["y"], 5, "black", zorder=3)
        if are_named:
            _name_nodes(axes, places, labels, 1.08)
        # Inside the axes, since the layout can crop a title above those of fixed aspect.
        title = f"{style.plain(name)}\n{len(own):,} edges"
        title += f", the {len(shown)} clearest drawn" * (len(shown) < len(own))
        axes.text(0, reach + _TITLE_HEIGHT, title, ha="center", va="top", fontsize=9)
    unnamed = "" if are_named else "\nA panel's own network plot names the nodes."
    figure.supxlabel(f"Selected edges. {_KEY}{unnamed}", fontsize=9)
    return figure


def _name_nodes(
    axes: style.Axes,
    places: pd.DataFrame,
    labels: list[str],
    radius: float,
    italic: Container[str] = (),
) -> None:
    for (node, angle), label in zip(places["angle"].items(), labels, strict=True):
        left = np.cos(angle) < 0
        axes.text(
            radius * np.cos(angle),
            radius * np.sin(angle),
            label,
            rotation=np.degrees(angle) + 180 * left,
            rotation_mode="anchor",
            ha="right" if left else "left",
            va="center",
            fontstyle="italic" if node in italic else "normal",
            fontsize=style.LABEL_POINTS,
        )


def _on_a_circle(order: list[str], radius: float) -> pd.DataFrame:
    angles = 2 * np.pi * np.arange(len(order)) / len(order)
    x, y = radius * np.cos(angles), radius * np.sin(angles)
    return pd.DataFrame({"x": x, "y": y, "angle": angles}, order)


def _draw_edges(
    axes: style.Axes,
    edges: pd.DataFrame,
    places: pd.DataFrame,
    largest: float,
    thinnest: float = 0.4,
) -> None:
    from matplotlib.collections import LineCollection

    for part, colour, dashes in (
        (edges[edges["mean"] > 0], style.VERMILION, "-"),
        (edges[edges["mean"] <= 0], style.BLUE, "--"),
    ):
        ends = (places.loc[part[end], ["x", "y"]].to_numpy() for end in ("node_a", "node_b"))
        widths = list(thinnest + 2.6 * part["mean"].abs() / largest) or [thinnest]
        arcs = list(_arcs(*ends))
        bows = LineCollection(arcs, colors=colour, linestyles=dashes, linewidths=widths, alpha=0.75)
        axes.add_collection(bows)


def _arcs(first: _Ends, second: _Ends) -> Float[np.ndarray, "edge point 2"]:
    """Bowed towards the centre, since a straight edge between neighbours hides under them."""
    along = np.linspace(0, 1, 16)[:, None]
    first, second = first[:, None], second[:, None]
    bend = _BOW * (first + second) / 2
    return (1 - along) ** 2 * first + 2 * along * (1 - along) * bend + along**2 * second


def _nodes_of(edges: pd.DataFrame) -> pd.DataFrame:
    columns = ["node", "label", "degree"]
    ends = pd.concat(
        edges[[end, style.readable(edges, end), "selected"]].set_axis(columns, axis=1)
        for end in ("node_a", "node_b")
    )
    return ends.groupby(["node", "label"], as_index=False).sum().assign(selected=False)
