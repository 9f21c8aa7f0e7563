"""The taxa's regression weights, and the spike and slab that they come from.

Arrays end with the taxa. Terms are the covariates, then the learned ones: arms, mediators, factors.
"""

import jax
import jax.numpy as jnp
from jax import Array
from jax.nn import log_sigmoid, sigmoid

from biomezoo.inference.mcmc.exact import normal_from_precision
from biomezoo.models.mediation.problem import Problem, covariate_sds, slab_of
from biomezoo.models.regression.nested_errors import Products

_CANDIDATES = 16
_SHORTEST_LEAP = 0.2


def draw_prior_variances(key: Array, weights: Array, scores: Array, problem: Problem) -> Array:
    """Put each learned weight in the spike or the slab, given its value."""
    fixed, (share, slab_sd) = covariate_sds(problem), slab_of(scores, problem)
    learned, spike = weights[len(fixed) :], problem.prior.spike_sd**2
    slab = slab_sd[:, None] ** 2
    log_odds = share[:, None] + (learned**2 * (1 / spike - 1 / slab) - jnp.log(slab / spike)) / 2
    is_slab = jax.random.uniform(key, learned.shape) < sigmoid(log_odds)
    return jnp.vstack([fixed**2 * jnp.ones(weights.shape[1]), jnp.where(is_slab, slab, spike)])


def update_slabs(
    key: Array, products: Products, variances: Array, scores: Array, problem: Problem
) -> tuple[Array, Array]:
    """Term by term, draw the slab and the taxa in it, with every weight integrated out."""
    first, spike = len(variances) - len(scores), problem.prior.spike_sd**2
    normal_key, uniform_key = jax.random.split(key)
    normals = jax.random.normal(normal_key, (_CANDIDATES + 1, *scores.shape))
    uniforms = jax.random.uniform(uniform_key, (len(scores), variances.shape[1] + 2))
    candidates = _candidates(scores, normals, uniforms[:, :1])
    shares, slab_sds = slab_of(candidates, problem)

    def update_term(carry: tuple[Array, Array], term: tuple[Array, ...]) -> tuple:
        (covariance, mean), (place, old, share, slab, uniform) = carry, term
        column = covariance[place]
        precision, pull = 1 / column[place] - 1 / old, mean[place] / column[place]
        in_spike = log_sigmoid(-share[:, None]) + log_evidence(spike, precision, pull)
        in_slab = log_sigmoid(share[:, None]) + log_evidence(slab[:, None], precision, pull)
        chances = jnp.cumsum(jax.nn.softmax(jnp.logaddexp(in_spike, in_slab).sum(axis=1)))
        chosen = jnp.sum(chances[:-1] < uniform[1])
        new = jnp.where(uniform[2:] < sigmoid((in_slab - in_spike)[chosen]), slab[chosen], spike)
        gain = column / (column[place] + 1 / (1 / new - 1 / old))
        return (covariance - gain[:, None] * column, mean - gain * mean[place]), (new, chosen)

    covariance = jnp.moveaxis(jnp.linalg.inv(weight_precisions(products, variances)), 0, -1)
    start = covariance, jnp.sum(covariance * products[1], axis=1)
    terms = jnp.arange(first, len(variances)), variances[first:], shares.T, slab_sds.T**2, uniforms
    drawn: tuple[Array, Array] = jax.lax.scan(update_term, start, terms)[1]
    learned, chosen = drawn
    return jnp.vstack([variances[:first], learned]), candidates[chosen, jnp.arange(len(scores))]


def log_evidence(variance: Array | float, precision: Array, pull: Array) -> Array:
    """log ∫ N(w; 0, variance) exp(pull w − precision w² / 2) dw."""
    spread = 1 + variance * precision
    return (variance * pull**2 / spread - jnp.log(spread)) / 2


def draw_weights(key: Array, products: Products, variances: Array) -> Array:
    return normal_from_precision(key, weight_precisions(products, variances), products[1].T).T


def weight_precisions(products: Products, variances: Array) -> Array:
    return jnp.moveaxis(products[0] + jnp.eye(len(variances))[..., None] / variances, -1, 0)


def _candidates(scores: Array, normals: Array, uniform: Array) -> Array:
    """The current scores and others that the prior cannot tell from them.

    All are one autoregressive leap from a common centre, so the likelihood alone chooses.
    """
    leap = _SHORTEST_LEAP + (1 - _SHORTEST_LEAP) * uniform
    kept = jnp.sqrt(1 - leap**2)
    centre = kept * scores + leap * normals[0]
    return jnp.vstack([scores[None], kept * centre + leap * normals[1:]])
