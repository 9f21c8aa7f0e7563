"""Samples with few reads may vary more than counting explains, as those of low biomass do.

residual sd ∝ depth^(−a)        a ~ Normal(0, depth_noise_sd²)
"""

from typing import ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from biomezoo.data.prior_file import PriorSettings
from biomezoo.data.samples.community import Community
from biomezoo.inference.mcmc.kernel import Draws, Numbers, Values
from biomezoo.models.regression.nested_errors import NestedErrors
from biomezoo.models.regression.term import Extras, Parameters, Prediction, Prior, Rows, Term


class DepthNoise(Term):
    settings = ("depth_noise_sd",)
    dims: ClassVar = {"depth_exponent": ()}

    depths: Float[Numbers, " sample"]
    """Over the typical depth, at which Σ is the residual covariance."""
    sd: Float[Numbers, ""]

    @classmethod
    def resolve(cls, settings: PriorSettings, community: Community) -> Extras:
        sd = settings.positive("depth_noise_sd", 0, or_zero=True)
        depths = community.counts.sum(axis=1)
        return {"depth_noise_sd": sd, "typical_depth": depths[depths > 0].median()} if sd else {}

    @classmethod
    def of(cls, community: Community, prior: Prior, extras: Extras) -> Self | None:
        if "depth_noise_sd" not in extras:
            return None
        depths = community.counts.sum(axis=1).to_numpy() / extras["typical_depth"]
        return cls(np.where(depths > 0, depths, 1), np.array(extras["depth_noise_sd"], float))

    def sample(self) -> Values:
        from numpyro import distributions, sample

        return {"depth_exponent": sample("depth_exponent", distributions.Normal(0, self.sd))}

    def start(self, key: Array, responses: int) -> tuple[Values, Values]:
        sd = (self.sd**-2 + 2 * responses * jnp.sum(jnp.log(self.depths) ** 2)) ** -0.5
        return {"depth_exponent": 2 * sd * jax.random.normal(key)}, {"depth_exponent": sd}

    def constrain(self, values: Values) -> tuple[Values, Array]:
        exponent = values["depth_exponent"]
        return {"depth_exponent": exponent}, -((exponent / self.sd) ** 2) / 2

    def in_errors(self, parameters: Parameters, errors: NestedErrors) -> NestedErrors:
        return errors.scaled(self.depths ** -parameters["depth_exponent"])

    def predict(
        self, draw: Draws, rows: Rows, prediction: Prediction, generator: np.random.Generator | None
    ) -> Prediction:
        depths = 1 if rows.places is None else self.depths[rows.places]  # A new row's is typical.
        return prediction._replace(scales=prediction.scales * depths ** -draw["depth_exponent"])
