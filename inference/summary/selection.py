"""Choosing findings at a Bayesian false discovery rate: the one rule for every table."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtri

from biomezoo.data.errors import InputError
from biomezoo.data.taxa.filtering import is_other
from biomezoo.inference.summary.two_groups import sign_probabilities

DEFAULT_FDR = 0.1
_LEAST_SPREAD = 0.5
_TAXON_COLUMNS = "feature", "taxon", "taxon_a", "taxon_b", "node", "node_a", "node_b"


def select(error_probability: np.ndarray, fdr: float) -> np.ndarray:
    """Mark the largest set of rows whose mean error probability is at most `fdr`.

    A row that is more likely wrong than right is never in it. Tied rows go in or stay out
    together, so that the order of rows does not matter.
    """
    check_fdr(fdr)
    levels, counts = np.unique(error_probability[error_probability < 0.5], return_counts=True)
    within = np.cumsum(levels * counts) <= fdr * np.cumsum(counts) * (1 + 1e-12)
    return error_probability <= levels[within].max(initial=-1)


def with_selection(table: pd.DataFrame, fdr: float, within: Sequence[str] = ()) -> pd.DataFrame:
    """Add `selected`. The rate holds separately for each combination of the columns `within`."""
    judging = table.columns.intersection(["error_probability", "p_opposite"])
    table = table.assign(**{name: table[name].mask(is_pooled(table)) for name in judging})
    # Clear rows leave room for doubtful ones, but not for one that may well point the wrong way.
    may_be_reversed = table.get("p_opposite", 0 * table["error_probability"]) > fdr
    errors = table["error_probability"].mask(may_be_reversed).to_numpy()
    selected = np.zeros(len(table), bool)
    for rows in table.groupby(list(within)).indices.values() if within else [slice(None)]:
        selected[rows] = select(errors[rows], fdr)
    return table.assign(selected=selected)


def with_errors(table: pd.DataFrame, estimates: ArrayLike, sds: ArrayLike) -> pd.DataFrame:
    """Add the two-group model's error probabilities to one family of rows.

    `estimates` and `sds` are on a scale that the rows share, and where their errors are about
    normal. A row with no estimate is not judged.
    """
    signs = sign_probabilities(np.where(is_pooled(table), np.nan, estimates), np.asarray(sds))
    return table.assign(**signs.columns(table["mean"].to_numpy()))


def with_z_errors(table: pd.DataFrame, *, are_shrunk: bool = False) -> pd.DataFrame:
    """As `with_errors`, for rows that share no unit: each is measured in its own posterior sd.

    If a sparse prior has already shrunk them, those with no effect spread less than standard
    normals do, and the typical row shows by how much.
    """
    scores, spread = table["mean"] / table["sd"], 1.0
    if are_shrunk:
        spread = np.clip(scores.abs().median() / ndtri(0.75), _LEAST_SPREAD, 1)
    return with_errors(table, scores, np.full(len(table), spread))


def is_pooled(table: pd.DataFrame) -> np.ndarray:
    """The rows about `other`, which is a remainder and never a finding."""
    pooled = np.zeros(len(table), bool)
    for column in table.columns.intersection(_TAXON_COLUMNS):
        pooled |= table[column].isin([x for x in table[column].unique() if is_other(x)]).to_numpy()
    return pooled


def check_fdr(fdr: float) -> None:
    if not 0 < fdr < 1:
        raise InputError(f"fdr is a rate between 0 and 1, not {fdr}. For 10%, write 0.1.")


def check_delta(delta: float | None, fdr: float | None) -> None:
    if delta is not None and (fdr is None or not delta >= 0):
        raise InputError("delta is the smallest effect that fdr= selects: give both, and not < 0.")
