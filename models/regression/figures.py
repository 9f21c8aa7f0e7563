"""The plots that pibble, orthus and MiCoRe fits all have, and the results in their reports."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import pandas as pd

from biomezoo.inference.summary.results import Figure, Result
from biomezoo.inference.summary.selection import DEFAULT_FDR
from biomezoo.models.effects.figures import EffectPlots, effect_results, load_sentence, term_plot
from biomezoo.models.regression.definition import RegressionModel
from biomezoo.models.regression.prediction import Profile
from biomezoo.models.regression.tables.coefficients import MEASUREMENT
from biomezoo.models.regression.tables.predictions import RegressionTables
from biomezoo.plots.figure import readable
from biomezoo.plots.heatmap import heatmap
from biomezoo.plots.intervals import interval_plot


class RegressionPlots[F: RegressionTables](EffectPlots[F]):
    """Each method passes further keywords, such as `coordinates` or `fdr`, to its table."""

    def coefficients(
        self, terms: str | Sequence[str] | None = None, *, top: int | None = 30, **table: Any
    ) -> Figure:
        """Intervals for the `top` taxa with the clearest effects, a panel per term."""
        return _taxon_intervals(self.fit.coefficients(**table), terms, top)

    def correlations(self, *, top: int | None = 60, **table: Any) -> Figure:
        """A clustered heat map of the `top` most correlated taxa."""
        return taxon_heatmap(self.fit.correlations(**table), "correlation", top, system_of(table))

    def covariances(self, *, top: int | None = 60, **table: Any) -> Figure:
        return taxon_heatmap(self.fit.covariances(**table), "covariance", top, system_of(table))

    def contrast(
        self, first: Profile, second: Profile, *, top: int | None = 30, **table: Any
    ) -> Figure:
        """Intervals for the `top` taxa that differ most clearly between two profiles."""
        return _taxon_intervals(
            self.fit.contrast(first, second, **table).assign(term=""), None, top
        )

    def r_squared(self, *, top: int | None = 30, **table: Any) -> Figure:
        rows = self.fit.r_squared(**table).assign(term="R²")
        return interval_plot(
            rows,
            row=readable(rows, "feature"),
            panel="term",
            top=top,
            axis_label="Share of variance explained",
        )


class RegressionFit[M: RegressionModel](RegressionTables[M]):
    """A fit's tables, with their figures."""

    @property
    def plot(self) -> RegressionPlots[Self]:
        return RegressionPlots(self)

    def results(self, fdr: float = DEFAULT_FDR) -> list[Result]:
        coefficients, correlations = self.coefficients(fdr=fdr), self.correlations(fdr=fdr)
        effect_plots = _taxon_intervals, feature_intervals
        return [
            Result(
                "coefficients",
                "Effects of covariates",
                "For taxa, the change in log abundance: 0.69 is a doubling, or a fold change of 2. "
                + load_sentence(self),
                coefficients,
                ("term", "comparison", "scale", readable(coefficients, "feature")),
                effect_plots if self.model.community.gaussian.shape[1] else effect_plots[:1],
            ),
            *effect_results(self, fdr),
            Result(
                "correlations",
                "Correlations between taxa",
                "Correlations of centred log-ratios, after the covariates. Centring alone makes them "
                "slightly negative, more so when there are few taxa.",
                correlations,
                (readable(correlations, "taxon_a"), readable(correlations, "taxon_b")),
                (partial(taxon_heatmap, quantity="correlation", top=60, system="CLR"),),
            ),
            Result(
                "variances",
                "Residual variances",
                "The variation between samples that neither covariates nor counting noise explain.",
                variances := self.variances(),
                (readable(variances, "feature"),),
            ),
        ]

    def checks(self) -> list[Result]:
        table = self.r_squared(draws=100)
        caption = "The share of each response's variance that the covariates explain (Bayesian R²)."
        return [
            Result("r_squared", "Variance explained", caption, table, (readable(table, "feature"),))
        ]


def system_of(table_options: dict[str, Any]) -> str:
    coordinates = table_options.get("coordinates", "clr")
    if not isinstance(coordinates, str):
        return "log contrasts"
    return coordinates if coordinates == "proportions" else coordinates.upper()


def _taxon_intervals(
    table: pd.DataFrame, terms: str | Sequence[str] | None = None, top: int | None = 30
) -> Figure:
    return term_plot(table[table["scale"] != MEASUREMENT], terms, top)


def feature_intervals(
    table: pd.DataFrame, terms: str | Sequence[str] | None = None, top: int | None = 30
) -> Figure:
    return term_plot(table[table["scale"] == MEASUREMENT], terms, top)


def taxon_heatmap(
    table: pd.DataFrame, quantity: str, top: int | None, system: str = "CLR"
) -> Figure:
    rows, columns = readable(table, "taxon_a"), readable(table, "taxon_b")
    return heatmap(
        table, rows, columns, top=top, symmetric=True, scale_label=f"{system} {quantity}"
    )
