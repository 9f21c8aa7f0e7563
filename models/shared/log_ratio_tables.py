"""Tidy tables of coefficients, covariances and compositions, for the logistic-normal models."""

from typing import Any

import numpy as np
import pandas as pd

from biomezoo.data.formula import INTERCEPT
from biomezoo.inference.selection import SMALL_EFFECT, chance_margin
from biomezoo.inference.summary import Delta, by_quantity, labelled
from biomezoo.models.shared.covariance import CovariancePosterior
from biomezoo.models.shared.responses import Responses


def coefficient_table(
    draws: np.ndarray, design: pd.DataFrame, responses: Responses, delta: Delta | None
) -> pd.DataFrame:
    """From draws shaped (chain, draw, term, response). Intercepts are never findings."""
    terms, columns = np.indices(draws.shape[2:]).reshape(2, -1)
    keys = {"term": design.columns[terms], **responses.keys("feature", columns)}
    table = labelled(keys, by_quantity(draws), delta)
    if delta is not None:
        table.loc[table["term"] == INTERCEPT, ["delta", "error_probability"]] = np.nan
    return table


def default_coefficient_delta(design: pd.DataFrame, residual_sds: np.ndarray) -> Delta:
    """A small effect per level or per sd of a term, or else what chance could give."""
    steps = np.where(design.nunique() == 2, design.max() - design.min(), design.std())
    with np.errstate(divide="ignore"):
        small = SMALL_EFFECT * np.outer(1 / steps, residual_sds).ravel()
    margin = chance_margin(max(int(np.count_nonzero(steps)), 1) * len(residual_sds))
    return lambda sd, rows: np.maximum(small[rows], margin * sd)


def pair_keys(responses: Responses, first: np.ndarray, second: np.ndarray) -> dict[str, list[str]]:
    return responses.keys("taxon_a", first) | responses.keys("taxon_b", second)


def pair_table(
    keys: dict[str, Any],
    covariance: CovariancePosterior,
    pairs: tuple[np.ndarray, np.ndarray],
    *,
    correlation: bool,
    least_correlation: float | None,
) -> pd.DataFrame:
    """Covariances or correlations. Selection is on the scale of correlations for both."""
    first, second = pairs
    entries = covariance.entries(first, second, correlation)
    if least_correlation is None:
        return labelled(keys, entries)
    sds = np.sqrt(covariance.variances().mean(axis=(1, 2)))
    least = least_correlation * (np.ones(len(first)) if correlation else sds[first] * sds[second])
    table = labelled(keys, entries, lambda _, rows: least[rows])
    table.loc[first == second, ["delta", "error_probability"]] = np.nan
    return table


def default_correlation_delta(design: pd.DataFrame, rows: int) -> float:
    """A small correlation, or else what chance could give with this many samples and rows."""
    samples, terms = design.shape
    standard_error = 1 / np.sqrt(max(samples - terms - 2, 1))  # Of Fisher's z.
    return max(SMALL_EFFECT, float(np.tanh(chance_margin(rows) * standard_error)))


def sample_table(
    draws: np.ndarray, samples: Any, responses: Responses, column: str, first: int = 0
) -> pd.DataFrame:
    """From draws shaped (chain, draw, sample, response), of the responses from `first` on."""
    rows, columns = np.indices(draws.shape[2:]).reshape(2, -1)
    keys = {"sample_id": np.array(samples)[rows], **responses.keys(column, first + columns)}
    return labelled(keys, by_quantity(draws), diagnosed=False)
