"""Warm-up for gradient samplers: step size, diagonal metric and trajectory length.

Each chain tunes itself, and at fixed iterations the driver pools what they have learned. So draws
do not depend on how chains are spread over cores or devices.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from biomezoo.inference.mcmc.kernel import PyTree

_TARGET_ACCEPTANCE = 0.8
_WINDOW_ENDS = (0.1, 0.25, 0.45, 0.8)  # Shares of warm-up. The first window is burn-in.
_DRAWS_BEHIND_OLD_SCALE = 3
_LENGTH_PER_WIDTH = 2.5
_BLOCK_LENGTH_PER_WIDTH = 4  # Blocks take longer steps, and the widest of them mixes slowest.


class Moments(NamedTuple):
    """Running means and sums of squared deviations (Welford), as pytrees."""

    mean: PyTree
    squares: PyTree


class Tuning(NamedTuple):
    step_size: Array
    scales: PyTree
    """The square root of the inverse mass, shaped like the position."""
    length: Array
    """Mean integration time, in units of `scales`."""
    window_draws: Array
    position: Moments
    gradient: Moments


def start_tuning(scales: PyTree, step_size: float, length: float = 2.5) -> Tuning:
    zeros = jax.tree.map(jnp.zeros_like, scales)
    empty = Moments(zeros, zeros)
    return Tuning(jnp.float64(step_size), scales, jnp.float64(length), jnp.float64(0), empty, empty)


def adapted(step_size: Array, excess_acceptance: Array, gain: Array) -> Array:
    """Every kernel's rule for its step size: Robbins and Monro's, on the log scale.

    In its place, blackjax's dual averaging takes about as long to converge for pibble and RGM, and
    half as long again for BNR (`benchmarks/libraries.py`).
    """
    return step_size * jnp.exp(gain * excess_acceptance)


def tune(
    tuning: Tuning,
    position: PyTree,
    gradient: PyTree,
    acceptance: Array,
    iteration: Array,
    warmup: Array,
) -> Tuning:
    """Learn from one transition, and renew the metric if it ends a window."""
    draws = tuning.window_draws + 1
    gain = 1 / (1 + 0.25 * draws)
    tuning = tuning._replace(
        step_size=adapted(tuning.step_size, acceptance - _TARGET_ACCEPTANCE, gain),
        window_draws=draws,
        position=_observe(tuning.position, position, draws),
        gradient=_observe(tuning.gradient, gradient, draws),
    )
    ends = iteration + 1 == jnp.floor(jnp.array(_WINDOW_ENDS) * warmup)
    return jax.lax.cond(ends.any(), _close_window, lambda kept, _: kept, tuning, ~ends[0])


def pooling_iterations(warmup: int) -> list[int]:
    """After each new metric, and at the end."""
    return [int(share * warmup) for share in (*_WINDOW_ENDS[1:], 1)]


def pooled(states: PyTree) -> PyTree:
    """Give every chain the geometric mean of their settings, in each `Tuning` of their states."""

    def mean(values: np.ndarray) -> np.ndarray:
        return np.broadcast_to(np.exp(np.log(values).mean(axis=0)), values.shape)

    def pool(part: PyTree) -> PyTree:
        if not isinstance(part, Tuning):
            return part
        step_size, scales, length = jax.tree.map(mean, (part.step_size, part.scales, part.length))
        return part._replace(step_size=step_size, scales=scales, length=length)

    return jax.tree.map(pool, states, is_leaf=lambda part: isinstance(part, Tuning))


def _observe(moments: Moments, value: PyTree, draws: Array) -> Moments:
    def updated(mean: Array, squares: Array, x: Array) -> tuple[Array, Array]:
        deviation = x.astype(mean.dtype) - mean
        weight = (1 / draws).astype(mean.dtype)
        return mean + weight * deviation, squares + (1 - weight) * deviation**2

    pairs = jax.tree.map(updated, moments.mean, moments.squares, value)
    return Moments(
        *jax.tree.transpose(jax.tree.structure(value), jax.tree.structure((0, 0)), pairs)
    )


def _close_window(tuning: Tuning, renew: Array) -> Tuning:
    draws = tuning.window_draws
    weight = renew * draws / (draws + _DRAWS_BEHIND_OLD_SCALE)

    def renewed(old: Array, position_squares: Array, gradient_squares: Array) -> Array:
        # The scale that minimises Fisher divergence; unlike a variance it needs few draws.
        change = 0.25 * jnp.log(position_squares / gradient_squares) - jnp.log(old)
        return old * jnp.exp(weight * jnp.where(jnp.isfinite(change), change, 0)).astype(old.dtype)

    scales = jax.tree.map(renewed, tuning.scales, tuning.position.squares, tuning.gradient.squares)
    spreads = jnp.concatenate(
        [
            (squares / scale**2).ravel() / draws
            for squares, scale in zip(
                jax.tree.leaves(tuning.position.squares), jax.tree.leaves(scales), strict=True
            )
        ]
    )
    # A trajectory must cross the widest coordinates; high powers pick those out.
    width = jnp.sqrt(jnp.sum(spreads**3) / jnp.sum(spreads**2))
    per_width = _BLOCK_LENGTH_PER_WIDTH if tuning.step_size.ndim else _LENGTH_PER_WIDTH
    length = per_width * jnp.fmax(width, 1)
    fresh = start_tuning(scales, 0)
    return fresh._replace(
        step_size=tuning.step_size, length=jnp.where(renew, length, tuning.length)
    )
