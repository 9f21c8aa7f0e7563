"""Small problems and textbook formulas for the logistic-normal regressions."""

import jax
import jax.numpy as jnp
import numpy as np

from biomezoo.models.counts.absences import orthogonal_from_constant
from biomezoo.models.regression.covariance.shrinkage import Shrinkage
from biomezoo.models.regression.problem import Prior, Problem
from biomezoo.models.regression.terms.sample_scales import ScalePrior

LEARNED = (
    "log_variances",
    "log_worths",
    "log_explained",
    "log_relevances",
    "scale_scores",
    "log_spread",
)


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


def learned_prior(problem):
    """Weak enough, and with tables tied closely enough, for every part to matter."""
    variances = np.linspace(0.6, 1.5, len(problem.prior.covariance_scale) + 1)
    scales = ScalePrior(orthogonal_from_constant(problem.design).T[1:], *np.array([0.25, 0.4, 0.2]))
    return Shrinkage(variances, scales, *np.array([0, 6, 0.5, 0.5, 1.5, 0.5, 0.7]))


def with_loadings(problem, rank):
    generator, size = np.random.default_rng(1), 2 * (rank + 1)
    mean = generator.normal(0, 0.6, (size, len(problem.prior.covariance_scale)))
    root = 0.5 * np.eye(size) + generator.normal(0, 0.15, (size, size))
    return problem._replace(
        prior=problem.prior._replace(coefficient_mean=mean, coefficient_root=root)
    )


def all_rates(reads):
    """The Poisson means at offset zero, with those of cells that may be absent."""
    return reads.rates + (0 if reads.absences is None else reads.absences.rates)


def offset_of(log_ratios, log_total, data, present=1):
    """The kernel's position for these log-ratios and these logs of each sample's total rate."""
    logits, rates = jnp.pad(log_ratios, ((0, 0), (0, 1))).T, all_rates(data.reads)
    has_reads = (rates > 0).all(axis=0)
    counted = jnp.where(has_reads, jnp.asarray(present).T > 0, rates > 0)
    level = log_total - jax.nn.logsumexp(logits, axis=0, where=counted)
    return logits + level - jnp.log(jnp.where(has_reads, rates, rates[0]))


def conjugate_posterior(design, prior, responses):
    """Textbook formulas, to divide the conditional of Λ and Σ out of the joint density."""
    mean, root, scale, freedom = prior
    precision = np.linalg.inv(root @ root.T)
    spread = np.linalg.inv(design.T @ design + precision)
    centre = spread @ (design.T @ responses + precision @ mean)
    residuals = responses - design @ centre
    scale = scale + residuals.T @ residuals + (centre - mean).T @ precision @ (centre - mean)
    return centre, spread, scale, freedom + len(design)
