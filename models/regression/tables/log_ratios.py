"""Tidy tables of covariances and compositions, for the logistic-normal models."""

import numpy as np
import pandas as pd
from jaxtyping import Float
from numpy.typing import ArrayLike

from biomezoo.inference.summary.posterior import by_quantity, labelled
from biomezoo.inference.summary.selection import with_errors
from biomezoo.inference.summary.two_groups import without_prior
from biomezoo.models.counts.log_ratios import centred
from biomezoo.models.regression.covariance.pair_evidence import NEARLY_ONE
from biomezoo.models.regression.covariance.posterior import CovariancePosterior
from biomezoo.models.regression.responses import Responses


def pair_keys(responses: Responses, first: np.ndarray, second: np.ndarray) -> dict[str, list[str]]:
    return responses.keys("taxon_a", first) | responses.keys("taxon_b", second)


def with_pair_errors(
    table: pd.DataFrame,
    units: np.ndarray,
    is_pair: np.ndarray,
    *,
    correlation: bool,
    if_unrelated: np.ndarray | float,
    prior_sd: float,
) -> pd.DataFrame:
    """Judge pairs by their posterior. No correlation between zero and `if_unrelated` counts."""
    means = np.clip(table["mean"] / units, -NEARLY_ONE, NEARLY_ONE)
    sds = table["sd"] / units / (1 - means**2 if correlation else np.hypot(1, means))
    estimates, sds = without_prior(np.arctanh(means), sds, prior_sd)
    bound = np.arctanh(np.clip(if_unrelated, -NEARLY_ONE, NEARLY_ONE))
    estimates -= np.clip(estimates, np.minimum(bound, 0), np.maximum(bound, 0))
    return with_errors(table, np.where(is_pair, estimates, np.nan), sds)


def independent_taxa(clr_variances: np.ndarray, responses: Responses) -> np.ndarray:
    """The covariance that dividing by the same taxa gives to independent log abundances."""
    taxa, clr_variances = len(clr_variances), clr_variances.astype(float)
    own = (clr_variances - clr_variances.mean() / (taxa - 1)) * taxa / max(taxa - 2, 1)
    root = responses.of(centred(np.diag(np.maximum(own, 0.01 * clr_variances) ** 0.5)), axis=0)
    return root @ root.T


def correlations_of(covariance: np.ndarray) -> np.ndarray:
    sds = np.sqrt(np.diag(covariance))
    return covariance / np.outer(sds, sds)


def pair_units(
    covariance: CovariancePosterior, pairs: tuple[np.ndarray, np.ndarray], correlation: bool
) -> np.ndarray:
    if correlation:
        return np.ones(len(pairs[0]))
    sds = np.sqrt(covariance.variances().mean(axis=(1, 2)))
    return sds[pairs[0]] * sds[pairs[1]]


def sample_table(
    draws: Float[np.ndarray, "chain draw sample response"],
    samples: ArrayLike,
    responses: Responses,
    column: str,
    first: int = 0,
) -> pd.DataFrame:
    """For the responses from `first` on."""
    rows, columns = np.indices(draws.shape[2:]).reshape(2, -1)
    keys = {"sample_id": np.array(samples)[rows], **responses.keys(column, first + columns)}
    return labelled(keys, by_quantity(draws), diagnosed=False)
