"""Where true values fall in their posteriors, over many simulated data sets."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

BINS = 10


@dataclass(frozen=True)
class Ranks:
    quantiles: np.ndarray
    """Data sets by quantities; uniform if the posterior is right."""

    @property
    def coverage(self) -> float:
        return float(np.mean(np.abs(self.quantiles - 0.5) <= 0.475))

    @property
    def shares(self) -> np.ndarray:
        """Data sets by bins."""
        counts = [np.histogram(row, BINS, (0, 1))[0] for row in self.quantiles]
        return np.array(counts) / self.quantiles.shape[1]

    @property
    def uniformity_p_value(self) -> float:
        """Quantities of one data set are dependent, so the data sets are the replicates."""
        if self.quantiles.shape[1] < BINS:  # Most bins of a data set are empty: a t test would err.
            return min(
                1.0,
                self.quantiles.shape[1]
                * float(stats.kstest(self.quantiles, "uniform").pvalue.min()),
            )
        return min(
            1.0,
            BINS
            * float(np.nan_to_num(stats.ttest_1samp(self.shares, 1 / BINS).pvalue, nan=1).min()),
        )
