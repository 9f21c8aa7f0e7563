"""The plots that pibble, orthus and MiCoRe fits all have, and the results in their reports."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd

from biomezoo.data.errors import require_known
from biomezoo.data.formula import INTERCEPT
from biomezoo.inference.results import Result
from biomezoo.models.shared.prediction import Profile, profile_name
from biomezoo.plots.figure import plain, readable
from biomezoo.plots.heatmap import heatmap
from biomezoo.plots.intervals import interval_plot
from biomezoo.plots.predictions import check_plot
from biomezoo.plots.traces import FitPlots

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from biomezoo.models.shared.regression_fit import RegressionFit


class RegressionPlots(FitPlots):
    """Each method passes further keywords, such as `coordinates` or `fdr`, to its table."""

    fit: "RegressionFit"

    def coefficients(
        self, terms: str | Sequence[str] | None = None, *, top: int | None = 30, **table: Any
    ) -> "Figure":
        """Intervals for the `top` taxa with the clearest effects, a panel per term."""
        rows = self.fit.coefficients(**table)
        return _taxon_intervals(self.fit, rows, terms, top, system_of(table))

    def correlations(self, *, top: int | None = 60, **table: Any) -> "Figure":
        """A clustered heat map of the `top` most correlated taxa."""
        return taxon_heatmap(self.fit.correlations(**table), "correlation", top, system_of(table))

    def covariances(self, *, top: int | None = 60, **table: Any) -> "Figure":
        return taxon_heatmap(self.fit.covariances(**table), "covariance", top, system_of(table))

    def contrast(
        self, first: Profile, second: Profile, *, top: int | None = 30, **table: Any
    ) -> "Figure":
        """Intervals for the `top` taxa that differ most clearly between two profiles."""
        rows = self.fit.contrast(first, second, **table).assign(term="First minus second")
        figure = _taxon_intervals(self.fit, rows, None, top, system_of(table))
        figure.axes[0].set_title(
            "\nminus ".join(plain(profile_name(x)) for x in (first, second)), fontsize=9
        )
        return figure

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
    effect_plots = partial(_taxon_intervals, fit), partial(feature_intervals, fit)
    return [
        Result(
            "coefficients",
            "Effects of covariates",
            "The change per unit of a term, or against its reference level. Taxa are in centred "
            "log-ratios: 0.69 is a doubling relative to the geometric mean of all taxa.",
            coefficients,
            ("term", readable(coefficients, "feature")),
            effect_plots if fit.model.community.gaussian.shape[1] else effect_plots[:1],
        ),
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
    fit: "RegressionFit",
    table: pd.DataFrame,
    terms: str | Sequence[str] | None = None,
    top: int | None = 30,
    system: str = "CLR",
) -> "Figure":
    is_feature = table["feature"].isin(fit.model.community.gaussian.columns)
    return _coefficient_plot(table[~is_feature], terms, top, system)


def feature_intervals(
    fit: "RegressionFit",
    table: pd.DataFrame,
    terms: str | Sequence[str] | None = None,
    top: int | None = 30,
) -> "Figure":
    is_feature = table["feature"].isin(fit.model.community.gaussian.columns)
    return _coefficient_plot(table[is_feature], terms, top, "each feature's units")


def _coefficient_plot(
    table: pd.DataFrame, terms: str | Sequence[str] | None, top: int | None, units: str
) -> "Figure":
    known = list(table["term"].unique())
    if terms is None:
        terms = [term for term in known if term != INTERCEPT] or known
    terms = [terms] if isinstance(terms, str) else terms
    for term in terms:
        require_known(term, known, "a term")
    return interval_plot(
        table[table["term"].isin(terms)],
        row=readable(table, "feature"),
        panel="term",
        top=top,
        axis_label=f"Posterior mean and 95% interval, in {units}",
    )


def taxon_heatmap(
    table: pd.DataFrame, quantity: str, top: int | None, system: str = "CLR"
) -> "Figure":
    rows, columns = readable(table, "taxon_a"), readable(table, "taxon_b")
    return heatmap(
        table, rows, columns, top=top, symmetric=True, scale_label=f"{system} {quantity}"
    )
