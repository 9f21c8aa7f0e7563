"""The change in total load, where it was measured."""

import numpy as np
from jaxtyping import Float, Int

from biomezoo.data.design.formula import least_squares


def measured_changes(
    log_load: Float[np.ndarray, " row"],
    design: Float[np.ndarray, "row term"],
    subjects: Int[np.ndarray, " row"],
    draws: tuple[int, ...],
    generator: np.random.Generator,
) -> Float[np.ndarray, "*draws term"]:
    """Draws of the regression of log load on the terms.

    Their spread is the sandwich estimate by subject, so groups may differ in variance.
    """
    estimator = least_squares(design)
    slopes, unexplained = estimator @ log_load, 1 - np.vecdot(design, estimator.T)
    residuals = log_load - design @ slopes
    # A level with one sample fits it exactly, and so borrows the others' spread.
    is_alone = unexplained < 1e-8
    typical = np.sqrt(residuals @ residuals / max(unexplained.sum(), 1))
    left_out = np.where(is_alone, typical, residuals / np.where(is_alone, 1, unexplained))
    scores = np.zeros((subjects.max() + 1, len(slopes)))
    np.add.at(scores, subjects, left_out[:, None] * estimator.T)
    root = np.linalg.qr(scores, mode="r")
    return slopes + generator.normal(size=(*draws, len(root))) @ root
