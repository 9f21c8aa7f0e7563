"""A learned factor s on each sample's residuals, so that an outlier or a noisy group counts less.

    log s ~ Normal(0, κ² I + τ² X′X), shifted so that the mean of s² is 1      log κ ~ Normal

X holds the orthonormal terms besides the constant, so that the samples of one group can share a
scale. Σ remains the mean covariance of the fitted samples.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import logsumexp

type Values = dict[str, Array]


class ScalePrior(NamedTuple):
    terms: Any
    """X: terms × samples, with orthogonal rows of mean 0 and mean square 1."""
    spread: Any = np.float64(0.15)
    """The median of κ."""
    spread_sd: Any = np.float64(0.6)
    """The sd of log κ."""
    term_sd: Any = np.float64(0.3)
    """τ."""

    def score_sd(self, log_spread: Array, responses: int) -> Array:
        return self.spread * jnp.exp((1 - self._unseen(responses)) * log_spread)

    def log_scales(self, values: Values, responses: int) -> Array:
        """The scores take only part of κ, which spares HMC a funnel however wide the table is."""
        scores = values["scale_scores"]
        shared = self.terms @ scores @ self.terms / len(scores)
        logs = shared + (scores - shared) * jnp.exp(self._unseen(responses) * values["log_spread"])
        return logs - (logsumexp(2 * logs) - np.log(len(logs)).item()) / 2

    def log_density(self, values: Values, responses: int) -> Array:
        scores, (terms, samples) = values["scale_scores"], self.terms.shape
        own = self.score_sd(values["log_spread"], responses) ** 2
        shared, along = (
            own + samples * self.term_sd**2,
            jnp.sum((self.terms @ scores) ** 2) / samples,
        )
        squares = (scores @ scores - along) / own + along / shared
        squares += (values["log_spread"] / self.spread_sd) ** 2
        return -(squares + (samples - terms) * jnp.log(own) + terms * jnp.log(shared)) / 2

    def start(self, key: Array, responses: int) -> tuple[Values, Values]:
        """Dispersed values, and their rough posterior sds."""
        samples, (score_key, spread_key) = self.terms.shape[1], jax.random.split(key)
        sds = {
            "scale_scores": jnp.full(samples, (2 * responses + self.spread**-2) ** -0.5),
            "log_spread": jnp.float64(min(1.5 * samples**-0.5, 0.4)),
        }
        scores = self.spread * jax.random.normal(score_key, (samples,))
        return {"scale_scores": scores, "log_spread": 0.3 * jax.random.normal(spread_key)}, sds

    def _unseen(self, responses: int) -> Array:
        """The share of a log scale's variance that so many responses leave unknown."""
        return 1 / (1 + 2 * responses * self.spread**2)


def recorded_scales(logs: Array, terms: Array, basis: Array) -> Values:
    """`terms` are all the orthonormal ones, and `basis` turns slopes on them into the user's."""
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
