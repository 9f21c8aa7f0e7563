"""The model, as a numpyro program."""

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array
from jaxtyping import Float

from biomezoo.inference.mcmc.kernel import Numbers
from biomezoo.models.counts.absence_program import observe
from biomezoo.models.mediation.problem import (
    Problem,
    covariate_sds,
    mediator_covariance_prior,
    scale_names,
    slab_of,
)


def mediation(problem: Problem, *, sum_out: bool = False) -> None:
    """Treatment t acts on the counts Y directly and through mediators m, given covariates x.

    For specimen i of subject s, its row j of counts, and taxon k:

        m_i  = α′(x_i, t_i) + v_s + ε_i              ε_i ~ N(0, Σ),      v_s ~ N(0, Σ_v)
        η_ik = β_k′(x_i, t_i, m_i) + L_k′θ_i + c_ik u_sk + e_ik
                                                     e_ik ~ N(0, σ_k²),  u_sk ~ N(0, τ_k²)
        Y_j  ~ Multinomial(depth_j, ∝ present_ik exp(η_ik + ω_k z_jk)),  θ_i, z_j ~ N(0, I)

    c_ik is 1 at baseline or without one, and the carry-over ρ_k after it. With
    `problem.presence`, present_ik has a logit that is linear in (x, t, m). The weights of t and m
    are from a narrow spike or, for a share of the taxa, a slab; by default that share is 1.

    α is `mediator_weights`, Σ `mediator_covariance`, β `covariate_weights` and the first rows of
    `learned_weights`, L its last rows, θ `factors`, σ `residual_sd`, τ `subject_sd`,
    ω `technical_sd`, and ρ 1 + `carry_over_score` times its prior sd.
    """
    logits = log_abundances(problem, mediators(problem))
    observe(
        logits, problem.depths, problem.counts, problem.presence, problem.specimen, sum_out=sum_out
    )


def mediators(problem: Problem) -> Array:
    design, size = jnp.hstack([problem.covariates, problem.arms]), problem.shape.mediators
    sd, covariances = problem.prior.mediator_weight_sd, mediator_covariance_prior(problem)
    mean = design @ _normals("mediator_weights", 0, sd, design.shape[1], size)
    if problem.subject is not None:
        between = numpyro.sample("mediator_subject_covariance", dist.InverseWishart(*covariances))
        scores = _normals("mediator_subject_scores", 0, 1, problem.shape.subjects, size)
        mean += (scores @ jnp.linalg.cholesky(between).T)[problem.subject]
    within = numpyro.sample("mediator_covariance", dist.InverseWishart(*covariances))
    observations = dist.MultivariateNormal(mean, within).to_event(1)
    return numpyro.sample("mediators", observations, obs=problem.mediators)


def log_abundances(
    problem: Problem, mediators: Float[Array, "specimen mediator"]
) -> Float[Array, "row taxon"]:
    """Before any taxa are found absent."""
    shape, prior, taxa = problem.shape, problem.prior, problem.shape.free_taxa
    specimens, terms = problem.covariates.shape
    learned: list[Numbers] = [problem.arms, mediators]
    if shape.factors:
        learned.append(_normals("factors", 0, 1, specimens, shape.factors))
    weights = _normals("covariate_weights", 0, covariate_sds(problem), terms, taxa)
    mean = problem.covariates @ weights
    mean += jnp.hstack(learned) @ _spike_and_slab(problem)
    spread = jnp.full(taxa, prior.scale_spread)
    priors = {x: dist.LogNormal(jnp.log(getattr(prior, x)), spread) for x in scale_names(problem)}
    sds = {name: numpyro.sample(name, x.to_event(1)) for name, x in priors.items()}
    if problem.subject is not None:
        scores = _normals("subject_scores", 0, 1, shape.subjects, taxa)[problem.subject]
        if problem.is_follow_up is not None:
            change = prior.carry_over_sd * _normals("carry_over_score", 0, 1, taxa)
            scores *= 1 + problem.is_follow_up[:, None] * change
        mean += sds["subject_sd"] * scores
    values = _normals("log_abundance", mean, sds["residual_sd"], specimens, taxa)
    if problem.specimen is not None:
        rows = len(problem.specimen)
        values = _normals("measured", values[problem.specimen], sds["technical_sd"], rows, taxa)
    return shape.padded(values)


def _spike_and_slab(problem: Problem) -> Array:
    terms = problem.sparse_terms + problem.shape.factors
    share, slab_sd = slab_of(_normals("slab_scores", 0, 1, terms, 2), problem)
    is_slab = jnp.array([0.0, 1.0])
    mixture = dist.MixtureSameFamily(
        dist.Categorical(logits=is_slab * share[:, None, None]),
        dist.Normal(0, jnp.where(is_slab, slab_sd[:, None, None], problem.prior.spike_sd)),
    )
    weights = mixture.expand((terms, problem.shape.free_taxa)).to_event(2)
    return numpyro.sample("learned_weights", weights)


def _normals(name: str, mean: Array | float, sd: Array | float, *shape: int) -> Array:
    return numpyro.sample(name, dist.Normal(mean, sd).expand(shape).to_event(len(shape)))
