"""Quantities derived from the recorded draws."""

import numpy as np
from jax import Array
from jaxtyping import Float

from biomezoo.inference.mcmc.kernel import Draws
from biomezoo.inference.summary.alignment import aligning_rotations
from biomezoo.inference.summary.posterior import ByQuantity, by_quantity


def partial_correlations[A: (Array, np.ndarray)](precisions: A) -> A:
    """As matrices, whose diagonals mean nothing. For NumPy or JAX arrays."""
    scales = precisions.diagonal(axis1=-2, axis2=-1) ** -0.5
    return -precisions * scales[..., :, None] * scales[..., None, :]


def edge_chances(draws: Draws) -> ByQuantity:
    """Each edge's conditional probability, averaged between one kept total and the next."""
    steps = np.diff(draws["draws_summed"], axis=1)[..., None, None]
    return by_quantity(np.clip(np.diff(draws["chance_totals"], axis=1) / steps, 0, 1))


def similarity_draws(draws: Draws) -> ByQuantity:
    locations = draws["locations"]
    first, second = np.triu_indices(locations.shape[2], 1)
    return by_quantity(np.vecdot(locations[:, :, first], locations[:, :, second]))


def aligned_locations(locations: Float[np.ndarray, "chain draw environment 2"]) -> np.ndarray:
    return locations @ aligning_rotations(locations)
