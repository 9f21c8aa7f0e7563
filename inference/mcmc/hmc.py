"""Hamiltonian Monte Carlo with a float32 trajectory and a float64 acceptance test.

The integrator is reversible and preserves volume whatever force it follows, so the cheap
gradient costs a little acceptance and leaves the target as it is. blackjax's samplers have one
precision and one acceptance for all, so only its integrator is used. The manual's "Performance"
sets the kernels that are built on this beside NUTS.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.flatten_util import ravel_pytree
from jax.typing import DTypeLike
from jaxtyping import Bool, Float, Int

from biomezoo.inference.mcmc.tuning import Tuning

_GRADIENTS_PER_STEP = 2
_MOST_STEPS = 128
_STEP_JITTER = 0.15
_STIFFNESS_POWER = 2
_DIVERGENT_ENERGY = 1000
_GOLDEN_RATIO = (1 + 5**0.5) / 2


class HMCInfo(NamedTuple):
    """What happened in a transition. There is an axis only if there are independent blocks."""

    acceptance_rate: Float[Array, "*block"]
    n_steps: Int[Array, ""]
    """Gradient evaluations."""
    step_size: Float[Array, "*block"]
    diverging: Bool[Array, "*block"]


def hmc_step[Position, Data](
    key: Array,
    position: Position,
    log_density: Callable[[Position, Data], Array],
    data: Data,
    tuning: Tuning,
    count: Array,
) -> tuple[Position, Position, HMCInfo]:
    """One transition. Returns the new position, its gradient, and what happened.

    `log_density(position, data)` must compute in its arguments' precision. `count` numbers the
    transitions; it jitters the length alike in all chains, so that vmapped ones end together.

    If `tuning` has a vector of step sizes, the first axis of every array in the position numbers
    independent blocks, and the density has a term for each. Each block is then accepted or
    rejected alone, which allows much longer steps.
    """
    # Here, so that a command with a stored trace is spared the import.
    from blackjax.mcmc.integrators import IntegratorState, mclachlan

    momentum_key, jitter_key, accept_key = jax.random.split(key, 3)
    jitter = 1 + _STEP_JITTER * jax.random.uniform(jitter_key, minval=-1)
    length = tuning.length * (0.5 + count * _GOLDEN_RATIO % 1)
    blocks, step_size = jnp.shape(tuning.step_size), tuning.step_size
    wanted = length / step_size
    if blocks:
        # Stiff blocks count most, since all take the same number of steps.
        wanted = jnp.mean(wanted**_STIFFNESS_POWER) ** (1 / _STIFFNESS_POWER)
    steps = jnp.minimum(jnp.ceil(wanted), _MOST_STEPS).astype(jnp.int32)
    step_size = (step_size * jitter).astype(jnp.float32)
    scales = _cast(tuning.scales, jnp.float32)
    if blocks:  # A block's step size is a factor of its metric.
        scales = jax.tree.map(lambda x: x * _per_block(step_size, x), scales)
        step_size = jnp.float32(1)
    exact = jax.jit(log_density)  # Traced once per precision, however often it is called.
    single_data = _cast(data, jnp.float32)

    def single(position: Position) -> Array:
        return exact(position, single_data).sum()

    def kinetic_energy(momentum: Position) -> Array:
        squares = jax.tree.map(lambda p, s: ((p * s) ** 2).reshape(*blocks, -1), momentum, scales)
        return jax.tree.reduce(jnp.add, jax.tree.map(lambda x: x.sum(axis=-1) / 2, squares))

    def energy(point: tuple[Position, ...]) -> Array:
        position, momentum = _cast(point[:2], jnp.float64)
        return kinetic_energy(momentum) - exact(position, data)

    integrate = mclachlan(single, lambda momentum: kinetic_energy(momentum).sum())

    def leap(_: Array, point: tuple[Position, ...]) -> tuple[Position, ...]:
        # The density is left out of the loop's state, so that it is never computed.
        moved = integrate(IntegratorState(point[0], point[1], 0.0, point[2]), step_size)
        return moved.position, moved.momentum, moved.logdensity_grad

    rounded = _cast(position, jnp.float32)
    start = rounded, _draw_momentum(momentum_key, scales), jax.grad(single)(rounded)
    end = jax.lax.fori_loop(0, steps, leap, start)
    error = energy(end) - energy(start)
    error = jnp.where(jnp.isfinite(error), error, jnp.inf)
    acceptance = jnp.exp(-jnp.maximum(error, 0))
    accepted = jax.random.uniform(accept_key, blocks) < acceptance
    position, gradient = jax.tree.map(
        lambda new, old: jnp.where(_per_block(accepted, new), new, old),
        (end[0], end[2]),
        (position, start[2]),
    )
    gradients, diverged = _GRADIENTS_PER_STEP * steps, error > _DIVERGENT_ENERGY
    return position, gradient, HMCInfo(acceptance, gradients, tuning.step_size, diverged)


def _per_block(values: Array, like: Array) -> Array:
    return jnp.expand_dims(values, range(values.ndim, like.ndim))


def _draw_momentum[Tree](key: Array, scales: Tree) -> Tree:
    flat, unravel = ravel_pytree(scales)
    return unravel(jax.random.normal(key, flat.shape, flat.dtype) / flat)


def _cast[Tree](tree: Tree, dtype: DTypeLike) -> Tree:
    return jax.tree.map(
        lambda x: x.astype(dtype) if jnp.issubdtype(x.dtype, jnp.floating) else x, tree
    )
