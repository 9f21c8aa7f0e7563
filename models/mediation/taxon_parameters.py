"""What the model learns about each taxon besides its coefficients."""

from typing import TYPE_CHECKING

import numpy as np
from scipy.special import expit

from biomezoo.inference.kernel import Draws
from biomezoo.inference.summary import by_quantity
from biomezoo.models.mediation.problem import scale_names

if TYPE_CHECKING:
    from biomezoo.models.mediation.model import LNMMediation


def taxon_parameters(
    draws: Draws, model: "LNMMediation"
) -> dict[str, tuple[list[str], np.ndarray]]:
    """By name: the taxa that have it, and its draws."""
    free = model.coords["free_taxon"]
    found = {name: (free, draws[name]) for name in scale_names(model.problem)}
    if "carry_over_score" in draws and model.prior.carry_over_sd:
        found["carry_over"] = free, 1 + model.prior.carry_over_sd * draws["carry_over_score"]
    if "absence_logit" in draws:
        found["absence"] = model.coords["taxon"], expit(draws["absence_logit"])
    return found


def shared_covariances(draws: Draws, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Entries of L′L in CLR. The loadings themselves are known only up to a rotation."""
    loadings = draws["loadings"].astype(np.float32)
    return by_quantity(np.sum(loadings[..., first] * loadings[..., second], axis=2))
