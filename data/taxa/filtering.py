"""Merging rare taxa."""

from numbers import Integral

import numpy as np
import pandas as pd

from biomezoo.data.errors import InputError
from biomezoo.data.taxa.sparse_counts import SparseCounts

OTHER = "other"


def is_other(name: object) -> bool:
    return str(name).lower() == OTHER


def merge_rare_taxa(counts: pd.DataFrame, min_prevalence: float) -> pd.DataFrame:
    """Sum the rare taxa into one named `other`, which leaves each sample's depth unchanged.

    Args:
        counts: A table with a row per sample and a column per taxon.
        min_prevalence: A taxon is rare if it is seen in less than this share of the samples that
            have reads.

    Returns:
        The table with `other` as its last column. An existing `other` takes the counts and keeps
        its place.

    Example:
        >>> counts = pd.DataFrame({"a": [5, 2, 7], "b": [0, 0, 1], "c": [3, 0, 0]})
        >>> list(bz.merge_rare_taxa(counts, 0.5))
        ['a', 'other']
    """
    return with_rare_merged(SparseCounts.of(counts), min_prevalence).frame()


def with_rare_merged(counts: SparseCounts, min_prevalence: float) -> SparseCounts:
    if not 0 <= min_prevalence <= 1:
        raise InputError(
            f"min_prevalence is a share of the samples, from 0 to 1, not {min_prevalence}. "
            "For 10%, write 0.1."
        )
    seen = np.bincount(counts.values.indices[counts.values.data > 0], minlength=len(counts.columns))
    return _merged(counts, seen / (np.count_nonzero(counts.depths) or 1) < min_prevalence)


def with_most_abundant(
    counts: SparseCounts, most: int | None, always: str | None = None
) -> tuple[SparseCounts, list[str]]:
    """Merge all but the `most` taxa of highest mean proportion, and `always`. With a note."""
    if most is None:
        return counts, []
    check_most("max_taxa", most)
    shares = pd.Series((1 / np.maximum(counts.depths, 1)) @ counts.values, counts.columns)
    shares = shares[[not is_other(name) and name != always for name in shares.index]]
    rest = shares.index.difference(shares.sort_index().nlargest(most).index)
    note = f"{len(rest):,} taxa besides the {most:,} most abundant were merged into {OTHER!r}."
    return _merged(counts, counts.columns.isin(rest)), [note] if len(rest) else []


def check_most(option: str, most: int) -> None:
    if not isinstance(most, Integral) or most < 1:
        raise InputError(f"{option} must be a whole number of at least 1, not {most!r}.")


def _merged(counts: SparseCounts, is_rare: np.ndarray) -> SparseCounts:
    other = next((name for name in counts.columns if is_other(name)), OTHER)
    is_rare = is_rare & (counts.columns != other)
    if not is_rare.any():
        return counts
    kept = counts.columns[~is_rare].append(pd.Index([other])).unique()
    return counts.summed(pd.Index(np.where(is_rare, other, counts.columns.astype(object))), kept)


def merging_note(before: pd.Index, after: pd.Index, min_prevalence: float) -> str:
    return (
        f"{len(before.difference(after))} of {len(before)} taxa were in less than "
        f"{100 * min_prevalence:g}% of the samples and were merged into {OTHER!r}."
    )
