"""MiCoRe's parts of the joint sampler: the factors γ, and Γ by Bartlett's decomposition."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import solve_triangular

from biomezoo.inference.exact import inverse_wishart_root
from biomezoo.models.counts.log_ratios import to_alr, to_clr
from biomezoo.models.shared.joint import Data, Joint, OwnTerms, Values
from biomezoo.models.shared.joint_draws import joint_kernel, taxon_prior


def start(key: Array, joint: Joint) -> tuple[Values, Values]:
    size, (terms, samples) = len(joint.coefficient_root), joint.design.shape
    scales = {"factors": jnp.full((size // terms - 1, samples), 0.5)}
    if joint.term_freedom is not None:
        scales["bartlett"] = jnp.where(jnp.eye(size), 0.15, 0.5)
    keys = jax.random.split(key, len(scales))
    values = {
        name: 2 * x * jax.random.normal(key, x.shape)
        for (name, x), key in zip(scales.items(), keys, strict=True)
    }
    return values, scales


def expand(values: Values, joint: Joint) -> tuple[Array, Array, Array]:
    factors, root = values["factors"], joint.coefficient_root
    density = -jnp.sum(factors**2) / 2
    if joint.term_freedom is not None:
        # Γ = G (T T′)⁻¹ G′. T's diagonal is held as logs; the values above it are idle normals.
        is_diagonal, free = np.eye(len(root), dtype=bool), values["bartlett"]
        entries = jnp.where(is_diagonal, jnp.exp(free * is_diagonal), free)
        powers = (joint.term_freedom - jnp.arange(len(root), dtype=free.dtype)) * is_diagonal
        density += jnp.sum(powers * free - entries**2 / 2)
        root = solve_triangular(entries, root.T, lower=True).T
    return (factors[:, None] * joint.design).reshape(-1, factors.shape[1]), root, density


def draw_baseline(key: Array, draw: Values, data: Data) -> Values:
    """Replace what a draw of Ψ needs by such a draw, since every result adds the loadings to it."""
    taxa, noise = len(data.prior_root), draw.pop("coefficient_noise")
    prior_root, freedom = taxon_prior(draw, data)
    scatter = to_alr(jnp.hstack([prior_root, draw.pop("scatter_root"), noise.T]), taxa)
    root = to_clr(inverse_wishart_root(key, freedom + len(noise), scatter @ scatter.T), taxa)
    return draw | {"covariance": (root @ root.T).astype(jnp.float32)}


OWN_TERMS = OwnTerms(start, expand)
KERNEL = joint_kernel(OWN_TERMS, draw_baseline)
