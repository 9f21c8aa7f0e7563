"""Quantities derived from the recorded draws, shaped (quantity, chain, draw) unless stated."""

import numpy as np

from biomezoo.inference.kernel import Draws
from biomezoo.inference.summary import by_quantity

_ALIGNMENTS = 5


def edge_chances(draws: Draws) -> np.ndarray:
    """Each edge's conditional probability, averaged between one kept total and the next."""
    steps = np.diff(draws["draws_summed"], axis=1)[..., None, None]
    return by_quantity(np.clip(np.diff(draws["chance_totals"], axis=1) / steps, 0, 1))


def similarity_draws(draws: Draws) -> np.ndarray:
    locations = draws["locations"]
    first, second = np.triu_indices(locations.shape[2], 1)
    return by_quantity(np.vecdot(locations[:, :, first], locations[:, :, second]))


def aligned_locations(locations: np.ndarray) -> np.ndarray:
    """(chain, draw, environment, axis), each draw turned or mirrored to fit their mean.

    The first axis is the longer, and on each the farthest environment is on the positive side.
    """
    mean = locations[0, -1]
    for _ in range(_ALIGNMENTS):
        left, _, right = np.linalg.svd(locations.mT @ mean)
        aligned = locations @ left @ right
        mean = aligned.mean(axis=(0, 1))
    axes = np.linalg.svd(mean)[2].T
    turned = mean @ axes
    farthest = turned[np.abs(turned).argmax(axis=0), [0, 1]]
    return aligned @ (axes * np.where(farthest < 0, -1, 1))
