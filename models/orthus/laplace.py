"""A Gaussian approximation to the log abundances, at their mode. The rest is drawn exactly.

Lanczos iteration gives draws from products with the Hessian, which is never formed. Each costs
about as much as a trajectory of the exact sampler, so a few are made and then mixed at random.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from biomezoo.data.errors import InputError
from biomezoo.inference.mcmc.kernel import Kernel, full_precision
from biomezoo.inference.run.compilation import compiled
from biomezoo.inference.run.resources import map_on_cores
from biomezoo.models.counts.latent_counts import log_likelihood
from biomezoo.models.counts.log_ratios import centred
from biomezoo.models.orthus import kernel
from biomezoo.models.regression.sampler.collapsed import collapsed_gradient, collapsed_log_density

_DEVIATIONS, _LANCZOS_STEPS = 64, 50
_MOST_ITERATIONS = 20_000
_LARGEST_GRADIENT = 1e-3  # Per rough posterior sd.


class Approximation(NamedTuple):
    exact: kernel.Data
    mode: Array
    deviations: Array


class _NoInfo(NamedTuple):
    independent: Array


def approximate(data: kernel.Data) -> Approximation:
    with full_precision():
        placed = jax.device_put(data)
        mode, gradient = jax.device_get(_mode(placed))
    if not gradient < 100 * _LARGEST_GRADIENT:
        raise InputError("Laplace's method found no mode for these data. Use the exact method.")

    def deviation(number: int) -> np.ndarray:
        noise = np.random.default_rng(number).standard_normal(mode.shape, np.float32)
        with full_precision():
            return np.asarray(_deviation(noise, mode, placed))

    deviations = [deviation(0), *map_on_cores(deviation, range(1, _DEVIATIONS))]
    return Approximation(data, mode, np.array(deviations))  # type: ignore[arg-type]


@compiled
def _mode(data: kernel.Data) -> tuple[Array, Array]:
    """By L-BFGS, with the largest gradient that is left."""
    import optax  # Here, so that a command with a stored trace is spared the import.

    scales, solver = lax.rsqrt(data.reads.counts + 0.7), optax.lbfgs(memory_size=5)

    def loss(point: Array) -> Array:
        offset = scales * point
        return -log_likelihood(offset, data.reads) - collapsed_log_density(offset, data.collapsed)

    def steepest(state: optax.OptState) -> Array:
        return jnp.abs(optax.tree.get(state, "grad")).max()

    def step(carry: tuple) -> tuple:
        point, state = carry
        value, gradient = optax.value_and_grad_from_state(loss)(point, state=state)
        change, state = solver.update(
            gradient, state, point, value=value, grad=gradient, value_fn=loss
        )
        return point + change, state

    def goes_on(carry: tuple) -> Array:
        count = optax.tree.get(carry[1], "count")
        return (count == 0) | (
            (count < _MOST_ITERATIONS) & (steepest(carry[1]) > _LARGEST_GRADIENT)
        )

    point, state = lax.while_loop(goes_on, step, (0 * scales, solver.init(scales)))
    return scales * point, steepest(state)


@compiled
def _deviation(noise: Array, mode: Array, data: kernel.Data) -> Array:
    """H^(−½) noise, for the Hessian H scaled to about a unit diagonal, then scaled back."""
    mode, rates, prior = jax.tree.map(
        lambda x: x.astype(noise.dtype), (mode, data.reads.rates, data.collapsed)
    )
    _, prior_change = jax.linearize(lambda offset: collapsed_gradient(offset, prior), mode)
    expected = rates * jnp.exp(mode)
    scales = lax.rsqrt(expected + 0.7)

    def extend(carry: tuple, _: None) -> tuple[tuple, tuple[Array, Array, Array]]:
        previous, current, link = carry
        direction = scales * current
        image = scales * (expected * direction - prior_change(direction)) - link * previous
        diagonal = jnp.sum(image * current)
        image -= diagonal * current
        link = jnp.sqrt(jnp.sum(image**2)) + 1e-20
        return (current, image / link, link), (current, diagonal, link)

    length = jnp.linalg.norm(noise)
    start = jnp.zeros_like(noise), noise / length, jnp.zeros((), noise.dtype)
    _, (basis, diagonal, links) = lax.scan(extend, start, length=min(_LANCZOS_STEPS, noise.size))
    values, vectors = jnp.linalg.eigh(
        jnp.diag(diagonal) + jnp.diag(links[:-1], 1) + jnp.diag(links[:-1], -1)
    )
    weights = length * vectors @ (vectors[0] * lax.rsqrt(jnp.abs(values)))
    return scales * jnp.sum(weights[:, None, None] * basis, axis=0)


def _record(key: Array, _: Array, data: Approximation) -> dict[str, Array]:
    mixing_key, key = jax.random.split(key)
    weights = jax.random.normal(mixing_key, (len(data.deviations), 1, 1), jnp.float32)
    offset = data.mode + jnp.sum(weights * data.deviations, axis=0) / jnp.linalg.norm(
        weights.ravel()
    )
    return kernel.record_at(key, data.exact.reads.anchor + centred(offset), data.exact)


KERNEL = Kernel(
    lambda key, data: jnp.zeros(()),
    lambda key, state, data: (state, _NoInfo(jnp.ones((), bool))),
    _record,
    thinned=kernel.KERNEL.thinned,
)
