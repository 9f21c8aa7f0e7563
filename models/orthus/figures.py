"""The plots that orthus adds, and the results that its report shows."""

from functools import partial
from typing import Unpack

import numpy as np
import pandas as pd

from biomezoo.data.errors import require_known
from biomezoo.inference.summary.results import Figure, Result
from biomezoo.inference.summary.selection import DEFAULT_FDR
from biomezoo.models.effects.figures import Names
from biomezoo.models.orthus.tables import OrthusTables
from biomezoo.models.regression.definition import RegressionModel
from biomezoo.models.regression.figures import (
    EffectKeywords,
    NetworkKeywords,
    RegressionFit,
    RegressionPlots,
    TableKeywords,
    feature_intervals,
    system_of,
)
from biomezoo.plots.biplot import biplot
from biomezoo.plots.figure import readable
from biomezoo.plots.heatmap import heatmap
from biomezoo.plots.network import edge_network

_REPORT_DRAWS = 100


class OrthusPlots(RegressionPlots[OrthusTables]):
    """The figures of an orthus fit, as `fit.plot`: pibble's, and those of the two tables.

    Attributes:
        fit: The fit that is drawn.

    Example:
        >>> fit = bz.sim.example_fit("orthus")
        >>> figure = fit.plot.cross_correlations()
    """

    def feature_coefficients(
        self, terms: Names = None, *, top: int | None = 30, **table: Unpack[EffectKeywords]
    ) -> Figure:
        """Intervals for the effects on the Gaussian features, in their own units.

        Args:
            terms: The terms to draw. By default, all but the intercept.
            top: How many features to show, or None for all.
            **table: Passed to `fit.coefficients`: `fdr` and `delta`.

        Returns:
            A matplotlib figure.

        Example:
            >>> fit = bz.sim.example_fit("orthus")
            >>> figure = fit.plot.feature_coefficients("age")
        """
        return feature_intervals(self.fit.coefficients(**table), terms, top)

    def cross_covariances(self, *, top: int | None = 40, **table: Unpack[TableKeywords]) -> Figure:
        """A clustered heat map of the clearest covariances between taxa and features.

        Args:
            top: How many taxa and features to show, or None for all.
            **table: Passed to `fit.cross_covariances`: `coordinates`, `reference`, `fdr` and
                `delta`.

        Returns:
            A matplotlib figure.

        Example:
            >>> fit = bz.sim.example_fit("orthus")
            >>> figure = fit.plot.cross_covariances(fdr=0.05)
        """
        rows = self.fit.cross_covariances(**table)
        return _cross_heatmap(rows, "covariance", top, system_of(table))

    def cross_correlations(self, *, top: int | None = 40, **table: Unpack[TableKeywords]) -> Figure:
        """A clustered heat map of the clearest correlations between taxa and features.

        Args:
            top: How many taxa and features to show, or None for all.
            **table: Passed to `fit.cross_correlations`: `coordinates`, `reference`, `fdr` and
                `delta`.

        Returns:
            A matplotlib figure.

        Example:
            >>> fit = bz.sim.example_fit("orthus")
            >>> figure = fit.plot.cross_correlations(fdr=0.05)
        """
        rows = self.fit.cross_correlations(**table)
        return _cross_heatmap(rows, "correlation", top, system_of(table))

    def biplot(
        self,
        components: tuple[int, int] = (1, 2),
        *,
        top: int = 8,
        colour: str | None = None,
        draws: int = 200,
    ) -> Figure:
        """The samples on two canonical components, with arrows for taxa and features.

        Args:
            components: The numbers of the two components, counted from 1.
            top: How many arrows to draw for each table: the longest.
            colour: A column of the formula by which to colour the samples.
            draws: About how many posterior draws to use.

        Returns:
            A matplotlib figure.

        Example:
            >>> fit = bz.sim.example_fit("orthus")
            >>> figure = fit.plot.biplot(colour="group", draws=100)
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
            samples["group"] = community.design.covariates[colour]
            samples.attrs = {"colour": colour}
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

    def network(
        self, *, fdr: float = DEFAULT_FDR, top: int = 60, **table: Unpack[NetworkKeywords]
    ) -> Figure:
        """The selected correlations between taxa and features, whose names are in italics.

        Args:
            fdr: The false discovery rate at which edges are selected.
            top: The most edges to draw.
            **table: Passed to `fit.cross_correlations`: `coordinates`, `reference` and `delta`.

        Returns:
            A matplotlib figure.

        Example:
            >>> fit = bz.sim.example_fit("orthus")
            >>> figure = fit.plot.network(fdr=0.2)
        """
        edges = self.fit.cross_correlations(fdr=fdr, **table)
        names = {"taxon": "node_a", "feature": "node_b", "label": "label_a"}
        return edge_network(edges.rename(columns=names), top, italic=set(edges["feature"]))


class OrthusFit(OrthusTables, RegressionFit[RegressionModel]):
    """A fit of orthus: all that pibble gives, and how the taxa vary with the Gaussian features.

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
        >>> fit = bz.sim.example_fit("orthus")
        >>> table = fit.cross_correlations(fdr=0.05)
    """

    @property
    def plot(self) -> OrthusPlots:
        """The figures of this fit, as methods."""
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
