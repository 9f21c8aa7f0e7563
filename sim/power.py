"""Questions for simulations from a user's own data: how many subjects, and how sure?"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from biomezoo.data.errors import InputError, require_known
from biomezoo.data.options import TableLike
from biomezoo.inference.summary.results import Figure
from biomezoo.inference.summary.selection import DEFAULT_FDR, check_fdr
from biomezoo.plots.scores import score_plot
from biomezoo.sim.cell_store import FAILED
from biomezoo.sim.scores import clearance
from biomezoo.sim.studies import study
from biomezoo.sim.study_results import Study

if TYPE_CHECKING:
    from biomezoo.models.mediation.tables import MediationFit

_EFFECTS = ["direct", "indirect", "total"]
_RUNNING = "out", "executor", "workers", "progress"


@dataclass(frozen=True, repr=False)
class SampleSize:
    study: Study
    target: float

    @property
    def table(self) -> pd.DataFrame:
        """Power and the false sign rate of each effect, at each number of subjects."""
        summary = self.study.summary().query(
            "quantity in @_EFFECTS and metric in ['power', 'false_sign_rate']"
        )
        return summary.drop(columns=["simulator", "model"]).reset_index(drop=True)

    @property
    def needed(self) -> dict[str, int | None]:
        """The subjects, in all arms together, that give the target power. None if no size did."""
        powers = self.table.query("metric == 'power'").sort_values("samples")
        return {
            str(effect): _first_reaching(part, self.target)
            for effect, part in powers.groupby("quantity")
        }

    def plot(self) -> Figure:
        table = self.table.rename(columns={"samples": "subjects"})
        lines = table.assign(line=table["metric"].str.replace("_", " "))
        figure = score_plot(lines, "subjects", "rate", "Dotted: the power wanted.")
        for axes in figure.axes:
            axes.axhline(self.target, color="black", linestyle=":", linewidth=0.8)
            axes.set_ylim(-0.03, 1.03)
        return figure

    def __repr__(self) -> str:
        lines = [f"Subjects needed to find {self.target:.0%} of the taxa that respond:"]
        sizes = self.table["samples"]
        for effect, size in self.needed.items():
            power = self.table.query("metric == 'power' and quantity == @effect").set_index(
                "samples"
            )
            last = f"more than {sizes.max()}, which find {power.at[sizes.max(), 'mean']:.0%}"
            answer = f"{size} or fewer" if size == sizes.min() else f"about {size}"
            lines.append(f"  {effect}: {answer if size else last}")
        return "\n".join([*lines, repr(self.study)])


def sample_size(
    counts: TableLike,
    *,
    power: float = 0.8,
    sizes: Sequence[int] = (25, 50, 100, 200, 400),
    simulations: int = 10,
    fdr: float = DEFAULT_FDR,
    model: Mapping[str, Any] | None = None,
    seed: int = 0,
    **options: Any,
) -> SampleSize:
    """How many subjects does a trial need? From a pilot table.

    With `metadata`, `treatment` and `mediators`, trials come from graphical ZINQ and have the
    pilot's own largest effects. With counts alone they come from `tilting`.

    Args:
        simulations: Trials for each of `sizes`.
        model: Keywords of `LNMMediation`, such as {"factors": 2}.
        options: The simulator's, such as `effect`; and `study`'s `out`, `executor` and `workers`.
    """
    if not 0 < power < 1:
        raise InputError(f"power is a share between 0 and 1, not {power}.")
    running = {name: options.pop(name) for name in _RUNNING if name in options}
    simulator: dict[str, Any] = {"name": "graphical_zinq" if "treatment" in options else "tilting"}
    simulator |= {"counts": counts, "grid": {"samples": sorted(set(sizes))}, **options}
    plan = {"seed": seed, "replicates": simulations, "fdr": fdr, "simulators": [simulator]}
    return SampleSize(
        _run(plan | {"models": [{"name": "mediation", **(model or {})}]}, running), power
    )


def calibrated_effects(
    fit: "MediationFit", false_sign_rate: float = 0.1, *, simulations: int = 20, **options: Any
) -> pd.DataFrame:
    """A fit's effects in log abundance, selected by a threshold learned from simulations.

    The same model is fitted to graphical ZINQ trials of this size, built from the fit's data. An
    effect's `threshold` is the least by which intervals had to clear zero there, to keep the mean
    false sign rate within `false_sign_rate`. `options` are as for `sample_size`.
    """
    check_fdr(false_sign_rate)
    require_known(fit.model.name, ["mediation"], "a model that has such effects")
    model, running = fit.model, {name: options.pop(name) for name in _RUNNING if name in options}
    simulator = {
        "name": "graphical_zinq",
        "samples": len(model.dataset.first_rows),
        **model.dataset.as_keywords(),
    }
    variant = {name: model.components[name] for name in ("factors", "zero_inflation")}
    if (place := model.components["reference"]) is not None:
        variant["reference"] = model.coords["taxon"][place]
    prior = model.prior._asdict() | (model.absences._asdict() if model.absences else {})
    plan = {
        "seed": fit.settings.seed,
        "replicates": simulations,
        "simulators": [simulator | options],
        "models": [{"name": "mediation", "prior": prior, **variant}],
    }
    trials = _run(plan, running)
    curves = trials.summary(curves=True).dropna(subset="threshold")
    curves = curves.pivot_table("mean", ["quantity", "threshold"], "metric")
    chosen = []
    for effect in _EFFECTS:
        curve = curves.loc[effect].reindex(columns=["false_sign_rate", "power"])
        holds = curve["false_sign_rate"][::-1].cummax()[::-1] <= false_sign_rate
        threshold = holds.idxmax() if holds.any() else np.inf
        simulated = curve.reindex([threshold]).iloc[0].add_prefix("simulated_")
        chosen.append({"effect": effect, "threshold": threshold, **simulated})
    table = fit.effects("abundance").query("mediator == 'all'").merge(pd.DataFrame(chosen))
    return table.assign(selected=clearance(table) > table["threshold"], simulations=repr(trials))


def _run(plan: dict[str, Any], running: dict[str, Any]) -> Study:
    result = study(plan, **running)
    if (result.cells["status"] == FAILED).all():
        raise InputError(result.cells["reason"].iloc[0])
    return result


def _first_reaching(powers: pd.DataFrame, target: float) -> int | None:
    """Interpolated in the log of the size."""
    rising = np.maximum.accumulate(powers["mean"].to_numpy())
    if rising[-1] < target:
        return None
    near = slice(max((first := int(np.argmax(rising >= target))) - 1, 0), first + 1)
    return round(
        np.exp(np.interp(target, rising[near], np.log(powers["samples"].to_numpy()[near])))
    )
