"""The logistic-normal regression as numpyro statements, for each model's program to call."""

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array
from jax.scipy.linalg import solve_triangular

from biomezoo.models.counts.absence_program import observe
from biomezoo.models.counts.log_ratios import to_alr
from biomezoo.models.shared.gaps import Gaps
from biomezoo.models.shared.problem import Problem
from biomezoo.models.shared.shrinkage import learned_at, taxon_whitener, value_sds


def regression(
    problem: Problem, taxa: int | None, design: Array, coefficient_root: Array, sum_out: bool
) -> None:
    """`taxa` is needed only when there are no counts. `sum_out` sums out any absences."""
    prior, ratios = problem.prior, (taxa or problem.counts.shape[1]) - 1
    covariance = _covariance(problem, ratios + 1)
    root = jnp.linalg.cholesky(covariance)

    def whitened(name: str, rows: int) -> Array:
        return numpyro.sample(
            name, dist.MatrixNormal(jnp.zeros((rows, len(root))), jnp.eye(rows), root)
        )

    deviations = coefficient_root @ whitened("whitened_coefficients", len(coefficient_root))
    mean = design @ numpyro.deterministic("coefficients", prior.coefficient_mean + deviations)
    if problem.membership is not None:
        scale = numpyro.sample("group_scale", dist.HalfNormal(problem.group_scale))
        effects = scale * whitened("whitened_subject_effects", len(problem.membership))
        mean += problem.membership.T @ numpyro.deterministic("subject_effects", effects)

    gaussian = problem.gaussian
    if problem.missing is not None:
        gaussian = jnp.asarray(gaussian).at[*problem.missing].set(_imputed(problem))

    scales = _sample_scales(problem)[:, None, None]
    with numpyro.plate("sample_id", len(design)):
        ratio_root = root[:ratios, :ratios]
        log_ratios = numpyro.sample(
            "log_ratios", dist.MultivariateNormal(mean[:, :ratios], scale_tril=scales * ratio_root)
        )
        responses = log_ratios
        if len(root) > ratios:
            standardised = solve_triangular(
                ratio_root, (log_ratios - mean[:, :ratios]).T, lower=True
            )
            expected = mean[:, ratios:] + (root[ratios:, :ratios] @ standardised).T
            given_ratios = dist.MultivariateNormal(
                expected, scale_tril=scales * root[ratios:, ratios:]
            )
            measured = numpyro.sample("gaussian", given_ratios, obs=gaussian)
            responses = jnp.hstack([log_ratios, measured])
    numpyro.deterministic("responses", responses)
    logits = jnp.pad(log_ratios, ((0, 0), (0, 1)))
    observe(logits, problem.depths, problem.counts, problem.presence, sum_out=sum_out)


def _imputed(problem: Problem) -> Array:
    # Flat, because the Gaussian table's own density is their prior.
    flat = dist.ImproperUniform(dist.constraints.real, (), (len(problem.missing[0]),))
    if (limits := problem.limits) is None:
        return numpyro.sample("imputed", flat)
    free, is_undetected = numpyro.sample("gaps", flat), jnp.isfinite(limits)
    gaps = Gaps(None, None, is_undetected)
    numpyro.factor("gap_jacobian", gaps.log_jacobian(free))
    origins = jnp.where(is_undetected, limits, 0)
    return numpyro.deterministic("imputed", origins + gaps.changes(free))


def _covariance(problem: Problem, taxa: int) -> Array:
    if (prior := problem.shrinkage) is None:
        given = dist.InverseWishart(
            problem.prior.degrees_of_freedom, problem.prior.covariance_scale
        )
        return numpyro.sample("covariance", given)
    values = {
        name: numpyro.sample(name, dist.Normal(0, sd).to_event())
        for name, sd in value_sds(prior, taxa).items()
    }
    worths, scales, slope_sds = learned_at(values, prior, taxa)
    of_taxa, of_features = jnp.split(scales * prior.variances, [taxa])
    scale = to_alr(to_alr(jnp.diag(of_taxa), taxa).T, taxa)
    covariance = numpyro.sample("taxon_covariance", dist.InverseWishart(taxa + worths[0], scale))
    if slope_sds is not None:
        features = len(of_features)
        errors = numpyro.sample(
            "error_covariance", dist.InverseWishart(features + 1 + worths[1], jnp.diag(of_features))
        )
        standard = dist.MatrixNormal(
            jnp.zeros((taxa, features)), jnp.eye(taxa), jnp.linalg.cholesky(errors)
        )
        contrasts = slope_sds[:, None] * taxon_whitener(of_taxa)(jnp.eye(taxa, taxa - 1))
        slopes = contrasts.T @ numpyro.sample("whitened_slopes", standard)
        across = covariance @ slopes
        covariance = jnp.block([[covariance, across], [across.T, errors + slopes.T @ across]])
    # The default Θ is the data's own mean, so it must not count as evidence of a small Σ.
    numpyro.factor("spent_samples", prior.spent_samples * jnp.linalg.slogdet(covariance)[1] / 2)
    return numpyro.deterministic("covariance", covariance)


def _sample_scales(problem: Problem) -> Array:
    samples = len(problem.design)
    if problem.shrinkage is None:
        return jnp.ones(samples)
    prior, responses = problem.shrinkage.sample_scales, len(problem.shrinkage.variances)
    log_spread = numpyro.sample("log_spread", dist.Normal(0, prior.spread_sd))
    own = prior.score_sd(log_spread, responses) ** 2 * jnp.eye(samples)
    scores = dist.MultivariateNormal(0, own + prior.term_sd**2 * prior.terms.T @ prior.terms)
    values = {"log_spread": log_spread, "scale_scores": numpyro.sample("scale_scores", scores)}
    return numpyro.deterministic("sample_scales", jnp.exp(prior.log_scales(values, responses)))
