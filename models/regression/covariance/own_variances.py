"""Variances that rest on each response's own residuals.

An inverse Wishart that shrinks correlations also pulls each variance towards a multiple of what the
other responses leave unexplained, and its intervals then miss. So under the learned prior, tables
take the model's correlations, and variances from each draw's sums of squares under a flat prior on
their logs.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Float

from biomezoo.inference.summary.posterior import Quantities, by_quantity
from biomezoo.models.regression.covariance.posterior import CovariancePosterior, Entries
from biomezoo.models.regression.covariance.two_tables import TwoTableCovariance

_LEAST_FREEDOM = 3  # Below it a variance has no posterior mean.


@dataclass(frozen=True)
class OwnVariances:
    model: CovariancePosterior
    scatter_root: Float[np.ndarray, "chain draw response axis"]
    """A wide table's lacks the features."""
    freedom: int
    seed: int

    def variances(self) -> np.ndarray:
        return self._variances

    def entries(self, first: np.ndarray, second: np.ndarray, correlation: bool) -> Quantities:
        correlations = self.model.entries(first, second, True)
        if correlation:
            return correlations
        return Entries.scaled(correlations, np.sqrt(self._variances), first, second)

    def joint_draws(self) -> np.ndarray:
        return self.model.joint_draws()

    def root(self, draw: tuple[int, ...]) -> np.ndarray:
        return self.model.root(draw)

    @cached_property
    def _variances(self) -> np.ndarray:
        squares = np.einsum("...k,...k", self.scatter_root, self.scatter_root, dtype=float)
        if isinstance(model := self.model, TwoTableCovariance):
            squares = np.dstack([squares[..., : model.responses.taxa], model.feature_squares()])
        generator = np.random.default_rng([self.seed, 4])
        spreads = generator.chisquare(max(self.freedom, _LEAST_FREEDOM), squares.shape)
        return by_quantity(squares / spreads)
