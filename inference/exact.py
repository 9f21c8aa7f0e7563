"""Exact draws that JAX lacks."""

import jax
import jax.numpy as jnp
from jax import Array


def wishart_root(key: Array, degrees_of_freedom: Array, size: int) -> Array:
    """A lower triangular L with L L′ ~ Wishart(I, degrees_of_freedom), by Bartlett's method."""
    diagonal_key, below_key = jax.random.split(key)
    diagonal = jnp.sqrt(
        2 * jax.random.gamma(diagonal_key, (degrees_of_freedom - jnp.arange(size)) / 2)
    )
    return jnp.tril(jax.random.normal(below_key, (size, size)), -1) + jnp.diag(diagonal)
