"""Logistic and quantile regressions of many responses on one design, all at once.

The design's first column is the intercept, and the others are standardised. A light ridge keeps
the slopes finite for a taxon that was seen fewer times than there are terms.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

LEVELS = np.r_[0.01, np.arange(1, 20) / 20, 0.99]
_RIDGE = 1.0
_NEWTON_STEPS = 25
_SMOOTHING = np.geomspace(0.03, 1e-3, 60)  # Of |residual|, in the response's sds.


class Quantiles(NamedTuple):
    coefficients: np.ndarray
    """Responses × levels × terms."""

    @classmethod
    def fit(
        cls, design: np.ndarray, responses: np.ndarray, is_used: np.ndarray, ridge: float = _RIDGE
    ) -> "Quantiles":
        """Minimise the check loss by Hunter and Lange's majorisation.

        optax's L-BFGS is as fast once compiled, but each number of rows costs it a compilation of
        five times the whole job (`benchmarks/libraries.py`), and each taxon has its own.
        """
        terms, fits = design.shape[1], []
        for response, used in zip(responses.T, is_used.T, strict=True):
            coefficients = np.zeros((len(LEVELS), terms))
            if used.any():
                rows, values = design[used], response[used]
                unit, pairs = values.std() or 1, _pairs(rows)
                coefficients += np.linalg.solve(
                    rows.T @ rows + _penalty(terms, ridge), rows.T @ values
                )
                coefficients[:, 0] += np.quantile(values - rows @ coefficients[0], LEVELS)
                tilt = np.outer(2 * LEVELS - 1, rows.sum(axis=0))
                for smoothing in unit * _SMOOTHING:
                    weights = 1 / (smoothing + np.abs(values - coefficients @ rows.T))
                    curvature = (weights @ pairs).reshape(-1, terms, terms) + _penalty(
                        terms, ridge / unit
                    )
                    pull = (weights * values) @ rows + tilt
                    coefficients = np.linalg.solve(curvature, pull[..., None])[..., 0]
            fits.append(coefficients)
        return cls(np.array(fits))

    def at(self, design: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """Each sample's quantile of each response. They are sorted, so that they never cross."""
        flat = design @ self.coefficients.reshape(-1, design.shape[1]).T
        grid = np.sort(flat.reshape(*levels.shape, len(LEVELS)))
        below, weight = np.divmod(np.interp(levels, LEVELS, range(len(LEVELS))), 1)
        ends = np.minimum(below[..., None].astype(int) + np.arange(2), len(LEVELS) - 1)
        low, high = np.moveaxis(np.take_along_axis(grid, ends, axis=-1), -1, 0)
        return low + weight * (high - low)


def fit_logistic(design: np.ndarray, happened: np.ndarray) -> np.ndarray:
    """Responses × terms."""
    terms, pairs = design.shape[1], _pairs(design)
    coefficients, penalty = np.zeros((happened.shape[1], terms)), _penalty(terms, _RIDGE)
    for _ in range(_NEWTON_STEPS):
        chances = expit(coefficients @ design.T)
        curvature = ((chances * (1 - chances)) @ pairs).reshape(-1, terms, terms) + penalty
        gradient = (happened.T - chances) @ design - coefficients @ penalty
        coefficients += np.clip(np.linalg.solve(curvature, gradient[..., None])[..., 0], -1, 1)
    return coefficients


def _pairs(design: np.ndarray) -> np.ndarray:
    return (design[:, :, None] * design[:, None]).reshape(len(design), -1)


def _penalty(terms: int, ridge: float) -> np.ndarray:
    return np.diag(np.r_[1e-6, np.full(terms - 1, ridge)])
