"""Posterior summaries of many quantities, a cache-sized block at a time."""

import math
from collections.abc import Callable, Mapping
from typing import Protocol

import numpy as np
import pandas as pd
from jaxtyping import Bool, Shaped

from biomezoo.inference.diagnostics.mixing import diagnose
from biomezoo.inference.run.resources import map_on_cores, one_blas_thread

INTERVAL = 0.025, 0.975
_VALUES_PER_TASK = 2**22
_VALUES_PER_BLOCK = 2**17

type ByQuantity = Shaped[np.ndarray, "quantity chain draw"]
type Delta = float | np.ndarray
"""The smallest effect of interest: for all rows, or for each."""


class Quantities(Protocol):
    """Draws shaped (quantity, chain, draw): an array, or something that makes them on demand."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, rows: slice, /) -> np.ndarray: ...


def by_quantity(draws: Shaped[np.ndarray, "chain draw ..."]) -> ByQuantity:
    """Lay draws out with one quantity in each row, for `labelled` and `Monitored`.

    Args:
        draws: An array whose first axes are chain and draw.

    Returns:
        The same numbers, shaped (quantity, chain, draw). The last axis of `draws` varies fastest
        along the quantities.

    Example:
        >>> from biomezoo import extend
        >>> extend.by_quantity(np.zeros((4, 100, 2, 3))).shape
        (6, 4, 100)
    """
    return np.moveaxis(draws.reshape(*draws.shape[:2], math.prod(draws.shape[2:])), 2, 0)


def is_mostly_included(draws: ByQuantity) -> Bool[np.ndarray, " quantity"]:
    """For quantities with a mass at zero. The others are judged by their indicators alone."""
    return 2 * np.count_nonzero(draws, axis=(1, 2)) > math.prod(draws.shape[1:])


def summarise(
    quantities: Quantities,
    delta: Delta | None = None,
    *,
    has_mass_at_zero: bool = False,
    diagnosed: bool = True,
) -> pd.DataFrame:
    """The summary columns, plus `delta` and `error_probability` if `delta` is given.

    A few picked draws say nothing reliable about mixing, and are not `diagnosed`.
    """

    def summarise_block(draws: np.ndarray, rows: slice) -> dict[str, np.ndarray]:
        ordered = np.sort(draws.reshape(len(draws), -1), axis=1)
        size = ordered.shape[1]
        mean = ordered.mean(axis=1)
        centred = ordered - mean[:, None]
        sd = np.sqrt(np.einsum("ij,ij->i", centred, centred, dtype=float) / (size - 1))
        lower, upper = (_quantile(ordered, level) for level in INTERVAL)
        columns = {"mean": mean, "sd": sd, "lower": lower, "upper": upper}
        columns["p_positive"] = _share(ordered > 0)
        if diagnosed:
            judged = is_mostly_included(draws) if has_mass_at_zero else slice(None)
            figures = np.full((2, len(draws)), np.nan)
            if len(draws[judged]):
                figures[:, judged] = diagnose(draws[judged])
            columns["r_hat"], columns["ess"] = figures
        if delta is not None:
            least = np.broadcast_to(delta, quantities.shape[:1])[rows].astype(ordered.dtype)
            limit = least[:, None]
            above, below = _share(ordered > limit), _share(ordered < -limit)
            columns |= {"delta": least, "error_probability": 1 - np.maximum(above, below)}
        return columns

    return in_blocks(summarise_block, quantities)


def labelled(
    keys: Mapping[str, object], quantities: Quantities, delta: Delta | None = None, **judging: bool
) -> pd.DataFrame:
    """Summarise the posterior of many quantities, in a table like the built-in models'.

    Args:
        keys: The first columns, which name the quantities.
        quantities: Draws shaped (quantity, chain, draw), as from `by_quantity`.
        delta: The smallest effect of interest, for all rows or for each. It adds
            `error_probability`: the chance that the effect is not beyond it on the likelier side.
        judging: `diagnosed=False` leaves out `r_hat` and `ess`. `has_mass_at_zero=True` leaves them
            blank for quantities that are zero in at least half the draws.

    Returns:
        A row for each quantity: the `keys`, `mean`, `sd`, and the 95% interval from `lower` to
        `upper`, `p_positive`, `r_hat` and `ess`.

    Example:
        >>> from biomezoo import extend
        >>> fit = bz.sim.example_fit("bnr")
        >>> draws = extend.by_quantity(fit.draws["edge_effects"])
        >>> list(extend.labelled({"edge": fit.model.coords["edge"]}, draws))
        ['edge', 'mean', 'sd', 'lower', 'upper', 'p_positive', 'r_hat', 'ess']
    """
    return pd.concat([pd.DataFrame(keys), summarise(quantities, delta, **judging)], axis=1)


def in_blocks(
    describe: Callable[[np.ndarray, slice], dict[str, np.ndarray]], quantities: Quantities
) -> pd.DataFrame:
    """Stack `describe(draws, rows)` over all rows, on all cores."""
    count, chains, length = quantities.shape
    per_task = max(_VALUES_PER_TASK // (chains * length), 1)
    per_block = max(_VALUES_PER_BLOCK // (chains * length), 1)
    if not count:  # One stand-in row gives the empty table its columns.
        return in_blocks(describe, np.zeros((1, chains, length)))[:0]

    def run_task(first: int) -> list[dict[str, np.ndarray]]:
        draws = quantities[first : first + per_task]
        blocks = {i: draws[i : i + per_block] for i in range(0, len(draws), per_block)}
        return [
            describe(np.ascontiguousarray(block), slice(first + i, first + i + len(block)))
            for i, block in blocks.items()
        ]

    with one_blas_thread():
        parts = [x for task in map_on_cores(run_task, range(0, count, per_task)) for x in task]
    # Adding zero turns -0 into 0.
    columns = {k: np.concatenate([x[k] for x in parts], dtype=float) + 0.0 for k in parts[0]}
    return pd.DataFrame(columns)


def _share(holds: np.ndarray) -> np.ndarray:
    return holds.sum(axis=1, dtype=np.int32) / holds.shape[1]


def _quantile(ordered: np.ndarray, level: float) -> np.ndarray:
    below, weight = divmod(level * (ordered.shape[1] - 1), 1)
    return (1 - weight) * ordered[:, int(below)] + weight * ordered[:, int(below) + 1]
