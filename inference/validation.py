"""What comparison and calibration ask of a model."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from biomezoo.inference.convergence import spread
from biomezoo.inference.kernel import Draws

type HeldOut = list[np.ndarray]
"""Sets of rows that are held out, and predicted, together."""


@dataclass(frozen=True)
class Validation(ABC):
    model: Any

    allows_reweighting = True
    """False if part of the fit is plugged in, so that only a refit can leave a sample out."""

    @property
    @abstractmethod
    def observed(self) -> pd.DataFrame:
        """What is predicted, by sample id."""

    @property
    def kind(self) -> str:
        """Densities of different kinds cannot be compared, even for the same numbers."""
        return "measurements"

    @property
    def groups(self) -> pd.Series | None:
        """Samples with the same value depend on each other."""
        return None

    @property
    def strata(self) -> pd.Series | None:
        """Each fold should get its share of every value."""
        return None

    @abstractmethod
    def without(self, is_held: np.ndarray) -> Any:
        """The model, with the same prior, but blind to these rows' observations."""

    @abstractmethod
    def log_predictive(self, fit: Any, units: HeldOut, draws: int) -> np.ndarray:
        """Draws × units, with every latent of a unit integrated out.

        `fit` is of this model, or of one from `without`. It uses about `draws` of its draws.
        """

    @abstractmethod
    def prior_draw(self, seed: int) -> tuple[Any, Draws]:
        """The model with data drawn from its prior, and the truth as one bare draw."""


def evenly(draws: Draws, wanted: int) -> Draws:
    """About `wanted` draws from all chains, on one axis."""
    chains, length = next(iter(draws.values())).shape[:2]
    places = divmod(spread(chains * length, wanted), length)
    return {name: values[places] for name, values in draws.items()}
