"""Choosing findings at a Bayesian false discovery rate."""

import numpy as np
from scipy.special import ndtri

from biomezoo.data.errors import InputError

DEFAULT_FDR = 0.1


def select(error_probability: np.ndarray, fdr: float) -> np.ndarray:
    """Mark the largest set of rows whose mean error probability is at most `fdr`.

    Tied rows go in or stay out together, so that the order of rows does not matter.
    """
    check_fdr(fdr)
    levels, counts = np.unique(error_probability[~np.isnan(error_probability)], return_counts=True)
    within = np.cumsum(levels * counts) <= fdr * np.cumsum(counts) * (1 + 1e-12)
    return error_probability <= levels[within].max(initial=-1)


def chance_margin(rows: int) -> float:
    """The δ, in standard errors, at which chance seldom gets any of `rows` selected.

    A row stands on its own at the default rate once its mean is 1.28 standard errors beyond δ.
    With this δ, that happens in at most one table in ten when there are no effects.
    """
    return max(float(ndtri(1 - DEFAULT_FDR / (2 * rows)) - ndtri(1 - DEFAULT_FDR)), 0)


def check_fdr(fdr: float) -> None:
    if not 0 < fdr < 1:
        raise InputError(f"fdr is a rate between 0 and 1, not {fdr}. For 10%, write 0.1.")


def check_delta(delta: float | None, fdr: float | None) -> None:
    if delta is not None and (fdr is None or not delta >= 0):
        raise InputError("delta is the smallest effect that fdr= selects: give both, and not < 0.")
