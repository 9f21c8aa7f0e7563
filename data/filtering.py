"""Merging rare taxa."""

import pandas as pd

from biomezoo.data.errors import InputError

OTHER = "other"


def merge_rare_taxa(counts: pd.DataFrame, min_prevalence: float) -> pd.DataFrame:
    """Sum the taxa seen in less than a share `min_prevalence` of the samples into `other`.

    Depths are unchanged. An existing `other` column takes the counts and keeps its place.
    """
    if not 0 <= min_prevalence <= 1:
        raise InputError(
            f"min_prevalence is a share of the samples, from 0 to 1, not {min_prevalence}. "
            "For 10%, write 0.1."
        )
    other = next((name for name in counts.columns if str(name).lower() == OTHER), OTHER)
    with_reads = counts[counts.sum(axis=1) > 0]
    rare = ((with_reads > 0).mean() < min_prevalence) & (counts.columns != other)
    if not rare.any():
        return counts
    merged = counts.loc[:, ~rare].copy()
    merged[other] = merged.get(other, 0) + counts.loc[:, rare].sum(axis=1)
    return merged


def merging_note(before: pd.Index, after: pd.Index, min_prevalence: float) -> str:
    return (
        f"{len(before.difference(after))} of {len(before)} taxa were in less than "
        f"{100 * min_prevalence:g}% of the samples and were merged into {OTHER!r}."
    )
