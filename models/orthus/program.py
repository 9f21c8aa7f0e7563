"""The orthus model as a numpyro program. Pibble is the case with no Gaussian features."""

from biomezoo.models.shared.problem import Problem
from biomezoo.models.shared.regression_program import regression


def orthus(problem: Problem, taxa: int | None = None, *, sum_out: bool = False) -> None:
    """Counts Y and Gaussian features Z for N samples, regressed on a design X.

        Y_i ~ Multinomial(depth_i, alr⁻¹(η_i))
        [η, Z] ~ MatrixNormal(X Λ + S U, I, Σ)
        Λ ~ MatrixNormal(Θ, Γ, Σ)
        U ~ MatrixNormal(0, τ² I, Σ),   τ ~ HalfNormal,   if S marks the samples' subjects
        Σ ~ InverseWishart(Ξ, υ)

    η is `log_ratios`, against the last taxon; Λ is `coefficients`; U is `subject_effects`; τ is
    `group_scale`; Σ is `covariance`; Z's gaps are `imputed`. Θ, Γ = G G′, Ξ and υ are the prior's
    `coefficient_mean`, `coefficient_root`, `covariance_scale` and `degrees_of_freedom`.

    With `problem.presence`, Y_i is over the taxa that are present in that sample, and with
    `problem.shrinkage`, Σ has the prior in `shared.shrinkage` and each sample has its own scale.
    """
    regression(problem, taxa, problem.design, problem.prior.coefficient_root, sum_out)
