"""Judging pairs of responses under the learned prior, which shrinks all correlations alike.

Such a prior hides a lone strong pair among many that are unrelated. So each pair is judged by the
correlation of its rank scores, and a pair that they show to be real is not reported as weaker
than they make it.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.special import ndtr, ndtri

from biomezoo.data.design.formula import least_squares
from biomezoo.inference.summary.posterior import Delta, summarise
from biomezoo.inference.summary.selection import is_pooled
from biomezoo.inference.summary.two_groups import Signs, sign_probabilities
from biomezoo.models.regression.covariance.rank_scores import RankScores

type Pairs = tuple[np.ndarray, np.ndarray]

NEARLY_ONE = 1 - 1e-6
_RIDGE = 0.2
_SUPPORT = 2  # The z score that a pair needs by itself, before other features may sharpen it.
_CHANCE_SDS = 3
_MEAN_CAPPED_SQUARE = 0.9205  # Of a standard normal, capped at 4.
_DOUBTFUL = 0.5, 0.8  # The chances of being real between which a pair's two estimates are mixed.
_DRAWS = 1000
_GOLDEN_RATIO = (1 + 5**0.5) / 2
_TINY = 1e-9


class Evidence(NamedTuple):
    """On the scale of Fisher's z, with what zeros and gaps take from a correlation restored."""

    estimates: Float[np.ndarray, " pair"]
    sds: Float[np.ndarray, " pair"]
    scores: Float[np.ndarray, " pair"]
    """Standard normal for a pair that is unrelated."""

    def sharpened(self, scores: np.ndarray, support: float) -> "Evidence":
        """With these scores where they are clearer, if a pair's own is `support` on their side."""
        own = self.scores
        is_used = (np.abs(own) > support) & (scores * np.sign(own) > np.abs(own))
        return self._replace(scores=np.where(is_used, scores, own))


def correlation_evidence(
    scores: RankScores,
    pairs: Pairs,
    if_unrelated: np.ndarray | float = 0,
    row: np.ndarray | None = None,
) -> Evidence:
    """In all samples, or at a `row` of the design. Nothing between 0 and `if_unrelated` counts."""
    samples = len(scores.values)
    weights = np.full(samples, 1 / samples) if row is None else row @ least_squares(scores.design)
    overlaps = scores.overlaps[pairs]
    reliability, sd = _reliability(scores, pairs) * overlaps, _sd(scores, weights) * overlaps**0.5
    estimates = _fisher(scores.values, weights, pairs) / reliability
    bound = np.arctanh(np.clip(if_unrelated, -NEARLY_ONE, NEARLY_ONE))
    beyond = estimates - np.clip(estimates, np.minimum(bound, 0), np.maximum(bound, 0))
    skews = np.sum(scores.values**3, axis=0) * np.sqrt(samples)
    z = _z_scores(beyond * reliability, sd, skews[pairs[0]] * skews[pairs[1]])
    return Evidence(estimates, sd / reliability, z / _chance_spread(z, scores, pairs))


def cross_evidence(scores: RankScores, pairs: Pairs, taxa: int) -> Evidence:
    """For every taxon with every feature.

    Features share much of their noise. So a taxon's clearest pair is also judged by what the other
    features leave unexplained of its feature.
    """
    evidence, (left, right) = correlation_evidence(scores, pairs), np.hsplit(scores.values, [taxa])
    if right.shape[1] <= len(right):
        own = np.linalg.solve(right.T @ right + _RIDGE * np.eye(right.shape[1]), right.T).T
    else:
        own = np.linalg.solve(right @ right.T + _RIDGE * np.eye(len(right)), right)
    own /= np.linalg.norm(own, axis=0) + _TINY
    sd = _sd(scores, np.full(len(own), 1 / len(own)))
    skews = np.outer(np.sum(left**3, axis=0), np.sum(own**3, axis=0)) * len(own)
    sharper = _z_scores(np.arctanh(np.clip(left.T @ own, -NEARLY_ONE, NEARLY_ONE)), sd, skews)
    is_clearest = np.abs(sharper) == np.abs(sharper).max(axis=1, keepdims=True)
    return evidence.sharpened((sharper * is_clearest).ravel(), _SUPPORT)


def change_evidence(scores: RankScores, pairs: Pairs, rows: np.ndarray) -> Evidence:
    """From the first row of the design to the second. Estimates are changes in correlation."""
    low, high = rows @ least_squares(scores.design)
    ends = np.array([_fisher(scores.values, weights, pairs) for weights in (low, high)])
    reliability, sd = _reliability(scores, pairs), _sd(scores, high - low)
    # A few samples can make a sparse pair's correlation, so its sd is never less than they give.
    squares = (scores.values * len(low) ** 0.5) ** 2
    moments = (squares.T * (high - low) ** 2) @ squares
    usual = 1 + 2 * np.tanh(ends.mean(axis=0)) ** 2
    sds = np.maximum(sd, np.sqrt(moments[pairs] / usual))
    z, correlations = (ends[1] - ends[0]) / sds, np.tanh(ends / reliability)
    slopes = 1 - np.mean(correlations**2, axis=0)
    z /= _chance_spread(z, scores, pairs)
    return Evidence(correlations[1] - correlations[0], slopes * sds / reliability, z)


def with_evidence(
    table: pd.DataFrame,
    evidence: Evidence,
    units: np.ndarray | None,
    delta: Delta | None,
    *,
    is_judged: bool,
) -> pd.DataFrame:
    """Give pairs that are likely to be real their full size, and any `error_probability`.

    The table's values are `units` times correlations, or with None are on the evidence's own scale.
    """
    scores = np.where(is_pooled(table), np.nan, evidence.scores)
    signs = _with_lone_pairs(sign_probabilities(scores * evidence.sds, evidence.sds), scores)
    means, sds = table["mean"].to_numpy(), table["sd"].to_numpy()
    shares = np.interp(np.maximum(*signs), _DOUBTFUL, (0, 1))
    if units is not None:
        correlations = np.clip(means / units, -NEARLY_ONE, NEARLY_ONE)
        means, sds = np.arctanh(correlations), sds / units / (1 - correlations**2)
    rows = np.flatnonzero((shares > 0) & ((evidence.estimates - means) * evidence.estimates > 0))
    places = np.arange(_DRAWS) + 0.5  # A lattice, which adds no Monte Carlo error of its own.
    normal, uniform = ndtri(places / _DRAWS), places * _GOLDEN_RATIO % 1
    draws = np.where(
        uniform < shares[rows, None],
        evidence.estimates[rows, None] + evidence.sds[rows, None] * normal,
        means[rows, None] + sds[rows, None] * normal,
    )
    if units is not None:
        draws = np.tanh(draws) * units[rows, None]
    least = None if delta is None else np.broadcast_to(delta, len(table))[rows]
    if len(rows):
        mixed, table = summarise(draws[:, None], least, diagnosed=False), table.copy()
        table.loc[table.index[rows], mixed.columns] = mixed.to_numpy()
    return table.assign(**signs.columns(table["mean"].to_numpy())) if is_judged else table


def _with_lone_pairs(signs: Signs, scores: np.ndarray) -> Signs:
    """The two-group prior spreads over every share of real pairs, and so doubts a single one.

    So its error is at most −e p log p for its Bonferroni p-value, which is the Bayes factor of
    Sellke, Bayarri and Berger (2001). That reaches one, with no jump, at p = 1/e.
    """
    adjusted = np.clip(2 * ndtr(-np.abs(scores)) * np.isfinite(scores).sum(), 1e-300, 1 / np.e)
    chances = 1 + np.e * adjusted * np.log(adjusted)
    return Signs(*np.maximum(signs, [chances * (scores > 0), chances * (scores < 0)]))


def _fisher(values: np.ndarray, weights: np.ndarray, pairs: Pairs) -> np.ndarray:
    """Negative weights could give a correlation beyond one, so they enter to first order only."""

    def moments(weights: np.ndarray) -> tuple[np.ndarray, ...]:
        products = (values.T * weights * len(values)) @ values
        return products[pairs], np.diag(products)[pairs[0]], np.diag(products)[pairs[1]]

    kept = np.maximum(weights, 0) / np.maximum(weights, 0).sum()
    product, first, second = moments(kept)
    fisher = np.arctanh(np.clip(product / np.sqrt(first * second + _TINY), -NEARLY_ONE, NEARLY_ONE))
    if weights.min() > -_TINY:
        return fisher
    pooled = np.clip((values.T @ values)[pairs], -NEARLY_ONE, NEARLY_ONE)
    product, first, second = moments(weights - kept)
    return fisher + (product - pooled * (first + second) / 2) / (1 - pooled**2)


def _reliability(scores: RankScores, pairs: Pairs) -> np.ndarray:
    return np.sqrt(scores.information[pairs[0]] * scores.information[pairs[1]]) + _TINY


def _sd(scores: RankScores, weights: np.ndarray) -> float:
    """Of Fisher's z, which loses two more samples than the terms take."""
    return float(np.linalg.norm(weights) * np.sqrt(len(weights) / max(scores.freedom - 2, _TINY)))


def _z_scores(fisher: np.ndarray, sd: np.ndarray | float, skews: np.ndarray) -> np.ndarray:
    """`skews` are the products of the two responses' skewness."""
    # With few samples, Fisher's z overstates the far tail. This follows Student's t.
    z = np.sqrt(2 * np.log(np.cosh(fisher))) / sd
    # Two sparse responses meet by chance more often than a normal allows (Wilson-Hilferty).
    towards = np.maximum(skews * sd * np.sign(fisher), 1e-6)
    unskewed = 6 / towards * (np.cbrt(1 + towards * z / 2) - 1) + towards / 6
    return np.sign(fisher) * np.minimum(unskewed, z)


def _chance_spread(z: np.ndarray, scores: RankScores, pairs: Pairs) -> float:
    """Correlated responses can widen all the z scores together. Discount what chance could give."""
    first, second = (scores.values[:, np.unique(side)] for side in pairs)
    overlap = np.mean((first.T @ first) ** 2) * np.mean((second.T @ second) ** 2)
    widest = 1 + _CHANCE_SDS * np.sqrt(2 * max(overlap - 1 / first.shape[1] / second.shape[1], 0))
    squares = np.minimum(z[pairs[0] != pairs[1]] ** 2, 4)
    typical = squares.sum() / max(len(squares), 1) / _MEAN_CAPPED_SQUARE
    return float(np.sqrt(np.clip(typical, 1, widest)))
