"""The discrete Weibull distribution: P(Y ≥ y) = q^(y^b)."""

from typing import ClassVar

import jax
import jax.numpy as jnp
import numpyro  # noqa: F401  # First, or its submodules load twice if ArviZ has deferred it.
from jax import Array
from jax.scipy.special import log_ndtr
from numpyro.distributions import Distribution, constraints
from numpyro.distributions.util import promote_shapes, validate_sample

from biomezoo.inference.mcmc.kernel import Numbers

_LARGEST_POWER = 200.0  # Beyond it nothing survives, and gradients would overflow.


class DiscreteWeibull(Distribution):
    """`logits` is logit q, where q = P(Y > 0). A small `shape` b gives a long tail."""

    arg_constraints: ClassVar = {"logits": constraints.real, "shape_b": constraints.positive}
    support = constraints.nonnegative_integer

    def __init__(
        self, logits: Numbers, shape_b: Numbers, *, validate_args: bool | None = None
    ) -> None:
        self.logits, self.shape_b = promote_shapes(logits, shape_b)
        batch = jnp.broadcast_shapes(jnp.shape(logits), jnp.shape(shape_b))
        super().__init__(batch, validate_args=validate_args)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        return self.at_normal_score(jax.random.normal(key, self.shape(sample_shape)))

    def at_normal_score(self, score: Numbers) -> Array:
        """The quantile at Φ(score)."""
        return jnp.floor((-log_ndtr(-score) / jax.nn.softplus(-self.logits)) ** (1 / self.shape_b))

    @validate_sample
    def log_prob(self, value: Array) -> Array:
        positive = jnp.maximum(value, 1)
        # The share of the hazard up to `value` that falls on `value` itself, without cancellation.
        share = jnp.where(value > 0, -jnp.expm1(-self.shape_b * jnp.log1p(1 / positive)), 1)
        return self.log_survival(value - 1) + jnp.log(-jnp.expm1(share * self.log_survival(value)))

    def log_survival(self, value: Array) -> Array:
        """log P(Y > value)."""
        power = jnp.minimum(self.shape_b * jnp.log1p(jnp.maximum(value, 0)), _LARGEST_POWER)
        return jnp.where(value < 0, 0, -jax.nn.softplus(-self.logits) * jnp.exp(power))

    def cdf(self, value: Array) -> Array:
        return -jnp.expm1(self.log_survival(value))


def regression(design: Numbers, coefficients: Numbers) -> DiscreteWeibull:
    """Coefficients are (..., 2, terms): for logit q, then log b. Samples come last."""
    return with_predictors(coefficients @ design.T)


def with_predictors(predictors: Numbers) -> DiscreteWeibull:
    return DiscreteWeibull(predictors[..., 0, :], jnp.exp(predictors[..., 1, :]))
