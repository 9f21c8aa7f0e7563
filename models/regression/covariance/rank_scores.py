"""Each response's residuals as normal scores, which rest on that response's own data alone.

Ranks make them safe from outliers. A zero is known only to lie below its sample's detection limit,
so it is ranked by the Kaplan-Meier method, and sequencing depth moves no score on average.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.special import logsumexp, ndtri

from biomezoo.data.tables.measurements import detection_limits
from biomezoo.inference.mcmc.kernel import Draws
from biomezoo.models.regression.problem import Problem
from biomezoo.models.regression.responses import Responses

_LIMIT = 0.5  # In reads.
_TINY = 1e-12


@dataclass(frozen=True)
class RankScores:
    """For the samples that have reads."""

    values: Float[np.ndarray, "sample response"]
    """Free of the terms and subjects. Columns have unit length."""
    information: Float[np.ndarray, " response"]
    """The share of each response's variance that its zeros and gaps leave in the scores."""
    is_known: Bool[np.ndarray, "sample response"]
    design: Float[np.ndarray, "sample term"]
    basis: Float[np.ndarray, "sample term"]
    """Orthonormal columns that span what was regressed out of the values."""
    rows: Int[np.ndarray, " sample"]

    @classmethod
    def of(cls, problem: Problem, draws: Draws, responses: Responses) -> Self:
        rows = np.flatnonzero(problem.depths > 0)
        residuals, is_limit = _residuals(problem, draws, responses, rows)
        scores = np.transpose(list(map(normal_scores, residuals.T, is_limit.T)))
        design, (basis, values) = problem.design[rows], _whitened(scores, problem, draws, rows)
        lengths = np.linalg.norm(values, axis=0)
        information, is_known = np.mean(scores**2, axis=0), ~np.isnan(residuals)
        return cls(values / (lengths + _TINY), information, is_known, design, basis, rows)

    @property
    def overlaps(self) -> np.ndarray:
        """How many samples each two responses share, over what unrelated gaps would leave."""
        known = self.is_known / np.maximum(self.is_known.mean(axis=0), _TINY)
        return np.maximum(known.T @ known, 1) / len(known)

    @property
    def freedom(self) -> int:
        return len(self.design) - self.design.shape[1]


def normal_scores(values: np.ndarray, is_limit: np.ndarray) -> np.ndarray:
    """The mean of a standard normal of the same rank. A missing value scores zero."""
    scores, is_known = np.zeros(len(values)), ~np.isnan(values)
    levels, places = np.unique(values[is_known], return_inverse=True)
    measured = np.bincount(places, ~is_limit[is_known], len(levels))
    at_or_below = np.cumsum(np.bincount(places, minlength=len(levels)))
    below = np.cumprod((1 - measured / at_or_below)[::-1])[::-1]
    upper, lower = np.append(below[1:], 1)[places], below[places]
    upper, lower = np.where(is_limit[is_known], [lower, 0 * lower], [upper, lower])
    heights = np.exp(-(ndtri([lower, upper]) ** 2) / 2) / np.sqrt(2 * np.pi)
    scores[is_known] = (heights[0] - heights[1]) / np.maximum(upper - lower, _TINY)
    return scores


def _whitened(
    values: np.ndarray, problem: Problem, draws: Draws, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The design's basis and the residuals of generalised least squares, at the mean scales."""
    recorded = draws.keys() & {name for term in problem.terms for name in term.dims}
    errors = problem.errors_at({name: draws[name].mean(axis=(0, 1)) for name in recorded})
    subject = None if errors.subject is None else errors.subject[rows]
    errors = errors._replace(precision=errors.precision[rows], subject=subject)
    stacked = np.asarray(errors.whiten(np.hstack([problem.design[rows], values])))
    design, values = np.split(stacked, [problem.design.shape[1]], axis=1)
    basis = np.linalg.qr(design)[0]
    return basis, values - basis @ (basis.T @ values)


def _residuals(
    problem: Problem, draws: Draws, responses: Responses, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """And which are only upper limits. Outside CLR none of the taxa's is, and zeros are imputed."""
    counts, gaussian, clr = problem.counts[rows], problem.gaussian[rows], draws["clr"].mean((0, 1))
    of_taxa, is_zero = responses.of(clr[rows]), np.zeros((len(rows), responses.taxa), bool)
    if responses.weights is None:
        levels = np.log(counts.sum(axis=1)) - logsumexp(of_taxa, axis=1, b=counts > 0)
        of_taxa, is_zero = np.log(np.maximum(counts, _LIMIT)) - levels[:, None], counts == 0
    values = np.hstack([of_taxa, np.maximum(gaussian, detection_limits(gaussian))])
    fitted = problem.design[rows] @ responses.of(draws["coefficients"].mean(axis=(0, 1)))
    return values - fitted, np.hstack([is_zero, np.isneginf(gaussian)])
