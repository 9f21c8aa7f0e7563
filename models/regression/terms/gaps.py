"""Features that are missing at random, or known only to lie below their detection limit."""

from typing import ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Int

from biomezoo.data.samples.community import Community
from biomezoo.data.tables.measurements import detection_limits
from biomezoo.inference.mcmc.kernel import Numbers, Values
from biomezoo.models.regression.term import Effects, Extras, Prior, Term


class Gaps(Term):
    """Their prior is flat, because the regression itself gives their density."""

    dims: ClassVar = {"imputed": ("gap",)}
    needs_features = True

    samples: Int[Numbers, " gap"]
    features: Int[Numbers, " gap"]
    expected: Float[Numbers, " gap"]
    units: Float[Numbers, " gap"]
    ceilings: Float[Numbers, " gap"] | None
    """As residuals, and infinite for a missing value. None if all are that."""

    @classmethod
    def of(cls, community: Community, prior: Prior, extras: Extras) -> Self | None:
        gaussian = community.gaussian.to_numpy(float)
        samples, features = gaps = np.nonzero(~np.isfinite(gaussian))
        if not len(samples):
            return None
        design = community.design.matrix.to_numpy(float)
        variances = np.asarray(extras["median_variances"]) if "median_variances" in extras else None
        expected, units = prior.of_features(design, gaussian.shape[1], variances)
        limits = np.where(np.isnan(gaussian[gaps]), np.inf, detection_limits(gaussian)[features])
        has_limits = np.isfinite(limits).any()
        ceilings = (limits - expected[gaps]) / units[features] if has_limits else None
        return cls(samples, features, expected[gaps], units[features], ceilings)

    def sample(self) -> Values:
        from numpyro import distributions, factor, sample

        flat = distributions.ImproperUniform(distributions.constraints.real, (), self.units.shape)
        parameters, log_jacobian = self.constrain({"gaps": sample("gaps", flat)})
        factor("gap_jacobian", log_jacobian)
        return parameters

    def start(self, key: Array, responses: int) -> tuple[Values, Values]:
        sds = jnp.full(len(self.samples), 0.5)
        return {"gaps": sds * jax.random.normal(key, sds.shape)}, {"gaps": sds}

    def constrain(self, values: Values) -> tuple[Values, Array]:
        free = values["gaps"]
        if self.ceilings is None:
            return {"gap_residuals": free}, jnp.zeros((), free.dtype)
        is_undetected = jnp.isfinite(self.ceilings)
        residuals = jnp.where(is_undetected, self.ceilings - jax.nn.softplus(free), free)
        return {"gap_residuals": residuals}, jnp.sum(is_undetected * jax.nn.log_sigmoid(free))

    def in_features(self, parameters: Values, residuals: Array) -> Array:
        gaps = jnp.asarray(residuals).at[self.features, self.samples]
        return gaps.add(parameters["gap_residuals"], unique_indices=True, mode="promise_in_bounds")

    def record(self, parameters: Values, effects: Effects) -> Values:
        return {"imputed": parameters["gap_residuals"] * self.units + self.expected}
