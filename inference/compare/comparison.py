"""Which model predicts new samples best? Expected log predictive density (ELPD)."""

import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from biomezoo.data.errors import InputError, require_known
from biomezoo.inference.compare.folds import (
    common_units,
    deal_folds,
    require_same_observations,
    rows_in,
)
from biomezoo.inference.diagnostics.convergence import ConvergenceWarning
from biomezoo.inference.fit import Fit
from biomezoo.inference.model import Model
from biomezoo.inference.run.progress import ShowProgress, progress_bar
from biomezoo.inference.run.resources import one_blas_thread
from biomezoo.inference.run.settings import FEWEST_DRAWS
from biomezoo.inference.sampled import UNCONVERGED
from biomezoo.inference.validation import Validation

type _Validation = Validation[Model[Fit[Model]], Fit[Model]]
type Candidate = Fit[Model] | Sequence[Fit[Model]]
"""Several fits of separate samples count as one model of them all."""

METHODS = "auto", "psis", "kfold"
NEGLIGIBLE = 4
_PROBED_PER_FOLD = 3


@dataclass(frozen=True, repr=False)
class Comparison:
    """How well each of several models predicts held-out samples, as `compare` returns it.

    The measure is the expected log predictive density (ELPD), and higher is better. Read `table`
    and `choice` first.

    Attributes:
        pointwise: A row for each `model` and held-out `unit`: its `elpd`, and its `pareto_k` or the
            `fold` of its refit.
        method: "psis", or the number of folds, as in "10-fold".
        reason: How the densities were found and why, in a sentence.
        warnings: What is wrong with a model's figures, by its name, if anything is.
        fitted: Each model's log predictive density for the data that it was fitted to.

    Example:
        >>> inputs = bz.sim.example("bnr").inputs
        >>> sparse = bz.BNR(**inputs, prior={"active_share": [1, 20]}).fit(progress=False)
        >>> fits = {"default": bz.sim.example_fit("bnr"), "sparse": sparse}
        >>> comparison = bz.compare(fits, method="psis", progress=False)
        >>> comparison.pointwise.shape[0]
        60
    """

    pointwise: pd.DataFrame
    method: str
    reason: str
    warnings: dict[str, str]
    fitted: dict[str, float]

    @property
    def choice(self) -> str:
        """The simplest model that predicts about as well as the best: the one-standard-error rule.

        A difference under 4 counts as none, since so small a one has an unreliable standard error.
        Simplest means the fewest effective parameters.
        """
        table = self.table
        close = table[-table["difference"] < table["difference_se"].clip(lower=NEGLIGIBLE)]
        return str(close.loc[close["parameters"].idxmin(), "model"])

    @cached_property
    def table(self) -> pd.DataFrame:
        """The best model first. `difference` is from it, and its standard error is paired.

        `parameters` is the effective number: how much better a model predicts the data that it saw.
        """
        elpd = self.pointwise.pivot(index="unit", columns="model", values="elpd")
        elpd = elpd[elpd.sum().sort_values(ascending=False).index]
        gaps, units = elpd.sub(elpd.iloc[:, 0], axis=0), len(elpd)
        columns = {
            "elpd": elpd.sum(),
            "se": elpd.std() * units**0.5,
            "difference": gaps.sum(),
            "difference_se": gaps.std() * units**0.5,
            "parameters": pd.Series(self.fitted) - elpd.sum(),
            "method": self.method,
            "units": units,
        }
        columns |= {"warning": pd.Series(self.warnings)} if self.warnings else {}
        return pd.DataFrame(columns, elpd.columns).fillna({"warning": ""}).reset_index()

    def __repr__(self) -> str:
        table = self.table.drop(columns=["method", "units"])
        verdict = f"Choice: {self.choice}, the simplest that predicts about as well as the best."
        return "\n".join([table.to_string(index=False, float_format="%.1f"), self.reason, verdict])


@dataclass
class _Contender:
    name: str
    fits: list[Fit[Model]]
    is_converged: bool = True
    in_sample: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    """By each unit's first id, as far as PSIS has found them."""

    @cached_property
    def validations(self) -> list[_Validation]:
        return [fit.model.validation() for fit in self.fits]

    def fitted(self, units: list[pd.Index], draws: int) -> float:
        """The log predictive density of all units, from the fit that has seen them."""
        unknown = [ids for ids in units if ids[0] not in self.in_sample]
        for fit, validation in zip(self.fits, self.validations, strict=True):
            self._densities(fit, validation, unknown, draws)
        return sum(self.in_sample.values())

    def _densities(
        self, fit: Fit[Model], validation: _Validation, units: list[pd.Index], draws: int
    ) -> tuple[list[int], np.ndarray]:
        """The units of which a fit has rows, and their log densities by draw."""
        own, rows = rows_in(validation, units)
        if not own:
            return own, np.zeros((0, 0))
        densities = validation.log_predictive(fit, rows, draws).T
        for place, mean in zip(own, logsumexp(densities, 1, 1 / densities.shape[1]), strict=True):
            self.in_sample[units[place][0]] += mean
        return own, densities

    def warning(self, failed: int) -> str:
        applies = {UNCONVERGED: not self.is_converged, f"PSIS failed for {failed} units": failed}
        return ", ".join(words for words in applies if applies[words])

    def reweighted(self, units: list[pd.Index], draws: int) -> tuple[np.ndarray, np.ndarray, float]:
        """Each unit's ELPD and Pareto k, and the largest k that these draws can be trusted with."""
        from arviz_stats.base import array_stats

        elpd, shapes, fewest = np.zeros(len(units)), np.full(len(units), -np.inf), np.inf
        for fit, validation in zip(self.fits, self.validations, strict=True):
            own, densities = self._densities(fit, validation, units, draws)
            if own:
                varies = np.flatnonzero(np.ptp(densities, axis=1) > 0)
                weights = np.zeros(densities.shape)
                weights[varies], found = array_stats.psislw(densities[varies], axis=-1)
                elpd[own] += logsumexp(weights + densities, axis=1) - logsumexp(weights, axis=1)
                places, fewest = np.array(own)[varies], min(fewest, densities.shape[1])
                shapes[places] = np.maximum(shapes[places], np.nan_to_num(found, nan=np.inf))
        return elpd, shapes, min(1 - 1 / np.log10(fewest), 0.7)

    def refitted(self, units: list[pd.Index], draws: int) -> np.ndarray:
        """Each unit's ELPD from a fit without any of them."""
        elpd = np.zeros(len(units))
        for fit, validation in zip(self.fits, self.validations, strict=True):
            own, rows = rows_in(validation, units)
            if own:
                is_held = np.isin(np.arange(len(validation.observed)), np.concatenate(rows))
                with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                    refit = validation.without(is_held).fit(**vars(fit.settings), progress=False)
                if refit.run.interrupted:
                    raise KeyboardInterrupt
                self.is_converged &= refit.converged
                densities = validation.log_predictive(refit, rows, draws)
                elpd[own] += logsumexp(densities, axis=0) - np.log(len(densities))
        return elpd


def compare(
    fits: Mapping[str, Candidate] | Sequence[Fit[Model]],
    *,
    method: str = "auto",
    folds: int = 10,
    draws: int = 400,
    seed: int = 0,
    progress: bool = True,
) -> Comparison:
    """Compare fits of the same observations by how well they predict held-out samples.

    Whole subjects are held out if any fit has a group, and their latents are integrated out.

    Args:
        fits: By name. A list of fits of separate samples, such as one graph per environment, is
            one candidate.
        method: "auto" reweights the draws (PSIS) and refits for the few units where that fails;
            if more than `folds` fail, every model is refitted on the same folds. "psis" and
            "kfold" do only that.
        folds: The number of folds, and the most units that "auto" refits one at a time.
        draws: Posterior draws to average over.
        seed: For dealing the folds.
        progress: Show a progress bar in terminals and notebooks.

    Returns:
        The comparison. Its `table` has a row for each model, with its expected log predictive
        density (`elpd`) and its `difference` from the best. Its `choice` names a model.

    Example:
        >>> inputs = bz.sim.example("bnr").inputs
        >>> sparse = bz.BNR(**inputs, prior={"active_share": [1, 20]}).fit(progress=False)
        >>> fits = {"default": bz.sim.example_fit("bnr"), "sparse": sparse}
        >>> comparison = bz.compare(fits, method="psis", progress=False)
        >>> list(comparison.table)[:5]
        ['model', 'elpd', 'se', 'difference', 'difference_se']
    """
    require_known(method, METHODS, "a method of comparison")
    if not (isinstance(folds, Integral) and folds >= 2 and draws >= 4 * FEWEST_DRAWS):
        raise InputError(f"A comparison needs at least 2 folds and {4 * FEWEST_DRAWS} draws.")
    contenders = _contenders(fits)
    require_same_observations({x.name: x.validations for x in contenders})
    validations = [validation for x in contenders for validation in x.validations]
    names, units = common_units(validations)
    what = "sample" if max(map(len, units)) == 1 else "subject or set of replicates"
    with one_blas_thread(), progress_bar(progress) as show_progress:
        why, tables = "K-fold was asked for", None
        if not all(validation.allows_reweighting for validation in validations):
            why = "PSIS does not apply to this model"
            if method == "psis":
                raise InputError(f"{why}, part of which is plugged in. Use method='kfold'.")
        elif method != "kfold":
            why = f"PSIS failed for more than {folds} units"
            most_refits = folds if method == "auto" else None
            tables = _by_psis(contenders, units, draws, most_refits, show_progress)
        if tables is None:
            dealt = deal_folds(units, validations, min(folds, len(units)), seed)
            tables = [_by_refits(x, units, dealt, draws, show_progress) for x in contenders]
            label = f"{dealt.max() + 1}-fold"
            reason = f"By {label} refits, holding out each {what} once, because {why}."
        else:
            label, refits = "psis", sum(table["fold"].count() for table in tables)
            reason = f"By PSIS, leaving out one {what} at a time"
            reason += f", with {refits} exact refits where it failed." if refits else "."
        fitted = {x.name: x.fitted(units, draws) for x in contenders}
    named = {x.name: table.set_axis(names) for x, table in zip(contenders, tables, strict=True)}
    notes = {x.name: x.warning(named[x.name].pop("failed").sum()) for x in contenders}
    pointwise = pd.concat(named, names=["model", "unit"]).reset_index()
    return Comparison(pointwise, label, reason, {k: x for k, x in notes.items() if x}, fitted)


def _contenders(fits: Mapping[str, Candidate] | Sequence[Fit[Model]]) -> list[_Contender]:
    if isinstance(fits, Fit) or len(fits) < 2:
        raise InputError("Give at least two fits to compare, as {name: fit}.")
    named = fits if isinstance(fits, Mapping) else {f"model {i + 1}": x for i, x in enumerate(fits)}
    contenders = []
    for name, given in named.items():
        parts = list(given) if isinstance(given, Sequence) else [given]
        if not (parts and all(isinstance(fit, Fit) for fit in parts)):
            raise InputError(f"{name!r} is not a fit. Call fit() on a model, or load a saved one.")
        if any(fit.settings.method != "exact" for fit in parts):
            raise InputError(f"{name!r} is approximate. Compare fits made by the exact method.")
        contenders.append(_Contender(str(name), parts, all(fit.converged for fit in parts)))
    return contenders


def _by_psis(
    contenders: list[_Contender],
    units: list[pd.Index],
    draws: int,
    most_refits: int | None,
    show_progress: ShowProgress,
) -> list[pd.DataFrame] | None:
    """None if it fails too often. A first few units usually show that."""
    tables = []
    for done, contender in enumerate(contenders):
        show_progress(f"reweighting {contender.name}", done / len(contenders))
        probed, table = _PROBED_PER_FOLD * (most_refits or len(units)), pd.DataFrame()
        for part in filter(None, (units[:probed], units[probed:])):
            elpd, shapes, limit = contender.reweighted(part, draws)
            found = pd.DataFrame({"elpd": elpd, "pareto_k": shapes, "failed": shapes > limit})
            table = pd.concat([table, found], ignore_index=True)
            if most_refits is not None and table["failed"].sum() > most_refits:
                return None
        tables.append(table.assign(fold=np.nan))
    for contender, table in zip(contenders, tables, strict=True) if most_refits else ():
        for fold, place in enumerate(failed := np.flatnonzero(table["failed"])):
            show_progress(f"refitting {contender.name}", fold / len(failed))
            table.loc[place, "elpd"] = contender.refitted([units[place]], draws)[0]
            table.loc[place, "fold"], table.loc[place, "failed"] = fold, False
    return tables


def _by_refits(
    contender: _Contender,
    units: list[pd.Index],
    dealt: np.ndarray,
    draws: int,
    show_progress: ShowProgress,
) -> pd.DataFrame:
    elpd = np.zeros(len(units))
    for fold in range(folds := dealt.max() + 1):
        show_progress(f"refitting {contender.name}, fold {fold + 1} of {folds}", fold / folds)
        held = np.flatnonzero(dealt == fold)
        elpd[held] = contender.refitted([units[i] for i in held], draws)
    return pd.DataFrame({"elpd": elpd, "pareto_k": np.nan, "fold": dealt, "failed": False})
