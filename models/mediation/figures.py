"""A mediation fit's plots, and what its report shows."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd

from biomezoo.data.coordinates import rough_clr
from biomezoo.data.errors import require_known
from biomezoo.data.mediation_study import ALL_MEDIATORS
from biomezoo.inference.results import Explorer, Result, strongest_first
from biomezoo.plots.curves import band_grid
from biomezoo.plots.figure import readable
from biomezoo.plots.intervals import interval_plot
from biomezoo.plots.predictions import check_plot
from biomezoo.plots.traces import FitPlots

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from biomezoo.models.mediation.results import MediationFit

_UNITS = {"clr": "CLR", "proportion": "mean proportion", "log_abundance": "log abundance"}


class MediationPlots(FitPlots):
    """Each method passes further keywords, such as `fdr`, to its table."""

    fit: "MediationFit"

    def effects(
        self, effect: str | None = None, *, scale: str = "clr", top: int | None = 30, **table: Any
    ) -> "Figure":
        """Intervals for the `top` clearest taxa: a panel per effect, or "indirect" by mediator."""
        return effect_plot(self.fit.effects(scale, **table), effect, scale, top)

    def sensitivity(
        self, mediator: str | None = None, taxa: str | Sequence[str] | None = None, *, top: int = 6
    ) -> "Figure":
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

    def predictive_check(self, **table: Any) -> "Figure":
        """Each taxon's zeros, mean and sd, replicated against observed."""
        return check_plot(self.fit.predictive_check(**table))


def effect_plot(
    table: pd.DataFrame, effect: str | None = None, scale: str = "clr", top: int | None = 30
) -> "Figure":
    if effect is not None:
        require_known(effect, table["effect"].unique(), "an effect")
    wanted = table["mediator"] == ALL_MEDIATORS if effect is None else table["effect"] == effect
    shown = table[wanted & (table["scale"] == scale)]
    return interval_plot(
        shown.assign(panel=_panel_names(shown)),
        row=readable(shown, "taxon"),
        panel="panel",
        top=top,
        axis_label=f"Change in {_UNITS[scale]} from the control, with 95% interval",
    )


def mediation_results(fit: "MediationFit", fdr: float) -> list[Result]:
    effects = fit.effects(fdr=fdr)
    taxon, control = readable(effects, "taxon"), effects["control"].iloc[0]
    arm = ("treatment",) if effects["treatment"].nunique() > 1 else ()
    return [
        Result(
            "effects",
            "Effects of the treatment",
            f"Against the control, {control}. An indirect effect passes through the mediators, and "
            "the direct effect is the rest. They are causal only if nothing unmeasured moves both "
            "a mediator and a taxon, or the treatment and either. In CLR, 0.69 is a doubling "
            "relative to the geometric mean of all taxa.",
            effects,
            (*arm, "effect", "mediator", "scale", taxon),
            (
                effect_plot,
                partial(effect_plot, effect="indirect"),
                lambda _: fit.plot.sensitivity(),
            ),
        ),
        Result(
            "mediator_coefficients",
            "What moves the mediators",
            "In each mediator's own units. Only one that the treatment moves can carry its effect.",
            fit.mediator_coefficients(),
            ("term", "mediator"),
        ),
        Result(
            "coefficients",
            "What moves the taxa",
            "The change in CLR per unit of a term, with the others held fixed.",
            fit.coefficients(),
            ("term", taxon),
        ),
        Result(
            "taxon_parameters",
            "Variation in each taxon",
            "Standard deviations of log abundance at each level of the study.",
            fit.taxon_parameters(),
            ("parameter", taxon),
        ),
    ]


def taxon_explorer(fit: "MediationFit", effects: pd.DataFrame) -> Explorer:
    study, community = fit.model.study, fit.model.community
    counts = community.counts
    arms = study.treatment.astype(str)
    if study.is_follow_up is not None:
        arms = arms.where(study.is_follow_up, "baseline")
    clr = effects[effects["scale"] == "clr"]
    has_reads = counts.any(axis=1)
    return Explorer(
        clr.assign(name=_panel_names(clr)),
        pd.DataFrame(rough_clr(counts.to_numpy()), counts.index, counts.columns)[has_reads],
        counts[has_reads] == 0,
        arms[has_reads],
        community.gaussian[has_reads],
    )


def _panel_names(table: pd.DataFrame) -> pd.Series:
    names = table["effect"].where(
        table["mediator"] == ALL_MEDIATORS, "through " + table["mediator"]
    )
    return table["treatment"] + ": " + names if table["treatment"].nunique() > 1 else names
