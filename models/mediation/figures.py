"""A mediation fit's plots, and what its report shows."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import pandas as pd

from biomezoo.data.errors import require_known
from biomezoo.data.taxa.coordinates import rough_clr
from biomezoo.inference.summary.results import Explorer, Figure, Result, strongest_first
from biomezoo.inference.summary.selection import DEFAULT_FDR
from biomezoo.models.effects.figures import EffectPlots, effect_results, load_sentence, scale_plot
from biomezoo.models.effects.tables import ABUNDANCE
from biomezoo.models.mediation.dataset import ALL_MEDIATORS
from biomezoo.models.mediation.tables import MediationTables
from biomezoo.plots.curves import band_grid
from biomezoo.plots.figure import readable


class MediationPlots(EffectPlots[MediationTables]):
    """Each method passes further keywords, such as `fdr`, to its table."""

    def effects(
        self,
        effect: str | None = None,
        *,
        scale: str = ABUNDANCE,
        top: int | None = 30,
        **table: Any,
    ) -> Figure:
        """Intervals for the `top` clearest taxa: a panel per effect, or "indirect" by mediator."""
        return effect_plot(self.fit.effects(scale, **table), effect, scale, top)

    def sensitivity(
        self, mediator: str | None = None, taxa: str | Sequence[str] | None = None, *, top: int = 6
    ) -> Figure:
        """The `top` clearest indirect effects, against the strength of unmeasured confounding."""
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
    """A fit's tables, with their figures."""

    @property
    def plot(self) -> MediationPlots:
        return MediationPlots(self)

    def results(self, fdr: float = DEFAULT_FDR) -> list[Result]:
        effects = self.effects(fdr=fdr)
        taxon, control = readable(effects, "taxon"), effects["control"].iloc[0]
        arm = ("treatment",) if effects["treatment"].nunique() > 1 else ()
        return [
            Result(
                "effects",
                "Effects of the treatment",
                f"Against the control, {control}. An indirect effect passes through the mediators, and "
                "the direct effect is the rest. They are causal only if nothing unmeasured moves both "
                "a mediator and a taxon, or the treatment and either. On the scale of abundance, "
                f"0.69 is a doubling. {load_sentence(self)}",
                effects,
                (*arm, "effect", "mediator", "scale", taxon),
                (
                    effect_plot,
                    partial(effect_plot, effect="indirect"),
                    lambda _: self.plot.sensitivity(),
                ),
            ),
            *effect_results(self, fdr),
            Result(
                "mediator_coefficients",
                "What moves the mediators",
                "In each mediator's own units. Only one that the treatment moves can carry its effect.",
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
        effects = results[0].table
        dataset, community = self.model.dataset, self.model.community
        counts = community.counts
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
