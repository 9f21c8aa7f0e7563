"""Checked counts from any source, with whatever came along with them."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from biomezoo.data.errors import InputError
from biomezoo.data.formats.contents import Contents
from biomezoo.data.formats.layouts import layout_of
from biomezoo.data.sparse_counts import SparseCounts, is_sparse
from biomezoo.data.tables import TableLike, as_measurements, checked_ids, contents_of, refuse_cells
from biomezoo.data.taxonomy import as_taxonomy, lineage_names

_LARGEST_COUNT = 2**53


@dataclass(frozen=True)
class Counted:
    stored: SparseCounts
    """The way round that the source has them."""
    taxa_are_rows: bool | None
    """None if neither the user nor the format has said."""
    contents: Contents | None = None

    @property
    def counts(self) -> SparseCounts:
        return self.stored.turned() if self.taxa_are_rows else self.stored


def read_counts(path: TableLike, *, taxa_are_rows: bool | None = None) -> pd.DataFrame:
    """Read a table of counts, returning samples in rows and ids as strings.

    `taxa_are_rows` describes the file, and is needed only where its format does not say. A table
    too large to be dense comes with sparse columns.
    """
    return load_counts(path, taxa_are_rows).counts.frame()


def aggregate_taxa(counts: TableLike, taxonomy: TableLike, rank: str) -> pd.DataFrame:
    """Sum counts, with samples in rows, to a rank of the taxonomy such as "genus"."""
    table = load_counts(counts).counts
    names, ranks = lineage_names(table.columns, as_taxonomy(taxonomy), rank)
    return table.summed(names, ranks.index).frame()


def as_counts(table: TableLike) -> pd.DataFrame:
    return load_counts(table).counts.dense()


def load_counts(table: TableLike, taxa_are_rows: bool | None = None) -> Counted:
    contents = contents_of(table, "counts")
    if contents.sheet is not None:
        name, sheet, rows, taxonomy = layout_of(contents.sheet)
        format = f"{name} in {contents.format}" if name else contents.format
        contents = replace(
            contents, format=format, sheet=sheet, taxa_are_rows=rows, taxonomy=taxonomy
        )
    stored = contents.table if contents.reads is None else contents.reads
    if is_sparse(stored):
        stored = SparseCounts.of(stored)
    if isinstance(stored, SparseCounts):
        rows_ids = checked_ids(stored.index, "row", contents.source)
        stored = replace(
            stored, index=rows_ids, columns=checked_ids(stored.columns, "column", contents.source)
        )
    else:
        stored = SparseCounts.of(as_measurements(replace(contents, taxa_are_rows=None), "counts"))
    stated = contents.taxa_are_rows if taxa_are_rows is None else taxa_are_rows
    return Counted(_checked(stored), stated, contents)


def _checked(counts: SparseCounts) -> SparseCounts:
    values = counts.values.data
    raw = "Supply raw read counts"
    for bad, fault, remedy in (
        (np.isnan(values), "is missing", f"{raw}, with 0 for a taxon that was not seen."),
        (values < 0, "is negative", f"{raw}."),
        (
            (values != np.round(values)) | (values > _LARGEST_COUNT),
            "is not a count",
            f"{raw}, not proportions, percentages or normalised values.",
        ),
    ):
        if bad.any():
            place = bad.argmax()
            row, column = (
                np.searchsorted(counts.values.indptr, place, "right") - 1,
                counts.values.indices[place],
            )
            cell = pd.DataFrame(values[place], counts.index[[row]], counts.columns[[column]])
            cell.attrs, more = counts.attrs, f" (and {bad.sum() - 1} more)" * bool(bad.sum() > 1)
            refuse_cells(cell, np.ones((1, 1), bool), fault + more, remedy)
    counts = replace(counts, values=counts.values.astype(np.int64))
    for names, lines in ((counts.columns, counts.values), (counts.index, counts.values.T)):
        for place in np.flatnonzero(names.str.contains("total|sum", case=False)):
            if (2 * lines[:, [place]].toarray()[:, 0] == lines.sum(axis=1)).all():
                raise InputError(
                    f"{counts.attrs['source']}: {names[place]!r} is the sum of the others. "
                    "Remove it."
                )
    return counts
