"""The probability of whole samples of counts, with their log abundances integrated out."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.special import expit

from biomezoo.inference.propagation import Propagation, Tilted, poisson_tilt
from biomezoo.inference.resources import require_memory
from biomezoo.inference.validation import HeldOut

_LEVEL_VARIANCE = 1e4  # Flat enough to turn Poisson counts into multinomial ones.
_BATCH_VALUES = 2**22


class CountEvidence:
    """For units of equally many rows, shaped (unit, row, taxon), under one prior after another."""

    def __init__(self, counts: np.ndarray, specimens: np.ndarray | None = None) -> None:
        """`specimens` numbers the rows that share their absences."""
        units, rows, taxa = counts.shape
        depths = counts.sum(axis=2)
        self._counts = counts.astype(float)
        self._absence_logits: np.ndarray | None = None
        self._constant = np.log(depths * np.sqrt(2 * np.pi * _LEVEL_VARIANCE)).sum(axis=1)
        self._level = np.kron(np.eye(rows), np.full((taxa, taxa), _LEVEL_VARIANCE))
        if specimens is not None:
            self._is_same = (specimens[:, :, None] == specimens[:, None]).astype(float)
            self._is_unseen = self._is_same @ self._counts == 0
        flat = self._counts.reshape(units, -1) + 0.5
        self._propagation = Propagation(self._tilt, np.log(flat), flat)

    def __call__(
        self, mean: np.ndarray, covariance: np.ndarray, absence_logits: np.ndarray | None = None
    ) -> np.ndarray:
        """`mean` is shaped like the counts, and `covariance` is of each unit's flattened rows."""
        self._absence_logits = absence_logits
        levels = np.mean(np.log(self._counts + 0.5) - mean, axis=2, keepdims=True)
        centred = (mean + levels).reshape(len(mean), -1)
        return self._constant + self._propagation.log_integrals(centred, covariance + self._level)

    def _tilt(self, mean: np.ndarray, variance: np.ndarray) -> Tilted:
        shape, logits = self._counts.shape, self._absence_logits
        others = mean.reshape(shape), variance.reshape(shape)
        tilted = poisson_tilt(self._counts, *others)
        if logits is not None:
            together = self._is_same @ tilted.log_mass
            present = np.where(self._is_unseen, expit(together - logits), 1)
            either = np.where(self._is_unseen, np.logaddexp(together, logits), together)
            shift = tilted.mean - others[0]
            tilted = Tilted(
                (either - np.logaddexp(0, logits)) / self._is_same.sum(axis=2, keepdims=True),
                others[0] + present * shift,
                present * tilted.variance + (1 - present) * (others[1] + present * shift**2),
            )
        return Tilted(*(x.reshape(mean.shape) for x in tilted))


def by_batches(
    units: HeldOut,
    responses: int,
    draws: int,
    evaluate: Callable[[np.ndarray], Iterator[np.ndarray]],
) -> np.ndarray:
    """Draws × units, from `evaluate(rows)`, which yields a draw at a time for units of one size."""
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


def row_covariance(alike: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """Of flattened rows: `alike` (unit, row, row) times `covariance` between their responses."""
    units, rows, size = *alike.shape[:2], len(covariance)
    return (alike[:, :, None, :, None] * covariance[:, None]).reshape(units, rows * size, -1)


def same(values: np.ndarray) -> np.ndarray:
    """(unit, row, row): do two rows have the same value?"""
    return values[:, :, None] == values[:, None]
