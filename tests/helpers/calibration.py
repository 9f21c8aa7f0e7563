"""Coverage and rank histograms over many simulated data sets."""

import numpy as np

from biomezoo.inference.diagnostics.ranks import Ranks


def truth_quantiles(draws, truth):
    """The share of `draws`, shaped (chain, draw, ...), below each true value."""
    return (np.asarray(draws) < truth).mean(axis=(0, 1)).ravel()


class Calibration(Ranks):
    def assert_calibrated(self):
        assert len(self.quantiles) >= 200
        assert 0.92 <= self.coverage <= 0.98, self
        assert self.uniformity_p_value > 0.001, self

    def __repr__(self):
        return (
            f"coverage {self.coverage:.3f}, ranks {self.shares.mean(axis=0).round(3)}, "
            f"uniformity p {self.uniformity_p_value:.2g}"
        )
