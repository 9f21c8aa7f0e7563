"""A learned factor s on each sample's residuals, so that an outlier or a noisy group counts less.

    log s ~ Normal(0, κ² I + τ² X′X), shifted so that the mean of s² is 1      log κ ~ Normal

X holds the orthonormal terms besides the constant, so that the samples of one group can share a
scale. Σ remains the mean covariance of the fitted samples.
"""

from typing import ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import logsumexp
from jaxtyping import Float

from biomezoo.data.design.formula import least_squares
from biomezoo.data.samples.community import Community
from biomezoo.inference.mcmc.kernel import Draws, Numbers, Values
from biomezoo.models.counts.absences import orthogonal_from_constant
from biomezoo.models.regression.nested_errors import NestedErrors
from biomezoo.models.regression.term import (
    Effects,
    Extras,
    Parameters,
    Prediction,
    Prior,
    Rows,
    Term,
)

_SPREAD, _SPREAD_SD, _TERM_SD = 0.15, 0.6, 0.3


class SampleScales(Term):
    """Every fit that learns its covariance prior has them."""

    dims: ClassVar = {"sample_scales": ("sample_id",)}

    design: Float[Numbers, "sample term"]
    estimator: Float[Numbers, "term sample"]
    basis: Float[Numbers, "axis sample"]
    """X, whose rows have mean 0 and mean square 1."""
    hidden: Float[Numbers, ""]
    """The share of a log scale's variance that the responses leave unknown."""
    spread: Float[Numbers, ""]
    """The median of κ."""
    spread_sd: Float[Numbers, ""]
    """The sd of log κ."""
    term_sd: Float[Numbers, ""]
    """τ."""

    @classmethod
    def of(cls, community: Community, prior: Prior, extras: Extras) -> Self | None:
        if "median_variances" not in extras:
            return None
        design = community.design.matrix.to_numpy(float)
        hidden = 1 / (1 + 2 * np.size(extras["median_variances"]) * _SPREAD**2)
        numbers = map(np.array, (hidden, _SPREAD, _SPREAD_SD, _TERM_SD))
        return cls(design, least_squares(design), orthogonal_from_constant(design).T[1:], *numbers)

    def sample(self) -> Values:
        from numpyro import distributions, sample

        log_spread = sample("log_spread", distributions.Normal(0, self.spread_sd))
        own = self._score_variance(log_spread) * jnp.eye(len(self.design))
        covariance = own + self.term_sd**2 * self.basis.T @ self.basis
        scores = sample("scale_scores", distributions.MultivariateNormal(0, covariance))
        return self._scales(scores, log_spread)

    def start(self, key: Array, responses: int) -> tuple[Values, Values]:
        samples, (score_key, spread_key) = len(self.design), jax.random.split(key)
        sds = {
            "scale_scores": jnp.full(samples, self.spread * self.hidden**0.5),
            "log_spread": jnp.float64(min(1.5 * samples**-0.5, 0.4)),
        }
        scores = jax.random.normal(score_key, (samples,)) * self.spread
        return {"scale_scores": scores, "log_spread": 0.3 * jax.random.normal(spread_key)}, sds

    def constrain(self, values: Values) -> tuple[Values, Array]:
        scores, log_spread = values["scale_scores"], values["log_spread"]
        (axes, samples), own = self.basis.shape, self._score_variance(log_spread)
        shared = own + samples * self.term_sd**2
        along = jnp.sum((self.basis @ scores) ** 2) / samples
        twice = (scores @ scores - along) / own + along / shared
        twice += (log_spread / self.spread_sd) ** 2
        twice += (samples - axes) * jnp.log(own) + axes * jnp.log(shared)
        return self._scales(scores, log_spread), -twice / 2

    def in_errors(self, parameters: Parameters, errors: NestedErrors) -> NestedErrors:
        return errors.scaled(parameters["sample_scales"])

    def record(self, parameters: Values, effects: Effects) -> Values:
        logs = jnp.log(parameters["sample_scales"])
        slopes = jnp.matmul(self.estimator, logs)
        return {
            "sample_scales": parameters["sample_scales"].astype(jnp.float32),
            "scale_slopes": slopes,
            "unexplained_scale": jnp.sqrt(jnp.mean(jnp.exp(2 * (logs - self.design @ slopes)))),
        }

    def predict(
        self, draw: Draws, rows: Rows, prediction: Prediction, generator: np.random.Generator | None
    ) -> Prediction:
        """A new sample's scale is what its terms predict, times the residual of a fitted one."""
        if generator is not None:
            residuals = generator.choice(self._residuals(draw), len(rows.design))
            scales = np.exp(rows.design @ draw["scale_slopes"] + residuals)
        else:
            scales = 1 if rows.places is None else draw["sample_scales"][rows.places]
        return prediction._replace(scales=prediction.scales * scales)

    def log_weights(self, draws: Draws) -> np.ndarray:
        """Each log scale's prior density over a normal fitted to its draws (Gelfand and Dey 1994).

        With that weight, one over a sample's density is unbiased for one over its integral.
        """
        residuals, logs = self._residuals(draws), np.log(draws["sample_scales"])
        prior_sd, sds = residuals.std(axis=1, keepdims=True), logs.std(axis=0)
        squares = ((logs - logs.mean(axis=0)) / sds) ** 2 - (residuals / prior_sd) ** 2
        return squares / 2 + np.log(sds / prior_sd)

    def _residuals(self, draws: Draws) -> np.ndarray:
        return np.log(draws["sample_scales"]) - draws["scale_slopes"] @ self.design.T

    def _score_variance(self, log_spread: Array) -> Array:
        return (jnp.exp((1 - self.hidden) * log_spread) * self.spread) ** 2

    def _scales(self, scores: Array, log_spread: Array) -> Values:
        """The scores take only part of κ, which spares HMC a funnel however wide the table is."""
        shared = scores @ self.basis.T @ self.basis / len(scores)
        logs = shared + (scores - shared) * jnp.exp(self.hidden * log_spread)
        log_mean_square = logsumexp(2 * logs) - np.log(len(logs)).item()
        return {"sample_scales": jnp.exp(logs - log_mean_square / 2)}


def mean_square_scale(draws: Draws, row: np.ndarray) -> np.ndarray:
    """For samples with this row of the design."""
    if "scale_slopes" not in draws:
        return np.ones(())
    return (np.exp(draws["scale_slopes"] @ row) * draws["unexplained_scale"]) ** 2
