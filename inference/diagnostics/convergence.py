"""The rule that decides whether a fit has converged."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from biomezoo.inference.diagnostics.mixing import diagnose, monte_carlo_error
from biomezoo.inference.summary.posterior import ByQuantity, in_blocks, is_mostly_included

WORST_R_HAT, WORST_ESS = 1.05, 100
GOOD_R_HAT, GOOD_ESS = 1.01, 400
WORST_PROBABILITY_ERROR, GOOD_PROBABILITY_ERROR = 0.1, 0.025
GOOD_SHARE = 0.95
_UNDECIDED = 0.05, 0.95


class ConvergenceWarning(UserWarning):
    """A fit has not converged, so its numbers cannot be trusted yet.

    Example:
        >>> import warnings
        >>> with warnings.catch_warnings(action="error", category=bz.ConvergenceWarning):
        ...     fit = bz.sim.example_fit("bnr")  # Raises it, if the fit does not converge.
    """


@dataclass(frozen=True)
class Monitored:
    """Identified quantities whose mixing decides convergence.

    Args:
        names: One for each quantity.
        draws: Shaped (quantity, chain, draw), as from `by_quantity`.
        is_indicator: The draws are 0 or 1, or conditional probabilities of being 1. They are judged
            by the Monte Carlo error of their mean.
        has_mass_at_zero: Exact zeros mean "left out". R-hat and effective sample size then apply
            only to quantities for which that is the exception.

    Example:
        >>> from biomezoo import extend
        >>> fit = bz.sim.example_fit("bnr")
        >>> group = extend.Monitored(["noise_sd"], extend.by_quantity(fit.draws["noise_sd"]))
    """

    names: Sequence[str] | np.ndarray
    draws: ByQuantity
    is_indicator: bool = False
    has_mass_at_zero: bool = False


@dataclass(frozen=True)
class Convergence:
    problems: tuple[str, ...]
    """Each way in which the rule is not met."""
    quantities: int
    max_r_hat: float
    min_ess: float
    median_ess: float
    good_share: float
    """The share of continuous quantities that meet the stricter limits."""
    max_probability_error: float

    @property
    def converged(self) -> bool:
        return not self.problems

    @property
    def figures(self) -> str:
        return f"largest R-hat {self.max_r_hat:.3f}, smallest ESS {self.min_ess:.0f}"

    def __str__(self) -> str:
        if self.converged:
            return f"Converged ({self.figures})."
        return f"NOT CONVERGED: {'; '.join(self.problems)}."


def spread(available: int, wanted: int) -> np.ndarray:
    """Evenly spaced places, for monitoring a subset."""
    return np.linspace(0, available - 1, min(available, wanted)).round().astype(int)


def diagnostic_table(groups: Iterable[Monitored]) -> pd.DataFrame:
    """One row per judged quantity: `r_hat` and `ess`, or `probability` and its `error`."""
    columns = ["r_hat", "ess", "probability", "error"]
    tables = []
    for group in groups:
        names, draws = np.asarray(group.names, object), group.draws
        if group.has_mass_at_zero:
            included = is_mostly_included(draws)
            names, draws = names[included], draws[included]
        if len(names):
            judge = _judge_indicators if group.is_indicator else _judge_continuous
            tables.append(in_blocks(judge, draws).set_axis(names).reindex(columns=columns))
    return pd.concat(tables).rename_axis("quantity")


def assess(groups: Iterable[Monitored]) -> Convergence:
    table = diagnostic_table(groups)
    is_indicator = table["probability"].notna()
    continuous, indicators = table[~is_indicator], table[is_indicator]
    good = (continuous["r_hat"] <= GOOD_R_HAT) & (continuous["ess"] >= GOOD_ESS)
    return Convergence(
        problems=(*_continuous_problems(continuous, good), *_indicator_problems(indicators)),
        quantities=len(table),
        max_r_hat=float(continuous["r_hat"].max()),
        min_ess=float(continuous["ess"].min()),
        median_ess=float(continuous["ess"].dropna().median()),
        good_share=float(good.mean()),
        max_probability_error=float(indicators["error"].max()),
    )


def _judge_continuous(draws: np.ndarray, _: slice) -> dict[str, np.ndarray]:
    return diagnose(draws)._asdict()


def _judge_indicators(draws: np.ndarray, _: slice) -> dict[str, np.ndarray]:
    return {"probability": draws.mean(axis=(1, 2)), "error": monte_carlo_error(draws)}


def _continuous_problems(table: pd.DataFrame, good: pd.Series) -> Iterable[str]:
    r_hat, ess = table["r_hat"], table["ess"]
    if r_hat.isna().any():
        yield f"{r_hat.isna().idxmax()} never moves or is not finite"
    if r_hat.max() > WORST_R_HAT:
        yield f"R-hat is {r_hat.max():.3f} for {r_hat.idxmax()} (limit {WORST_R_HAT})"
    if ess.min() < WORST_ESS:
        yield f"ESS is {ess.min():.0f} for {ess.idxmin()} (at least {WORST_ESS} needed)"
    if good.mean() < GOOD_SHARE:
        yield (
            f"{good.mean():.1%} of quantities have R-hat at most {GOOD_R_HAT} and ESS at least "
            f"{GOOD_ESS} ({GOOD_SHARE:.0%} needed)"
        )


def _indicator_problems(table: pd.DataFrame) -> Iterable[str]:
    error = table["error"]
    if error.max() > WORST_PROBABILITY_ERROR:
        yield (
            f"the probability of {error.idxmax()} has Monte Carlo error {error.max():.2f} "
            f"(limit {WORST_PROBABILITY_ERROR})"
        )
    precise = error[table["probability"].between(*_UNDECIDED)] <= GOOD_PROBABILITY_ERROR
    if precise.mean() < GOOD_SHARE:
        yield (
            f"{precise.mean():.1%} of undecided probabilities have Monte Carlo error at most "
            f"{GOOD_PROBABILITY_ERROR} ({GOOD_SHARE:.0%} needed)"
        )
