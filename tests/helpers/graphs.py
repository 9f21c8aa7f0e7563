"""Gaussian graphical models by enumeration, sharing no code with the sampler."""

import itertools

import networkx as nx
import numpy as np
from scipy.special import gammaln, logsumexp, multigammaln


def log_wishart_constant(adjacency, degrees, scale, draws=20_000):
    """log ∫ |Ω|^(degrees/2 - 1) exp(-tr(Ω scale)/2), over matrices with this graph's zeros."""
    adjacency = adjacency & ~np.eye(len(adjacency), dtype=bool)
    graph = nx.from_numpy_array(adjacency)
    if not nx.is_chordal(graph):
        return _by_monte_carlo(adjacency, degrees, scale, draws)
    total = 0
    while graph:  # Peel off nodes whose neighbours are all joined.
        node = next(v for v in graph if len(graph[v]) < 2 or nx.clustering(graph, v) == 1)
        near = list(graph[node])
        total += _complete([node, *near], degrees, scale) - _complete(near, degrees, scale)
        graph.remove_node(node)
    return total


def all_graphs(nodes):
    """Every graph's edge indicators, and its adjacency matrix."""
    first, second = np.triu_indices(nodes, 1)
    edges = np.array(list(itertools.product([False, True], repeat=len(first))))
    matrices = np.zeros((len(edges), nodes, nodes), bool)
    matrices[:, first, second] = matrices[:, second, first] = edges
    return edges, matrices


def log_evidences(values):
    """Of every graph, for standardised `values` under a GWishart(3, I) prior."""
    samples, nodes = values.shape
    scale = np.eye(nodes) + (samples - 1) * np.corrcoef(values.T)
    return np.array(
        [
            log_wishart_constant(graph, 2 + samples, scale)
            - log_wishart_constant(graph, 3, np.eye(nodes))
            for graph in all_graphs(nodes)[1]
        ]
    )


def _complete(nodes, degrees, scale):
    if not nodes:
        return 0
    half = (degrees + len(nodes) - 1) / 2
    return (
        multigammaln(half, len(nodes))
        - half * np.linalg.slogdet(scale[np.ix_(nodes, nodes)] / 2)[1]
    )


def _by_monte_carlo(adjacency, degrees, scale, draws):
    """Atay-Kayis and Massam (2005): the free entries of a Cholesky factor fix the others."""
    nodes, generator = len(scale), np.random.default_rng(0)
    root = np.linalg.cholesky(np.linalg.inv(scale)).T
    later = np.triu(adjacency).sum(axis=1)
    unit, factor, penalty = np.zeros((nodes, nodes, draws)), np.zeros((nodes, nodes, draws)), 0
    for i, j in zip(*np.triu_indices(nodes), strict=True):
        known = root[i:j, j] @ unit[i, i:j]
        if i == j:
            unit[i, j] = np.sqrt(generator.chisquare(degrees + later[i], draws))
        elif adjacency[i, j]:
            unit[i, j] = generator.normal(size=draws)
        else:
            needed = -np.sum(factor[:i, i] * factor[:i, j], axis=0) / factor[i, i]
            unit[i, j] = (needed - known) / root[j, j]
            penalty = penalty + unit[i, j] ** 2 / 2
        factor[i, j] = known + unit[i, j] * root[j, j]
    half = (degrees + later) / 2
    per_node = half * np.log(2) + gammaln(half) + later / 2 * np.log(2 * np.pi)
    per_node += (degrees + adjacency.sum(axis=1)) * np.log(np.diag(root))
    return per_node.sum() + logsumexp(-penalty) - np.log(draws)
