"""Exact draws that JAX lacks, and the factorisation that they share."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import solve_triangular


def wishart_root(key: Array, degrees_of_freedom: Array | float, size: int) -> Array:
    """A lower triangular L with L L′ ~ Wishart(I, degrees_of_freedom), by Bartlett's method."""
    diagonal_key, below_key = jax.random.split(key)
    shapes = (degrees_of_freedom - jnp.arange(size)) / 2
    diagonal = jnp.sqrt(2 * jax.random.gamma(diagonal_key, shapes))
    return jnp.tril(jax.random.normal(below_key, (size, size)), -1) + jnp.diag(diagonal)


def inverse_wishart_root(key: Array, degrees_of_freedom: Array | float, scale: Array) -> Array:
    """An R with R R′ ~ InverseWishart(scale, degrees_of_freedom)."""
    mixing = wishart_root(key, degrees_of_freedom, len(scale))
    return solve_triangular(mixing, cholesky(scale).T, lower=True).T


def inverse_gaussian(key: Array, mean: Array, shape: Array) -> Array:
    """Michael, Schucany and Haas's method, in a form with no cancellation at large means."""
    normal_key, choice_key = jax.random.split(key)
    half = mean * jax.random.normal(normal_key, mean.shape) ** 2 / (2 * shape)
    ratio = 1 + half + jnp.sqrt(half * (half + 2))
    smaller = jax.random.uniform(choice_key, mean.shape) * (1 + ratio) < ratio
    return jnp.where(smaller, mean / ratio, mean * ratio)


def uniform_pair(key: Array, shape: tuple[int, ...]) -> tuple[Array, Array]:
    """Two float32 arrays, uniform strictly between 0 and 1, for the price of one."""
    bits = jax.random.bits(key, shape, jnp.uint64)
    first, second = (half.astype(jnp.uint32) >> 9 for half in (bits, bits >> 32))
    return (first.astype(jnp.float32) + 0.5) / 2**23, (second.astype(jnp.float32) + 0.5) / 2**23


def normal_from_precision(key: Array, precision: Array, pull: Array) -> Array:
    """A draw from N(precision⁻¹ pull, precision⁻¹), for each of any leading axes."""
    if pull.shape[-1] == 1:  # Spares a call to LAPACK for each.
        precision = precision[..., 0]
        return (pull + jnp.sqrt(precision) * jax.random.normal(key, pull.shape)) / precision
    root = cholesky(precision)
    whitened = solve_triangular(root, pull[..., None], lower=True)
    noisy = whitened + jax.random.normal(key, whitened.shape)
    return solve_triangular(root, noisy, lower=True, trans=1)[..., 0]


def cholesky(symmetric: Array) -> Array:
    """The lower factor, from the upper triangle, which is already in LAPACK's order."""
    return jax.lax.linalg.cholesky(symmetric.mT, symmetrize_input=False)
