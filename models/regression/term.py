"""What a term of the regression is. A fit has a tuple of them, and with none it is fido's model.

    responses ~ MatrixNormal(design′ · coefficients, A, Σ)

A term has parameters of its own. Given them, it may add rows to the design, change A, the samples'
covariance, or fill in features. The program and the sampler apply those hooks alike, so only the
parameters' prior is stated twice: as numpyro sites, and on the unconstrained scale that HMC moves.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self, dataclass_transform

import jax
import numpy as np
from jax import Array
from jaxtyping import Float, Int

from biomezoo.data.prior_file import PriorSettings
from biomezoo.data.samples.community import Community
from biomezoo.inference.mcmc.kernel import Draws, Numbers, Values
from biomezoo.models.regression.nested_errors import NestedErrors

type Extras = dict[str, float | np.ndarray]
"""The settings of the prior that only some fits have. They are stored with the fit."""
type Parameters = Mapping[str, Numbers]


class Prior(NamedTuple):
    coefficient_mean: Float[np.ndarray, "row ratio"]
    """Θ."""
    coefficient_root: Float[np.ndarray, "row row"]
    """G. Unlike Γ = G G′ it stays accurate when covariates are far from zero."""
    covariance_scale: Float[np.ndarray, "ratio ratio"]
    """Ξ, over the log-ratios and then the features."""
    degrees_of_freedom: float
    """υ."""

    def of_features(
        self, design: np.ndarray, features: int, variances: np.ndarray | None
    ) -> tuple[Float[np.ndarray, "sample feature"], Float[np.ndarray, " feature"]]:
        """Their prior means, and their residuals' units. `variances` are a learned prior's."""
        squares = self.covariance_scale.diagonal() if variances is None else variances
        means = self.coefficient_mean[: design.shape[1], len(self.covariance_scale) - features :]
        return design @ means, squares[len(squares) - features :] ** 0.5


class Design(NamedTuple):
    """The formula's terms come first."""

    rows: Float[Array, "row sample"]
    root: Float[Array, "row row"]
    """Of Γ."""


class Effects(NamedTuple):
    """One draw of what the sampler integrates out, in CLR."""

    added: Float[Array, "block term response"]
    """The coefficients of the rows that terms have added to the design."""
    subjects: Float[Array, "subject response"]


class Rows(NamedTuple):
    """Samples to predict."""

    design: Float[np.ndarray, "row term"]
    subjects: Int[np.ndarray, " row"]
    """Numbers past the fit's subjects stand for new ones."""
    places: Int[np.ndarray, " row"] | None = None
    """Where they are among the fitted samples, if they are those."""


class Prediction(NamedTuple):
    """The distribution of some rows' responses, given one draw of the parameters."""

    mean: Float[np.ndarray, "row response"]
    scales: Float[np.ndarray, " row"]
    """Of each row's own residual, in residual sds."""
    subject_sds: Float[np.ndarray, " row"]
    """Likewise, of an unknown effect that a subject's rows share."""
    directions: Float[np.ndarray, "direction row response"]
    """Each is multiplied by a standard normal of each row's own."""


@dataclass_transform(frozen_default=True)
class Term(ABC):
    """Subclasses are frozen dataclasses, whose fields are arrays that kernels are given as data."""

    settings: ClassVar[tuple[str, ...]] = ()
    """The keys that it adds to `prior=`."""
    dims: ClassVar[dict[str, tuple[str, ...]]] = {}
    """The recorded arrays that join the posterior. Scalars also decide convergence."""
    needs_features: ClassVar[bool] = False
    """If so, it is left out when the features themselves are being drawn."""

    def __init_subclass__(cls) -> None:
        jax.tree_util.register_dataclass(dataclass(frozen=True, eq=False)(cls))

    @classmethod
    def resolve(cls, settings: PriorSettings, community: Community) -> Extras:
        """Its part of the prior: the user's settings, and defaults for the rest."""
        return {}

    @classmethod
    @abstractmethod
    def of(cls, community: Community, prior: Prior, extras: Extras) -> Self | None:
        """The term for these data, or None if the fit does not have it."""

    @abstractmethod
    def sample(self) -> Values:
        """Its parameters, from numpyro sites. Import numpyro here: kernels do without it."""

    @abstractmethod
    def start(self, key: Array, responses: int) -> tuple[Values, Values]:
        """Dispersed unconstrained values, and their rough posterior sds."""

    @abstractmethod
    def constrain(self, values: Values) -> tuple[Values, Array]:
        """The parameters at these unconstrained values, and the values' log prior."""

    def in_design(self, parameters: Values, design: Design) -> Design:
        return design

    def in_errors(self, parameters: Parameters, errors: NestedErrors) -> NestedErrors:
        """For NumPy or JAX arrays, from parameters that are recorded under their own names."""
        return errors

    def in_features(
        self, parameters: Values, residuals: Float[Array, "feature sample"]
    ) -> Float[Array, "feature sample"]:
        return residuals

    def record(self, parameters: Values, effects: Effects) -> Values:
        """What a fit keeps of each draw. By default, those of its parameters that are in `dims`."""
        return {name: parameters[name] for name in self.dims}

    def predict(
        self, draw: Draws, rows: Rows, prediction: Prediction, generator: np.random.Generator | None
    ) -> Prediction:
        """Add its part. With no generator, a fitted row keeps whatever it has of its own."""
        return prediction

    def log_weights(self, draws: Draws) -> Float[np.ndarray, "draw sample"] | float:
        """What integrates a fitted row's own part out of its log density."""
        return 0
