"""The matrix-normal inverse-Wishart regression, given its responses.

    V ~ MatrixNormal(X Λ, I, Σ),   Λ ~ MatrixNormal(Θ, G G′, Σ),   Σ ~ InverseWishart(Ξ, υ)

Functions take NumPy or JAX arrays unless they draw.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import solve_triangular
from jaxtyping import Float

from biomezoo.inference.mcmc.exact import wishart_root
from biomezoo.inference.mcmc.kernel import Numbers
from biomezoo.models.regression.nested_errors import NestedErrors
from biomezoo.models.regression.problem import Problem
from biomezoo.models.regression.sampler.collapsed import Whitener


class Regression(NamedTuple):
    """What the posterior needs of the design."""

    whiten: Whitener
    """Turns E = (V − XΘ)′ into a root of the scatter that it adds to Ξ."""
    estimator: Float[Array, "sample term"]
    """E times this is the posterior mean of (Λ − Θ)′."""
    coefficient_root: Float[Array, "term term"]
    """A root of the posterior's Γ."""

    @classmethod
    def of(
        cls, design: Float[Numbers, "sample term"], prior_root: Float[Numbers, "term term"]
    ) -> "Regression":
        xp = design.__array_namespace__()
        factor = design @ prior_root
        left, sizes, right = xp.linalg.svd(factor, full_matrices=False)
        root = prior_root @ right.T / xp.sqrt(1 + sizes**2)
        return cls(Whitener.of(factor), (left * sizes / xp.sqrt(1 + sizes**2)) @ root.T, root)


def orthonormal_terms(
    design: Float[Numbers, "sample term"],
) -> tuple[Float[Array, "term sample"], Float[Array, "term term"]]:
    """Orthogonal rows of mean square 1, and the triangle that turns coefficients into theirs."""
    orthonormal, triangle = design.__array_namespace__().linalg.qr(design / len(design) ** 0.5)
    return orthonormal.T * len(design) ** 0.5, triangle


def scatter_of(values: Numbers, errors: NestedErrors, problem: Problem) -> Numbers:
    """A root of the scatter of the last responses, as the sampler has it, from their values."""
    residuals = values - problem.design @ problem.prior.coefficient_mean[:, -values.shape[1] :]
    factor = errors.whiten(problem.design) @ problem.prior.coefficient_root
    xp = values.__array_namespace__()
    return Whitener.of(factor)(xp.asarray(errors.whiten(residuals)).T)


def draw_coefficient_noise(
    key: Array, terms: int, prior_root: Array, scatter_root: Array, degrees_of_freedom: Array
) -> Array:
    """T such that Λ = its posterior mean + `Regression.coefficient_root` T, with Σ integrated out.

    This is a matrix t. Its column scale Ξ + E A⁻¹ E′ enters through the roots of its two parts
    (each responses in CLR × anything), so that nothing as large as Σ is factorised. The prior's
    root may be given as its diagonal.
    """
    mixing_key, normal_key = jax.random.split(key)
    size = prior_root.shape[-1]
    normal = jax.random.normal(normal_key, (terms, size + scatter_root.shape[1]))
    # Or else XLA, given one term, generates the numbers again for every response.
    normal = jax.lax.optimization_barrier(normal)
    times = jnp.multiply if prior_root.ndim == 1 else jnp.matmul
    correlated = times(normal[:, :size], prior_root.T) + normal[:, size:] @ scatter_root.T
    mixing = wishart_root(mixing_key, degrees_of_freedom - (len(prior_root) - 1) + terms, terms)
    return solve_triangular(mixing.T, correlated, lower=False)


def compressed(scatter_root: Array) -> Array:
    """A root of the same scatter with no more columns than rows."""
    responses, samples = scatter_root.shape
    return jnp.linalg.qr(scatter_root.T, mode="r").T if samples > responses else scatter_root
