"""A learned factor s on each sample's residuals, so that an outlier or a noisy group counts less.

    log s ~ Normal(0, κ² (I + X′X)), shifted so that the mean of s² is 1

X holds the orthonormal terms, so that the samples of one group can share a scale. Σ remains the
mean covariance of the fitted samples.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import logsumexp


def normalised(log_scales: Array) -> Array:
    return log_scales - (logsumexp(2 * log_scales) - np.log(len(log_scales)).item()) / 2


def scale_log_prior(log_scales: Array, terms: Array, spread: Array) -> Array:
    """`terms` is terms × samples, with orthogonal rows of mean square 1."""
    along_terms = jnp.sum((terms @ log_scales) ** 2) / (len(log_scales) + 1)
    return (along_terms - log_scales @ log_scales) / (2 * spread**2)


def recorded_scales(log_scales: Array, terms: Array, basis: Array) -> dict[str, Array]:
    """`basis` turns slopes on `terms` into slopes on the user's."""
    logs = normalised(log_scales)
    slopes = terms @ logs / len(logs)
    return {
        "sample_scales": jnp.exp(logs).astype(jnp.float32),
        "scale_slopes": basis @ slopes,
        "unexplained_scale": jnp.sqrt(jnp.mean(jnp.exp(2 * (logs - slopes @ terms)))),
    }


def mean_square_scale(draws: Mapping[str, np.ndarray], row: np.ndarray) -> np.ndarray:
    """For samples with this row of the design."""
    if "scale_slopes" not in draws:
        return np.ones(())
    return (np.exp(draws["scale_slopes"] @ row) * draws["unexplained_scale"]) ** 2


class NewScales(NamedTuple):
    """A new sample's scale is what its terms predict, times the residual of a fitted sample."""

    slopes: np.ndarray
    residuals: np.ndarray

    @classmethod
    def of(cls, draw: Mapping[str, Any], design: np.ndarray) -> "NewScales":
        slopes = draw.get("scale_slopes", np.zeros(design.shape[1]))
        return cls(slopes, np.log(draw.get("sample_scales", 1)) - design @ slopes)

    def draw(self, design: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        return np.exp(design @ self.slopes + generator.choice(self.residuals, design.shape[:-1]))
