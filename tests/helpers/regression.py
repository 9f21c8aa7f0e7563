"""Small problems and textbook formulas for the logistic-normal regressions."""

import jax
import jax.numpy as jnp
import numpy as np

from biomezoo.models.shared.problem import Prior, Problem


def make_problem(samples, taxa, features):
    """A prior with no zeros or symmetries to hide a mistake, and one sample with no reads."""
    generator = np.random.default_rng(0)
    size = taxa - 1 + features
    root = generator.normal(size=(size, size + 3))
    prior = Prior(
        coefficient_mean=generator.normal(size=(2, size)),
        coefficient_root=np.array([[0.8, 0.2], [-0.3, 0.6]]),
        covariance_scale=root @ root.T,
        degrees_of_freedom=np.float64(size + 4),
    )
    design = np.c_[np.ones(samples), generator.normal(size=samples)]
    return Problem(design, np.r_[0, generator.integers(3, 15, samples - 1)], prior)


def offset_of(log_ratios, log_total, data):
    """The kernel's position for these log-ratios and these logs of each sample's total rate."""
    logits = jnp.pad(log_ratios, ((0, 0), (0, 1))).T
    counted = data.cells.rates > 0
    level = log_total - jax.nn.logsumexp(logits, axis=0, where=counted)
    origin = jnp.log(jnp.where(counted, data.cells.rates, data.cells.rates[0]))
    return logits + level - origin


def conjugate_posterior(design, prior, responses):
    """Textbook formulas, to divide the conditional of Λ and Σ out of the joint density."""
    mean, root, scale, freedom = prior
    precision = np.linalg.inv(root @ root.T)
    spread = np.linalg.inv(design.T @ design + precision)
    centre = spread @ (design.T @ responses + precision @ mean)
    residuals = responses - design @ centre
    scale = scale + residuals.T @ residuals + (centre - mean).T @ precision @ (centre - mean)
    return centre, spread, scale, freedom + len(design)
