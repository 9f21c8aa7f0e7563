"""The edges' effects, their scales and the noise. Until they are drawn, effects are integrated out:

y ~ N(X W, τ² (I + X diag(s) X′))
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import solve_triangular
from jaxtyping import Float

from biomezoo.inference.mcmc.exact import cholesky, inverse_gaussian
from biomezoo.models.bnr.prior import Prior
from biomezoo.models.bnr.problem import Regression
from biomezoo.models.bnr.triangular import solve_columns

_PROPOSALS = 2

type _Walk = tuple[tuple[Array, Array, Array], Array]
"""The candidate that was last accepted, and the next step."""


class Scales(NamedTuple):
    edge_scales: Float[Array, " edge"]
    edge_rate: Float[Array, ""]


def noise_conditional(residuals: Array, freedom: Array, prior: Prior) -> tuple[Array, Array]:
    """The shape and rate of τ²'s inverse gamma, given whitened residuals."""
    shape, rate = prior.noise_variance
    return shape + freedom / 2, rate + residuals @ residuals / 2


def scale_log_density(
    root: Array, edge_rate: Array, residuals: Array, freedom: Array, prior: Prior
) -> Array:
    """The density of log θ with θ s fixed, and τ² integrated out too."""
    shape, rate = noise_conditional(solve_triangular(root, residuals, lower=True), freedom, prior)
    log_prior = prior.edge_rate[0] * jnp.log(edge_rate) - prior.edge_rate[1] * edge_rate
    return log_prior - jnp.sum(jnp.log(jnp.diag(root))) - shape * jnp.log(rate)


def rescale_edges(
    key: Array,
    scales: Scales,
    step: Array,
    spread: Array,
    residuals: Array,
    freedom: Array,
    prior: Prior,
) -> tuple[Scales, Array, Array, Array]:
    """Multiply every s and 1/θ by one factor; left alone, they pin each other.

    `spread` is X diag(s) X′. The walk keeps the direction of `step` until a proposal is refused
    (Gustafson 1998), which crosses the posterior faster than a random one. Returns the scales,
    the Cholesky factor of I plus their spread, the next step, and the acceptance probability.
    """

    def candidate(log_factor: Array) -> tuple[Array, Array, Array]:
        root = cholesky(jnp.eye(len(spread)) + jnp.exp(log_factor) * spread)
        rate = scales.edge_rate * jnp.exp(-log_factor)
        return log_factor, root, scale_log_density(root, rate, residuals, freedom, prior)

    def propose(carry: _Walk, uniforms: Array) -> tuple[_Walk, Array]:
        old, step = carry
        new = candidate(old[0] + step * (0.5 + uniforms[0]))
        acceptance = jnp.nan_to_num(jnp.exp(jnp.minimum(new[2] - old[2], 0)))
        kept = jax.tree.map(partial(jnp.where, uniforms[1] < acceptance), (new, step), (old, -step))
        return kept, acceptance

    ((log_factor, root, _), step), acceptances = jax.lax.scan(
        propose, (candidate(jnp.float64(0)), step), jax.random.uniform(key, (_PROPOSALS, 2))
    )
    factor = jnp.exp(log_factor)
    rescaled = Scales(scales.edge_scales * factor, scales.edge_rate / factor)
    return rescaled, root, step, acceptances.mean()


def whiten(regression: Regression, root: Array) -> Regression:
    weights = solve_columns(root, regression.weights)
    response = solve_triangular(root, regression.response, lower=True)
    return Regression(weights, response, regression.freedom)


def draw_deviations(
    key: Array, residuals: Array, scales: Array, noise: Array, whitened: Regression, root: Array
) -> Array:
    """γ − W, by conditioning a draw from the prior (Bhattacharya, Chakraborty and Mallick 2016)."""
    count = len(scales)
    normal = jnp.sqrt(noise) * jax.random.normal(key, (count + len(root),))
    from_prior = jnp.sqrt(scales) * normal[:count]
    fitted = jnp.pad(from_prior, (0, len(whitened.weights) - count)) @ whitened.weights
    gap = residuals - fitted - solve_triangular(root, normal[count:], lower=True)
    return from_prior + scales * (whitened.weights @ gap)[:count]


def precision_conditional(deviations: Array, noise: Array, edge_rate: Array) -> tuple[Array, Array]:
    """The mean and shape of each 1/s's inverse Gaussian."""
    return jnp.sqrt(edge_rate * noise) / jnp.abs(deviations), edge_rate


def rate_conditional(edge_scales: Array, prior: Prior) -> tuple[Array, Array]:
    """The shape and rate of θ's gamma."""
    return prior.edge_rate[0] + len(edge_scales), prior.edge_rate[1] + edge_scales.sum() / 2


def draw_scales(
    key: Array, deviations: Array, noise: Array, edge_rate: Array, prior: Prior
) -> Scales:
    scale_key, rate_key = jax.random.split(key)
    scales = 1 / inverse_gaussian(scale_key, *precision_conditional(deviations, noise, edge_rate))
    shape, rate = rate_conditional(scales, prior)
    return Scales(scales, jax.random.gamma(rate_key, shape) / rate)
