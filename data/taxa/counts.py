"""Checked counts from any source, with whatever came along with them."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from biomezoo.data.errors import InputError, listing
from biomezoo.data.formats.contents import Contents
from biomezoo.data.formats.layouts import has_details, layout_of, samples_in_rows
from biomezoo.data.formats.names import is_taxonomic
from biomezoo.data.formats.sheets import Sheet
from biomezoo.data.formats.spreadsheets import sheet_of
from biomezoo.data.options import Ranks, TableLike
from biomezoo.data.tables.checked import as_measurements, checked_ids, contents_of, refuse_values
from biomezoo.data.tables.id_columns import place_of_ids
from biomezoo.data.taxa.abundances import as_reads
from biomezoo.data.taxa.nested_rows import without_sums
from biomezoo.data.taxa.sparse_counts import SparseCounts, is_sparse
from biomezoo.data.taxa.taxonomy import as_taxonomy, lineage_names, taxonomy_of_ids

_LARGEST_COUNT = 2**53


@dataclass(frozen=True)
class Counted:
    stored: SparseCounts
    """The way round that the source has them. They are integers only if all are whole."""
    taxa_are_rows: bool | None
    """None if neither the user nor the format has said."""
    contents: Contents | None = None
    """None for a table of measurements, which is joined as counts are but left as it is."""

    @property
    def counts(self) -> SparseCounts:
        return self.stored.turned() if self.taxa_are_rows else self.stored

    def taxonomy(
        self, given: TableLike | None, taxa: pd.Index, ranks: Ranks = None
    ) -> pd.DataFrame | None:
        """The user's, or else the one in the counts' own file, or else in their ids."""
        if given is None and self.contents is not None:
            if self.contents.taxonomy is None:
                return taxonomy_of_ids(taxa, self.contents.source, ranks)
            given = replace(self.contents, sheet=None, table=None)
        return None if given is None else as_taxonomy(given, ranks, expected=taxa)


def read_counts(
    path: TableLike, *, taxa_are_rows: bool | None = None, id_column: str | None = None
) -> pd.DataFrame:
    """Read a table of counts.

    Relative abundances and fractional counts keep their values.

    Args:
        path: A file in any format that the models read, such as CSV, Excel, BIOM, AnnData, a QIIME
            2 artifact or an R object. It may also be a table in memory.
        taxa_are_rows: Whether the file has a row per taxon. It is needed only where the format does
            not say.
        id_column: The column that names the file's rows, if it is not found unaided.

    Returns:
        A row per sample and a column per taxon, with ids as strings. A table too large to be dense
        has sparse columns.

    Example:
        >>> paths = bz.sim.example("pibble").save("tables")
        >>> bz.read_counts("tables/counts.csv").shape
        (40, 6)
    """
    return load_counts(path, taxa_are_rows, id_column).counts.frame()


def aggregate_taxa(
    counts: TableLike,
    taxonomy: TableLike | None = None,
    rank: str = "genus",
    *,
    ranks: Ranks = None,
) -> pd.DataFrame:
    """Sum counts to a rank of the taxonomy.

    Taxa with no name at that rank are kept apart by their last one, as in "unclassified
    Firmicutes".

    Args:
        counts: A file, or a table with a row per sample.
        taxonomy: The taxa's lineages. By default, those in the counts' own file or in their ids.
        rank: The rank to sum to.
        ranks: The rank of each level in turn, for lineages that have no prefixes such as `g__`.

    Returns:
        A row per sample and a column per name at that rank.

    Example:
        >>> counts = pd.DataFrame({"a": [1, 2], "b": [3, 4], "c": [5, 6]}, ["s1", "s2"])
        >>> taxonomy = pd.DataFrame({"genus": ["Blautia", "Blautia", "Dorea"]}, ["a", "b", "c"])
        >>> bz.aggregate_taxa(counts, taxonomy).loc["s1"].to_dict()
        {'Blautia': 4, 'Dorea': 5}
    """
    counted = load_counts(counts)
    table = counted.counts
    if (known := counted.taxonomy(taxonomy, table.columns, ranks)) is None:
        raise InputError("aggregate_taxa needs a taxonomy, since the taxa's ids are not lineages.")
    if counted.taxa_are_rows is None and not known.index.isin(table.columns).any():
        table = table.turned() if known.index.isin(table.index).any() else table
    names, upper = lineage_names(table.columns, known, rank)
    return table.summed(names, upper.index).frame()


def as_counts(table: TableLike, taxa_are_rows: bool | None = None) -> pd.DataFrame:
    """Whole numbers of reads, whatever the table holds."""
    return as_reads(load_counts(table, taxa_are_rows).counts)[0].dense()


def load_counts(
    table: TableLike, taxa_are_rows: bool | None = None, id_column: str | None = None
) -> Counted:
    contents = contents_of(table, "counts")
    if _needs_layout(contents, id_column):
        sheet = sheet_of(contents.table, contents.source, has_ids=id_column is None)
        contents = Contents(contents.source, "a DataFrame", sheet)
    if contents.sheet is not None:
        contents = _laid_out(contents, contents.sheet, id_column)
    stored = contents.table if contents.reads is None else contents.reads
    if is_sparse(stored):
        stored = SparseCounts.of(stored)
    if isinstance(stored, SparseCounts):
        rows = checked_ids(stored.index, "row", contents.source)
        columns = checked_ids(stored.columns, "column", contents.source)
        stored = replace(stored, index=rows, columns=columns)
    else:
        stored = SparseCounts.of(as_measurements(replace(contents, taxa_are_rows=None), "counts"))
    _check_values(stored)
    _refuse_totals(stored)
    for in_rows in (False, True):
        if found := without_sums(stored.turned() if in_rows else stored):
            stored = found[0].turned() if in_rows else found[0]
            contents = replace(contents, taxa_are_rows=in_rows, notes=(*contents.notes, found[1]))
            _refuse_totals(stored)
    if (stored.values.data == np.round(stored.values.data)).all():
        stored = replace(stored, values=stored.values.astype(np.int64))
    stated = contents.taxa_are_rows if taxa_are_rows is None else taxa_are_rows
    return Counted(stored, stated, contents)


def _needs_layout(contents: Contents, id_column: str | None) -> bool:
    """A DataFrame may be a profiler's file as pandas read it, with more than counts in it."""
    table = contents.table
    if contents.format or not isinstance(table, pd.DataFrame):
        return False
    return id_column is not None or has_details(table.columns)


def _laid_out(contents: Contents, sheet: Sheet, id_column: str | None) -> Contents:
    """Separate the counts from the columns that describe their samples or taxa."""
    if samples_in_rows(sheet) is not sheet:
        raise InputError(f"{sheet.source}: is Metabolon's sheet of measurements, and not counts.")
    header, place = sheet.header, place_of_ids(sheet, id_column, of_taxa=True)
    # The counts are on the ids' longer side.
    early = 2 * place < len(header)
    before = [i for i, x in enumerate(header[:place]) if not x or (early and not is_taxonomic(x))]
    if place:
        sheet = sheet.columns([place, *sorted(set(range(len(header))) - {place, *before})])
    layout = layout_of(sheet)
    if len(layout.sheet.header) < 2:
        raise InputError(f"{sheet.source}: has no column of numbers, so it holds no counts.")
    names = [header[i] for i in before if header[i]]
    skipped = f"Columns of {sheet.source} before its ids, which are left out: {listing(names)}."
    return replace(
        contents,
        format=f"{layout.name} in {contents.format}" if layout.name else contents.format,
        sheet=replace(layout.sheet, holds_counts=True),
        taxa_are_rows=layout.taxa_are_rows,
        taxonomy=layout.taxonomy,
        metadata=layout.metadata,
        notes=(skipped,) * bool(names) + layout.notes,
    )


def _check_values(counts: SparseCounts) -> None:
    values = counts.values.data
    for bad, fault, remedy in (
        (np.isnan(values), "is missing", "Write 0 for a taxon that was not seen."),
        (values < 0, "is negative", "Supply counts or relative abundances, and not their logs."),
        (values > _LARGEST_COUNT, "is not a count", "Supply counts or relative abundances."),
    ):
        if bad.any():
            place = bad.argmax()
            row = np.searchsorted(counts.values.indptr, place, "right") - 1
            column = counts.values.indices[place]
            first = pd.DataFrame(values[place], counts.index[[row]], counts.columns[[column]])
            first.attrs, more = counts.attrs, f" (and {bad.sum() - 1} more)" * bool(bad.sum() > 1)
            refuse_values(first, np.ones((1, 1), bool), fault + more, remedy)


def _refuse_totals(counts: SparseCounts) -> None:
    for names, lines in ((counts.columns, counts.values), (counts.index, counts.values.T)):
        for place in np.flatnonzero(names.str.contains("total|sum|^root$|^all$", case=False)):
            if np.allclose(2 * lines[:, [place]].toarray()[:, 0], lines.sum(axis=1), rtol=1e-3):
                raise InputError(
                    f"{counts.attrs['source']}: {names[place]!r} is the sum of the others. "
                    "Remove it."
                )
