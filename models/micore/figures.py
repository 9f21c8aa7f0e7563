"""The plots of a MiCoRe fit, and the results that its report shows."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from biomezoo.data.errors import require_known
from biomezoo.inference.summary.results import Figure, Result, strongest_first
from biomezoo.inference.summary.selection import DEFAULT_FDR
from biomezoo.models.micore.definition import MiCoReModel
from biomezoo.models.micore.tables import MiCoReTables
from biomezoo.models.regression.figures import (
    RegressionFit,
    RegressionPlots,
    taxon_heatmap,
)
from biomezoo.models.regression.prediction import Profile, profile_name
from biomezoo.plots.curves import curve_plot
from biomezoo.plots.figure import readable, with_pair_names
from biomezoo.plots.intervals import interval_plot
from biomezoo.plots.network import edge_network, network_grid

_AS_NODES = {"taxon_a": "node_a", "taxon_b": "node_b"}


class MiCoRePlots(RegressionPlots[MiCoReTables]):
    """Further keywords, such as `profile` or `fdr`, go to the table that is drawn."""

    def correlation_changes(self, *, top: int | None = 30, **table: Any) -> Figure:
        """Intervals for the `top` pairs with the clearest changes, a panel per term."""
        return _change_intervals(self.fit.correlation_changes(**table), top)

    def correlation_curve(self, taxon_a: str, taxon_b: str, covariate: str | None = None) -> Figure:
        """Two taxa's correlation against a covariate."""
        curve = self.fit.correlation_curve(taxon_a, taxon_b, covariate)
        community = self.fit.model.community
        names = (community.labels.get(taxon, taxon) for taxon in (taxon_a, taxon_b))
        observed = community.design.covariates[curve["covariate"][0]]
        return curve_plot(curve, observed, title=tuple(names), axis_label="CLR correlation")

    def partial_correlations(self, *, top: int | None = 60, **table: Any) -> Figure:
        return taxon_heatmap(self.fit.partial_correlations(**table), "partial correlation", top)

    def network(
        self,
        profile: Profile | None = None,
        *,
        partial: bool = False,
        fdr: float = DEFAULT_FDR,
        top: int = 100,
        **table: Any,
    ) -> Figure:
        """The selected correlations, or partial correlations, at one profile."""
        return edge_network(self._edges(profile, partial, fdr=fdr, **table), top)

    def networks(
        self,
        profiles: str | Mapping[str, Profile] | None = None,
        *,
        partial: bool = False,
        fdr: float = DEFAULT_FDR,
        **table: Any,
    ) -> Figure:
        """Those networks side by side: at named profiles, or at both ends of a term's change."""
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

    def _edges(self, profile: Profile | None, partial: bool, **table: Any) -> pd.DataFrame:
        make = self.fit.partial_correlations if partial else self.fit.correlations
        return make(profile=profile, **table).rename(columns=_AS_NODES)


class MiCoReFit(MiCoReTables, RegressionFit[MiCoReModel]):
    """A fit's tables, with their figures."""

    @property
    def plot(self) -> MiCoRePlots:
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
