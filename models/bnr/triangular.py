"""The two large products of an iteration, skipping the zeros of a triangular regression.

With more samples than columns the weights are reduced to a triangle. Neither XLA's product nor
its triangular solve knows that, so the work is cut into blocks that leave the zeros out.
"""

from functools import partial
from itertools import pairwise

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.lax.linalg import triangular_solve
from jaxtyping import Float

from biomezoo.inference.mcmc.kernel import Numbers

_SMALLEST_BLOCK = 120
_MOST_BLOCKS = 4


def to_triangle(table: Numbers) -> Numbers:
    """A lower triangle with the same cross-products as a table that is taller than wide."""
    xp = table.__array_namespace__()
    return xp.linalg.qr(table[:, ::-1], mode="r")[::-1, ::-1]


def weighted_gram(
    by_row: Float[Array, "row column"],
    by_column: Float[Array, "column row"],
    scales: Float[Array, " column"],
) -> Array:
    """X diag(s) X′ from X and X′, right in its upper triangle only."""
    cuts = _cuts(by_column)
    if len(cuts) == 2:
        return (by_row * scales) @ by_column
    strips = [
        (by_row[start:end, :end] * scales[:end]) @ by_column[:end, start:]
        for start, end in pairwise(cuts)
    ]
    return _stacked(strips)


def solve_columns(root: Float[Array, "row row"], by_column: Float[Array, "column row"]) -> Array:
    """(root⁻¹ X)′ from X′."""
    cuts = [*_cuts(by_column)[:-1], len(by_column)]
    # In this orientation the row-major input is LAPACK's column-major one, with no transpose.
    solve = partial(triangular_solve, left_side=True, lower=True)
    strips = [solve(root[i:, i:], by_column[i:j, i:].T) for i, j in pairwise(cuts)]
    return _stacked([strip.T for strip in strips])


def _stacked(strips: list[Array]) -> Array:
    """Stack ever shorter strips, with zeros to their left."""
    width = strips[0].shape[1]
    return jnp.vstack([jnp.pad(strip, ((0, 0), (width - strip.shape[1], 0))) for strip in strips])


def _cuts(by_column: Array) -> list[int]:
    columns, rows = by_column.shape
    is_triangle = rows == columns + 1  # The response made the table square.
    blocks = np.clip(rows // _SMALLEST_BLOCK, 1, _MOST_BLOCKS) if is_triangle else 1
    return [rows * block // blocks for block in range(blocks + 1)]
