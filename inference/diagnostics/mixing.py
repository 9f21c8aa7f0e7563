"""Rank-normalised split R-hat and bulk ESS (Vehtari et al. 2021), for many quantities at once.

These are ArviZ's estimators, vectorised because a table can have 50,000 rows. Many chains get
nested R-hat (Margossian et al. 2024), which compares their superchains, so that each can be short.
Arrays are shaped (quantity, chain, draw).
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Shaped
from scipy import fft
from scipy.special import ndtri

from biomezoo.inference.run.settings import superchains_of

_INDEX_BITS = np.int64(2**28 - 1)  # A float32 widened to float64 leaves these bits free.
_DIRECT_LAGS = 8


class Diagnostics(NamedTuple):
    r_hat: Float[np.ndarray, " quantity"]
    ess: Float[np.ndarray, " quantity"]


def diagnose(draws: Shaped[np.ndarray, "quantity chain draw"]) -> Diagnostics:
    """R-hat and bulk ESS; NaN for a quantity that is constant or not finite."""
    halves = split_chains(draws)
    if halves.dtype != np.float32:
        # Centred first, so that single precision still tells the draws apart.
        halves = (halves - halves[:, :1, :1].astype(float)).astype(np.float32)
    with np.errstate(all="ignore"):
        scores, ordered = _normal_scores(halves)
        middle = ordered.shape[1] // 2
        median = (ordered[:, middle - 1] + ordered[:, middle]) / 2
        folded, _ = _normal_scores(np.abs(halves - median.astype(np.float32)[:, None, None]))
        bulk = _Spread.of(scores)
        r_hat = np.fmax(bulk.r_hat(), _Spread.of(folded).r_hat())
        ess = _effective_size(scores, bulk)
        lowest, highest = ordered[:, 0], ordered[:, -1]
        usable = np.isfinite(lowest + highest) & (lowest < highest)
    return Diagnostics(np.where(usable, r_hat, np.nan), np.where(usable, ess, np.nan))


def monte_carlo_error(draws: Shaped[np.ndarray, "quantity chain draw"]) -> np.ndarray:
    """The standard error of each mean: the larger of the within- and between-chain estimates."""
    halves = split_chains(draws).astype(np.float32)
    spread = _Spread.of(halves)
    with np.errstate(all="ignore"):
        within = np.sqrt(spread.total / _effective_size(halves, spread))
    means = spread.means @ _pooling(halves.shape[1])
    return np.fmax(within, np.sqrt(means.var(axis=1, ddof=1) / means.shape[1]))


def split_chains(draws: np.ndarray) -> np.ndarray:
    quantities, chains, length = draws.shape
    if length % 2:
        draws = np.delete(draws, length // 2, axis=2)
    return draws.reshape(quantities, 2 * chains, length // 2)


class _Spread(NamedTuple):
    means: Float[np.ndarray, "quantity chain"]
    within: Float[np.ndarray, " quantity"]
    total: Float[np.ndarray, " quantity"]

    @classmethod
    def of(cls, values: np.ndarray) -> "_Spread":
        length = values.shape[2]
        means = values @ np.full(length, 1 / length, values.dtype)
        squares = np.vecdot(values, values).astype(float) / length
        biased = np.maximum(squares - means.astype(float) ** 2, 0).mean(axis=1)
        between = means.var(axis=1, ddof=1, dtype=float)
        return cls(means, biased * length / (length - 1), biased + between)

    def r_hat(self) -> np.ndarray:
        pooling = _pooling(self.means.shape[1])
        if len(pooling) == pooling.shape[1]:
            return np.sqrt(self.total / self.within)
        pooled, sizes = self.means @ pooling, np.count_nonzero(pooling, axis=0)
        among_subchains = (self.means**2 @ pooling - pooled**2) * sizes / (sizes - 1)
        within = self.within + among_subchains.mean(axis=1)
        return np.sqrt(1 + pooled.var(axis=1, ddof=1) / within)


@lru_cache(maxsize=4)
def _pooling(half_chains: int) -> np.ndarray:
    """Averages over each superchain's first halves, and over its second: a drift must show too."""
    groups = 2 * superchains_of(half_chains // 2)
    is_member = np.arange(half_chains)[:, None] % groups == np.arange(groups)
    return is_member / is_member.sum(axis=0)


@lru_cache(maxsize=4)
def _score_table(size: int) -> np.ndarray:
    """The normal score of ranks 1, 1.5, 2, ..., size (Blom's offset)."""
    return ndtri((np.arange(2, 2 * size + 1) / 2 - 3 / 8) / (size + 1 / 4)).astype(np.float32)


def _normal_scores(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each value's normal score within its quantity, and the sorted values."""
    quantities, size = len(values), values[0].size
    # Sorting values that carry their own index is several times faster than argsort.
    packed = values.reshape(quantities, size).astype(np.float64)
    bits = packed.view(np.int64)
    bits |= np.arange(packed.size).reshape(packed.shape)
    packed.sort(axis=1)
    positions = bits & _INDEX_BITS
    bits ^= positions

    table = _score_table(size)
    scores = np.empty(packed.size, np.float32)
    scores[positions] = table[::2]
    _average_ties(scores, packed, positions, table)
    return scores.reshape(values.shape), packed


def _average_ties(
    scores: np.ndarray, ordered: np.ndarray, positions: np.ndarray, table: np.ndarray
) -> None:
    size = ordered.shape[1]
    flat = ordered.ravel()
    tied = np.flatnonzero(flat[1:] == flat[:-1])
    tied = tied[tied % size != size - 1]
    if not len(tied):
        return
    starts_run = np.diff(tied, prepend=-2) > 1
    first = tied[starts_run]
    last = tied[np.roll(starts_run, -1)] + 1
    shared = table[first % size + last % size][np.cumsum(starts_run) - 1]
    scores[positions.ravel()[tied]] = scores[positions.ravel()[tied + 1]] = shared


def _effective_size(values: np.ndarray, spread: _Spread) -> np.ndarray:
    _, chains, length = values.shape
    centred = values - spread.means[..., None]
    # Most quantities forget their past within a few lags, and need no Fourier transform.
    lags = range(min(_DIRECT_LAGS, length))
    products = [np.vecdot(centred[..., lag:], centred[..., : length - lag]) for lag in lags]
    autocovariance = np.mean(products, axis=2).T / length
    time, settled = _autocorrelation_time(autocovariance, spread.within, spread.total, length)
    if not settled.all():
        slow = ~settled
        padded = fft.next_fast_len(2 * length, real=True)
        spectrum = fft.rfft(centred[slow], padded)
        power = (spectrum.real**2 + spectrum.imag**2).mean(axis=1)
        autocovariance = fft.irfft(power, padded)[:, :length] / length
        time[slow], _ = _autocorrelation_time(
            autocovariance, spread.within[slow], spread.total[slow], length
        )
    total = chains * length
    return total / np.maximum(time, 1 / np.log10(total))


def _autocorrelation_time(
    autocovariance: np.ndarray, within: np.ndarray, total: np.ndarray, length: int
) -> tuple[np.ndarray, np.ndarray]:
    """Geyer's initial monotone sequence, and whether it ended within the lags given."""
    correlation = 1 - (within[:, None] - autocovariance) / total[:, None]
    correlation[:, 0] = 1
    count = max(min(correlation.shape[1] // 2, (length - 1) // 2), 1)
    even = correlation[:, 0 : 2 * count : 2]
    pairs = even + correlation[:, 1 : 2 * count : 2]
    ended = ~(pairs > 0)
    last = np.where(ended.any(axis=1), ended.argmax(axis=1), count - 1)
    summed = np.where(np.arange(count) < last[:, None], np.minimum.accumulate(pairs, axis=1), 0)
    rows = np.arange(len(last))
    tail = np.where(pairs[rows, last] >= 0, even[rows, last], np.maximum(even[rows, last], 0))
    return 2 * summed.sum(axis=1) - 1 + tail, ended.any(axis=1)
