"""The plots that pibble, orthus and MiCoRe fits all have, and the results in their reports."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd

from biomezoo.inference.results import Result
from biomezoo.models.effects.figures import EffectPlots, effect_results, load_sentence, term_plot
from biomezoo.models.shared.coefficient_tables import MEASUREMENT
from biomezoo.models.shared.prediction import Profile
from biomezoo.plots.figure import readable
from biomezoo.plots.heatmap import heatmap
from biomezoo.plots.intervals import interval_plot
from biomezoo.plots.predictions import check_plot

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from biomezoo.models.shared.regression_fit import RegressionFit


class RegressionPlots(EffectPlots):
    """Each method passes further keywords, such as `coordinates` or `fdr`, to its table."""

    fit: "RegressionFit"

    def coefficients(
        self, terms: str | Sequence[str] | None = None, *, top: int | None = 30, **table: Any
    ) -> "Figure":
        """Intervals for the `top` taxa with the clearest effects, a panel per term."""
        return _taxon_intervals(self.fit.coefficients(**table), terms, top)

    def correlations(self, *, top: int | None = 60, **table: Any) -> "Figure":
        """A clustered heat map of the `top` most correlated taxa."""
        return taxon_heatmap(self.fit.correlations(**table), "correlation", top, system_of(table))

    def covariances(self, *, top: int | None = 60, **table: Any) -> "Figure":
        return taxon_heatmap(self.fit.covariances(**table), "covariance", top, system_of(table))

    def contrast(
        self, first: Profile, second: Profile, *, top: int | None = 30, **table: Any
    ) -> "Figure":
        """Intervals for the `top` taxa that differ most clearly between two profiles."""
        return _taxon_intervals(
            self.fit.contrast(first, second, **table).assign(term=""), None, top
        )

    def predictive_check(self, **table: Any) -> "Figure":
        """Each taxon's zeros, mean and sd, replicated against observed."""
        return check_plot(self.fit.predictive_check(**table))

    def r_squared(self, *, top: int | None = 30, **table: Any) -> "Figure":
        rows = self.fit.r_squared(**table).assign(term="R²")
        return interval_plot(
            rows,
            row=readable(rows, "feature"),
            panel="term",
            top=top,
            axis_label="Share of variance explained",
        )


def check_result(checks: pd.DataFrame) -> Result:
    return Result(
        "predictive_check",
        "Does the model reproduce the data?",
        "Statistics of the data beside those of studies replicated from the fit. About one in "
        "twenty falls outside its interval by chance.",
        checks,
        ("statistic", readable(checks, "feature")),
        (check_plot,),
    )


def check_results(fit: "RegressionFit") -> list[Result]:
    explained = fit.r_squared(draws=100)
    return [
        check_result(fit.predictive_check(draws=100)),
        Result(
            "r_squared",
            "Variance explained",
            "The share of each response's variance that the covariates explain (Bayesian R²).",
            explained,
            (readable(explained, "feature"),),
        ),
    ]


def regression_results(fit: "RegressionFit", fdr: float) -> list[Result]:
    coefficients, correlations = fit.coefficients(fdr=fdr), fit.correlations(fdr=fdr)
    effect_plots = _taxon_intervals, feature_intervals
    return [
        Result(
            "coefficients",
            "Effects of covariates",
            "For taxa, the change in log abundance: 0.69 is a doubling, or a fold change of 2. "
            + load_sentence(fit),
            coefficients,
            ("term", "comparison", "scale", readable(coefficients, "feature")),
            effect_plots if fit.model.community.gaussian.shape[1] else effect_plots[:1],
        ),
        *effect_results(fit, fdr),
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
            variances := fit.variances(),
            (readable(variances, "feature"),),
        ),
    ]


def system_of(table_options: dict[str, Any]) -> str:
    coordinates = table_options.get("coordinates", "clr")
    if not isinstance(coordinates, str):
        return "log contrasts"
    return coordinates if coordinates == "proportions" else coordinates.upper()


def _taxon_intervals(
    table: pd.DataFrame, terms: str | Sequence[str] | None = None, top: int | None = 30
) -> "Figure":
    return term_plot(table[table["scale"] != MEASUREMENT], terms, top)


def feature_intervals(
    table: pd.DataFrame, terms: str | Sequence[str] | None = None, top: int | None = 30
) -> "Figure":
    return term_plot(table[table["scale"] == MEASUREMENT], terms, top)


def taxon_heatmap(
    table: pd.DataFrame, quantity: str, top: int | None, system: str = "CLR"
) -> "Figure":
    rows, columns = readable(table, "taxon_a"), readable(table, "taxon_b")
    return heatmap(
        table, rows, columns, top=top, symmetric=True, scale_label=f"{system} {quantity}"
    )
