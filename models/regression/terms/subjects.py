"""An effect for each subject, whose covariance is a learned multiple of the residuals'.

effects ~ MatrixNormal(0, τ² I, Σ)        τ ~ HalfNormal
"""

from dataclasses import field
from typing import ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Int

from biomezoo.data.prior_file import PriorSettings
from biomezoo.data.samples.community import Community
from biomezoo.inference.mcmc.kernel import Draws, Numbers, Values
from biomezoo.models.regression.nested_errors import NestedErrors
from biomezoo.models.regression.term import (
    Effects,
    Extras,
    Parameters,
    Prediction,
    Prior,
    Rows,
    Term,
)

_WIDTH = 3.0


class Subjects(Term):
    settings = ("group_scale",)
    dims: ClassVar = {"group_scale": (), "subject_effects": ("subject", "feature")}

    subject: Int[Numbers, " sample"]
    width: Float[Numbers, ""]
    """Of the prior of τ, which is `group_scale`."""
    count: int = field(metadata={"static": True})

    @classmethod
    def resolve(cls, settings: PriorSettings, community: Community) -> Extras:
        given = settings.array("group_scale", {(): "a number"})
        if given is not None and (community.subjects is None or given <= 0):
            raise settings.error("group_scale", "must be positive, and needs group=")
        return {} if community.subjects is None else {"group_scale": float(given or _WIDTH)}

    @classmethod
    def of(cls, community: Community, prior: Prior, extras: Extras) -> Self | None:
        if community.subjects is None:
            return None
        codes, width = community.subjects.cat.codes, np.array(extras["group_scale"], float)
        return cls(codes.to_numpy(np.int32), width, len(community.subjects.cat.categories))

    def sample(self) -> Values:
        from numpyro import distributions, sample

        return {"group_scale": sample("group_scale", distributions.HalfNormal(self.width))}

    def start(self, key: Array, responses: int) -> tuple[Values, Values]:
        value, sd = jax.random.uniform(key, minval=-1), jnp.float64(self.count * responses) ** -0.5
        return {"log_group_scale": value}, {"log_group_scale": sd}

    def constrain(self, values: Values) -> tuple[Values, Array]:
        scale = jnp.exp(values["log_group_scale"])
        return {"group_scale": scale}, values["log_group_scale"] - (scale / self.width) ** 2 / 2

    def in_errors(self, parameters: Parameters, errors: NestedErrors) -> NestedErrors:
        return NestedErrors(errors.precision, parameters["group_scale"], self.subject, self.count)

    def record(self, parameters: Values, effects: Effects) -> Values:
        return parameters | {"subject_effects": effects.subjects.astype(jnp.float32)}

    def predict(
        self, draw: Draws, rows: Rows, prediction: Prediction, generator: np.random.Generator | None
    ) -> Prediction:
        is_known, mean = rows.subjects < self.count, prediction.mean.copy()
        known = rows.subjects[is_known]
        mean[is_known] += draw["subject_effects"].take(known, axis=0)
        return prediction._replace(mean=mean, subject_sds=~is_known * draw["group_scale"])
