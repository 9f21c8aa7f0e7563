"""The plots of a BNR fit, and the results that its report shows."""

from functools import partial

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
    """The figures of a BNR fit, as `fit.plot` gives them.

    Attributes:
        fit: The fit that is drawn.

    Example:
        >>> fit = bz.sim.example_fit("bnr")
        >>> fit.plot.nodes().savefig("nodes.png")
    """

    def nodes(self, *, top: int | None = 50, fdr: float | None = None) -> Figure:
        """Plot each node's probability of being influential, beside its main effect.

        Args:
            top: The most nodes to show, or None for all.
            fdr: If given, mark what is selected at this false discovery rate.

        Returns:
            A matplotlib figure.

        Example:
            >>> fit = bz.sim.example_fit("bnr")
            >>> figure = fit.plot.nodes(fdr=0.1)
        """
        return _node_plot(self.fit.nodes(fdr=fdr), top)

    def edges(
        self, *, top: int | None = None, fdr: float | None = None, delta: float | None = None
    ) -> Figure:
        """Plot the edges' effects with their 95% intervals.

        Args:
            top: Show only this many of the clearest edges, by name. By default all are shown, in
                order of size.
            fdr: If given, mark what is selected at this false discovery rate.
            delta: With `fdr`, select only effects that are larger than this, in size.

        Returns:
            A matplotlib figure.

        Example:
            >>> fit = bz.sim.example_fit("bnr")
            >>> figure = fit.plot.edges(top=5)
        """
        edges = self.fit.edges(fdr=fdr, delta=delta)
        if top is None:
            return _all_edges(edges)
        table = with_pair_names(edges).assign(panel="Edges")
        return interval_plot(table, row="pair", panel="panel", top=top, axis_label=_EDGE_AXIS)

    def coefficient_matrix(
        self, *, top: int | None = 60, fdr: float | None = None, delta: float | None = None
    ) -> Figure:
        """Plot a clustered heat map of the edges' effects.

        Args:
            top: The most nodes to show, or None for all.
            fdr: If given, mark what is selected at this false discovery rate.
            delta: With `fdr`, select only effects that are larger than this, in size.

        Returns:
            A matplotlib figure.

        Example:
            >>> fit = bz.sim.example_fit("bnr")
            >>> figure = fit.plot.coefficient_matrix()
        """
        return _edge_heatmap(self.fit.edges(fdr=fdr, delta=delta), top)

    def network(self, *, fdr: float = DEFAULT_FDR, top: int = 60) -> Figure:
        """Draw the selected nodes and edges as a network.

        Args:
            fdr: The false discovery rate at which they are selected.
            top: The most edges to draw.

        Returns:
            A matplotlib figure.

        Example:
            >>> fit = bz.sim.example_fit("bnr")
            >>> figure = fit.plot.network(fdr=0.2)
        """
        return _network(self.fit.nodes(fdr=fdr), self.fit.edges(fdr=fdr), top)

    def fitted(self) -> Figure:
        """Plot each sample's response against its fitted value.

        Returns:
            A matplotlib figure.

        Example:
            >>> fit = bz.sim.example_fit("bnr")
            >>> figure = fit.plot.fitted()
        """
        return prediction_plot(self.fit.predict(), self.fit.model.dataset.response)


class BNRFit(BNRTables):
    """A fit of `BNR`: which nodes and edges affect the response, and by how much.

    Attributes:
        model: The model that was fitted, with its data and prior.
        settings: The seed, the number of chains and the other arguments of `fit`.
        run: How the run went: its draws, thinning, time, device and versions.
        convergence: The worst R-hat and effective sample size, and any problems.
        draws: The recorded arrays by name, each starting with the axes (chain, draw).
        stats: The sampler's own statistics at each draw, such as acceptance rates.
        thinned: Arrays that are too large to keep at every draw.

    Example:
        >>> fit = bz.sim.example_fit("bnr")
        >>> nodes, edges = fit.nodes(fdr=0.1), fit.edges(fdr=0.1)
    """

    @property
    def plot(self) -> BNRPlots:
        """The fit's figures, such as `fit.plot.nodes()`."""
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
                (lambda _: self.plot.fitted(),),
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


def _edge_heatmap(edges: pd.DataFrame, top: int | None) -> Figure:
    rows, columns = readable(edges, "node_a"), readable(edges, "node_b")
    return heatmap(edges, rows, columns, top=top, symmetric=True, scale_label=_EDGE_AXIS)


def _network(nodes: pd.DataFrame, edges: pd.DataFrame, top: int) -> Figure:
    return network_plot(nodes, edges, top=top, node_label="Probability of influence")
