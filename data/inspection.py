"""What files are read as, in words, before any model sees them."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import combinations

import numpy as np
import pandas as pd

from biomezoo.data.errors import InputError, listing, printable
from biomezoo.data.files import PathLike
from biomezoo.data.formats import read_contents
from biomezoo.data.formats.contents import Contents
from biomezoo.data.formats.layouts import layout_of, samples_in_rows
from biomezoo.data.formats.names import are_lineages
from biomezoo.data.formats.sheets import Sheet
from biomezoo.data.graphs.edge_lists import ENDS, lists_edges, recognised
from biomezoo.data.tables.align import likely_cause, orient
from biomezoo.data.tables.checked import as_metadata
from biomezoo.data.taxa.abundances import as_reads
from biomezoo.data.taxa.counts import Counted, load_counts
from biomezoo.data.taxa.sparse_counts import SparseCounts
from biomezoo.data.taxa.taxonomy import as_taxonomy, taxonomy_of_ids, with_header

_MOST_COLUMNS_LISTED = 40


@dataclass
class _File:
    source: str
    format: str = ""
    counts: SparseCounts | None = None
    orientation: str = ""
    """The reason for it, if there is one."""
    is_turned: bool = False
    metadata: pd.DataFrame | None = None
    samples: pd.DataFrame | None = None
    taxa: pd.Index | None = None
    lines: list[str] = field(default_factory=list)


@dataclass(frozen=True, repr=False)
class Inspection:
    """What `inspect` found. Print it to read it.

    Attributes:
        lines: The description, line by line.
        errors: The reason for each file that could not be read.

    Example:
        >>> paths = bz.sim.example("pibble").save("tables")
        >>> bz.inspect("tables/metadata.csv").errors
        []
    """

    lines: list[str]
    errors: list[str]

    def __repr__(self) -> str:
        errors = [f"Error: {error}" for error in self.errors]
        return "\n".join(printable(line, keep="") for line in self.lines + errors)


def inspect(*paths: PathLike) -> Inspection:
    """Say what each file is read as: orientation, sizes, depths, zeros, column types and ids.

    Args:
        paths: Files of counts, metadata, taxonomies, trees or edges.

    Returns:
        A description of each file, and of how their ids match. A file that cannot be read is listed
        among its errors.

    Example:
        >>> paths = bz.sim.example("pibble").save("tables")
        >>> print(bz.inspect("tables/metadata.csv"))
        tables/metadata.csv (delimited text)
          A table of 40 rows and 3 columns.
        ...
    """
    files, errors = [], []
    for path in paths:
        try:
            files.append(_read(read_contents(path)))
        except InputError as error:
            errors.append(str(error))
    for file in files:
        _settle_orientation(file, files)
    lines = []
    for file in files:
        lines += [f"{file.source} ({file.format})", *(f"  {line}" for line in _describe(file))]
    matches = [line for pair in combinations(files, 2) for line in _matches(*pair)]
    return Inspection(lines + ["Ids"] * bool(matches) + [f"  {line}" for line in matches], errors)


def _read(contents: Contents) -> _File:
    file, sheet = _File(contents.source, contents.format), contents.sheet
    if sheet is not None and lists_edges(sheet.header):
        columns = recognised(sheet.header)
        file.taxa = pd.Index(sheet.fields[:, [columns[end] for end in ENDS]].ravel()).unique()
        file.lines.append(f"Edges: {len(sheet.fields):,} rows, among {len(file.taxa):,} nodes.")
        if "sample_id" in columns:
            file.samples = pd.DataFrame(index=pd.unique(sheet.fields[:, columns["sample_id"]]))
        return file
    if sheet is not None and _is_taxonomy(sheet):
        ranks = as_taxonomy(contents)
        return replace(file, taxa=ranks.index, lines=[_named_shares(ranks)])
    if sheet is not None or contents.table is not None:
        try:
            counted = _counts_in(contents)
        except InputError as error:
            if sheet is None or (layout_of(sheet).name and len(layout_of(sheet).sheet.header) > 2):
                raise
            turned = samples_in_rows(sheet)
            file.metadata = as_metadata(replace(contents, sheet=turned))
            numeric = file.metadata.select_dtypes("number")
            if turned is sheet and numeric.shape[1] >= 0.8 * file.metadata.shape[1]:
                reason = str(error).removeprefix(contents.source).lstrip(",: ")
                file.lines.append(f"Not counts: {reason}")
        else:
            contents, file.counts = counted.contents or contents, counted.counts
            file.format, file.is_turned = contents.format, bool(counted.taxa_are_rows)
            file.orientation = "" if counted.taxa_are_rows is None else "by its format"
    held = replace(contents, sheet=None, table=None)
    if contents.metadata is not None:
        file.metadata = as_metadata(held)
    taxonomy = as_taxonomy(held) if contents.taxonomy is not None else None
    if taxonomy is None and file.counts is not None:
        taxonomy = taxonomy_of_ids(file.counts.columns, contents.source)
    file.lines += contents.notes
    if taxonomy is not None:
        file.lines.append(_named_shares(taxonomy))
        file.taxa = taxonomy.index
    if contents.tree is not None:
        file.taxa = contents.tree.tips
        file.lines.append(f"A tree with {len(file.taxa):,} tips.")
    file.samples = file.metadata
    return file


def _counts_in(contents: Contents) -> Counted:
    """Metadata and measurements can be positive numbers too."""
    counted = load_counts(contents)
    if contents.sheet is not None:
        if counted.contents and counted.contents.notes and len(counted.stored.columns) < 2:
            raise InputError(f"{contents.source}: has one column of numbers.")
        as_reads(counted.counts)
    return counted


def _named_shares(ranks: pd.DataFrame) -> str:
    named = ", ".join(f"{rank} {share:.0%}" for rank, share in ranks.notna().mean().items())
    return f"Taxonomy of {len(ranks):,} taxa. Named at each rank: {named}."


def _is_taxonomy(sheet: Sheet) -> bool:
    """It has ranks or lineages, and hardly any columns that could be samples."""
    if with_header(sheet) is not sheet and any(map(are_lineages, sheet.fields.T[1:])):
        return True
    layout = layout_of(sheet)
    return layout.taxonomy is not None and len(layout.sheet.header) <= 2


def _settle_orientation(file: _File, files: list[_File]) -> None:
    if file.counts is None:
        return
    others = [(x.source, x.samples.index) for x in files if x.samples is not None and not x.counts]
    for source, ids in others:
        axes = file.counts.axes
        if orient(axes, ids) is not axes:
            file.counts, file.is_turned = file.counts.turned(), not file.is_turned
        if file.counts.index.isin(ids).any():
            file.orientation = f"by the ids in {source}"
            break
    file.samples, file.taxa = file.counts.axes, file.counts.columns


def _describe(file: _File) -> Iterator[str]:
    if (counts := file.counts) is not None:
        try:
            counts, conversion = as_reads(counts)
        except InputError as error:
            conversion = [str(error)]
        (samples, taxa), depths = counts.values.shape, counts.depths
        seen = (counts.values > 0).sum(axis=0)
        reason = file.orientation or "as nothing says otherwise (see --taxa-are-rows)"
        where, common = "columns" if file.is_turned else "rows", np.sum(10 * seen >= samples)
        yield f"Counts of {samples:,} samples and {taxa:,} taxa. Samples are in {where}, {reason}."
        yield f"Samples: {listing(counts.index, most=3)}. Taxa: {listing(counts.columns, most=3)}."
        yield (
            f"Depth: {depths.min():,.0f} to {depths.max():,.0f}, median {np.median(depths):,.0f}. "
            f"Samples with no reads: {np.sum(depths == 0):,}."
        )
        zeros = 1 - seen.sum() / (samples * taxa)
        yield f"Zeros: {zeros:.0%}. Taxa in at least 10% of the samples: {common:,}."
        yield from conversion
    if (metadata := file.metadata) is not None:
        yield f"A table of {len(metadata):,} rows and {metadata.shape[1]:,} columns."
        yield f"Ids: {listing(metadata.index, most=3)}."
        for name, values in metadata.iloc[:, :_MOST_COLUMNS_LISTED].items():
            yield f"  {name}: {_column(values)}"
    yield from file.lines


def _column(values: pd.Series) -> str:
    present = values.dropna()
    gaps = f"; {len(values) - len(present):,} missing" * (len(present) < len(values))
    if present.empty:
        return "empty"
    if pd.api.types.is_numeric_dtype(values):
        return f"numbers from {present.min():g} to {present.max():g}{gaps}"
    levels = present.astype("category").cat.remove_unused_categories().cat.categories
    words = levels[pd.to_numeric(levels, errors="coerce").isna()]
    if 0 < len(words) < len(levels) / 2:
        return f"numbers, but for {listing(words)}{gaps}"
    return f"a factor of {len(levels):,} levels: {listing(levels)}{gaps}"


def _matches(first: _File, second: _File) -> Iterator[str]:
    if first.counts is None and second.counts is not None:
        first, second = second, first
    if first.samples is not None and second.samples is not None:
        absent = first.samples.index.difference(second.samples.index, sort=False)
        yield _match("samples", first, second, first.samples.index, second.samples.index)
        if len(absent):
            yield f"  {likely_cause(first.samples, second.samples, absent)}"
    if first.taxa is not None and second.taxa is not None:
        yield _match("taxa", first, second, first.taxa, second.taxa)


def _match(what: str, first: _File, second: _File, ours: pd.Index, theirs: pd.Index) -> str:
    absent, extra = ours.difference(theirs, sort=False), theirs.difference(ours)
    shared = f"{len(ours) - len(absent):,} of the {len(ours):,} {what} in {first.source}"
    more = f", which has {len(extra):,} more" if len(extra) else ""
    lacking = f" Not there: {listing(absent)}." if len(absent) else ""
    return f"{shared} are in {second.source}{more}.{lacking}"
