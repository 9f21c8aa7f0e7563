"""The orthus model as a numpyro program. Pibble is the case with no Gaussian features."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax.scipy.linalg import solve_triangular

from biomezoo.models.shared.conjugate import ConjugatePrior


class Problem(NamedTuple):
    design: Any
    depths: Any
    prior: ConjugatePrior
    counts: Any = None
    """None to draw from the prior predictive."""
    gaussian: Any = None


def orthus(problem: Problem, taxa: int | None = None) -> None:
    """Counts Y and Gaussian features Z for N samples, regressed on a design X.

        Y_i ~ Multinomial(depth_i, alr⁻¹(η_i))
        [η, Z] ~ MatrixNormal(X Λ, I, Σ)
        Λ ~ MatrixNormal(Θ, Γ, Σ)
        Σ ~ InverseWishart(Ξ, υ)

    η is `log_ratios`, against the last taxon; Λ is `coefficients`; Σ is `covariance`. Θ, Γ = G G′,
    Ξ and υ are the prior's `coefficient_mean`, `coefficient_root`, `covariance_scale` and
    `degrees_of_freedom`. `taxa` is needed only when there are no counts.
    """
    design, depths, prior, counts, gaussian = problem
    ratios = (taxa or counts.shape[1]) - 1
    terms, responses = prior.coefficient_mean.shape

    covariance = numpyro.sample(
        "covariance", dist.InverseWishart(prior.degrees_of_freedom, prior.covariance_scale)
    )
    root = jnp.linalg.cholesky(covariance)
    whitened = numpyro.sample(
        "whitened_coefficients",
        dist.MatrixNormal(jnp.zeros((terms, responses)), jnp.eye(terms), root),
    )
    coefficients = numpyro.deterministic(
        "coefficients", prior.coefficient_mean + prior.coefficient_root @ whitened
    )
    mean = design @ coefficients

    with numpyro.plate("sample_id", len(design)):
        ratio_root = root[:ratios, :ratios]
        log_ratios = numpyro.sample(
            "log_ratios", dist.MultivariateNormal(mean[:, :ratios], scale_tril=ratio_root)
        )
        if responses > ratios:
            standardised = solve_triangular(
                ratio_root, (log_ratios - mean[:, :ratios]).T, lower=True
            )
            expected = mean[:, ratios:] + (root[ratios:, :ratios] @ standardised).T
            given_ratios = dist.MultivariateNormal(expected, scale_tril=root[ratios:, ratios:])
            numpyro.sample("gaussian", given_ratios, obs=gaussian)
        logits = jnp.pad(log_ratios, ((0, 0), (0, 1)))
        numpyro.sample("counts", dist.Multinomial(depths, logits=logits), obs=counts)
