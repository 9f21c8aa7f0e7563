"""Running a regression's numpyro program itself: by NUTS in the kernel's place, or forwards."""

from collections.abc import Callable
from functools import cache, partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from biomezoo.inference.forwards import draw_sites
from biomezoo.inference.kernel import Draws, Program, full_precision
from biomezoo.models.counts.absence_program import recorded_sites, starting_sites
from biomezoo.models.counts.absences import ABSENT
from biomezoo.models.counts.latent_counts import prepare_cells, start_latents
from biomezoo.models.counts.log_ratios import to_clr
from biomezoo.models.shared.conjugate import compressed, orthonormal_terms, scatter_of
from biomezoo.models.shared.problem import Problem
from biomezoo.models.shared.sample_scales import recorded_scales
from biomezoo.models.shared.shrinkage import learned_at, recorded_shrinkage, value_sds


@cache
def for_nuts(program: Callable[..., None]) -> Program:
    return Program(partial(program, sum_out=True), _start, _record, thinned=("clr",))


def prior_responses(
    program: Callable[..., None], problem: Problem, draws: int, seed: int
) -> np.ndarray:
    """Draws × samples × responses: the taxa's log abundances, far down if absent, and the rest."""
    # The counts stay observed, which spares drawing them; nothing else depends on them.
    unobserved = problem._replace(gaussian=None, missing=None)
    with full_precision():
        keys = jax.random.split(jax.random.key(seed), draws)
        return np.asarray(_forwards(program, keys, unobserved))


def prior_sites(program: Callable[..., None], problem: Problem, seed: int) -> Draws:
    """One draw from the prior, as NUTS would record it, with any Gaussian table."""
    with full_precision():
        unobserved = problem._replace(gaussian=None, missing=None)
        return jax.device_get(_one_draw(program, jax.random.key(seed), unobserved))


@partial(jax.jit, static_argnums=0)
def _one_draw(program: Callable[..., None], key: Array, problem: Problem) -> dict[str, Array]:
    sites = draw_sites(key, program, problem, problem.counts.shape[1])
    unrecorded = sites.keys() & {"gaussian", "present"}
    return _record(sites, problem) | {name: sites[name] for name in unrecorded}


@partial(jax.jit, static_argnums=0)
def _forwards(program: Callable[..., None], keys: Array, problem: Problem) -> Array:
    taxa = problem.counts.shape[1]

    def draw(key: Array) -> Array:
        sites = draw_sites(key, program, problem, taxa)
        parts = [sites[name] for name in ("log_ratios", "gaussian") if name in sites]
        responses = to_clr(jnp.hstack(parts).T, taxa).T
        return responses.at[:, :taxa].add(ABSENT * (1 - sites.get("present", 1)))

    return jax.lax.map(draw, keys)


def _start(key: Array, problem: Problem) -> dict[str, Array]:
    latent_key, coefficient_key, factor_key = jax.random.split(key, 3)
    cells = prepare_cells(problem.counts, problem.design)
    clr = start_latents(latent_key, cells).clr(cells)
    mean, _, scale, _ = problem.prior
    samples, terms = problem.design.shape
    sites = {
        "covariance": scale,
        "whitened_coefficients": 0.1
        * jax.random.normal(coefficient_key, mean.shape)
        * jnp.sqrt(jnp.diag(scale)),
        "log_ratios": (clr[:-1] - clr[-1]).T,
    }
    if len(mean) > terms:
        sites["factors"] = jax.random.normal(factor_key, (len(mean) // terms - 1, samples))
    if problem.term_freedom is not None:
        sites["whitened_term_covariance"] = jnp.eye(len(mean))
    if problem.membership is not None:
        sites["group_scale"] = jnp.ones(())
        sites["whitened_subject_effects"] = jnp.zeros((len(problem.membership), len(scale)))
    if problem.missing is not None:
        means = jnp.mean(problem.gaussian, axis=0, where=jnp.isfinite(problem.gaussian))
        if problem.limits is None:
            sites["imputed"] = means[problem.missing[1]]
        else:
            sites["gaps"] = jnp.where(jnp.isfinite(problem.limits), 0, means[problem.missing[1]])
    if problem.shrinkage is not None:
        sites |= {name: 0 * x for name, x in value_sds(problem.shrinkage, len(clr)).items()}
        ratios, scale = len(clr) - 1, sites.pop("covariance")
        sites |= {
            "taxon_covariance": scale[:ratios, :ratios],
            "scale_scores": 0.1 * jax.random.normal(factor_key, (samples,)),
            "log_spread": jnp.zeros(()),
        }
        if len(scale) > ratios:
            sites["error_covariance"] = scale[ratios:, ratios:]
            sites["whitened_slopes"] = jnp.zeros((len(clr), len(scale) - ratios))
    return sites | starting_sites(problem.presence, problem.counts)


def _record(sites: dict[str, Array], problem: Problem) -> dict[str, Array]:
    taxa, terms = problem.counts.shape[1], problem.design.shape[1]

    def in_clr(rows: Array) -> Array:
        return to_clr(rows.T, taxa).T

    coefficients = in_clr(sites["coefficients"])
    kept: dict[str, Array] = {
        name: sites[name] for name in ("group_scale", "imputed") if name in sites
    }
    if len(coefficients) > terms:
        kept["loadings"] = coefficients[terms:].reshape(-1, terms, coefficients.shape[1])
    if "subject_effects" in sites:
        kept["subject_effects"] = in_clr(sites["subject_effects"])
    kept |= recorded_sites(sites, problem.presence)
    if problem.shrinkage is not None:
        rows, triangle = orthonormal_terms(jnp.asarray(problem.design))
        kept |= recorded_shrinkage(learned_at(sites, problem.shrinkage, taxa))
        kept |= recorded_scales(jnp.log(sites["sample_scales"]), rows, jnp.linalg.inv(triangle))
        if "factors" not in sites:
            scatter_root = to_clr(scatter_of(sites["responses"], sites, problem), taxa)
            kept["scatter_root"] = compressed(scatter_root).astype(jnp.float32)
    return kept | {
        "coefficients": coefficients[:terms],
        "covariance": in_clr(to_clr(sites["covariance"], taxa)),
        "clr": in_clr(sites["log_ratios"]).astype(jnp.float32),
    }
