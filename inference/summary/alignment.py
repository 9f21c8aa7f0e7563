"""Undoing the turns and mirrorings that a model cannot tell apart."""

import numpy as np
from jaxtyping import Float

_PASSES = 5


def aligning_rotations(
    points: Float[np.ndarray, "chain draw point axis"],
) -> Float[np.ndarray, "chain draw axis axis"]:
    """The matrices that fit each draw to their mean (Procrustes).

    Axes come longest first, and on each the farthest point is on the positive side.
    """
    mean = points[0, -1]
    for _ in range(_PASSES):
        left, _, right = np.linalg.svd(points.mT @ mean)
        mean = (points @ left @ right).mean(axis=(0, 1))
    axes = np.linalg.svd(mean.T @ mean)[0]
    turned = mean @ axes
    farthest = turned[np.abs(turned).argmax(axis=0), np.arange(len(axes))]
    return left @ right @ (axes * np.where(farthest < 0, -1, 1))
