"""The plots of an RGM fit, and the results that its report shows."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from biomezoo.data.errors import InputError, listing
from biomezoo.inference.summary.results import Figure, Result
from biomezoo.inference.summary.selection import DEFAULT_FDR
from biomezoo.models.rgm.draws import aligned_locations
from biomezoo.models.rgm.tables import RGMTables
from biomezoo.plots.figure import plain, readable, with_pair_names
from biomezoo.plots.fit_plots import FitPlots
from biomezoo.plots.heatmap import heatmap, probability_heatmap
from biomezoo.plots.intervals import interval_plot, probability_plot
from biomezoo.plots.latent_map import latent_map
from biomezoo.plots.network import edge_network, network_grid
from biomezoo.plots.residuals import residual_plot


class RGMPlots(FitPlots[RGMTables]):
    """The figures of an RGM fit, as `fit.plot` gives them.

    Attributes:
        fit: The fit that is drawn.

    Example:
        >>> fit = bz.sim.example_fit("rgm")
        >>> fit.plot.networks().savefig("networks.png")
    """

    def edges(self, *, least: float = 0.5) -> Figure:
        """Plot a heat map of the edges' probabilities in each environment.

        Args:
            least: Show the edges whose probability reaches this in some environment.

        Returns:
            A matplotlib figure.

        Example:
            >>> fit = bz.sim.example_fit("rgm")
            >>> figure = fit.plot.edges(least=0.2)
        """
        return _edge_heatmap(self.fit.edges(), least)

    def networks(self, *, fdr: float = DEFAULT_FDR) -> Figure:
        """Draw every environment's selected edges, on the same circle of nodes.

        Args:
            fdr: The false discovery rate at which edges are selected.

        Returns:
            A matplotlib figure.

        Example:
            >>> fit = bz.sim.example_fit("rgm")
            >>> figure = fit.plot.networks()
        """
        return network_grid(self.fit.edges(fdr=fdr), panel="environment")

    def network(
        self, environment: str | None = None, *, fdr: float = DEFAULT_FDR, top: int = 150
    ) -> Figure:
        """Draw the selected edges of one environment, with named nodes.

        Args:
            environment: It may be left out if there is only one.
            fdr: The false discovery rate at which edges are selected.
            top: The most edges to draw.

        Returns:
            A matplotlib figure.

        Example:
            >>> fit = bz.sim.example_fit("rgm")
            >>> first, second = fit.environments()["environment"]
            >>> figure = fit.plot.network(first)
        """
        return edge_network(self._edges_of(environment, fdr), top)

    def partial_correlations(
        self, environment: str | None = None, *, fdr: float = DEFAULT_FDR, top: int | None = 60
    ) -> Figure:
        """Plot a clustered heat map of one environment's partial correlations.

        Args:
            environment: It may be left out if there is only one.
            fdr: The false discovery rate at which edges are selected.
            top: The most nodes to show, or None for all.

        Returns:
            A matplotlib figure.

        Example:
            >>> fit = bz.sim.example_fit("rgm")
            >>> first, second = fit.environments()["environment"]
            >>> figure = fit.plot.partial_correlations(first)
        """
        return _partial_correlations(self._edges_of(environment, fdr), top)

    def differences(
        self, first: str, second: str, *, top: int | None = 30, fdr: float | None = None
    ) -> Figure:
        """Plot the edges that are likeliest to differ between two environments.

        Args:
            first: An environment.
            second: Another.
            top: The most edges to show, or None for all.
            fdr: If given, mark what is selected at this false discovery rate.

        Returns:
            A matplotlib figure.

        Example:
            >>> fit = bz.sim.example_fit("rgm")
            >>> first, second = fit.environments()["environment"]
            >>> figure = fit.plot.differences(first, second)
        """
        return probability_plot(
            with_pair_names(self.fit.differences(first, second, fdr=fdr)),
            row="pair",
            top=top,
            probability_label="Probability of differing",
            effect_label=f"Partial correlation:\n{plain(first)} minus {plain(second)}",
        )

    def environments(self) -> Figure:
        """Map the environments. Those that lie far out in the same direction share edges.

        Returns:
            A matplotlib figure.

        Example:
            >>> fit = bz.sim.example_fit("rgm")
            >>> figure = fit.plot.environments()
        """
        names = self.fit.model.coords["environment"]
        if len(names) == 1:
            raise InputError("A map needs at least two environments.")
        locations = aligned_locations(self.fit.draws["locations"])
        return latent_map(locations.reshape(-1, len(names), 2), names, warning=self.fit.warning)

    def similarities(self) -> Figure:
        """Plot a clustered heat map of how strongly environments share edges.

        Returns:
            A matplotlib figure.

        Example:
            >>> fit = bz.sim.example_fit("rgm")
            >>> figure = fit.plot.similarities()
        """
        if len(self.fit.model.coords["environment"]) == 1:
            raise InputError("Similarities need at least two environments.")
        return _similarities(self.fit.similarities())

    def edge_effects(self) -> Figure:
        """Plot the edge covariates' effects with their 95% intervals.

        Returns:
            A matplotlib figure.

        Example:
            >>> fit = bz.sim.example_fit("rgm")
            >>> figure = fit.plot.edge_effects()
        """
        if not self.fit.model.coords["edge_covariate"]:
            raise InputError("This fit has no edge covariates.")
        return _edge_effects(self.fit.edge_effects())

    def marginals(self, *, top: int = 6) -> Figure:
        """Draw normal quantile plots of all taxa's residuals.

        Args:
            top: How many of the worst-fitting taxa to name.

        Returns:
            A matplotlib figure.

        Example:
            >>> fit = bz.sim.example_fit("rgm")
            >>> figure = fit.plot.marginals(top=2)
        """
        return _residuals(self.fit, self.fit.marginals(), top)

    def _edges_of(self, environment: str | None, fdr: float) -> pd.DataFrame:
        names = self.fit.model.coords["environment"]
        if environment is None and len(names) > 1:
            raise InputError(f"Name an environment: {listing(names, most=12)}.")
        return self.fit.edges(environment, fdr=fdr)


class RGMFit(RGMTables):
    """A fit of `RGM`: each environment's graph, and how the graphs are related.

    Attributes:
        model: The model that was fitted, with its data and prior.
        settings: The seed, the number of chains and the other arguments of `fit`.
        run: How the run went: its draws, thinning, time, device and versions.
        convergence: The worst R-hat and effective sample size, and any problems.
        draws: The recorded arrays by name, each starting with the axes (chain, draw).
        stats: The sampler's own statistics at each draw, such as acceptance rates.
        thinned: Arrays that are too large to keep at every draw.

    Example:
        >>> fit = bz.sim.example_fit("rgm")
        >>> edges, similarities = fit.edges(fdr=0.1), fit.similarities()
    """

    @property
    def plot(self) -> RGMPlots:
        """The fit's figures, such as `fit.plot.networks()`."""
        return RGMPlots(self)

    def results(self, fdr: float = DEFAULT_FDR) -> list[Result]:
        return list(self._results(fdr))

    def _results(self, fdr: float) -> Iterator[Result]:
        edges, coords = self.edges(fdr=fdr), self.model.coords
        is_many = len(coords["environment"]) > 1
        yield Result(
            "edges",
            "Edges",
            "The probability that two nodes depend on each other given all the rest. The other "
            "columns are their partial correlation, which is zero when the edge is absent. The "
            "false discovery rate holds within each environment.",
            edges,
            ("environment", readable(edges, "node_a"), readable(edges, "node_b")),
            (partial(network_grid, panel="environment"), partial(_edge_heatmap, least=0.5))
            if is_many
            else (partial(edge_network, top=150), partial(_partial_correlations, top=60)),
        )
        yield Result(
            "environments",
            "Environments",
            "The sparsity α of each graph: the lower it is, the rarer are edges that no other "
            "environment has.",
            self.environments(),
            ("environment",),
            (lambda _: self.plot.environments(),) if is_many else (),
        )
        if is_many:
            yield Result(
                "similarities",
                "Similarities between environments",
                "How much an edge in one environment favours the same edge in the other.",
                self.similarities(),
                ("environment_a", "environment_b"),
                (_similarities,),
            )
        if coords["edge_covariate"]:
            yield Result(
                "edge_effects",
                "Effects of edge covariates",
                "How much a unit of each covariate favours an edge, given the other graphs.",
                self.edge_effects(),
                ("covariate",),
                (_edge_effects,),
            )
        if self.model.dataset.sizes is not None:
            checks = self.marginals()
            yield Result(
                "marginals",
                "Fit of the counts' distributions",
                f"{checks['poor_fit'].sum()} of {len(checks)} taxa depart clearly from their "
                "discrete Weibull regression. The distance is the largest gap between the "
                "distribution of a taxon's quantile residuals and the normal.",
                checks,
                (readable(checks, "node"),),
                (partial(_residuals, self, top=6),),
            )


def _edge_heatmap(edges: pd.DataFrame, least: float) -> Figure:
    return probability_heatmap(with_pair_names(edges), "environment", "pair", least=least)


def _partial_correlations(edges: pd.DataFrame, top: int | None) -> Figure:
    rows, columns = readable(edges, "node_a"), readable(edges, "node_b")
    known = edges[edges["informed"]]
    return heatmap(known, rows, columns, top=top, symmetric=True, scale_label="Partial correlation")


def _similarities(table: pd.DataFrame) -> Figure:
    return heatmap(
        table, "environment_a", "environment_b", top=None, symmetric=True, scale_label="Similarity"
    )


def _edge_effects(table: pd.DataFrame) -> Figure:
    table, axis = table.assign(panel="Edge covariates"), "Effect on an edge, on the link's scale"
    return interval_plot(table, row="covariate", panel="panel", top=None, axis_label=axis)


def _residuals(fit: RGMTables, checks: pd.DataFrame, top: int) -> Figure:
    names = checks[readable(checks, "node")]
    worst = list(names[checks["distance"].nlargest(top).index])
    return residual_plot(fit.residuals().set_axis(names, axis=1), worst)
