"""A Gaussian approximation to the log abundances, at their mode. The rest is drawn exactly.

Lanczos iteration gives draws from products with the Hessian, which is never formed. Each costs
about as much as a trajectory of the exact sampler, so a few are made and then mixed at random.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from scipy.optimize import minimize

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
        mode = mode_of(placed)

    def deviation(number: int) -> np.ndarray:
        noise = np.random.default_rng(number).standard_normal(mode.shape, np.float32)
        with full_precision():
            return np.asarray(_deviation(noise, mode, placed))

    deviations = [deviation(0), *map_on_cores(deviation, range(1, _DEVIATIONS))]
    return Approximation(data, mode, np.array(deviations))  # type: ignore[arg-type]


def loss(offset: Array, data: kernel.Data) -> Array:
    return -log_likelihood(offset, data.reads) - collapsed_log_density(offset, data.collapsed)


_loss_and_gradient = compiled(jax.value_and_grad(loss))


def mode_of(data: kernel.Data) -> np.ndarray:
    scales = 1 / np.sqrt(data.reads.counts + 0.7)

    def scaled(flat: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = _loss_and_gradient(scales * flat.reshape(scales.shape), data)
        return float(value), (scales * np.asarray(gradient)).ravel()

    options = {"gtol": _LARGEST_GRADIENT, "ftol": 0, "maxiter": _MOST_ITERATIONS, "maxcor": 5}
    found = minimize(scaled, np.zeros(scales.size), jac=True, method="L-BFGS-B", options=options)
    if not np.abs(found.jac).max() < 100 * _LARGEST_GRADIENT:
        raise InputError("Laplace's method found no mode for these data. Use the exact method.")
    return scales * found.x.reshape(scales.shape)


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
