"""Pibble, orthus and MiCoRe as one numpyro program."""

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array
from jax.scipy.linalg import solve_triangular

from biomezoo.models.counts.absence_program import observe
from biomezoo.models.counts.log_ratios import to_alr
from biomezoo.models.regression.covariance.shrinkage import learned_at, taxon_whitener, value_sds
from biomezoo.models.regression.problem import Equation, Problem
from biomezoo.models.regression.term import Design


def regression(problem: Problem, observed: bool = True, *, sum_out: bool = False) -> None:
    """Counts Y and Gaussian features Z for N samples, regressed on a design X.

        Y_i ~ Multinomial(depth_i, alr⁻¹(η_i))
        [η, Z] ~ MatrixNormal(X Λ, A, Σ)
        Λ ~ MatrixNormal(Θ, Γ, Σ)
        Σ ~ InverseWishart(Ξ, υ)

    η is `log_ratios`, against the last taxon; Λ is `coefficients`; Σ is `covariance`. Pibble has no
    Z. With no terms, A = I and Γ = G G′. With `problem.presence`, Y_i is over the taxa that are
    present, which `sum_out` sums out, and with `problem.shrinkage`, Σ has the learned prior. Unless
    they are `observed`, the problem's tables give only their shapes.
    """
    logits, counts = log_abundances(problem, observed), problem.counts if observed else None
    observe(logits, problem.depths, counts, problem.presence, sum_out=sum_out)


def log_abundances(problem: Problem, observed: bool) -> Array:
    """The program up to its counts."""
    prior, ratios = problem.prior, problem.counts.shape[1] - 1
    root = jnp.linalg.cholesky(_covariance(problem, ratios + 1))
    (design, design_root), errors, features, _ = equation_of(problem, observed)

    def whitened(name: str, rows: int) -> Array:
        zeros = jnp.zeros((rows, len(root)))
        return numpyro.sample(name, dist.MatrixNormal(zeros, jnp.eye(rows), root))

    deviations = design_root @ whitened("whitened_coefficients", len(design))
    mean = design.T @ numpyro.deterministic("coefficients", prior.coefficient_mean + deviations)
    if errors.subject is not None:
        effects = errors.loading * whitened("whitened_subject_effects", errors.subjects)
        mean += numpyro.deterministic("subject_effects", effects)[errors.subject]

    scales = errors.precision[..., None] ** -0.5
    with numpyro.plate("sample_id", len(mean)):
        ratio_root = root[:ratios, :ratios]
        responses = log_ratios = numpyro.sample(
            "log_ratios", dist.MultivariateNormal(mean[:, :ratios], scale_tril=scales * ratio_root)
        )
        if len(root) > ratios:
            scores = solve_triangular(ratio_root, (log_ratios - mean[:, :ratios]).T, lower=True)
            given_ratios = dist.MultivariateNormal(
                mean[:, ratios:] + (root[ratios:, :ratios] @ scores).T,
                scale_tril=scales * root[ratios:, ratios:],
            )
            expected, units, _ = problem.features()
            gaussian = expected + units * features.T if observed else None
            responses = jnp.hstack([log_ratios, numpyro.sample("gaussian", given_ratios, gaussian)])
    numpyro.deterministic("responses", responses)
    return jnp.pad(log_ratios, ((0, 0), (0, 1)))


def equation_of(problem: Problem, observed: bool) -> Equation:
    """The terms' sites."""
    terms = [(x, x.sample()) for x in problem.terms if observed or not x.needs_features]
    design = Design(jnp.asarray(problem.design).T, jnp.asarray(problem.prior.coefficient_root))
    return Equation.of(design, jnp.asarray(problem.features()[2]), terms)


def _covariance(problem: Problem, taxa: int) -> Array:
    if (prior := problem.shrinkage) is None:
        given = problem.prior.degrees_of_freedom, problem.prior.covariance_scale
        return numpyro.sample("covariance", dist.InverseWishart(*given))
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
