"""The probability of whole samples of counts, with their log abundances integrated out."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import entr

from biomezoo.inference.compare.propagation import Propagation, Tilted, poisson_tilt
from biomezoo.inference.run.resources import require_memory
from biomezoo.inference.validation import HeldOut

_LEVEL_VARIANCE = 1e4  # Flat enough to turn Poisson counts into multinomial ones.
_SUBJECT_NODES = 15
_BATCH_VALUES = 2**22


class Chances(NamedTuple):
    """Of being present."""

    log_odds: Float[np.ndarray, "unit row taxon"]
    """For a subject with no effect of its own."""
    same_subject: Bool[np.ndarray, "unit row row"]
    subject_sd: float | np.ndarray = 0


class CountEvidence:
    """For units of equally many rows, under one prior after another."""

    def __init__(
        self,
        counts: Int[np.ndarray, "unit row taxon"],
        specimens: Int[np.ndarray, "unit row"] | None = None,
    ) -> None:
        """`specimens` numbers the rows that share their absences."""
        units, rows, taxa = counts.shape
        depths = counts.sum(axis=2)
        self._counts = counts.astype(float)
        self._chances: Chances | None = None
        self._constant = np.log(depths * np.sqrt(2 * np.pi * _LEVEL_VARIANCE)).sum(axis=1)
        self._level = np.kron(np.eye(rows), np.full((taxa, taxa), _LEVEL_VARIANCE))
        specimens = np.arange(rows)[None] if specimens is None else specimens
        self._is_same = same(specimens).astype(float)
        self._is_unseen = self._is_same @ self._counts == 0
        self._is_pooled = self._is_unseen & np.tril(self._is_same, -1).any(axis=2, keepdims=True)
        flat = self._counts.reshape(units, -1) + 0.5
        self._propagation = Propagation(self._tilt, np.log(flat), flat)

    def __call__(
        self,
        mean: Float[np.ndarray, "unit row taxon"],
        covariance: Float[np.ndarray, "unit flat flat"],
        chances: Chances | None = None,
    ) -> Float[np.ndarray, " unit"]:
        """`covariance` is of each unit's flattened rows."""
        self._chances = chances
        levels = np.mean(np.log(self._counts + 0.5) - mean, axis=2, keepdims=True)
        centred = (mean + levels).reshape(len(mean), -1)
        if chances is None or not self._is_pooled.any():
            covariance = covariance + self._level
            return self._constant + self._propagation.log_integrals(centred, covariance)
        pooling, offset = self._pooling
        centred = np.matvec(pooling, centred) + offset
        # The mean of exponentials exceeds the exponential of their mean.
        spread = np.matvec(pooling, np.diagonal(covariance, axis1=1, axis2=2))
        covariance = pooling @ covariance @ pooling.mT
        centred += (spread - np.diagonal(covariance, axis1=1, axis2=2)) / 2
        covariance += pooling @ self._level @ pooling.mT
        return self._constant + self._propagation.log_integrals(centred, covariance)

    @cached_property
    def _pooling(self) -> tuple[np.ndarray, np.ndarray]:
        """A linear map and an offset, which give a specimen's first count the log of all its rates.

        Replicates with no read of a taxon are absent together, which counts cannot settle apart.
        """
        units, rows, taxa = self._counts.shape
        shares = self._is_same * self._counts.sum(axis=2)[:, None]
        shares /= shares.sum(axis=2, keepdims=True)
        is_first = self._is_unseen & ~self._is_pooled
        weights = np.where(is_first[..., None], shares[:, :, None], np.eye(rows)[:, None])
        pooling = weights[..., None] * np.eye(taxa)[:, None]
        offset = is_first * entr(shares).sum(axis=2, keepdims=True)
        return pooling.reshape(units, rows * taxa, -1), offset.reshape(units, -1)

    def _tilt(self, mean: np.ndarray, variance: np.ndarray) -> Tilted:
        shape, chances = self._counts.shape, self._chances
        others = mean.reshape(shape), variance.reshape(shape)
        tilted = poisson_tilt(self._counts, *others)
        if chances is not None:
            if_present = self._is_same @ np.where(self._is_pooled, 0, tilted.log_mass)
            log_mass, present = self._with_absences(if_present, chances)
            present *= ~self._is_pooled
            shift = tilted.mean - others[0]
            tilted = Tilted(
                log_mass,
                others[0] + present * shift,
                present * tilted.variance + (1 - present) * (others[1] + present * shift**2),
            )
        return Tilted(*(x.reshape(mean.shape) for x in tilted))

    def _with_absences(
        self, if_present: np.ndarray, chances: Chances
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each count's share of its subject's log mass, and its chance of being present."""
        nodes, weights = hermegauss(_SUBJECT_NODES if chances.subject_sd else 1)
        log_odds = chances.log_odds + chances.subject_sd * nodes.reshape(-1, 1, 1, 1)
        there = if_present + log_odds
        either = np.where(self._is_unseen, np.logaddexp(there, 0), there)
        of_rows = (either - np.logaddexp(0, log_odds)) / self._is_same.sum(axis=2, keepdims=True)
        log_weights = np.log(weights / weights.sum())[:, None, None, None]
        of_subjects = chances.same_subject @ of_rows + log_weights
        log_mass = np.logaddexp.reduce(of_subjects, axis=0)
        present = np.exp(of_subjects - log_mass + there - either).sum(axis=0)
        return log_mass / chances.same_subject.sum(axis=2, keepdims=True), np.minimum(present, 1)


def by_batches(
    units: HeldOut,
    responses: int,
    draws: int,
    evaluate: Callable[[np.ndarray], Iterator[np.ndarray]],
) -> Float[np.ndarray, "draw unit"]:
    """From `evaluate(rows)`, which yields a draw at a time for units of one size."""
    sizes, results = np.array(list(map(len, units))), np.zeros((draws, len(units)))
    require_memory(
        64.0 * (sizes.max() * responses) ** 2,
        f"Predicting a subject's {sizes.max():,} samples together",
        "Merge rare taxa (min_prevalence).",
    )
    for size in np.unique(sizes[sizes > 0]):
        alike = np.flatnonzero(sizes == size)
        batches = -(-len(alike) * (size * responses) ** 2 // _BATCH_VALUES)
        for batch in np.array_split(alike, min(int(batches), len(alike))):
            results[:, batch] = list(evaluate(np.array([units[i] for i in batch])))
    return results


def row_covariance(
    alike: Float[np.ndarray, "unit row row"], covariance: Float[np.ndarray, "response response"]
) -> Float[np.ndarray, "unit flat flat"]:
    """Of flattened rows: `alike` times `covariance` between their responses."""
    units, rows, size = *alike.shape[:2], len(covariance)
    return (alike[:, :, None, :, None] * covariance[:, None]).reshape(units, rows * size, -1)


def same(values: Int[np.ndarray, "unit row"]) -> Bool[np.ndarray, "unit row row"]:
    """Do two rows have the same value?"""
    return values[:, :, None] == values[:, None]
