"""Coverage and rank histograms over many simulated data sets."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

_BINS = 10


def truth_quantiles(draws, truth):
    """The share of `draws`, shaped (chain, draw, ...), below each true value."""
    return (np.asarray(draws) < truth).mean(axis=(0, 1)).ravel()


@dataclass(frozen=True)
class Calibration:
    quantiles: np.ndarray
    """Data sets by quantities; uniform if the posterior is right."""

    @property
    def coverage(self):
        return float(np.mean(np.abs(self.quantiles - 0.5) <= 0.475))

    @property
    def histogram(self):
        return self._shares.mean(axis=0)

    @property
    def uniformity_p_value(self):
        # Quantities of one data set are dependent, so the data sets are the replicates.
        return min(1.0, _BINS * float(stats.ttest_1samp(self._shares, 1 / _BINS).pvalue.min()))

    def assert_calibrated(self):
        assert len(self.quantiles) >= 200
        assert 0.92 <= self.coverage <= 0.98, self
        assert self.uniformity_p_value > 0.001, self

    def __repr__(self):
        return (
            f"coverage {self.coverage:.3f}, ranks {self.histogram.round(3)}, "
            f"uniformity p {self.uniformity_p_value:.2g}"
        )

    @property
    def _shares(self):
        counts = [np.histogram(row, _BINS, (0, 1))[0] for row in self.quantiles]
        return np.array(counts) / self.quantiles.shape[1]
