"""The term that makes the regression MiCoRe: a covariance that depends on the covariates x.

    η_i ~ Normal((A + Σ_r γ_ir B_r) x_i, Ψ),   γ_ir ~ Normal(0, 1)
    (A, B_1, …)′ ~ MatrixNormal(C₀, Γ, Ψ)
    Γ ~ InverseWishart(G G′, ν_Γ),   or Γ = G G′ if there is no ν_Γ

so that Cov(η | x) = Ψ + Σ_r B_r x x′ B_r′. Given γ (`factors`) and Γ this is the regression on the
design [x, γ_1 x, …]: A is its `coefficients`, the B_r its `loadings`, and Ψ its `covariance`.
"""

from dataclasses import field
from typing import ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import solve_triangular
from jaxtyping import Float

from biomezoo.data.samples.community import Community
from biomezoo.inference.mcmc.kernel import Draws, Numbers, Values
from biomezoo.models.regression.term import Design, Effects, Extras, Prediction, Prior, Rows, Term


class Loadings(Term):
    dims: ClassVar = {"loadings": ("component", "term", "feature")}

    freedom: Float[Numbers, ""] | None
    """ν_Γ."""
    rank: int = field(metadata={"static": True})
    terms: int = field(metadata={"static": True})
    samples: int = field(metadata={"static": True})

    @classmethod
    def of(cls, community: Community, prior: Prior, extras: Extras) -> Self | None:
        samples, terms = community.design.matrix.shape
        freedom = np.array(extras["term_freedom"], float) if "term_freedom" in extras else None
        return cls(freedom, len(prior.coefficient_root) // terms - 1, terms, samples)

    def sample(self) -> Values:
        from numpyro import distributions, sample

        normals = distributions.Normal().expand((self.rank, self.samples))
        factors = sample("factors", normals.to_event())
        if self.freedom is None:
            return {"factors": factors}
        whitened = distributions.InverseWishart(self.freedom, jnp.eye(self._rows))
        root = jnp.linalg.cholesky(sample("whitened_term_covariance", whitened))
        return {"factors": factors, "whitened_term_root": root}

    def start(self, key: Array, responses: int) -> tuple[Values, Values]:
        sds = {"factors": jnp.full((self.rank, self.samples), 0.5)}
        if self.freedom is not None:
            sds["bartlett"] = jnp.where(jnp.eye(self._rows), 0.15, 0.5)
        pairs = zip(sds.items(), jax.random.split(key, len(sds)), strict=True)
        return {name: 2 * x * jax.random.normal(key, x.shape) for (name, x), key in pairs}, sds

    def constrain(self, values: Values) -> tuple[Values, Array]:
        parameters, density = {"factors": values["factors"]}, -jnp.sum(values["factors"] ** 2) / 2
        if self.freedom is None:
            return parameters, density
        # Γ = G (T T′)⁻¹ G′. T's diagonal is held as logs; the values above it are idle normals.
        is_diagonal, free = np.eye(self._rows, dtype=bool), values["bartlett"]
        entries = jnp.where(is_diagonal, jnp.exp(free * is_diagonal), free)
        powers = (self.freedom - jnp.arange(self._rows, dtype=free.dtype)) * is_diagonal
        root = solve_triangular(entries, is_diagonal.astype(free.dtype), lower=True).T
        density += jnp.sum(powers * free - entries**2 / 2)
        return parameters | {"whitened_term_root": root}, density

    def in_design(self, parameters: Values, design: Design) -> Design:
        added = (parameters["factors"][:, None] * design.rows).reshape(-1, self.samples)
        root = design.root
        if self.freedom is not None:
            root = root @ parameters["whitened_term_root"]
        return Design(jnp.vstack([design.rows, added]), root)

    def record(self, parameters: Values, effects: Effects) -> Values:
        return {"loadings": effects.added}

    def predict(
        self, draw: Draws, rows: Rows, prediction: Prediction, generator: np.random.Generator | None
    ) -> Prediction:
        return prediction._replace(directions=rows.design @ draw["loadings"])

    @property
    def _rows(self) -> int:
        return (1 + self.rank) * self.terms
