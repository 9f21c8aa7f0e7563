"""Indexing for tight loops, which XLA then compiles to one native function on a CPU.

Indices must be in range: `x[i]` and `x.at[i]` add bounds checks and scatters, which prevent that.
"""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

from biomezoo.inference.mcmc.kernel import Numbers


def at(array: Numbers, index: Array, axis: int = 0) -> Array:
    return lax.dynamic_index_in_dim(array, index, axis, False, allow_negative_indices=False)


def put(array: Array, index: Array, value: Array, axis: int = 0) -> Array:
    return lax.dynamic_update_index_in_dim(array, value, index, axis, allow_negative_indices=False)


def fold_where[T](holds: Array, update: Callable[[Array, T], T], start: T) -> T:
    """`lax.fori_loop` over just the indices at which `holds` does."""

    def next_from(index: Array) -> Array:
        return lax.while_loop(lambda i: (i < len(holds)) & ~at(holds, i), lambda i: i + 1, index)

    return lax.while_loop(
        lambda carry: carry[0] < len(holds),
        lambda carry: (next_from(carry[0] + 1), update(*carry)),
        (next_from(jnp.int32(0)), start),
    )[1]
