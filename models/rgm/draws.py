"""Quantities derived from the recorded draws, shaped (quantity, chain, draw) unless stated."""

from typing import Any

import numpy as np

from biomezoo.inference.mcmc.kernel import Draws
from biomezoo.inference.summary.alignment import aligning_rotations
from biomezoo.inference.summary.posterior import by_quantity


def partial_correlations(precisions: Any) -> Any:
    """As matrices, whose diagonals mean nothing. For NumPy or JAX arrays."""
    scales = precisions.diagonal(axis1=-2, axis2=-1) ** -0.5
    return -precisions * scales[..., :, None] * scales[..., None, :]


def edge_chances(draws: Draws) -> np.ndarray:
    """Each edge's conditional probability, averaged between one kept total and the next."""
    steps = np.diff(draws["draws_summed"], axis=1)[..., None, None]
    return by_quantity(np.clip(np.diff(draws["chance_totals"], axis=1) / steps, 0, 1))


def similarity_draws(draws: Draws) -> np.ndarray:
    locations = draws["locations"]
    first, second = np.triu_indices(locations.shape[2], 1)
    return by_quantity(np.vecdot(locations[:, :, first], locations[:, :, second]))


def aligned_locations(locations: np.ndarray) -> np.ndarray:
    """(chain, draw, environment, axis)."""
    return locations @ aligning_rotations(locations)
