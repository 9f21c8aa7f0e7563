"""∫ N(w; mean, covariance) Π_k likelihood_k(w_k) dw, by expectation propagation.

Laplace's method is far off for the one-sided likelihood of a zero count, and importance sampling
fails with dozens of them. This matches each factor's moments, and is nearly exact for both.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.linalg.lapack import dpotrf, dtrtri
from scipy.special import gammaln, log_ndtr, wrightomega

_LEAST_PRECISION = 1e-4
_DAMPING = 0.8
_TOLERANCE = 0.01
_MOST_SWEEPS = 40
_TAIL = 14  # The fall in log density at which quadrature stops.
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(16)
_NARROW = 1e-3


class Tilted(NamedTuple):
    """Of normals times their likelihoods."""

    log_mass: Float[np.ndarray, "integral axis"]
    mean: Float[np.ndarray, "integral axis"]
    variance: Float[np.ndarray, "integral axis"]


@dataclass
class Propagation:
    """A batch of integrals. Each call starts from where the last one ended."""

    tilt: Callable[[np.ndarray, np.ndarray], Tilted]
    centre: Float[np.ndarray, "integral axis"]
    precision: Float[np.ndarray, "integral axis"]
    """With `centre`: the Gaussian that stands for each likelihood."""

    def log_integrals(
        self,
        mean: Float[np.ndarray, "integral axis"],
        covariance: Float[np.ndarray, "integral axis axis"],
    ) -> Float[np.ndarray, " integral"]:
        last = np.inf
        for _ in range(_MOST_SWEEPS):
            width, gap = 1 / self.precision, self.centre - mean
            whitening = np.array(list(map(_inverse_root, covariance, width)))
            whitened = np.matvec(whitening, gap)
            sharpness = np.einsum("uij,uij->uj", whitening, whitening)
            surprise = np.vecmat(whitened, whitening) / sharpness
            others_mean, others_variance = self.centre - surprise, 1 / sharpness - width
            tilted = self.tilt(others_mean, others_variance)
            determinants = np.log(np.diagonal(whitening, axis1=1, axis2=2) / np.sqrt(sharpness))
            terms = tilted.log_mass + determinants + (surprise**2 * sharpness - whitened**2) / 2

            precision = np.maximum(1 / tilted.variance - 1 / others_variance, _LEAST_PRECISION)
            pull = precision * tilted.mean + (tilted.mean - others_mean) / others_variance
            pull = _DAMPING * pull + (1 - _DAMPING) * self.precision * self.centre
            self.precision = _DAMPING * precision + (1 - _DAMPING) * self.precision
            self.centre = pull / self.precision
            change, last = np.abs(terms.sum(axis=1) - last), terms.sum(axis=1)
            if change.mean() < _TOLERANCE:
                break
        return np.asarray(last)


def poisson_tilt(counts: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> Tilted:
    """For counts ~ Poisson(exp w), by quadrature on each side of the mode."""
    rate = np.maximum(wrightomega(np.log(variance) + mean + variance * counts) / variance, 1e-200)
    mode = np.where(rate > 1, np.log(rate), mean + variance * (counts - rate))
    reach = np.minimum(_TAIL / rate, 1e100)
    left = np.minimum(np.sqrt(2 * _TAIL * variance), (reach + np.sqrt(reach * (reach + 8))) / 2)
    if_normal = np.sqrt(2 * _TAIL / (1 / variance + rate))
    right = np.minimum(if_normal, np.log1p(reach + np.sqrt(2 * reach)))
    sums = np.zeros((3, *mean.shape))
    for side in (-left, right):
        for node, weight in zip((_NODES + 1) / 2, _WEIGHTS / 2, strict=True):
            step = node * side
            height = np.exp(-(step**2) / (2 * variance) - rate * (np.expm1(step) - step))
            mass = weight * np.abs(side) * height
            sums += mass, mass * step, mass * step**2
    peak = counts * mode - rate - gammaln(counts + 1) - (mode - mean) ** 2 / (2 * variance)
    shift = sums[1] / sums[0]
    log_mass = peak + np.log(sums[0] / np.sqrt(2 * np.pi * variance))
    return Tilted(log_mass, mode + shift, sums[2] / sums[0] - shift**2)


def interval_tilt(
    lower: np.ndarray, upper: np.ndarray, mean: np.ndarray, variance: np.ndarray
) -> Tilted:
    """For w known to lie between two bounds, of which the lower may be infinite."""
    sd = np.sqrt(variance)
    ends = np.clip([(lower - mean) / sd, (upper - mean) / sd], -1e3, 1e3)
    sign, width = np.where(ends.sum(axis=0) > 0, -1, 1), np.maximum(ends[1] - ends[0], 1e-12)
    # Reflected into the left tail, where the normal's integral is accurate.
    middle, padded = sign * ends.mean(axis=0), np.maximum(width, _NARROW)
    low, high = middle - padded / 2, middle + padded / 2
    log_mass = log_ndtr(high) + np.log(-np.expm1(log_ndtr(low) - log_ndtr(high)))
    at_low, at_high = (np.exp(-(x**2) / 2 - log_mass) / np.sqrt(2 * np.pi) for x in (low, high))
    shift = at_low - at_high
    spread = np.clip(1 + low * at_low - high * at_high - shift**2, _NARROW**2 / 12, 1)
    return Tilted(log_mass + np.log(width / padded), mean + sign * sd * shift, variance * spread)


def _inverse_root(covariance: np.ndarray, added: np.ndarray) -> np.ndarray:
    root, failed = dpotrf(covariance + np.diag(added), lower=True, overwrite_a=True)
    if failed:
        raise np.linalg.LinAlgError("A predictive covariance is not positive definite.")
    return dtrtri(root, lower=True, overwrite_c=True)[0]
