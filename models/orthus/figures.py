"""The plots that orthus adds, and the results that its report shows."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd

from biomezoo.inference.results import Result
from biomezoo.inference.selection import DEFAULT_FDR
from biomezoo.models.shared.regression_figures import (
    RegressionPlots,
    feature_intervals,
    regression_results,
    system_of,
)
from biomezoo.plots.figure import readable
from biomezoo.plots.heatmap import heatmap
from biomezoo.plots.network import edge_network

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from biomezoo.models.orthus.results import OrthusFit


class OrthusPlots(RegressionPlots):
    fit: "OrthusFit"

    def feature_coefficients(
        self, terms: str | Sequence[str] | None = None, *, top: int | None = 30, **table: Any
    ) -> "Figure":
        """As `coefficients`, for the Gaussian features, which have units of their own."""
        return feature_intervals(self.fit.coefficients(**table), terms, top)

    def cross_covariances(self, *, top: int | None = 40, **table: Any) -> "Figure":
        """A clustered heat map of the `top` taxa and features with the clearest associations."""
        return _cross_heatmap(
            self.fit.cross_covariances(**table), "covariance", top, system_of(table)
        )

    def cross_correlations(self, *, top: int | None = 40, **table: Any) -> "Figure":
        return _cross_heatmap(
            self.fit.cross_correlations(**table), "correlation", top, system_of(table)
        )

    def network(self, *, fdr: float = DEFAULT_FDR, top: int = 60, **table: Any) -> "Figure":
        """Up to `top` selected correlations between taxa and features, which are in italics."""
        edges = self.fit.cross_correlations(fdr=fdr, **table)
        names = {"taxon": "node_a", "feature": "node_b", "label": "label_a"}
        return edge_network(edges.rename(columns=names), top, italic=set(edges["feature"]))


def orthus_results(fit: "OrthusFit", fdr: float) -> list[Result]:
    table = fit.cross_covariances(fdr=fdr)
    across = Result(
        "cross_covariances",
        "Covariances between taxa and features",
        "How each taxon's centred log-ratio varies with each feature, after the covariates.",
        table,
        (readable(table, "taxon"), "feature"),
        (partial(_cross_heatmap, quantity="covariance", top=40, system="CLR"),),
    )
    return [across, *regression_results(fit, fdr)]


def _cross_heatmap(table: pd.DataFrame, quantity: str, top: int | None, system: str) -> "Figure":
    label = f"{quantity.capitalize()} with taxon ({system})"
    return heatmap(table, readable(table, "taxon"), "feature", top=top, scale_label=label)
