"""Small problems and textbook formulas for the logistic-normal regressions."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np

from biomezoo.data.design.formula import least_squares
from biomezoo.models.counts.absences import orthogonal_from_constant
from biomezoo.models.micore.loadings import Loadings
from biomezoo.models.regression.covariance.shrinkage import Shrinkage
from biomezoo.models.regression.problem import Problem
from biomezoo.models.regression.term import Prior
from biomezoo.models.regression.terms.depth_noise import DepthNoise
from biomezoo.models.regression.terms.gaps import Gaps
from biomezoo.models.regression.terms.sample_scales import SampleScales
from biomezoo.models.regression.terms.subjects import Subjects

_MOVED_AS_THEY_ARE = (
    *("log_variances", "log_worths", "log_explained", "log_relevances"),
    *("scale_scores", "log_spread", "depth_exponent", "factors"),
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
    depths = np.r_[0, generator.integers(3, 15, samples - 1)]
    return Problem(
        design, depths, prior, np.zeros((samples, taxa), int), np.zeros((samples, features))
    )


def with_term(problem, term):
    return problem._replace(terms=(*problem.terms, term))


def with_learned_prior(problem):
    """Weak enough, and with tables tied closely enough, for every part to matter."""
    variances = np.linspace(0.6, 1.5, len(problem.prior.covariance_scale) + 1)
    learned = Shrinkage(variances, *np.array([0, 6, 0.5, 0.5, 1.5, 0.5, 0.7]))
    return with_scales(problem._replace(shrinkage=learned))


def with_scales(problem):
    design, numbers = problem.design, np.array([0.6, 0.25, 0.4, 0.2])
    basis = orthogonal_from_constant(design).T[1:]
    return with_term(problem, SampleScales(design, least_squares(design), basis, *numbers))


def with_depth_noise(problem):
    return with_term(
        problem, DepthNoise(np.geomspace(0.2, 4, len(problem.design)), np.float64(0.4))
    )


def with_subjects(problem):
    subjects = np.arange(len(problem.design)) // 2
    return with_term(problem, Subjects(subjects, np.float64(0.8), int(subjects[-1] + 1)))


def with_gaps(problem, places, limits=None):
    expected, units, _ = problem.features()
    expected, units = expected[places], units[places[1]]
    ceilings = None if limits is None else (limits - expected) / units
    return with_term(problem, Gaps(*places, expected, units, ceilings))


def with_loadings(problem, rank, freedom=None):
    generator, size = np.random.default_rng(1), 2 * (rank + 1)
    mean = generator.normal(0, 0.6, (size, len(problem.prior.covariance_scale)))
    root = 0.5 * np.eye(size) + generator.normal(0, 0.15, (size, size))
    prior = problem.prior._replace(coefficient_mean=mean, coefficient_root=root)
    return with_term(problem._replace(prior=prior), Loadings(freedom, rank, 2, len(problem.design)))


def term_of(problem, kind):
    return next((term for term in problem.terms if isinstance(term, kind)), None)


def with_errors(terms, errors):
    """Each field of a term that is named in `errors`, multiplied by that factor."""

    def planted(term):
        own = {name: getattr(term, name, None) for name in errors}
        return replace(term, **{k: x * errors[k] for k, x in own.items() if x is not None})

    return tuple(map(planted, terms))


def observed_in(problem, sites):
    """The problem with the tables that the program drew, and its gaps opened in them."""
    gaussian = jnp.asarray(sites.get("gaussian", problem.gaussian))
    if gaps := term_of(problem, Gaps):
        gaussian = gaussian.at[gaps.samples, gaps.features].set(jnp.nan)
    design = jnp.asarray(problem.design)
    return problem._replace(design=design, counts=sites["counts"], gaussian=gaussian)


def values_of(sites, problem, key=None):
    """What the kernel moves besides the log abundances, at these sites of the program."""
    values = {name: sites[name] for name in _MOVED_AS_THEY_ARE if name in sites}
    if "group_scale" in sites:
        values["log_group_scale"] = jnp.log(sites["group_scale"])
    if gaps := term_of(problem, Gaps):
        free = (sites["gaussian"][gaps.samples, gaps.features] - gaps.expected) / gaps.units
        if gaps.ceilings is not None:
            below = jnp.log(jnp.expm1(jnp.abs(gaps.ceilings - free)))
            free = jnp.where(np.isfinite(gaps.ceilings), below, free)
        values["gaps"] = free
    if "whitened_term_covariance" in sites:
        root = jnp.linalg.cholesky(jnp.linalg.inv(sites["whitened_term_covariance"]))
        idle = jnp.triu(jax.random.normal(key, root.shape), 1)
        values["bartlett"] = jnp.tril(root, -1) + jnp.diag(jnp.log(jnp.diag(root))) + idle
    return values


def scales_at(sites, problem):
    """Each sample's own residual sd, from the formulas in the terms' docstrings."""
    scales = np.ones(len(problem.design))
    if term := term_of(problem, SampleScales):
        scores = np.asarray(sites["scale_scores"])
        shared = term.basis.T @ np.linalg.lstsq(term.basis.T, scores)[0]
        scales = np.exp(shared + (scores - shared) * np.exp(term.hidden * sites["log_spread"]))
        scales /= np.sqrt(np.mean(scales**2))
    if term := term_of(problem, DepthNoise):
        scales = scales / term.depths ** float(sites["depth_exponent"])
    return scales[:, None]


def all_rates(reads):
    """The Poisson means at offset zero, with those of zeros that may be absent."""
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
