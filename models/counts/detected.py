"""Rough figures from the counts that have reads: for starts and scales, not for results."""

import numpy as np
from jax import Array
from jaxtyping import Float

_SWEEPS = 10
_BORROWED_COUNTS = 5
_SMALLEST_VARIANCE = 1e-2


def expected_log_counts[A: (Array, np.ndarray)](counts: Float[A, "taxon sample"]) -> A:
    """A taxon's mean plus a sample's level, fitted to the counts with reads."""
    xp = counts.__array_namespace__()
    logs, is_seen = xp.log(counts + 0.5), xp.astype(counts > 0, counts.dtype)

    def mean_of_seen(values: A, axis: int) -> A:
        seen = xp.maximum(is_seen.sum(axis=axis, keepdims=True), 1)
        return xp.sum(values * is_seen, axis=axis, keepdims=True) / seen

    means = mean_of_seen(logs, 1)
    for _ in range(_SWEEPS):
        levels = mean_of_seen(logs - means, 0)
        means = mean_of_seen(logs - levels, 1)
    return means + levels


def detected_variances(counts: Float[np.ndarray, "taxon sample"]) -> Float[np.ndarray, " taxon"]:
    """Each taxon's variance about those, drawn towards the typical one if it has few counts."""
    is_seen = counts > 0
    squares = np.sum((np.log(counts + 0.5) - expected_log_counts(counts)) ** 2 * is_seen, axis=1)
    freedom = np.maximum(is_seen.sum(axis=1) - 1, 0)
    typical = squares.sum() / max(freedom.sum(), 1) + _SMALLEST_VARIANCE
    return (squares + _BORROWED_COUNTS * typical) / (freedom + _BORROWED_COUNTS)
