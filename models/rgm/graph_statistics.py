"""Sampled graphs as networkx graphs, and the statistics that can be asked for by name."""

from collections.abc import Callable, Sequence

import networkx as nx
import numpy as np

type Statistic = Callable[[nx.Graph], float]


def _positive_share(graph: nx.Graph) -> float:
    signs = [value > 0 for *_, value in graph.edges(data="partial_correlation")]
    return float(np.mean(signs)) if signs else np.nan


STATISTICS: dict[str, Statistic] = {
    "edges": nx.number_of_edges,
    "density": nx.density,
    "largest_degree": lambda graph: max(degree for _, degree in graph.degree),
    "components": nx.number_connected_components,
    "transitivity": nx.transitivity,
    "positive_share": _positive_share,
}


def sampled_graph(
    nodes: Sequence[str], pairs: np.ndarray, partial_correlations: np.ndarray
) -> nx.Graph:
    graph, present = nx.Graph(), np.flatnonzero(partial_correlations)
    graph.add_nodes_from(nodes)
    weighted = zip(*pairs[:, present], partial_correlations[present].tolist(), strict=True)
    graph.add_weighted_edges_from(weighted, weight="partial_correlation")
    return graph
