"""The plots that pibble, orthus and MiCoRe fits all have, and the results in their reports."""

from functools import partial
from typing import TypedDict, Unpack

import pandas as pd

from biomezoo.data.taxa.coordinates import Coordinates
from biomezoo.inference.summary.results import Figure, Result
from biomezoo.inference.summary.selection import DEFAULT_FDR
from biomezoo.models.effects.figures import (
    EffectPlots,
    Names,
    effect_results,
    load_sentence,
    term_plot,
)
from biomezoo.models.regression.definition import RegressionModel
from biomezoo.models.regression.prediction import Profile
from biomezoo.models.regression.tables.coefficients import MEASUREMENT
from biomezoo.models.regression.tables.predictions import JOINT_DRAWS, RegressionTables
from biomezoo.plots.figure import readable
from biomezoo.plots.heatmap import heatmap
from biomezoo.plots.intervals import interval_plot


class NetworkKeywords(TypedDict, total=False):
    """What a plot that has an `fdr` of its own passes on to its table."""

    coordinates: Coordinates
    reference: str | None
    delta: float | None


class TableKeywords(NetworkKeywords, total=False):
    fdr: float | None


class EffectKeywords(TableKeywords, total=False):
    when_present: bool


class RegressionPlots[F: RegressionTables](EffectPlots[F]):
    """The figures of a pibble fit, as `fit.plot`. Orthus and MiCoRe fits have them too.

    Attributes:
        fit: The fit that is drawn.

    Example:
        >>> fit = bz.sim.example_fit("pibble")
        >>> figure = fit.plot.coefficients(fdr=0.05)
    """

    def coefficients(
        self, terms: Names = None, *, top: int | None = 30, **table: Unpack[EffectKeywords]
    ) -> Figure:
        """Intervals for the taxa with the clearest effects, a panel per term.

        Args:
            terms: The terms to draw. By default, all but the intercept.
            top: How many taxa to show, or None for all.
            **table: Passed to `fit.coefficients`: `coordinates`, `reference`, `when_present`, `fdr`
                and `delta`.

        Returns:
            A matplotlib figure.

        Example:
            >>> fit = bz.sim.example_fit("pibble")
            >>> figure = fit.plot.coefficients("age", fdr=0.05)
        """
        return _taxon_intervals(self.fit.coefficients(**table), terms, top)

    def correlations(self, *, top: int | None = 60, **table: Unpack[TableKeywords]) -> Figure:
        """A clustered heat map of the residual correlations among the most related taxa.

        Args:
            top: How many taxa to show, or None for all.
            **table: Passed to `fit.correlations`: `coordinates`, `reference`, `fdr` and `delta`,
                and MiCoRe's `profile`.

        Returns:
            A matplotlib figure.

        Example:
            >>> fit = bz.sim.example_fit("pibble")
            >>> figure = fit.plot.correlations(top=5)
        """
        return taxon_heatmap(self.fit.correlations(**table), "correlation", top, system_of(table))

    def covariances(self, *, top: int | None = 60, **table: Unpack[TableKeywords]) -> Figure:
        """A clustered heat map of the residual covariances among the most related taxa.

        Args:
            top: How many taxa to show, or None for all.
            **table: Passed to `fit.covariances`: `coordinates`, `reference`, `fdr` and `delta`, and
                MiCoRe's `profile`.

        Returns:
            A matplotlib figure.

        Example:
            >>> fit = bz.sim.example_fit("pibble")
            >>> figure = fit.plot.covariances(top=5)
        """
        return taxon_heatmap(self.fit.covariances(**table), "covariance", top, system_of(table))

    def contrast(
        self,
        first: Profile,
        second: Profile,
        *,
        top: int | None = 30,
        **table: Unpack[EffectKeywords],
    ) -> Figure:
        """Intervals for the taxa that differ most clearly between two profiles of covariates.

        Args:
            first: Values for some of the formula's columns, such as {"age": 60}.
            second: The profile that is subtracted.
            top: How many taxa to show, or None for all.
            **table: Passed to `fit.contrast`: `coordinates`, `reference`, `when_present`, `fdr` and
                `delta`.

        Returns:
            A matplotlib figure.

        Example:
            >>> fit = bz.sim.example_fit("pibble")
            >>> figure = fit.plot.contrast({"age": 60}, {"age": 30})
        """
        rows = self.fit.contrast(first, second, **table)
        return _taxon_intervals(rows.assign(term=""), None, top)

    def r_squared(
        self, *, top: int | None = 30, with_subjects: bool = False, draws: int = JOINT_DRAWS
    ) -> Figure:
        """Intervals for the share of each response's variance that the covariates explain.

        Args:
            top: How many responses to show, or None for all.
            with_subjects: Count the variance between subjects as explained.
            draws: About how many posterior draws to use.

        Returns:
            A matplotlib figure.

        Example:
            >>> fit = bz.sim.example_fit("pibble")
            >>> figure = fit.plot.r_squared(draws=100)
        """
        rows = self.fit.r_squared(with_subjects=with_subjects, draws=draws).assign(term="R²")
        row, label = readable(rows, "feature"), "Share of variance explained"
        return interval_plot(rows, row=row, panel="term", top=top, axis_label=label)


class RegressionFit[M: RegressionModel](RegressionTables[M]):
    """A fit of pibble: the effects of covariates on taxa, and how the taxa vary together.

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
        >>> fit = bz.sim.example_fit("pibble")
        >>> table = fit.coefficients(fdr=0.05)
    """

    @property
    def plot(self) -> RegressionPlots[RegressionTables]:
        """The figures of this fit, as methods."""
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
                "Correlations of centred log-ratios, after the covariates. Centring alone makes "
                "them slightly negative, more so when there are few taxa.",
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
        keys = (readable(table, "feature"),)
        return [Result("r_squared", "Variance explained", caption, table, keys)]


def system_of(table_options: TableKeywords) -> str:
    coordinates = table_options.get("coordinates", "clr")
    if not isinstance(coordinates, str):
        return "log contrasts"
    return coordinates if coordinates == "proportions" else coordinates.upper()


def _taxon_intervals(table: pd.DataFrame, terms: Names = None, top: int | None = 30) -> Figure:
    return term_plot(table[table["scale"] != MEASUREMENT], terms, top)


def feature_intervals(table: pd.DataFrame, terms: Names = None, top: int | None = 30) -> Figure:
    return term_plot(table[table["scale"] == MEASUREMENT], terms, top)


def taxon_heatmap(
    table: pd.DataFrame, quantity: str, top: int | None, system: str = "CLR"
) -> Figure:
    rows, columns = readable(table, "taxon_a"), readable(table, "taxon_b")
    label = f"{system} {quantity}"
    return heatmap(table, rows, columns, top=top, symmetric=True, scale_label=label)
