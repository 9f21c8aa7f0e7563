"""The latent normal scores behind the counts, each held in its count's interval.

Samples lie in equal blocks of one environment each, so that unequal environments waste no work.
Scores are single precision: no acceptance test rests on them.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float, Int

from biomezoo.inference.mcmc.exact import uniform_pair
from biomezoo.inference.mcmc.indexing import at, fold_where, put

_BLOCK_SIZES = np.arange(8, 257, 8)
_BLOCK_OVERHEAD = 40  # In samples.
_JITTER = 0.3


class Intervals(NamedTuple):
    lower: Float[Array, "block node sample"]
    """Unused places have both ends at zero."""
    upper: Float[Array, "block node sample"]
    environment: Int[Array, " block"]

    @classmethod
    def of(cls, lower: np.ndarray, upper: np.ndarray, environment: np.ndarray) -> "Intervals":
        """From bounds shaped samples × nodes, and each sample's environment."""
        sizes = np.bincount(environment)
        work = np.ceil(sizes[:, None] / _BLOCK_SIZES).sum(axis=0) * (_BLOCK_SIZES + _BLOCK_OVERHEAD)
        block = _BLOCK_SIZES[work.argmin()]
        blocks = -(-sizes // block)
        order = np.argsort(environment, kind="stable")
        gaps = np.cumsum(block * blocks - sizes) - (block * blocks - sizes)
        laid_out = np.zeros((2, block * blocks.sum(), lower.shape[1]), np.float32)
        laid_out[:, np.arange(len(order)) + gaps[environment[order]]] = lower[order], upper[order]
        bounds = laid_out.reshape(2, blocks.sum(), block, -1).swapaxes(2, 3).copy()
        return cls(bounds[0], bounds[1], np.repeat(np.arange(len(sizes)), blocks))  # type: ignore[arg-type]


class Scores(NamedTuple):
    values: Float[Array, "block node sample"]
    depth_errors: Float[Array, "block sample"]
    """What each sample's library size misses, in standard units."""
    depth_loadings: Float[Array, " environment"]
    """How far a unit of that moves all of a sample's scores, in each environment."""


def start_scores(key: Array, intervals: Intervals, environments: int) -> Scores:
    lower, upper, _ = intervals
    values = jnp.clip(jax.random.normal(key, lower.shape, lower.dtype), lower, upper)
    return Scores(values, jnp.zeros(lower[:, 0].shape), jnp.zeros(environments))


def update_depths(
    key: Array, scores: Scores, precisions: Array, intervals: Intervals, sd: float
) -> Scores:
    """Draw the errors, then their loadings. Each is a normal regression given the other."""
    error_key, loading_key = jax.random.split(key)
    is_used, environment = _is_used(intervals.lower, intervals.upper), intervals.environment
    nodes = is_used[:, :, 0]  # A block's first place always holds a sample.
    weights = jnp.sum(precisions, axis=2)[environment] * nodes
    pulls = jnp.sum(weights[:, :, None].astype(scores.values.dtype) * scores.values, axis=1)
    stiffness = weights.sum(axis=1, keepdims=True)
    loadings = scores.depth_loadings[environment, None]
    precision = 1 + loadings**2 * stiffness
    errors = loadings * pulls + jnp.sqrt(precision) * jax.random.normal(error_key, pulls.shape)
    errors /= precision
    errors *= is_used.any(axis=1)

    def total(values: Array) -> Array:
        return jax.ops.segment_sum(values.sum(axis=1), environment, len(precisions))

    variance = sd**2 / (1 + sd**2 * total(stiffness * errors**2))
    noise = jax.random.normal(loading_key, variance.shape)
    drawn = variance * total(errors * pulls) + jnp.sqrt(variance) * noise
    return Scores(scores.values, errors, drawn)


def update_scores(
    key: Array, old: Scores, precisions: Array, intervals: Intervals
) -> tuple[Scores, Array]:
    """Move every score once. Also returns their sums of squares and products, net of depth."""
    scores, dtype = old.values, old.values.dtype
    shifts = (old.depth_loadings[intervals.environment, None] * old.depth_errors).astype(dtype)
    nodes = jnp.int32(scores.shape[1])
    diagonals = jnp.diagonal(precisions, axis1=1, axis2=2)
    slopes = ((jnp.eye(scores.shape[1]) - 1) * precisions / diagonals[:, :, None]).astype(dtype)
    variances = (1 / diagonals).astype(dtype)

    def update_block(block: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        scores, scatters = carry
        lower, upper, environment = (at(x, block) for x in intervals)
        shift = at(shifts, block) * _is_used(lower, upper)
        lower, upper = lower - shift, upper - shift
        slope, variance = at(slopes, environment), at(variances, environment)
        for_level, for_place = uniform_pair(jax.random.fold_in(key, block), lower.shape)
        exponential = -jnp.log(for_level)

        def update_node(node: Array, own: Array) -> Array:
            weights = at(slope, node)
            mean = fold_where(
                weights != 0,
                lambda other, total: total + at(weights, other) * at(own, other),
                jnp.zeros_like(own[0]),
            )
            rows = (at(x, node) for x in (own, variance, lower, upper, exponential, for_place))
            return put(own, node, truncated_normal_step(mean, *rows))

        own = lax.fori_loop(jnp.int32(0), nodes, update_node, at(scores, block) - shift)
        scatter = at(scatters, environment) + own @ own.T
        return put(scores, block, own + shift), put(scatters, environment, scatter)

    start = scores, jnp.zeros_like(precisions)
    scores, scatters = lax.fori_loop(0, len(scores), update_block, start)
    return old._replace(values=scores), scatters


def truncated_normal_step(
    mean: Array,
    value: Array,
    variance: Array,
    lower: Array,
    upper: Array,
    exponential: Array,
    uniform: Array,
) -> Array:
    """A slice step to about the mirror image of `value`.

    It uses no normal probabilities, so it is as right far in a tail as at the centre.
    """
    value = jnp.clip(value, lower, upper)
    reach = jnp.sqrt((value - mean) ** 2 + 2 * variance * exponential)
    left, right = jnp.maximum(mean - reach, lower), jnp.minimum(mean + reach, upper)
    width = right - left
    moved = jnp.abs(value - left + _JITTER * (2 * uniform - 1) * width)
    return left + jnp.abs(width - moved)


def _is_used(lower: Array, upper: Array) -> Array:
    return (lower != 0) | (upper != 0)
