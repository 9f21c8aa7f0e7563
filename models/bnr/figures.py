"""The plots of a BNR fit, and the results that its report shows."""

from functools import partial
from typing import Any

import pandas as pd

from biomezoo.inference.summary.results import Figure, Result
from biomezoo.inference.summary.selection import DEFAULT_FDR
from biomezoo.models.bnr.tables import BNRTables
from biomezoo.plots.figure import readable, with_pair_names
from biomezoo.plots.fit_plots import FitPlots
from biomezoo.plots.heatmap import heatmap
from biomezoo.plots.intervals import interval_plot, probability_plot, ranked_interval_plot
from biomezoo.plots.network import network_plot
from biomezoo.plots.predictions import prediction_plot

_EDGE_AXIS = "Effect on the response per unit of weight"


class BNRPlots(FitPlots[BNRTables]):
    """Further keywords, such as `fdr`, go to the table that is drawn."""

    def nodes(self, *, top: int | None = 50, **table: Any) -> Figure:
        """Each node's probability of being influential, beside its main effect."""
        return _node_plot(self.fit.nodes(**table), top)

    def edges(self, *, top: int | None = None, **table: Any) -> Figure:
        """Every edge's interval in order of size, or the `top` clearest ones by name."""
        edges = self.fit.edges(**table)
        return _all_edges(edges) if top is None else _named_edges(edges, top)

    def coefficient_matrix(self, *, top: int | None = 60, **table: Any) -> Figure:
        """A clustered heat map of the edges' effects."""
        return _edge_heatmap(self.fit.edges(**table), top)

    def network(self, *, fdr: float = DEFAULT_FDR, top: int = 60) -> Figure:
        """The selected nodes, and up to `top` selected edges."""
        return _network(self.fit.nodes(fdr=fdr), self.fit.edges(fdr=fdr), top)

    def fitted(self) -> Figure:
        """Each sample's response against its fitted value."""
        return _fitted(self.fit, self.fit.predict())


class BNRFit(BNRTables):
    """A fit's tables, with their figures."""

    @property
    def plot(self) -> BNRPlots:
        return BNRPlots(self)

    def results(self, fdr: float = DEFAULT_FDR) -> list[Result]:
        nodes, edges = self.nodes(fdr=fdr), self.edges(fdr=fdr)
        return [
            Result(
                "nodes",
                "Influential nodes",
                "The probability that a node affects the response, through its own value or its "
                "edges. The other columns are the effect of its own value, where that varies.",
                nodes,
                (readable(nodes, "node"),),
                (partial(_node_plot, top=50),),
            ),
            Result(
                "edges",
                "Effects of edges",
                "The change in the response per unit of an edge's weight. Edges whose weight never "
                "varies are not listed.",
                edges,
                (readable(edges, "node_a"), readable(edges, "node_b")),
                (partial(_network, nodes, top=60), _all_edges, partial(_edge_heatmap, top=60)),
            ),
            Result(
                "covariates",
                "Covariates and noise",
                "The intercept is the response of an empty network. The figure compares the fitted "
                "samples with their own fit, so it flatters how well new ones would be predicted.",
                self.covariates(),
                ("term",),
                (lambda _: _fitted(self, self.predict()),),
            ),
        ]


def _node_plot(nodes: pd.DataFrame, top: int | None) -> Figure:
    return probability_plot(
        nodes[nodes["informed"]],
        row=readable(nodes, "node"),
        top=top,
        probability_label="Probability of influence",
        effect_label="Main effect: mean and 95% interval",
    )


def _all_edges(edges: pd.DataFrame) -> Figure:
    return ranked_interval_plot(edges, rows_label="Edges", axis_label=_EDGE_AXIS)


def _named_edges(edges: pd.DataFrame, top: int) -> Figure:
    table = with_pair_names(edges).assign(panel="Edges")
    return interval_plot(table, row="pair", panel="panel", top=top, axis_label=_EDGE_AXIS)


def _edge_heatmap(edges: pd.DataFrame, top: int | None) -> Figure:
    rows, columns = readable(edges, "node_a"), readable(edges, "node_b")
    return heatmap(edges, rows, columns, top=top, symmetric=True, scale_label=_EDGE_AXIS)


def _network(nodes: pd.DataFrame, edges: pd.DataFrame, top: int) -> Figure:
    return network_plot(nodes, edges, top=top, node_label="Probability of influence")


def _fitted(fit: BNRTables, predictions: pd.DataFrame) -> Figure:
    return prediction_plot(predictions, fit.model.dataset.response)
