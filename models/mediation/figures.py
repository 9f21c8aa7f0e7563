"""A mediation fit's plots, and what its report shows."""

from functools import partial

import pandas as pd

from biomezoo.data.errors import require_known
from biomezoo.data.taxa.coordinates import rough_clr
from biomezoo.inference.summary.results import Explorer, Figure, Result, strongest_first
from biomezoo.inference.summary.selection import DEFAULT_FDR
from biomezoo.models.effects.figures import (
    EffectPlots,
    Names,
    effect_results,
    load_sentence,
    scale_plot,
)
from biomezoo.models.effects.tables import ABUNDANCE
from biomezoo.models.mediation.dataset import ALL_MEDIATORS
from biomezoo.models.mediation.tables import MediationTables
from biomezoo.plots.curves import band_grid
from biomezoo.plots.figure import readable


class MediationPlots(EffectPlots[MediationTables]):
    """The figures of a mediation fit, as `fit.plot`.

    Attributes:
        fit: The fit that is drawn.

    Example:
        >>> fit = bz.sim.example_fit("mediation")
        >>> figure = fit.plot.effects()
    """

    def effects(
        self,
        effect: str | None = None,
        *,
        scale: str = ABUNDANCE,
        top: int | None = 30,
        held_at: str | None = None,
        fdr: float | None = None,
        delta: float | None = None,
    ) -> Figure:
        """Intervals for the taxa with the clearest effects of the treatment.

        Args:
            effect: "direct", "total", or "indirect" for a panel per mediator. By default there is a
                panel for each of the three.
            scale: One of the scales of `fit.effects`.
            top: How many taxa to show, or None for all.
            held_at: The arm, "control" or "treatment", at which the other path is held. By default
                the two are averaged, so that direct + indirect = total.
            fdr: Select taxa at this false discovery rate, within each effect and scale.
            delta: The smallest effect of interest: in log units, or for proportions as a share of
                the taxon's own under control.

        Returns:
            A matplotlib figure.

        Example:
            >>> fit = bz.sim.example_fit("mediation")
            >>> figure = fit.plot.effects("indirect", scale="clr")
        """
        table = self.fit.effects(scale, held_at=held_at, fdr=fdr, delta=delta)
        return effect_plot(table, effect, scale, top)

    def sensitivity(
        self, mediator: str | None = None, taxa: Names = None, *, top: int = 6
    ) -> Figure:
        """The clearest indirect effects, against the strength of unmeasured confounding.

        Args:
            mediator: The mediator that is confounded. By default, each in turn.
            taxa: The ids of the taxa to include. By default, all.
            top: How many effects to show, a panel for each.

        Returns:
            A matplotlib figure.

        Example:
            >>> fit = bz.sim.example_fit("mediation")
            >>> figure = fit.plot.sensitivity("mediator_1", top=2)
        """
        fitted = self.fit.sensitivity(mediator, [0], taxa=taxa).query("effect == 'indirect'")
        keys = ["effect", "mediator", "treatment", "taxon"]
        clearest = fitted.loc[strongest_first(fitted)[:top], keys]
        curves = clearest.merge(self.fit.sensitivity(mediator, taxa=clearest["taxon"].unique()))
        return band_grid(
            curves.assign(path=_panel_names(curves)),
            along="correlation",
            panels=[readable(curves, "taxon"), "path"],
            x_label="Correlation of the mediator's and the taxon's errors (the fit assumes 0)",
            y_label="Indirect effect in CLR, with 95% interval",
        )


def effect_plot(
    table: pd.DataFrame, effect: str | None = None, scale: str = ABUNDANCE, top: int | None = 30
) -> Figure:
    if effect is not None:
        require_known(effect, table["effect"].unique(), "an effect")
    wanted = table["mediator"] == ALL_MEDIATORS if effect is None else table["effect"] == effect
    shown = table[wanted & (table["scale"] == scale)]
    titles = shown["comparison"] + ": " + _path_names(shown)
    return scale_plot(shown, readable(shown, "taxon"), list(titles), top)


class MediationFit(MediationTables):
    """A fit of mediation: a treatment's direct effects on taxa, and those through mediators.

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
        >>> fit = bz.sim.example_fit("mediation")
        >>> table = fit.effects(fdr=0.05)
    """

    @property
    def plot(self) -> MediationPlots:
        """The figures of this fit, as methods."""
        return MediationPlots(self)

    def results(self, fdr: float = DEFAULT_FDR) -> list[Result]:
        effects = self.effects(fdr=fdr)
        taxon, control = readable(effects, "taxon"), effects["control"].iloc[0]
        arm = ("treatment",) if effects["treatment"].nunique() > 1 else ()
        of_mediators = partial(effect_plot, effect="indirect")
        return [
            Result(
                "effects",
                "Effects of the treatment",
                f"Against the control, {control}. An indirect effect passes through the mediators, "
                "and the direct effect is the rest. They are causal only if nothing unmeasured "
                "moves both a mediator and a taxon, or the treatment and either. On the scale of "
                f"abundance, 0.69 is a doubling. {load_sentence(self)}",
                effects,
                (*arm, "effect", "mediator", "scale", taxon),
                (effect_plot, of_mediators, lambda _: self.plot.sensitivity()),
            ),
            *effect_results(self, fdr),
            Result(
                "mediator_coefficients",
                "What moves the mediators",
                "In each mediator's own units. Only one that the treatment moves can carry its "
                "effect.",
                self.mediator_coefficients(),
                ("term", "mediator"),
            ),
            Result(
                "coefficients",
                "What moves the taxa",
                "The change in CLR per unit of a term, with the others held fixed.",
                self.coefficients(),
                ("term", "comparison", taxon),
            ),
            Result(
                "taxon_parameters",
                "Variation in each taxon",
                "Standard deviations of log abundance at each level of the study.",
                self.taxon_parameters(),
                ("parameter", taxon),
            ),
        ]

    def explorer(self, results: list[Result]) -> Explorer:
        effects, dataset, counts = results[0].table, self.model.dataset, self.model.community.counts
        arms = dataset.treatment.astype(str)
        if dataset.is_follow_up is not None:
            arms = arms.where(dataset.is_follow_up, "baseline")
        shown = effects[effects["scale"] == ABUNDANCE]
        has_reads = counts.any(axis=1)
        return Explorer(
            shown.assign(name=_panel_names(shown)),
            pd.DataFrame(rough_clr(counts.to_numpy()), counts.index, counts.columns)[has_reads],
            counts[has_reads] == 0,
            arms[has_reads],
            dataset.mediators[has_reads],
        )


def _path_names(table: pd.DataFrame) -> pd.Series:
    return table["effect"].where(table["mediator"] == ALL_MEDIATORS, "through " + table["mediator"])


def _panel_names(table: pd.DataFrame) -> pd.Series:
    names = _path_names(table)
    return table["treatment"] + ": " + names if table["treatment"].nunique() > 1 else names
