"""Relative abundances and estimated counts, as the whole numbers of reads that the models need."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from biomezoo.data.errors import InputError
from biomezoo.data.tables.columns import numeric_column, refuse_in_column
from biomezoo.data.taxa.sparse_counts import SparseCounts

_ROUNDING = 0.01
_LARGEST_LOG = 30
"""No log of a count, to any usual base, is larger."""
_MOST_READS_INFERRED = 1e8
"""An EM estimate may be as small as 1e-300, which is no detection limit."""
_UNITS = {1.0: "proportions", 100.0: "percentages", 1e6: "parts per million"}


def given_depths(depth: str | float, metadata: pd.DataFrame | None) -> pd.Series | float:
    """Each sample's reads from a column, or one number for all."""
    if not names_column(depth, metadata):
        if not 1 <= float(depth) < np.inf:
            raise InputError(
                f"depth is a column of the metadata or a number of reads, not {depth}."
            )
        return float(depth)
    if metadata is None:
        raise InputError(f"depth names the column {depth!r}, so the fit needs metadata.")
    reads = numeric_column(metadata, str(depth), "depth")
    is_likely = (reads == 0) | reads.between(100, 2**53)
    fault = "is too few or too many for a sample's reads"
    remedy = "Give the number itself, and not its log or the millions."
    refuse_in_column(metadata, str(depth), ~is_likely, fault, remedy)
    return reads


def names_column(depth: str | float | None, metadata: pd.DataFrame | None) -> bool:
    if not isinstance(depth, str):
        return False
    is_known = metadata is not None and depth in metadata
    return is_known or bool(np.isnan(pd.to_numeric(depth, errors="coerce")))


def as_reads(
    table: SparseCounts, depths: pd.Series | float | None = None
) -> tuple[SparseCounts, list[str]]:
    """Whole counts for a table with samples in rows, and a note on how they were made."""
    values, totals, source = table.values.data, table.depths, table.attrs["source"]
    are_whole = np.issubdtype(values.dtype, np.integer)
    if not values.any() or (are_whole and depths is None):
        return table, []
    whole = _common_total(totals, values.max())
    if are_whole and whole is None:
        return table, [f"{source} holds whole counts, so depth is not used."]
    kind = f"{source} holds {_UNITS.get(whole or 0, 'relative abundances')}"
    if depths is not None:
        factors = np.asarray(depths) / (whole or np.where(totals > 0, totals, 1))
        named = f"the column {depths.name!r}" if isinstance(depths, pd.Series) else f"{depths:,.0f}"
        reads = _scaled(table, factors)
        return reads, [f"{kind}, which were turned into reads with {named} as the depth."]
    if whole is not None:
        limits = np.maximum(_smallest(table.values), whole / _MOST_READS_INFERRED)
        reads = _scaled(table, 1 / limits)
        return reads, [
            f"{kind}. Each sample's detection limit, its smallest value above zero, was taken as "
            f"one read, for a median depth of {np.median(reads.depths):,.0f}. If the depths are "
            "known, name their column with depth (--depth)."
        ]
    if values.max() <= _LARGEST_LOG:
        raise InputError(
            f"{source}: its values are not whole, are at most {values.max():g}, and do not add up "
            "to 1 or 100 in a sample, so they may be logs. Supply counts or relative abundances. "
            "If that is what they are, give each sample's reads with depth (--depth)."
        )
    return _with_values(table, np.round(values)), [
        f"{source} holds fractional counts, which were rounded, with one read as the detection "
        f"limit; {np.sum((values > 0) & (values <= 0.5)):,} became zero. If they are not on the "
        "scale of reads, name the column of each sample's reads with depth (--depth)."
    ]


def _common_total(totals: np.ndarray, largest: float) -> float | None:
    """What the samples add up to, or did before some taxa were removed."""
    most, least = totals.max(), totals[totals > 0].min()
    if least >= most * (1 - _ROUNDING):
        return next((x for x in _UNITS if abs(most / x - 1) <= _ROUNDING), float(most))
    for whole in _UNITS:
        if most <= whole * (1 + _ROUNDING):
            is_filtered = whole == 1 or (whole == 100 and largest > _LARGEST_LOG)
            if is_filtered or (most >= whole * (1 - _ROUNDING) and least >= whole / 2):
                return whole
    return None


def _smallest(values: sparse.csr_array) -> np.ndarray:
    rows = np.split(values.data, values.indptr[1:-1])
    return np.array([row[row > 0].min(initial=np.inf) for row in rows])


def _scaled(table: SparseCounts, factors: np.ndarray) -> SparseCounts:
    """What was detected keeps at least one read."""
    each = np.broadcast_to(factors, len(table.index)).repeat(np.diff(table.values.indptr))
    reads = table.values.data * each
    return _with_values(table, np.maximum(np.round(reads), reads > 0))


def _with_values(table: SparseCounts, reads: np.ndarray) -> SparseCounts:
    values = table.values.astype(np.int64)
    values.data = reads.astype(np.int64)
    values.eliminate_zeros()
    return replace(table, values=values)
