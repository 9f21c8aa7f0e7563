"""The plots of a MiCoRe fit, and the results that its report shows."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Unpack

import pandas as pd

from biomezoo.data.errors import require_known
from biomezoo.inference.summary.results import Figure, Result, strongest_first
from biomezoo.inference.summary.selection import DEFAULT_FDR
from biomezoo.models.micore.definition import MiCoReModel
from biomezoo.models.micore.tables import MiCoReTables
from biomezoo.models.regression.figures import (
    NetworkKeywords,
    RegressionFit,
    RegressionPlots,
    TableKeywords,
    taxon_heatmap,
)
from biomezoo.models.regression.prediction import Profile, profile_name
from biomezoo.plots.curves import curve_plot
from biomezoo.plots.figure import readable, with_pair_names
from biomezoo.plots.intervals import interval_plot
from biomezoo.plots.network import edge_network, network_grid

_AS_NODES = {"taxon_a": "node_a", "taxon_b": "node_b"}


class _ChangeKeywords(TableKeywords, total=False):
    between: tuple[Profile, Profile] | None


class _ProfileKeywords(TableKeywords, total=False):
    profile: Profile | None


class MiCoRePlots(RegressionPlots[MiCoReTables]):
    """The figures of a MiCoRe fit, as `fit.plot`: pibble's, and those of changing correlations.

    Attributes:
        fit: The fit that is drawn.

    Example:
        >>> fit = bz.sim.example_fit("micore")
        >>> figure = fit.plot.correlation_changes()
    """

    def correlation_changes(
        self, *, top: int | None = 30, **table: Unpack[_ChangeKeywords]
    ) -> Figure:
        """Intervals for the pairs whose correlation changes most clearly, a panel per term.

        Args:
            top: How many pairs to show, or None for all.
            **table: Passed to `fit.correlation_changes`: `between`, `coordinates`, `reference`,
                `fdr` and `delta`.

        Returns:
            A matplotlib figure.

        Example:
            >>> fit = bz.sim.example_fit("micore")
            >>> figure = fit.plot.correlation_changes(fdr=0.05)
        """
        return _change_intervals(self.fit.correlation_changes(**table), top)

    def correlation_curve(self, taxon_a: str, taxon_b: str, covariate: str | None = None) -> Figure:
        """Two taxa's CLR correlation against a covariate, with its 95% interval.

        Args:
            taxon_a: One taxon's id.
            taxon_b: The other's.
            covariate: A column that the formula uses. It may be left out if there is only one.

        Returns:
            A matplotlib figure.

        Example:
            >>> fit = bz.sim.example_fit("micore")
            >>> figure = fit.plot.correlation_curve("taxon_1", "taxon_2")
        """
        curve = self.fit.correlation_curve(taxon_a, taxon_b, covariate)
        community = self.fit.model.community
        names = (community.labels.get(taxon, taxon) for taxon in (taxon_a, taxon_b))
        observed = community.design.covariates[curve["covariate"][0]]
        return curve_plot(curve, observed, title=tuple(names), axis_label="CLR correlation")

    def partial_correlations(
        self, *, top: int | None = 60, **table: Unpack[_ProfileKeywords]
    ) -> Figure:
        """A clustered heat map of the partial correlations among the most related taxa.

        Args:
            top: How many taxa to show, or None for all.
            **table: Passed to `fit.partial_correlations`: `profile`, `coordinates`, `reference`,
                `fdr` and `delta`.

        Returns:
            A matplotlib figure.

        Example:
            >>> fit = bz.sim.example_fit("micore")
            >>> figure = fit.plot.partial_correlations(profile={"x": 1.0})
        """
        return taxon_heatmap(self.fit.partial_correlations(**table), "partial correlation", top)

    def network(
        self,
        profile: Profile | None = None,
        *,
        partial: bool = False,
        fdr: float = DEFAULT_FDR,
        top: int = 100,
        **table: Unpack[NetworkKeywords],
    ) -> Figure:
        """The selected correlations between taxa, as a network at one profile of covariates.

        Args:
            profile: Values for some of the formula's columns, such as {"BMI": 35}. The other terms
                are at their means.
            partial: Draw partial correlations in place of correlations.
            fdr: The false discovery rate at which edges are selected.
            top: The most edges to draw.
            **table: Passed to the table of correlations: `coordinates`, `reference` and `delta`.

        Returns:
            A matplotlib figure.

        Example:
            >>> fit = bz.sim.example_fit("micore")
            >>> figure = fit.plot.network({"x": 1.0})
        """
        return edge_network(self._edges(profile, partial, fdr=fdr, **table), top)

    def networks(
        self,
        profiles: str | Mapping[str, Profile] | None = None,
        *,
        partial: bool = False,
        fdr: float = DEFAULT_FDR,
        **table: Unpack[NetworkKeywords],
    ) -> Figure:
        """The networks of selected correlations at several profiles, side by side.

        Args:
            profiles: Profiles by their titles, or a term, for both ends of its change. By default,
                the first term.
            partial: Draw partial correlations in place of correlations.
            fdr: The false discovery rate at which edges are selected.
            **table: Passed to the table of correlations: `coordinates`, `reference` and `delta`.

        Returns:
            A matplotlib figure.

        Example:
            >>> fit = bz.sim.example_fit("micore")
            >>> figure = fit.plot.networks("x")
        """
        if not isinstance(profiles, Mapping):
            changes = {change.term: change for change in self.fit.model.changes}
            term = profiles or next(iter(changes))
            require_known(term, changes, "a term")
            profiles = {profile_name(x): x for x in (changes[term].low, changes[term].high)}
        tables = (
            self._edges(x, partial, fdr=fdr, **table).assign(profile=name)
            for name, x in profiles.items()
        )
        return network_grid(pd.concat(tables, ignore_index=True), panel="profile")

    def _edges(
        self, profile: Profile | None, partial: bool, **table: Unpack[TableKeywords]
    ) -> pd.DataFrame:
        make = self.fit.partial_correlations if partial else self.fit.correlations
        return make(profile=profile, **table).rename(columns=_AS_NODES)


class MiCoReFit(MiCoReTables, RegressionFit[MiCoReModel]):
    """A fit of MiCoRe: all that pibble gives, and how correlations change with the covariates.

    Each table is a DataFrame with a row for each quantity. It gives the posterior `mean`, `sd`, and
    the 95% interval from `lower` to `upper`. Most also have `p_positive`, the probability of being
    above zero, and the diagnostics `r_hat` and `ess`. `plot` draws the tables.

    Attributes:
        model: The model that was fitted, with its data and prior.
        settings: The sampler's settings, such as the seed and the number of chains.
        run: How long the run was, and where it ran.
        convergence: The diagnostics behind `converged`.
        draws: The posterior draws by name, each starting with the axes (chain, draw).
        stats: The sampler's statistics for each draw, such as divergences.
        thinned: Arrays that are too large to keep for every draw, such as each sample's CLR values.

    Example:
        >>> fit = bz.sim.example_fit("micore")
        >>> table = fit.correlation_changes(fdr=0.05)
    """

    @property
    def plot(self) -> MiCoRePlots:
        """The figures of this fit, as methods."""
        return MiCoRePlots(self)

    def results(self, fdr: float = DEFAULT_FDR) -> list[Result]:
        table = self.correlation_changes(fdr=fdr)
        spans = "; ".join(
            f"{profile_name(x.low)} to {profile_name(x.high)}" for x in self.model.changes
        )
        changes = Result(
            "correlation_changes",
            "Changes in correlations",
            f"How each pair's CLR correlation changes, with other terms at their means: {spans}.",
            table,
            ("term", readable(table, "taxon_a"), readable(table, "taxon_b")),
            (partial(_change_intervals, top=30), partial(_clearest_curve, self)),
        )
        coefficients, *at_the_means = super().results(fdr)
        return [
            changes,
            coefficients,
            *(replace(x, title=f"{x.title} at the covariates' means") for x in at_the_means),
        ]


def _change_intervals(table: pd.DataFrame, top: int | None) -> Figure:
    return interval_plot(
        with_pair_names(table, "taxon"),
        row="pair",
        panel="term",
        top=top,
        axis_label="Change in correlation: mean and 95% interval",
    )


def _clearest_curve(fit: MiCoReFit, table: pd.DataFrame) -> Figure:
    row = table.loc[strongest_first(table)[0]]
    (covariate,) = next(change.low for change in fit.model.changes if change.term == row["term"])
    return fit.plot.correlation_curve(row["taxon_a"], row["taxon_b"], covariate)
