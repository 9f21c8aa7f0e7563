"""Mean proportions at chosen covariates, from the samples' own compositions.

Gaussian residuals have upper tails that real taxa lack, and a mean hangs on those. So each sample
stands for itself: its composition is moved by the fitted effects to the covariates asked for.
Samples that need little moving count most, so where the data hold that very case the result is
close to their own mean. Bayesian-bootstrap weights carry the uncertainty about the residuals.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.special import expit, softmax

_FEWEST_DONORS = 12
_SHARPNESS = np.geomspace(0.01, 20, 16)
_LARGEST_LOG = 200


class Population(NamedTuple):
    proportions: Float[np.ndarray, "row taxon"]
    design: Float[np.ndarray, "row term"]
    subjects: Int[np.ndarray, " row"]
    """Numbers the rows that are not independent of each other."""
    weights: Float[np.ndarray, " row"]
    """Zero for a row that takes no part."""

    def closeness(
        self, targets: Float[np.ndarray, "target term"], is_set: Bool[np.ndarray, " term"]
    ) -> Float[np.ndarray, "row target"]:
        """A Gaussian kernel in the terms that are set, as narrow as is safe."""
        taking_part = self.design[self.weights > 0][:, is_set]
        centre = taking_part.mean(axis=0)
        sds = np.where(np.ptp(taking_part, axis=0) > 0, taking_part.std(axis=0), np.inf)
        _, sizes, axes = np.linalg.svd((taking_part - centre) / sds, full_matrices=False)
        spanned = sizes > 1e-6
        whitening = axes[spanned].T / sizes[spanned] * len(taking_part) ** 0.5 / sds[:, None]
        rows, wanted = ((x[:, is_set] - centre) @ whitening for x in (self.design, targets))
        distances = np.sum(rows**2, axis=1)[:, None] - 2 * rows @ wanted.T
        distances -= distances[self.weights > 0].min(axis=0)
        least = max(_FEWEST_DONORS, self.weights.sum() / (2 + 2 * spanned.sum()))
        weights = np.broadcast_to(self.weights[:, None], distances.shape)
        for sharpness in _SHARPNESS:
            kernel = np.exp(-sharpness * np.maximum(distances, 0))
            donors = (self.weights @ kernel) ** 2 / (self.weights @ kernel**2)
            weights = np.where(donors >= least, self.weights[:, None] * kernel, weights)
        return weights

    def bootstrapped(self, closeness: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        """One draw of the rows' weights, which sum to 1 for each target."""
        of_subjects = generator.exponential(size=self.subjects.max() + 1)
        weights = closeness * of_subjects[self.subjects, None]
        return weights / weights.sum(axis=0)

    def moves(
        self, targets: np.ndarray, is_set: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The terms to take from each row, and those to give it for each target.

        Terms that are not set keep their spread, and only their mean is moved to the target's.
        """
        centre = self.design.mean(axis=0)
        given = targets - np.where(is_set, centre, weights.T @ self.design)
        return (self.design - centre) * is_set, given

    def means(
        self, weights: np.ndarray, taken: np.ndarray, given: np.ndarray
    ) -> Float[np.ndarray, "target taxon"]:
        """From the log abundances taken from each row and given for each target."""
        rest, factors = self.proportions * _scaled_exp(-taken), _scaled_exp(given)
        # A target multiplies each taxon by one factor, so its softmax is two products.
        return factors * ((weights / np.maximum(rest @ factors.T, 1e-300)).T @ rest)

    def new_samples(
        self,
        weights: np.ndarray,
        taken: np.ndarray,
        given: np.ndarray,
        generator: np.random.Generator,
    ) -> np.ndarray:
        """As `means`, for one row drawn for each target."""
        rows = np.argmax(np.cumsum(weights, axis=0) > generator.random(len(given)), axis=0)
        moved = self.proportions[rows] * _scaled_exp(given - taken[rows])
        return moved / moved.sum(axis=1, keepdims=True)


def sample_proportions(
    counts: np.ndarray, clr: np.ndarray, log_odds: np.ndarray | None
) -> Float[np.ndarray, "row taxon"]:
    """Each row's posterior mean composition, from draws of its CLR and the odds of presence."""
    depths, total = counts.sum(axis=1, keepdims=True), np.zeros(counts.shape)
    for draw in clr.reshape(-1, *counts.shape):
        shares = softmax(draw.astype(float), axis=1)
        if log_odds is not None:
            seen = np.sum(shares, axis=1, where=(counts > 0) | (depths == 0), keepdims=True)
            shares *= np.where(counts > 0, 1, expit(log_odds - depths * shares / seen))
        total += shares / shares.sum(axis=1, keepdims=True)
    return total / total.sum(axis=1, keepdims=True)


def _scaled_exp(logs: np.ndarray) -> np.ndarray:
    return np.exp(np.maximum(logs - logs.max(axis=1, keepdims=True), -_LARGEST_LOG))
