"""Canonical correlations between the taxa and the Gaussian features."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.linalg import cho_factor, cho_solve

from biomezoo.inference.mcmc.kernel import Draws
from biomezoo.models.counts.log_ratios import to_alr
from biomezoo.models.regression.covariance.posterior import InverseWishartCovariance
from biomezoo.models.regression.covariance.rank_scores import RankScores
from biomezoo.models.regression.covariance.two_tables import TwoTableCovariance
from biomezoo.models.regression.problem import Problem

_FOLDS = 10


class Components(NamedTuple):
    correlations: Float[np.ndarray, "*draw component"]
    loadings: Float[np.ndarray, "*draw component response"]
    """Each response's correlation with its own table's variate."""
    weights: Float[np.ndarray, "*draw component response"]
    """They turn each table's residuals into its variate."""


def canonical(root: Float[np.ndarray, "response axis"], taxa: int, components: int) -> Components:
    """For one covariance, given as a root."""
    sds = np.linalg.norm(root, axis=1, keepdims=True)
    unit = root / sds
    of_taxa, taxon_triangle = np.linalg.qr(to_alr(root[:taxa], taxa).T)
    of_features, feature_triangle = np.linalg.qr(unit[taxa:].T)
    left, correlations, right = np.linalg.svd(of_taxa.T @ of_features, full_matrices=False)
    left, right = left[:, :components], right[:components].T
    loadings = np.vstack([unit[:taxa] @ (of_taxa @ left), unit[taxa:] @ (of_features @ right)])
    of_ratios = np.linalg.solve(taxon_triangle, left)
    of_measured = np.linalg.solve(feature_triangle, right) / sds[taxa:]
    weights = np.vstack([of_ratios, -of_ratios.sum(axis=0), of_measured])
    return Components(correlations[:components], loadings.T, weights.T)


def aligned(found: list[Components]) -> Components:
    """Stacked, with each draw's arbitrary signs turned towards the common direction."""
    correlations, loadings, weights = map(np.array, zip(*found, strict=True))
    common = np.linalg.svd(loadings.swapaxes(0, 1), full_matrices=False)[2][:, 0]
    common *= np.sign(np.take_along_axis(common, np.abs(common).argmax(axis=1)[:, None], 1))
    signs = np.sign(np.vecdot(loadings, common))[..., None]
    return Components(correlations, signs * loadings, signs * weights)


def by_chance(
    posterior: InverseWishartCovariance | TwoTableCovariance,
    draw: tuple[int, ...],
    taxa: int,
    samples: int,
    generator: np.random.Generator,
) -> np.ndarray:
    """A posterior draw of the root, had two tables of this size been independent."""
    blocks = np.split(posterior.root(draw), [taxa])
    scatter = np.vstack([x @ generator.normal(size=(x.shape[1], samples)) for x in blocks])
    return posterior.given(scatter, draw, int(generator.integers(2**62))).root((0, 0))


class Penalties(NamedTuple):
    """What the covariance prior adds to the diagonal of standardised responses' sums of squares."""

    taxa: float
    features: float
    slopes: float

    @classmethod
    def of(cls, problem: Problem, draws: Draws) -> "Penalties":
        if "slope_sds" not in draws:
            worth = max(problem.prior.degrees_of_freedom - len(problem.prior.covariance_scale), 1)
            return cls(worth, worth, worth)
        worth = draws["prior_worth"].mean()
        slopes = worth / np.mean(draws["slope_sds"] ** 2)
        return cls(worth, draws["feature_prior_worth"].mean(), slopes)


def held_out_correlations(
    scores: RankScores, taxa: int, subjects: np.ndarray, penalties: Penalties, components: int
) -> np.ndarray:
    """Of the variates in subjects that had no part in finding them."""
    folds, moments = subjects % _FOLDS, np.zeros((3, components))
    for fold in np.unique(folds):
        # Regressed afresh, or the held-out residuals would be determined by the others.
        is_used, values = folds != fold, scores.values * len(folds) ** 0.5
        values -= scores.basis @ np.linalg.lstsq(scores.basis[is_used], values[is_used])[0]
        used = values[is_used]
        weights = _mean_weights(used[:, :taxa], used[:, taxa:], penalties, components)
        first, second = map(np.matmul, np.hsplit(values[~is_used], [taxa]), weights)
        moments += [np.sum(x, axis=0) for x in (first * second, first**2, second**2)]
    return moments[0] / np.sqrt(moments[1] * moments[2])


def _mean_weights(
    taxa: np.ndarray, features: np.ndarray, penalties: Penalties, components: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each table's canonical weights, under the posterior mean of the covariance."""
    scatter, across, samples = taxa.T @ taxa, taxa.T @ features, len(taxa)
    identity = np.eye(len(scatter))
    slopes = np.linalg.solve(scatter + penalties.slopes * identity, across)
    errors = features.T @ features - across.T @ slopes
    errors += penalties.features * np.eye(across.shape[1])
    root = np.linalg.cholesky((scatter + penalties.taxa * identity) / (samples + penalties.taxa))
    explained = root.T @ slopes
    total = errors / (samples + penalties.features) + explained.T @ explained
    pulled = cho_solve(cho_factor(total), explained.T)
    ascending = np.linalg.eigh(explained @ pulled)
    squares, directions = (x[..., ::-1][..., :components] for x in ascending)
    return np.linalg.solve(root.T, directions), pulled @ directions / np.sqrt(squares.clip(1e-30))
