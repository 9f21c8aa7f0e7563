"""Questions for simulations from a user's own data: how many subjects, and how sure?"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from biomezoo.data.errors import InputError, choices
from biomezoo.data.options import TableLike
from biomezoo.inference.summary.results import Figure
from biomezoo.inference.summary.selection import DEFAULT_FDR, check_fdr
from biomezoo.models.mediation.figures import MediationFit
from biomezoo.plots.scores import score_plot
from biomezoo.sim.cell_store import FAILED
from biomezoo.sim.scores import clearance
from biomezoo.sim.studies import study
from biomezoo.sim.study_results import Study

_EFFECTS = ["direct", "indirect", "total"]
_RUNNING = "out", "executor", "workers", "progress"


@dataclass(frozen=True, repr=False)
class SampleSize:
    """The result of `sample_size`. Print it for the number of subjects that each effect needs.

    Attributes:
        study: The simulated trials' scores.
        target: The power that was asked for.

    Example:
        >>> counts = bz.sim.example("mediation").inputs["counts"]
        >>> answer = bz.sim.sample_size(counts, sizes=[24], simulations=2, workers=1)
        >>> subjects = answer.needed["direct"]
    """

    study: Study
    target: float

    @property
    def table(self) -> pd.DataFrame:
        """Power and the false sign rate of each effect, at each number of subjects."""
        wanted = "quantity in @_EFFECTS and metric in ['power', 'false_sign_rate']"
        summary = self.study.summary().query(wanted)
        return summary.drop(columns=["simulator", "model"]).reset_index(drop=True)

    @property
    def needed(self) -> dict[str, int | None]:
        """The subjects, in all arms together, that give the target power. None if no size did."""
        powers = self.table.query("metric == 'power'").sort_values("samples")
        return {str(k): _first_reaching(x, self.target) for k, x in powers.groupby("quantity")}

    def plot(self) -> Figure:
        """Plot power and the false sign rate against the number of subjects.

        Returns:
            A figure with a panel per effect, and the target power as a dotted line.

        Example:
            >>> counts = bz.sim.example("mediation").inputs["counts"]
            >>> answer = bz.sim.sample_size(counts, sizes=[24], simulations=2, workers=1)
            >>> figure = answer.plot()
        """
        table = self.table.rename(columns={"samples": "subjects"})
        lines = table.assign(line=table["metric"].str.replace("_", " "))
        figure = score_plot(lines, "subjects", "rate", "Dotted: the power wanted.")
        for axes in figure.axes:
            axes.axhline(self.target, color="black", linestyle=":", linewidth=0.8)
            axes.set_ylim(-0.03, 1.03)
        return figure

    def __repr__(self) -> str:
        lines = [f"Subjects needed to find {self.target:.0%} of the taxa that respond:"]
        sizes, by_size = self.table["samples"], self.table.set_index("samples")
        for effect, size in self.needed.items():
            power = by_size.query("metric == 'power' and quantity == @effect")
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
    model: Mapping[str, object] | None = None,
    seed: int = 0,
    **options: object,
) -> SampleSize:
    """Estimate from a pilot how many subjects a trial of mediation needs.

    With `metadata`, `treatment` and `mediators`, trials come from `graphical_zinq` and have the
    pilot's own largest effects. With counts alone they come from `tilting`.

    Args:
        counts: The pilot's counts, as a file or a table.
        power: The share of the responding taxa that the trial should find.
        sizes: The numbers of subjects to try, in all arms together.
        simulations: The number of trials of each size.
        fdr: The false discovery rate at which taxa are selected.
        model: Keywords of `LNMMediation`, such as {"factors": 2}.
        seed: The same seed gives the same result.
        options: The simulator's keywords, such as `effect`; and `study`'s `out`, `executor`,
            `workers` and `progress`.

    Returns:
        The power at each size, and the size that reaches `power`.

    Example:
        >>> counts = bz.sim.example("mediation").inputs["counts"]
        >>> answer = bz.sim.sample_size(counts, sizes=[24], simulations=2, workers=1)
    """
    if not 0 < power < 1:
        raise InputError(f"power is a share between 0 and 1, not {power}.")
    name = "graphical_zinq" if "treatment" in options else "tilting"
    simulator = {"name": name, "counts": counts, "grid": {"samples": sorted(set(sizes))}}
    trials = _run(simulator | options, model or {}, seed=seed, replicates=simulations, fdr=fdr)
    return SampleSize(trials, power)


def calibrated_effects(
    fit: MediationFit, false_sign_rate: float = 0.1, *, simulations: int = 20, **options: object
) -> pd.DataFrame:
    """Select a fit's effects in log abundance by a threshold that is learned from simulations.

    The same model is fitted to `graphical_zinq` trials of the same size, built from the fit's data.
    An effect's threshold is the least by which intervals had to clear zero there, to keep the mean
    false sign rate within the limit.

    Args:
        fit: A fit of `LNMMediation`.
        false_sign_rate: The limit on the share of selected effects that have the wrong sign or are
            truly zero.
        simulations: The number of trials.
        options: As for `sample_size`.

    Returns:
        The rows of `fit.effects` through all mediators, with `threshold`, `selected`,
        `simulated_false_sign_rate` and `simulated_power`.

    Example:
        >>> fit = bz.sim.example_fit("mediation")
        >>> effects = bz.sim.calibrated_effects(fit, simulations=2, workers=1)
    """
    check_fdr(false_sign_rate)
    model = fit.model
    if not isinstance(fit, MediationFit):
        advice = choices(model.name, ["mediation"])
        raise InputError(f"{model.name!r} is not a model that has such effects. {advice}")
    pilot = {"samples": len(model.dataset.first_rows), **model.dataset.as_keywords()}
    variant: dict[str, object] = {x: model.components[x] for x in ("factors", "zero_inflation")}
    if (place := model.components["reference"]) is not None:
        variant["reference"] = model.coords["taxon"][place]
    prior = model.prior._asdict() | (model.absences._asdict() if model.absences else {})
    simulator, fitted = {"name": "graphical_zinq", **pilot, **options}, {"prior": prior, **variant}
    trials = _run(simulator, fitted, seed=fit.settings.seed, replicates=simulations)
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


def _run(simulator: dict[str, Any], model: Mapping[str, object], **plan: object) -> Study:
    """A study of mediation. Those of the simulator's keywords that say how to run go to `study`."""
    running = {name: simulator.pop(name) for name in _RUNNING if name in simulator}
    steps = {"simulators": [simulator], "models": [{"name": "mediation", **model}]}
    result = study(plan | steps, **running)
    if (result.cells["status"] == FAILED).all():
        raise InputError(result.cells["reason"].iloc[0])
    return result


def _first_reaching(powers: pd.DataFrame, target: float) -> int | None:
    """Interpolated in the log of the size."""
    rising = np.maximum.accumulate(powers["mean"].to_numpy())
    if rising[-1] < target:
        return None
    near = slice(max((first := int(np.argmax(rising >= target))) - 1, 0), first + 1)
    log_sizes = np.log(powers["samples"].to_numpy()[near])
    return round(np.exp(np.interp(target, rising[near], log_sizes)))
