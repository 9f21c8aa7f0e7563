"""The MiCoRe model as a numpyro program."""

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist

from biomezoo.models.shared.problem import Problem
from biomezoo.models.shared.regression_program import regression


def micore(problem: Problem, taxa: int | None = None, *, sum_out: bool = False) -> None:
    """Counts whose log-ratios have a mean and a covariance that both depend on covariates x.

        Y_i ~ Multinomial(depth_i, alr⁻¹(η_i))
        η_i ~ Normal((A + Σ_r γ_ir B_r) x_i, Ψ),   γ_ir ~ Normal(0, 1)
        (A, B_1, …)′ ~ MatrixNormal(C₀, Γ, Ψ),   Ψ ~ InverseWishart(Ψ₀, ν_Ψ)
        Γ ~ InverseWishart(G G′, ν_Γ),   or Γ = G G′ if there is no ν_Γ

    so that Cov(η | x) = Ψ + Σ_r B_r x x′ B_r′. Given γ (`factors`) and Γ this is the shared
    regression on the design [x, γ_1 x, …]: A and the B_r are its `coefficients`, and Ψ its
    `covariance`. G is the prior's `coefficient_root`, and ν_Γ the problem's `term_freedom`.
    """
    design, root = problem.design, problem.prior.coefficient_root
    rank = len(root) // design.shape[1] - 1
    factors = numpyro.sample("factors", dist.Normal().expand((rank, len(design))).to_event())
    if problem.term_freedom is not None:
        whitened = dist.InverseWishart(problem.term_freedom, jnp.eye(len(root)))
        root = root @ jnp.linalg.cholesky(numpyro.sample("whitened_term_covariance", whitened))
    regression(problem, taxa, jnp.hstack([design, *(factors[:, :, None] * design)]), root, sum_out)
