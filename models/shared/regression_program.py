"""The logistic-normal regression as numpyro statements, for each model's program to call."""

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array
from jax.scipy.linalg import solve_triangular

from biomezoo.models.counts.absence_program import observe
from biomezoo.models.counts.log_ratios import to_alr
from biomezoo.models.shared.problem import Problem


def regression(
    problem: Problem, taxa: int | None, design: Array, coefficient_root: Array, sum_out: bool
) -> None:
    """`taxa` is needed only when there are no counts. `sum_out` sums out any absences."""
    prior, ratios = problem.prior, (taxa or problem.counts.shape[1]) - 1
    covariance = numpyro.sample("covariance", _covariance_prior(problem, ratios + 1))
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
        # Flat, because the Gaussian table's own density below is their prior.
        flat = dist.ImproperUniform(dist.constraints.real, (), (len(problem.missing[0]),))
        gaussian = jnp.asarray(gaussian).at[*problem.missing].set(numpyro.sample("imputed", flat))

    with numpyro.plate("sample_id", len(design)):
        ratio_root = root[:ratios, :ratios]
        log_ratios = numpyro.sample(
            "log_ratios", dist.MultivariateNormal(mean[:, :ratios], scale_tril=ratio_root)
        )
        if len(root) > ratios:
            standardised = solve_triangular(
                ratio_root, (log_ratios - mean[:, :ratios]).T, lower=True
            )
            expected = mean[:, ratios:] + (root[ratios:, :ratios] @ standardised).T
            given_ratios = dist.MultivariateNormal(expected, scale_tril=root[ratios:, ratios:])
            numpyro.sample("gaussian", given_ratios, obs=gaussian)
    logits = jnp.pad(log_ratios, ((0, 0), (0, 1)))
    observe(logits, problem.depths, problem.counts, problem.presence, sum_out=sum_out)


def _covariance_prior(problem: Problem, taxa: int) -> dist.Distribution:
    if (learned := problem.shrinkage) is None:
        return dist.InverseWishart(problem.prior.degrees_of_freedom, problem.prior.covariance_scale)
    spread = jnp.full(len(learned.variances), learned.variance_spread)
    factors = jnp.exp(numpyro.sample("log_variances", dist.Normal(0, spread).to_event()))
    worth = learned.worth * jnp.exp(
        numpyro.sample("log_worth", dist.Normal(0, learned.worth_spread))
    )
    scale = to_alr(to_alr(jnp.diag(worth * factors * learned.variances), taxa).T, taxa)
    return dist.InverseWishart(len(factors) + worth, scale)
