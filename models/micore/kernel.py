"""MiCoRe's kernel: the regression's, which here keeps whole draws of the baseline covariance Ψ."""

import jax.numpy as jnp
from jax import Array

from biomezoo.inference.mcmc.exact import inverse_wishart_root
from biomezoo.inference.mcmc.kernel import Values
from biomezoo.models.counts.log_ratios import to_alr, to_clr
from biomezoo.models.regression.sampler.joint import Data
from biomezoo.models.regression.sampler.joint_draws import joint_kernel, taxon_prior


def draw_baseline(key: Array, draw: Values, data: Data) -> Values:
    """Replace what a draw of Ψ needs by such a draw, since every result adds the loadings to it."""
    taxa, noise = len(data.prior_root), draw.pop("coefficient_noise")
    prior_root, freedom = taxon_prior(draw, data)
    scatter = to_alr(jnp.hstack([prior_root, draw.pop("scatter_root"), noise.T]), taxa)
    root = to_clr(inverse_wishart_root(key, freedom + len(noise), scatter @ scatter.T), taxa)
    return draw | {"covariance": (root @ root.T).astype(jnp.float32)}


KERNEL = joint_kernel(draw_baseline)
