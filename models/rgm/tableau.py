"""Variable selection by the sweep operator, for the density exp(-w′Aw/2 + b′w) on a subset S.

Each sweep changes the matrix by an outer product, and only its vector is kept. A flip then costs
one pass over the earlier flips, and the odds of every next flip can be read off.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float, Int

from biomezoo.inference.mcmc.indexing import at, put

_UNROLLED = 4


class Tableau(NamedTuple):
    vectors: Float[Array, "flip variable"]
    weights: Float[Array, " flip"]
    """Off its diagonal, the swept matrix is A - Σ weight × vector × vector′."""
    flips: Int[Array, ""]
    is_member: Bool[Array, " variable"]
    diagonal: Float[Array, " variable"]
    solution: Float[Array, " variable"]
    """b, swept. On S this is the mean of w."""
    noise: Float[Array, " variable"]
    """A draw of w minus its mean, which stays one as S changes."""


def scratch_for(size: int) -> Array:
    """Room for each variable to flip twice. It can be reused without clearing."""
    return jnp.zeros((2 * size + _UNROLLED, size))


def empty_tableau(scratch: Array, diagonal: Array, linear: Array) -> Tableau:
    zeros = jnp.zeros_like(linear)
    weights = jnp.zeros(len(scratch))
    return Tableau(scratch, weights, jnp.int32(0), zeros > 0, diagonal, linear, zeros)


def evidence(tableau: Tableau, index: Array) -> tuple[Array, Array]:
    """(f, h): including `index` multiplies the integral over w by exp(f) √(2π/h)."""
    pivot = jnp.abs(at(tableau.diagonal, index))
    inverse = 1 / pivot
    curvature = jnp.where(at(tableau.is_member, index), inverse, pivot)
    return at(tableau.solution, index) ** 2 * inverse / 2, curvature


def flip(tableau: Tableau, index: Array, matrix_row: Array, normal: Array) -> Tableau:
    """Add or drop `index`, given its row of A and a fresh standard normal number."""
    vectors, weights, flips, is_member, diagonal, solution, noise = tableau
    is_index, drops = jnp.arange(len(noise), dtype=jnp.int32) == index, at(is_member, index)

    def apply_earlier(group: Array, row: Array) -> Array:
        for flip in (_UNROLLED * group + offset for offset in range(_UNROLLED)):
            vector = at(vectors, flip)
            row -= at(weights, flip) * at(vector, index) * vector
        return row

    groups = lax.div(flips + _UNROLLED - 1, jnp.int32(_UNROLLED))
    row = lax.fori_loop(jnp.int32(0), groups, apply_earlier, matrix_row)
    pivot = at(diagonal, index)
    weight = 1 / pivot
    vector = put(row, index, pivot + jnp.where(drops, 1, -1))
    step = jnp.where(drops, at(noise, index) * weight, normal * jnp.sqrt(jnp.abs(weight)))
    return Tableau(
        put(vectors, flips, vector),
        put(weights, flips, weight),
        flips + 1,
        is_member ^ is_index,
        put(diagonal - weight * vector**2, index, -weight),
        solution - at(solution, index) * weight * vector,
        put(jnp.where(is_member, noise - step * vector, 0), index, jnp.where(drops, 0, step)),
    )
