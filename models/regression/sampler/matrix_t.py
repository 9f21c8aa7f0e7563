"""A regression whose weights and covariance are integrated out.

    rows = weights · known + errors     weights ~ MatrixNormal(0, Σ, I)     Σ ~ InverseWishart(I, υ)

    p(rows) ∝ |I + K K′|^((n − M)/2) |I + S S′|^(−n/2)

K is `known`, S stacks it on `rows`, M is the rows' rank, and n is υ plus the number of columns.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import solve_triangular
from jaxtyping import Float

from biomezoo.inference.mcmc.exact import cholesky, wishart_root


class MatrixT(NamedTuple):
    known: Float[Array, "known column"]
    rows: Float[Array, "row column"]
    rank: int
    exponent: Float[Array, ""]

    def log_density(self) -> Array:
        whole = half_log_det(jnp.vstack([self.known, self.rows]))
        return (self.exponent - self.rank) * half_log_det(self.known) - self.exponent * whole

    def draw(self, key: Array) -> tuple[Array, Array, Array]:
        """From the posterior: a root R of Σ⁻¹, R′ times the weights, and R′ times the errors."""
        wishart_key, weight_key, error_key = jax.random.split(key, 3)
        known, rows, inverse = self.known, self.rows, _inverse_gram(self.known)[1]
        is_wide = len(known) <= known.shape[1]
        estimator = (inverse @ known if is_wide else known @ inverse).T
        scatter = jnp.eye(len(rows)) + (rows - rows @ estimator @ known) @ rows.T
        mixing = wishart_root(wishart_key, self.exponent, len(rows))
        root = solve_triangular(cholesky(scatter), mixing, lower=True, trans=1)
        # A draw from the prior, moved by the regression on what it gets wrong, is a posterior draw.
        weights, rows = jax.random.normal(weight_key, (len(rows), len(known))), root.T @ rows
        made_up = weights @ known + jax.random.normal(error_key, rows.shape)
        weights += (rows - made_up) @ estimator
        return root, weights, rows - weights @ known


@jax.custom_vjp
def half_log_det(rows: Array) -> Array:
    """½ log |I + rows rows′|."""
    return _half_log_det_and_gradient(rows)[0]


def _half_log_det_and_gradient(rows: Array) -> tuple[Array, Array]:
    value, inverse = _inverse_gram(rows)
    return value, inverse @ rows if len(rows) <= rows.shape[1] else rows @ inverse


def _inverse_gram(rows: Array) -> tuple[Array, Array]:
    """Half the log determinant and the inverse of I + the smaller of rows rows′ and rows′ rows."""
    is_wide, identity = len(rows) <= rows.shape[1], jnp.eye(min(rows.shape), dtype=rows.dtype)
    root = cholesky(identity + (rows @ rows.T if is_wide else rows.T @ rows))
    inverse = solve_triangular(root, identity, lower=True)  # A product is quicker than two solves.
    return jnp.sum(jnp.log(jnp.diag(root))), inverse.T @ inverse


half_log_det.defvjp(_half_log_det_and_gradient, lambda gradient, weight: (weight * gradient,))
