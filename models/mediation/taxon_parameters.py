"""What the model learns about each taxon besides its coefficients."""

import numpy as np
from scipy.special import expit

from biomezoo.inference.mcmc.kernel import Draws
from biomezoo.inference.summary.posterior import by_quantity
from biomezoo.models.mediation.problem import Problem, scale_names


def taxon_parameters(
    draws: Draws, problem: Problem, coords: dict[str, list[str]]
) -> dict[str, tuple[list[str], np.ndarray]]:
    """By name: the taxa that have it, and its draws."""
    free = coords["free_taxon"]
    found = {name: (free, draws[name]) for name in scale_names(problem)}
    if "carry_over_score" in draws and problem.prior.carry_over_sd:
        found["carry_over"] = free, 1 + problem.prior.carry_over_sd * draws["carry_over_score"]
    if "absence_logit" in draws:
        found["absence"] = coords["taxon"], expit(draws["absence_logit"])
    return found


def shared_covariances(draws: Draws, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Entries of L′L in CLR. The loadings themselves are known only up to a rotation."""
    loadings = draws["loadings"].astype(np.float32)
    return by_quantity(np.sum(loadings[..., first] * loadings[..., second], axis=2))
