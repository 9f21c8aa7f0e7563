"""The prior of the log-ratios once coefficients and covariance are integrated out.

With residuals E (taxa × samples), row covariance Ξ and column covariance A = I + F F′,

    p(E) ∝ |Ξ + E A⁻¹ E′|^(−n/2) ∝ |I + A^(−½) E′ Ξ⁻¹ E A^(−½)|^(−n/2),

and the smaller determinant is used. Everything is in CLR coordinates, which favour no taxon and
keep the matrices well conditioned. Ξ is singular there, so it is padded along the direction of
ones, which centred residuals never enter.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import cho_solve
from jaxtyping import Float

from biomezoo.inference.mcmc.exact import cholesky
from biomezoo.inference.mcmc.kernel import Numbers
from biomezoo.models.counts.log_ratios import centred


class Whitener(NamedTuple):
    """Multiplies by A^(−½) on the right, at the cost of F's low rank."""

    directions: Float[Array, "sample axis"]
    shrunk_directions: Float[Array, "axis sample"]

    @classmethod
    def of(cls, factor: Float[Numbers, "sample axis"]) -> "Whitener":
        xp = factor.__array_namespace__()
        directions, sizes, _ = xp.linalg.svd(factor, full_matrices=False)
        return cls(directions, (directions * (1 - 1 / xp.sqrt(1 + sizes**2))).T)

    def __call__[A: (Array, np.ndarray)](self, rows: A) -> A:
        return rows - (rows @ self.directions) @ self.shrunk_directions


class CollapsedPrior(NamedTuple):
    residuals: Float[Array, "taxon sample"]
    """E A^(−½) at offset zero."""
    whiten: Whitener
    scale: Float[Array, "taxon taxon"]
    """Ξ if samples outnumber taxa, and otherwise its inverse on centred vectors."""
    exponent: Float[Array, ""]


def collapse(
    residuals: Float[Numbers, "taxon sample"],
    factor: Float[Numbers, "sample axis"],
    scale: Float[Numbers, "taxon taxon"],
    exponent: float,
) -> CollapsedPrior:
    """From E at offset zero, F, Ξ in CLR, and n."""
    xp = residuals.__array_namespace__()
    taxa, samples = residuals.shape
    padded = scale + xp.trace(scale) / taxa**2
    if samples <= taxa:
        padded = centred(centred(xp.linalg.inv(padded)).T)
    whiten = Whitener.of(factor)
    return CollapsedPrior(
        whiten(xp.asarray(residuals)), whiten, padded, xp.asarray(exponent, residuals.dtype)
    )


@jax.custom_vjp
def collapsed_log_density(offset: Array, prior: CollapsedPrior) -> Array:
    """Up to a constant. Differentiable in `offset` only."""
    return _density_and_gradient(offset, prior)[0]


def collapsed_gradient(offset: Array, prior: CollapsedPrior) -> Array:
    """Unlike the density, this can be differentiated again."""
    return _density_and_gradient(offset, prior)[1]


def _density_and_gradient(offset: Array, prior: CollapsedPrior) -> tuple[Array, Array]:
    # Written out because differentiating through the Cholesky factor costs three times as much.
    taxa, samples = offset.shape
    identity = jnp.eye(min(taxa, samples), dtype=offset.dtype)
    residuals = prior.residuals + prior.whiten(centred(offset))
    if samples > taxa:
        root = cholesky(prior.scale + residuals @ residuals.T)
        pull = cho_solve((root, True), -prior.exponent * identity) @ residuals
    else:
        weighted = prior.scale @ residuals
        root = cholesky(identity + residuals.T @ weighted)
        pull = weighted @ cho_solve((root, True), -prior.exponent * identity)
    return -prior.exponent * jnp.sum(jnp.log(jnp.diag(root))), prior.whiten(pull)


collapsed_log_density.defvjp(_density_and_gradient, lambda pull, weight: (weight * pull, None))
