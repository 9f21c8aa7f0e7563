"""The two-group model behind selection: an effect is exactly zero, or else drawn from a slab.

    y_j ~ N(θ_j, s_j²)      θ_j = 0, or for a share π of the rows θ_j ~ N(0, τ²)

y and s are the posterior means and sds of one family of rows, such as a term's effects on all the
taxa. π and τ are learned from that family, and π is zero with probability one half. See Stephens
(2017), False discovery rates: a new deal, Biostatistics 18:275.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.special import ndtr, softmax

_WIDTHS = 8
_WIDEST_AT_LEAST = 12  # In typical sds. The narrowest is one: any less could not be told from zero.
_LARGEST_LOG_FACTOR = 200
_NEGLIGIBLE_WEIGHT = 1e-4
_LEAST_INFORMATION = 0.25


class Signs(NamedTuple):
    """The probability that each effect is above zero, and that it is below."""

    positive: Float[np.ndarray, " row"]
    negative: Float[np.ndarray, " row"]

    @classmethod
    def of_draws(cls, draws: np.ndarray) -> "Signs":
        """From draws, along the first axis, with true zeros. Rows of NaN stay NaN."""
        unjudged = 0 * draws[0]
        return cls((draws > 0).mean(axis=0) + unjudged, (draws < 0).mean(axis=0) + unjudged)

    def columns(self, estimates: np.ndarray) -> dict[str, np.ndarray]:
        """The chances that an estimate's sign is not the effect's, and that it is the opposite."""
        right, opposite = np.where(estimates > 0, self, self[::-1])
        return {"error_probability": np.clip(1 - right, 0, 1), "p_opposite": opposite}


class Grid(NamedTuple):
    """The values that π and τ may take. Both are uniform in their logs, unless π is zero."""

    shares: Float[np.ndarray, " share"]
    log_prior: Float[np.ndarray, " share"]
    widths: Float[np.ndarray, " width"]

    @classmethod
    def of(
        cls, estimates: np.ndarray, sds: np.ndarray, narrowest: float = 0, points: int = _WIDTHS
    ) -> "Grid":
        """With so many `points` for τ, and twice as many for π."""
        shares = np.geomspace(0.5 / len(sds), 0.99, 2 * points)
        trapezoid = np.r_[0.5, np.ones(len(shares) - 2), 0.5]
        prior = np.r_[1, trapezoid / trapezoid.sum()] / 2
        narrowest = max(narrowest, np.median(sds))
        widest = max(_WIDEST_AT_LEAST * narrowest, np.abs(estimates).max())
        return cls(np.r_[0, shares], np.log(prior), np.geomspace(narrowest, widest, points))

    def log_evidence(self, log_factors: np.ndarray) -> np.ndarray:
        """With a last axis of shares in place of that of rows, and relative to no effects."""
        clipped = np.minimum(log_factors, _LARGEST_LOG_FACTOR)
        gains, lost = np.expm1(clipped), np.sum(log_factors - clipped, axis=-1)
        parts = [np.log1p(x * gains).sum(axis=-1) + lost * (x > 0) for x in self.shares]
        return np.stack(parts, axis=-1) + self.log_prior


class Slab(NamedTuple):
    """Each row's posterior given π and τ: the chance of an effect, and its normal distribution."""

    chance: Float[np.ndarray, "*draw row"]
    mean: Float[np.ndarray, "*draw row"]
    sd: Float[np.ndarray, "*draw row"]

    @classmethod
    def of(
        cls, estimates: np.ndarray, variances: np.ndarray, share: np.ndarray, width: np.ndarray,
        centres: np.ndarray | float = 0,
    ) -> "Slab":  # fmt: skip
        log_factors = log_bayes_factors(estimates, variances, width, centres)
        weight = share * np.exp(np.minimum(log_factors, _LARGEST_LOG_FACTOR))
        trust = width**2 / (width**2 + variances)
        mean = centres + trust * (estimates - centres)
        return cls(weight / (weight + 1 - share), mean, np.sqrt(trust * variances))

    def draw(self, generator: np.random.Generator) -> np.ndarray:
        is_changed = generator.random(self.chance.shape) < self.chance
        return is_changed * generator.normal(self.mean, self.sd)


def log_bayes_factors(
    estimates: np.ndarray, variances: np.ndarray, width: np.ndarray, centres: np.ndarray | float = 0
) -> np.ndarray:
    """Of the slab against zero."""
    spread = variances + width**2
    squares = estimates**2 / variances - (estimates - centres) ** 2 / spread
    return (squares + np.log(variances / spread)) / 2


def sign_probabilities(estimates: np.ndarray, sds: np.ndarray) -> Signs:
    """For one family. A row with no estimate or no spread is left out, and gets NaN."""
    signs, judged = np.full((2, len(sds)), np.nan), np.isfinite(estimates) & (sds > 0)
    if judged.any():
        estimates, sds, signs[:, judged] = estimates[judged], sds[judged], 0
        grid, weights = _posterior(estimates, sds)
        weights[weights < _NEGLIGIBLE_WEIGHT] = 0
        for width, share in np.argwhere(weights):
            slab = Slab.of(estimates, sds**2, grid.shares[share], grid.widths[width])
            chance = slab.chance * weights[width, share] / weights.sum()
            above = ndtr(slab.mean / slab.sd)
            signs[:, judged] += chance * above, chance * (1 - above)
    return Signs(*signs)


def sparse_draws(
    estimates: np.ndarray, sds: np.ndarray, draws: int, generator: np.random.Generator
) -> Float[np.ndarray, "draw row"]:
    """Draws of one family's effects, for judging their sums and products."""
    effects, judged = np.zeros((draws, len(sds))), sds > 0
    grid, weights = _posterior(estimates[judged], sds[judged])
    chosen = generator.choice(weights.size, (draws, 1), p=weights.ravel())
    width, share = np.divmod(chosen, len(grid.shares))
    slab = Slab.of(estimates[judged], sds[judged] ** 2, grid.shares[share], grid.widths[width])
    effects[:, judged] = slab.draw(generator)
    return effects


def as_seen_from_zero(draws: Float[np.ndarray, "draw row"]) -> tuple[np.ndarray, np.ndarray]:
    """For skewed draws: their medians, and the sds that fit the side which faces zero."""
    lower, median, upper = np.quantile(draws, ndtr([-2, 0, 2]), axis=0)
    return median, np.where(median > 0, median - lower, upper - median) / 2


def without_prior(
    estimates: np.ndarray, sds: np.ndarray, prior_sd: np.ndarray | float
) -> tuple[np.ndarray, np.ndarray]:
    """What the data alone say, if the fit's own normal prior has already shrunk the estimates."""
    information = np.maximum(1 - (sds / prior_sd) ** 2, _LEAST_INFORMATION)
    return estimates / information, sds / np.sqrt(information)


def _posterior(
    estimates: np.ndarray, sds: np.ndarray
) -> tuple[Grid, Float[np.ndarray, "width share"]]:
    grid = Grid.of(estimates, sds)
    evidence = [grid.log_evidence(log_bayes_factors(estimates, sds**2, x)) for x in grid.widths]
    return grid, softmax(np.array(evidence))
