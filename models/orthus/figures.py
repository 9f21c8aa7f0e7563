"""The plots of a pibble or orthus fit, and the results that its report shows."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd

from biomezoo.data.errors import require_known
from biomezoo.data.formula import INTERCEPT
from biomezoo.inference.fit import Result
from biomezoo.plots.figure import readable
from biomezoo.plots.heatmap import heatmap
from biomezoo.plots.intervals import interval_plot
from biomezoo.plots.traces import FitPlots

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from biomezoo.models.orthus.results import OrthusFit, PibbleFit


class PibblePlots(FitPlots):
    """Each method passes further keywords, such as `coordinates` or `fdr`, to its table."""

    fit: "PibbleFit"

    def coefficients(
        self, terms: str | Sequence[str] | None = None, *, top: int | None = 30, **table: Any
    ) -> "Figure":
        """Intervals for the `top` taxa with the clearest effects, a panel per term."""
        rows = self.fit.coefficients(**table)
        return _taxon_intervals(self.fit, rows, terms, top, _system(table))

    def correlations(self, *, top: int | None = 60, **table: Any) -> "Figure":
        """A clustered heat map of the `top` most correlated taxa."""
        return _taxon_heatmap(self.fit.correlations(**table), "correlation", top, _system(table))

    def covariances(self, *, top: int | None = 60, **table: Any) -> "Figure":
        return _taxon_heatmap(self.fit.covariances(**table), "covariance", top, _system(table))


class OrthusPlots(PibblePlots):
    fit: "OrthusFit"

    def feature_coefficients(
        self, terms: str | Sequence[str] | None = None, *, top: int | None = 30, **table: Any
    ) -> "Figure":
        """As `coefficients`, for the Gaussian features, which have units of their own."""
        return _feature_intervals(self.fit, self.fit.coefficients(**table), terms, top)

    def cross_covariances(self, *, top: int | None = 40, **table: Any) -> "Figure":
        """A clustered heat map of the `top` taxa and features with the clearest associations."""
        return _cross_heatmap(
            self.fit.cross_covariances(**table), "covariance", top, _system(table)
        )

    def cross_correlations(self, *, top: int | None = 40, **table: Any) -> "Figure":
        return _cross_heatmap(
            self.fit.cross_correlations(**table), "correlation", top, _system(table)
        )


def pibble_results(fit: "PibbleFit", fdr: float) -> list[Result]:
    coefficients, correlations = fit.coefficients(fdr=fdr), fit.correlations(fdr=fdr)
    effect_plots = partial(_taxon_intervals, fit), partial(_feature_intervals, fit)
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
            (partial(_taxon_heatmap, quantity="correlation", top=60, system="CLR"),),
        ),
        Result(
            "variances",
            "Residual variances",
            "The variation between samples that neither covariates nor counting noise explain.",
            variances := fit.variances(),
            (readable(variances, "feature"),),
        ),
    ]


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
    return [across, *pibble_results(fit, fdr)]


def _system(table_options: dict[str, Any]) -> str:
    coordinates = table_options.get("coordinates", "clr")
    if not isinstance(coordinates, str):
        return "log contrasts"
    return coordinates if coordinates == "proportions" else coordinates.upper()


def _taxon_intervals(
    fit: "PibbleFit",
    table: pd.DataFrame,
    terms: str | Sequence[str] | None = None,
    top: int | None = 30,
    system: str = "CLR",
) -> "Figure":
    is_feature = table["feature"].isin(fit.model.community.gaussian.columns)
    return _coefficient_plot(table[~is_feature], terms, top, system)


def _feature_intervals(
    fit: "PibbleFit",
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


def _taxon_heatmap(table: pd.DataFrame, quantity: str, top: int | None, system: str) -> "Figure":
    rows, columns = readable(table, "taxon_a"), readable(table, "taxon_b")
    return heatmap(
        table, rows, columns, top=top, symmetric=True, scale_label=f"{system} {quantity}"
    )


def _cross_heatmap(table: pd.DataFrame, quantity: str, top: int | None, system: str) -> "Figure":
    label = f"{quantity.capitalize()} with taxon ({system})"
    return heatmap(table, readable(table, "taxon"), "feature", top=top, scale_label=label)
