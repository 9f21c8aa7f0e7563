"""Do the discrete Weibull regressions fit? If so, their quantile residuals are standard normal."""

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import ndtr

_POOR_FIT = 0.01


def quantile_residuals(lower: np.ndarray, upper: np.ndarray, seed: int) -> np.ndarray:
    """A normal score drawn within each count's interval (Dunn and Smyth 1996)."""
    is_open, generator = lower < upper, np.random.default_rng([seed, 2])
    drawn = stats.truncnorm.rvs(lower, np.where(is_open, upper, np.inf), random_state=generator)
    return np.where(is_open, drawn, lower)


def marginal_table(
    counts: np.ndarray, residuals: np.ndarray, zero_chances: np.ndarray, acceptance: np.ndarray
) -> pd.DataFrame:
    test = stats.ks_1samp(residuals, ndtr, axis=0, method="asymp")
    columns = {
        "zeros": (counts == 0).mean(axis=0),
        "expected_zeros": zero_chances.mean(axis=0),
        "residual_mean": residuals.mean(axis=0),
        "residual_sd": residuals.std(axis=0),
        "distance": test.statistic,
        "p_value": test.pvalue,
        "poor_fit": stats.false_discovery_control(test.pvalue) < _POOR_FIT,
        "acceptance_rate": acceptance,
    }
    return pd.DataFrame(columns)
