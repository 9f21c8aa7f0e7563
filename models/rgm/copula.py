"""The latent normal scores behind the counts, each held in its count's interval.

Samples lie in equal blocks of one environment each, so that unequal environments waste no work.
Scores are single precision: no acceptance test rests on them.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from biomezoo.inference.exact import uniform_pair
from biomezoo.inference.indexing import at, fold_where, put

_BLOCK_SIZES = np.arange(8, 257, 8)
_BLOCK_OVERHEAD = 40  # In samples.
_JITTER = 0.3


class Intervals(NamedTuple):
    lower: Array
    """Blocks × nodes × samples. Unused places have both ends at zero."""
    upper: Array
    environment: Array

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


def start_scores(key: Array, intervals: Intervals) -> Array:
    lower, upper, _ = intervals
    return jnp.clip(jax.random.normal(key, lower.shape, lower.dtype), lower, upper)


def update_scores(
    key: Array, scores: Array, precisions: Array, intervals: Intervals
) -> tuple[Array, Array]:
    """Move every score once. Also returns each environment's sum of squares and products."""
    nodes = jnp.int32(scores.shape[1])
    diagonals = jnp.diagonal(precisions, axis1=1, axis2=2)
    slopes = ((jnp.eye(scores.shape[1]) - 1) * precisions / diagonals[:, :, None]).astype(
        scores.dtype
    )
    variances = (1 / diagonals).astype(scores.dtype)

    def update_block(block: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        scores, scatters = carry
        lower, upper, environment = (at(x, block) for x in intervals)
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

        own = lax.fori_loop(jnp.int32(0), nodes, update_node, at(scores, block))
        scatter = at(scatters, environment) + own @ own.T
        return put(scores, block, own), put(scatters, environment, scatter)

    return lax.fori_loop(0, len(scores), update_block, (scores, jnp.zeros_like(precisions)))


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
