"""What a regression's program and kernels are both given."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Int

from biomezoo.inference.mcmc.kernel import Draws, Numbers, Values
from biomezoo.models.counts.absences import Presence
from biomezoo.models.regression.covariance.shrinkage import Shrinkage
from biomezoo.models.regression.nested_errors import NestedErrors
from biomezoo.models.regression.term import Design, Effects, Prior, Term


class Problem(NamedTuple):
    design: Float[np.ndarray, "sample term"]
    depths: Int[np.ndarray, " sample"]
    prior: Prior
    counts: Int[np.ndarray, "sample taxon"]
    gaussian: Float[np.ndarray, "sample feature"]
    terms: tuple[Term, ...] = ()
    presence: Presence | None = None
    """If taxa may be truly absent."""
    shrinkage: Shrinkage | None = None
    """If Ξ and υ are learned. The prior's own then only set starts."""

    def features(self) -> tuple[np.ndarray, Numbers, Float[np.ndarray, "feature sample"]]:
        """Their prior means and units, and their residuals in those, which are zero at gaps."""
        xp = self.design.__array_namespace__()
        variances = None if self.shrinkage is None else self.shrinkage.variances
        expected, units = self.prior.of_features(self.design, self.gaussian.shape[1], variances)
        residuals = xp.where(xp.isfinite(self.gaussian), self.gaussian - expected, 0) / units
        return expected, units, residuals.T

    def errors_at(self, draw: Draws) -> NestedErrors:
        """The samples' covariance A, in one recorded draw."""
        errors = NestedErrors(np.ones((len(self.design), 1)))
        for term in self.terms:
            errors = term.in_errors(draw, errors)
        return errors


class Equation(NamedTuple):
    """The regression, given its terms' parameters."""

    design: Design
    errors: NestedErrors
    features: Float[Array, "feature sample"]
    terms: tuple[tuple[Term, Values], ...]

    @classmethod
    def of(cls, design: Design, features: Array, terms: list[tuple[Term, Values]]) -> "Equation":
        errors = NestedErrors(jnp.ones((design.rows.shape[1], 1), design.rows.dtype))
        for term, parameters in terms:
            design, errors = term.in_design(parameters, design), term.in_errors(parameters, errors)
            features = term.in_features(parameters, features)
        return cls(design, errors, features, tuple(terms))

    def record(self, effects: Effects) -> Values:
        parts = (term.record(parameters, effects) for term, parameters in self.terms)
        return {name: values for part in parts for name, values in part.items()}
