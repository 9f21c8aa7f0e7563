"""Where true values fall in their posteriors, over many simulated data sets."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float
from scipy import stats

BINS = 10


@dataclass(frozen=True)
class Ranks:
    quantiles: Float[np.ndarray, "dataset quantity"]
    """Uniform if the posterior is right."""

    @property
    def coverage(self) -> float:
        return float(np.mean(np.abs(self.quantiles - 0.5) <= 0.475))

    @property
    def shares(self) -> Float[np.ndarray, "dataset bin"]:
        counts = [np.histogram(row, BINS, (0, 1))[0] for row in self.quantiles]
        return np.array(counts) / self.quantiles.shape[1]

    @property
    def uniformity_p_value(self) -> float:
        """Quantities of one data set are dependent, so the data sets are the replicates."""
        if self.quantiles.shape[1] < BINS:  # Most bins of a data set are empty: a t test would err.
            p_values = stats.kstest(self.quantiles, "uniform").pvalue
        else:
            p_values = np.nan_to_num(stats.ttest_1samp(self.shares, 1 / BINS).pvalue, nan=1)
        return min(1.0, len(p_values) * float(p_values.min()))
