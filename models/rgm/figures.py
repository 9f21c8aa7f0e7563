"""The plots of an RGM fit, and the results that its report shows."""

from functools import partial
from typing import Any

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
    """`environment` may be left out if there is only one."""

    def edges(self, *, least: float = 0.5) -> Figure:
        """A heat map of edges by environments, for edges whose probability reaches `least`."""
        return _edge_heatmap(self.fit.edges(), least)

    def networks(self, *, fdr: float = DEFAULT_FDR) -> Figure:
        """Every environment's selected edges, on the same circle of nodes."""
        return network_grid(self.fit.edges(fdr=fdr), panel="environment")

    def network(
        self, environment: str | None = None, *, fdr: float = DEFAULT_FDR, top: int = 150
    ) -> Figure:
        """Up to `top` selected edges of one environment, with named nodes."""
        return edge_network(self._edges_of(environment, fdr), top)

    def partial_correlations(
        self, environment: str | None = None, *, fdr: float = DEFAULT_FDR, top: int | None = 60
    ) -> Figure:
        """A clustered heat map of one environment."""
        return _partial_correlations(self._edges_of(environment, fdr), top)

    def differences(self, first: str, second: str, *, top: int | None = 30, **table: Any) -> Figure:
        """The edges that are likeliest to differ between two environments."""
        return probability_plot(
            with_pair_names(self.fit.differences(first, second, **table)),
            row="pair",
            top=top,
            probability_label="Probability of differing",
            effect_label=f"Partial correlation:\n{plain(first)} minus {plain(second)}",
        )

    def environments(self) -> Figure:
        """The map. Environments that lie far out in the same direction share edges."""
        names = self.fit.model.coords["environment"]
        if len(names) == 1:
            raise InputError("A map needs at least two environments.")
        locations = aligned_locations(self.fit.draws["locations"])
        return latent_map(locations.reshape(-1, len(names), 2), names, warning=self.fit.warning)

    def similarities(self) -> Figure:
        """A clustered heat map of how strongly environments share edges."""
        if len(self.fit.model.coords["environment"]) == 1:
            raise InputError("Similarities need at least two environments.")
        return _similarities(self.fit.similarities())

    def edge_effects(self) -> Figure:
        if not self.fit.model.coords["edge_covariate"]:
            raise InputError("This fit has no edge covariates.")
        return _edge_effects(self.fit.edge_effects())

    def marginals(self, *, top: int = 6) -> Figure:
        """Normal quantile plots of all taxa's residuals, naming the `top` worst."""
        return _residuals(self.fit, self.fit.marginals(), top)

    def _edges_of(self, environment: str | None, fdr: float) -> pd.DataFrame:
        names = self.fit.model.coords["environment"]
        if environment is None and len(names) > 1:
            raise InputError(f"Name an environment: {listing(names, most=12)}.")
        return self.fit.edges(environment, fdr=fdr)


class RGMFit(RGMTables):
    """A fit's tables, with their figures."""

    @property
    def plot(self) -> RGMPlots:
        return RGMPlots(self)

    def results(self, fdr: float = DEFAULT_FDR) -> list[Result]:
        edges, coords = self.edges(fdr=fdr), self.model.coords
        is_many, plots = len(coords["environment"]) > 1, RGMPlots(self)
        results = [
            Result(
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
            ),
            Result(
                "environments",
                "Environments",
                "The sparsity α of each graph: the lower it is, the rarer are edges that no other "
                "environment has.",
                self.environments(),
                ("environment",),
                (lambda _: plots.environments(),) if is_many else (),
            ),
        ]
        if is_many:
            results.append(
                Result(
                    "similarities",
                    "Similarities between environments",
                    "How much an edge in one environment favours the same edge in the other.",
                    self.similarities(),
                    ("environment_a", "environment_b"),
                    (_similarities,),
                )
            )
        if coords["edge_covariate"]:
            results.append(
                Result(
                    "edge_effects",
                    "Effects of edge covariates",
                    "How much a unit of each covariate favours an edge, given the other graphs.",
                    self.edge_effects(),
                    ("covariate",),
                    (_edge_effects,),
                )
            )
        if self.model.dataset.sizes is not None:
            checks = self.marginals()
            results.append(
                Result(
                    "marginals",
                    "Fit of the counts' distributions",
                    f"{checks['poor_fit'].sum()} of {len(checks)} taxa depart clearly from their "
                    "discrete Weibull regression. The distance is the largest gap between the "
                    "distribution of a taxon's quantile residuals and the normal.",
                    checks,
                    (readable(checks, "node"),),
                    (partial(_residuals, self, top=6),),
                )
            )
        return results


def _edge_heatmap(edges: pd.DataFrame, least: float) -> Figure:
    return probability_heatmap(with_pair_names(edges), "environment", "pair", least=least)


def _partial_correlations(edges: pd.DataFrame, top: int | None) -> Figure:
    rows, columns = readable(edges, "node_a"), readable(edges, "node_b")
    return heatmap(
        edges[edges["informed"]],
        rows,
        columns,
        top=top,
        symmetric=True,
        scale_label="Partial correlation",
    )


def _similarities(table: pd.DataFrame) -> Figure:
    return heatmap(
        table, "environment_a", "environment_b", top=None, symmetric=True, scale_label="Similarity"
    )


def _edge_effects(table: pd.DataFrame) -> Figure:
    return interval_plot(
        table.assign(panel="Edge covariates"),
        row="covariate",
        panel="panel",
        top=None,
        axis_label="Effect on an edge, on the link's scale",
    )


def _residuals(fit: RGMTables, checks: pd.DataFrame, top: int) -> Figure:
    names = checks[readable(checks, "node")]
    worst = list(names[checks["distance"].nlargest(top).index])
    return residual_plot(fit.residuals().set_axis(names, axis=1), worst)
