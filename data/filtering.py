"""Merging rare taxa."""

import numpy as np
import pandas as pd

from biomezoo.data.errors import InputError
from biomezoo.data.sparse_counts import SparseCounts

OTHER = "other"


def is_other(name: object) -> bool:
    return str(name).lower() == OTHER


def merge_rare_taxa(counts: pd.DataFrame, min_prevalence: float) -> pd.DataFrame:
    """Sum the taxa seen in less than a share `min_prevalence` of the samples into `other`.

    Depths are unchanged. An existing `other` column takes the counts and keeps its place.
    """
    return with_rare_merged(SparseCounts.of(counts), min_prevalence).frame()


def with_rare_merged(counts: SparseCounts, min_prevalence: float) -> SparseCounts:
    if not 0 <= min_prevalence <= 1:
        raise InputError(
            f"min_prevalence is a share of the samples, from 0 to 1, not {min_prevalence}. "
            "For 10%, write 0.1."
        )
    other = next((name for name in counts.columns if is_other(name)), OTHER)
    seen = np.bincount(counts.values.indices[counts.values.data > 0], minlength=len(counts.columns))
    is_rare = (seen / (np.count_nonzero(counts.depths) or 1) < min_prevalence) & (
        counts.columns != other
    )
    if not is_rare.any():
        return counts
    kept = counts.columns[~is_rare].append(pd.Index([other])).unique()
    return counts.summed(pd.Index(np.where(is_rare, other, counts.columns.astype(object))), kept)


def merging_note(before: pd.Index, after: pd.Index, min_prevalence: float) -> str:
    return (
        f"{len(before.difference(after))} of {len(before)} taxa were in less than "
        f"{100 * min_prevalence:g}% of the samples and were merged into {OTHER!r}."
    )
