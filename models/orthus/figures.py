"""The plots that orthus adds, and the results that its report shows."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from biomezoo.data.errors import require_known
from biomezoo.inference.summary.results import Figure, Result
from biomezoo.inference.summary.selection import DEFAULT_FDR
from biomezoo.models.orthus.tables import OrthusTables
from biomezoo.models.regression.definition import RegressionModel
from biomezoo.models.regression.figures import (
    RegressionFit,
    RegressionPlots,
    feature_intervals,
    system_of,
)
from biomezoo.plots.biplot import biplot
from biomezoo.plots.figure import readable
from biomezoo.plots.heatmap import heatmap
from biomezoo.plots.network import edge_network

_REPORT_DRAWS = 100


class OrthusPlots(RegressionPlots[OrthusTables]):
    def feature_coefficients(
        self, terms: str | Sequence[str] | None = None, *, top: int | None = 30, **table: Any
    ) -> Figure:
        """As `coefficients`, for the Gaussian features, which have units of their own."""
        return feature_intervals(self.fit.coefficients(**table), terms, top)

    def cross_covariances(self, *, top: int | None = 40, **table: Any) -> Figure:
        """A clustered heat map of the `top` taxa and features with the clearest associations."""
        return _cross_heatmap(
            self.fit.cross_covariances(**table), "covariance", top, system_of(table)
        )

    def cross_correlations(self, *, top: int | None = 40, **table: Any) -> Figure:
        return _cross_heatmap(
            self.fit.cross_correlations(**table), "correlation", top, system_of(table)
        )

    def biplot(
        self,
        components: tuple[int, int] = (1, 2),
        *,
        top: int = 8,
        colour: str | None = None,
        draws: int = 200,
    ) -> Figure:
        """The samples on two canonical components, with the `top` taxa and features of each table.

        `colour` names a column of the formula.
        """
        count, community = max(*components, 3), self.fit.model.community
        found = self.fit.canonical_correlations(count, draws=draws).set_index("component")
        for number in components:
            require_known(number, found.index, "a component of these tables")
        axes = dict(zip(components, "xy", strict=True))
        scores = self.fit.canonical_scores(count, draws=draws).eval("place = (taxa + features) / 2")
        samples = scores.pivot(index="sample_id", columns="component", values="place")
        samples = samples.rename(columns=axes)
        if colour is not None:
            require_known(colour, community.design.covariates, "a column that the formula uses")
            samples["group"], samples.attrs = (
                community.design.covariates[colour],
                {"colour": colour},
            )
        loadings = self.fit.canonical_loadings(count, draws=draws)
        arrows = loadings.pivot(index="feature", columns="component", values="mean")
        arrows = arrows.rename(columns=axes).assign(
            name=[community.labels.get(x, x) for x in arrows.index],
            kind=np.where(arrows.index.isin(community.counts.columns), "taxon", "feature"),
        )
        longest = arrows.iloc[np.argsort(-np.hypot(arrows["x"], arrows["y"]).to_numpy())]
        first, second = (
            "component {}, held-out correlation {held_out:.2f} ({held_out_lower:.2f} to "
            "{held_out_upper:.2f})".format(number, **found.loc[number])
            + ("" if found.loc[number, "selected"] else ": no finding")
            for number in components
        )
        shown = longest.groupby("kind").head(top)
        return biplot(samples, shown, (first.capitalize(), second), warning=self.fit.warning)

    def network(self, *, fdr: float = DEFAULT_FDR, top: int = 60, **table: Any) -> Figure:
        """Up to `top` selected correlations between taxa and features, which are in italics."""
        edges = self.fit.cross_correlations(fdr=fdr, **table)
        names = {"taxon": "node_a", "feature": "node_b", "label": "label_a"}
        return edge_network(edges.rename(columns=names), top, italic=set(edges["feature"]))


class OrthusFit(OrthusTables, RegressionFit[RegressionModel]):
    """A fit's tables, with their figures."""

    @property
    def plot(self) -> OrthusPlots:
        return OrthusPlots(self)

    def results(self, fdr: float = DEFAULT_FDR) -> list[Result]:
        table = self.cross_correlations(fdr=fdr)
        across = Result(
            "cross_correlations",
            "Correlations between taxa and features",
            "How each taxon's centred log-ratio varies with each feature, after the covariates.",
            table,
            (readable(table, "taxon"), "feature"),
            (partial(_cross_heatmap, quantity="correlation", top=40, system="CLR"),),
        )
        return [across, *super().results(fdr)]

    def checks(self) -> list[Result]:
        table = self.canonical_correlations(draws=_REPORT_DRAWS)
        canonical = Result(
            "canonical_correlations",
            "What the two tables share",
            "A component pairs a combination of taxa with one of features. It is a finding only if "
            "the two are also correlated in held-out samples, which had no part in finding it.",
            table,
            ("component",),
            (lambda _: self.plot.biplot(draws=_REPORT_DRAWS),) * (len(table) > 1),
        )
        return [canonical, *super().checks()]


def _cross_heatmap(table: pd.DataFrame, quantity: str, top: int | None, system: str) -> Figure:
    label = f"{quantity.capitalize()} with taxon ({system})"
    return heatmap(table, readable(table, "taxon"), "feature", top=top, scale_label=label)
