"""The mediators' regression. They are observed, so it needs nothing from the counts."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import solve_triangular

from biomezoo.inference.mcmc.exact import cholesky, inverse_wishart_root, normal_from_precision
from biomezoo.inference.mcmc.kernel import Values
from biomezoo.models.mediation.problem import Problem, mediator_covariance_prior
from biomezoo.models.regression.nested_errors import NestedErrors


def start_mediators(key: Array, problem: Problem) -> Values:
    size, terms = problem.shape.mediators, problem.covariates.shape[1] + problem.arms.shape[1]
    share = jax.random.uniform(key, (size,), minval=0.1, maxval=0.9)
    sites = {"mediator_weights": jnp.zeros((terms, size)), "mediator_covariance": jnp.diag(share)}
    if problem.subject is not None:
        sites["mediator_subject_covariance"] = jnp.diag(1 - share)
    return sites


def update_mediators(key: Array, sites: Values, problem: Problem) -> Values:
    """The weights with the subjects' effects integrated out, those effects, then covariances."""
    weight_key, subject_key, between_key, within_key = jax.random.split(key, 4)
    design = jnp.hstack([problem.covariates, problem.arms])
    whitening, colouring, errors = _decorrelated(sites, problem)
    weights = normal_from_precision(weight_key, *weight_conditional(sites, problem))
    drawn = {"mediator_weights": weights.reshape(sites["mediator_weights"].shape)}
    residuals = problem.given_mediators - design @ drawn["mediator_weights"]
    if problem.subject is not None:
        _, scores = errors.without_subjects(subject_key, residuals @ whitening)
        effects = (errors.loading * scores) @ colouring
        drawn["mediator_subject_covariance"] = _draw_covariance(between_key, effects, problem)
        residuals -= effects[problem.subject]
    return drawn | {"mediator_covariance": _draw_covariance(within_key, residuals, problem)}


def weight_conditional(sites: Values, problem: Problem) -> tuple[Array, Array]:
    """The precision of the flattened weights, and it times their mean."""
    whitening, _, errors = _decorrelated(sites, problem)
    design = jnp.hstack([problem.covariates, problem.arms])
    products = errors.products(design, problem.given_mediators @ whitening)
    size = sites["mediator_weights"].size
    precision = jnp.einsum("pqc,mc,nc->pmqn", products[0], whitening, whitening)
    precision = precision.reshape(size, size) + jnp.eye(size) / problem.prior.mediator_weight_sd**2
    return precision, (products[1] @ whitening.T).ravel()


def covariance_conditional(errors: Array, problem: Problem) -> tuple[float, Array]:
    freedom, scale = mediator_covariance_prior(problem)
    return freedom + len(errors), scale + errors.T @ errors


def _draw_covariance(key: Array, errors: Array, problem: Problem) -> Array:
    root = inverse_wishart_root(key, *covariance_conditional(errors, problem))
    return root @ root.T


def _decorrelated(sites: Values, problem: Problem) -> tuple[Array, Array, NestedErrors]:
    """A map that makes the mediators independent at both levels, its inverse, and their errors."""
    root, unit = cholesky(sites["mediator_covariance"]), jnp.ones_like(problem.given_mediators)
    whitening = solve_triangular(root.T, jnp.eye(len(root)))
    if problem.subject is None:
        return whitening, root.T, NestedErrors(unit)
    ratios, axes = jnp.linalg.eigh(whitening.T @ sites["mediator_subject_covariance"] @ whitening)
    errors = NestedErrors(unit, jnp.sqrt(ratios)[None], problem.subject, problem.shape.subjects)
    return whitening @ axes, (root @ axes).T, errors
