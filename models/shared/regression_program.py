"""The logistic-normal regression as numpyro statements, for each model's program to call."""

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array
from jax.scipy.linalg import solve_triangular

from biomezoo.models.shared.problem import Problem


def regression(problem: Problem, taxa: int | None, design: Array, coefficient_root: Array) -> None:
    """`taxa` is needed only when there are no counts."""
    prior, ratios = problem.prior, (taxa or problem.counts.shape[1]) - 1
    covariance = numpyro.sample(
        "covariance", dist.InverseWishart(prior.degrees_of_freedom, prior.covariance_scale)
    )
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
        numpyro.sample(
            "counts", dist.Multinomial(problem.depths, logits=logits), obs=problem.counts
        )
