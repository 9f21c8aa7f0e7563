"""Choosing findings at a Bayesian false discovery rate."""

import numpy as np
from scipy.special import ndtri

from biomezoo.data.errors import InputError

DEFAULT_FDR = 0.1
SMALL_EFFECT = 0.1  # A correlation, or a change in sds.


def select(error_probability: np.ndarray, fdr: float) -> np.ndarray:
    """Mark the largest set of rows whose mean error probability is at most `fdr`.

    Tied rows go in or stay out together, so that the order of rows does not matter.
    """
    check_fdr(fdr)
    levels, counts = np.unique(error_probability[~np.isnan(error_probability)], return_counts=True)
    within = np.cumsum(levels * counts) <= fdr * np.cumsum(counts) * (1 + 1e-12)
    return error_probability <= levels[within].max(initial=-1)


def chance_margin(rows: int) -> float:
    """The median size, in standard errors, of the largest of `rows` estimates of zero.

    A continuous prior never believes in true zeros, so a smaller δ lets chance into the findings.
    """
    return float(ndtri((1 + 0.5 ** (1 / rows)) / 2))


def check_fdr(fdr: float) -> None:
    if not 0 < fdr < 1:
        raise InputError(f"fdr is a rate between 0 and 1, not {fdr}. For 10%, write 0.1.")


def check_delta(delta: float | None, fdr: float | None) -> None:
    if delta is not None and (fdr is None or not delta >= 0):
        raise InputError("delta is the smallest effect that fdr= selects: give both, and not < 0.")
