"""Every count model's first steps: turn, filter, join and aggregate, saying what was done."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from biomezoo.data.errors import InputError, listing
from biomezoo.data.options import SampleOptions, TableLike
from biomezoo.data.samples.choice import chosen_rows
from biomezoo.data.tables.align import orient, rows_for, seems_turned, with_ids_of
from biomezoo.data.tables.checked import as_metadata, has_ids, source_of
from biomezoo.data.taxa.abundances import as_reads, given_depths, names_column
from biomezoo.data.taxa.counts import Counted, load_counts
from biomezoo.data.taxa.filtering import merging_note, with_rare_merged
from biomezoo.data.taxa.sparse_counts import SparseCounts
from biomezoo.data.taxa.taxonomy import lineage_names, taxon_labels

type Used = Callable[[pd.DataFrame], Sequence[str | None]]
"""metadata -> the columns of it that the model needs."""


@dataclass(frozen=True)
class Samples:
    counts: SparseCounts
    metadata: pd.DataFrame | None
    """With the counts' rows."""
    taxonomy: pd.DataFrame | None
    given: pd.DataFrame
    """The ids of all samples, before any were left out."""
    notes: tuple[str, ...]
    groups: pd.Series | None = None
    """After `aggregate`: the name that each of the given taxa was summed into."""

    @property
    def labels(self) -> dict[str, str]:
        return self.labels_for(self.counts.columns)

    def labels_for(self, taxa: pd.Index) -> dict[str, str]:
        if self.taxonomy is None or self.groups is not None:
            return {}
        return taxon_labels(taxa, self.taxonomy)

    def with_rare_merged(self, min_prevalence: float | None) -> "Samples":
        if min_prevalence is None:
            return self
        merged = with_rare_merged(self.counts, min_prevalence)
        note = merging_note(self.counts.columns, merged.columns, min_prevalence)
        return replace(self, counts=merged, notes=(*self.notes, note))


def load_samples(
    counts: TableLike, options: SampleOptions, used: Used, measured: pd.DataFrame | None = None
) -> Samples:
    """`measured` is another table of the same samples, whose ids may show the orientation."""
    return join_samples(load_counts(counts, options.taxa_are_rows), options, used, measured)


def join_samples(
    counted: Counted, options: SampleOptions, used: Used, measured: pd.DataFrame | None = None
) -> Samples:
    metadata = _metadata(counted, options)
    counts, notes = _oriented(counted, options, metadata, measured)
    taxonomy = counted.taxonomy(options.taxonomy, counts.columns, options.ranks)
    if taxonomy is None and options.ranks is not None:
        raise InputError("ranks needs a taxonomy (--taxonomy), or lineages as the taxa's ids.")
    given = with_ids_of(counts.axes, metadata, measured)
    counts = replace(counts, index=given.index, attrs=given.attrs)
    if metadata is not None and not (has_ids(given) and has_ids(metadata)):
        metadata = rows_for(given, metadata)  # By position, so before any row is left out.

    depth = options.depth
    if counted.contents is None and depth is not None:
        raise InputError("depth can apply to counts only.")
    # Shallow samples go first if they can, so that failed ones and blanks need no metadata.
    depth_column = [str(depth)] if names_column(depth, metadata) else []
    if counted.contents is not None and not depth_column:
        counts = _deep_enough(counts, metadata, options, notes)
    if metadata is not None:
        is_joined = metadata.index.equals(given.index)
        metadata = metadata.loc[counts.index] if is_joined else rows_for(counts.axes, metadata)
        is_kept, dropped = chosen_rows(metadata, [*used(metadata), *depth_column], options)
        counts, metadata, notes = counts.rows(is_kept), metadata[is_kept], notes + dropped
    elif options.subset:
        raise InputError("subset picks samples by their metadata, so the fit needs some.")
    if depth_column:
        counts = _deep_enough(counts, metadata, options, notes)
        metadata = None if metadata is None else metadata.loc[counts.index]

    if (rank := options.aggregate) is None:
        return Samples(counts, metadata, taxonomy, given, tuple(notes))
    if taxonomy is None:
        raise InputError("aggregate needs a taxonomy (--taxonomy).")
    names, taxonomy = lineage_names(counts.columns, taxonomy, rank)
    unnamed = taxonomy.iloc[:, -1].isna().sum()
    notes.append(
        f"{len(names):,} taxa were summed to {len(taxonomy):,} by {rank}, "
        f"with {unnamed:,} unclassified."
    )
    summed, groups = counts.summed(names, taxonomy.index), pd.Series(names, counts.columns)
    return Samples(summed, metadata, taxonomy, given, tuple(notes), groups)


def ids_in(counted: Counted) -> pd.Index | None:
    """The ids on both axes, since the samples may be on either."""
    stored = counted.stored
    return stored.index.append(stored.columns) if has_ids(stored.axes) else None


def _metadata(counted: Counted, options: SampleOptions) -> pd.DataFrame | None:
    """The user's table, or else the one in the counts' own file."""
    table, contents = options.metadata, counted.contents
    if table is None and contents is not None and contents.metadata is not None:
        table = replace(contents, sheet=None, table=None)
    if table is not None:
        return as_metadata(table, id_column=options.id_column, expected=ids_in(counted))
    if options.id_column is not None:
        raise InputError("id_column names a column of the metadata, so the fit needs some.")
    return None


def _oriented(
    counted: Counted,
    options: SampleOptions,
    metadata: pd.DataFrame | None,
    measured: pd.DataFrame | None,
) -> tuple[SparseCounts, list[str]]:
    counts, is_turned, contents = counted.counts, bool(counted.taxa_are_rows), counted.contents
    notes = list(contents.notes) if contents else []
    if options.taxa_are_rows is None:
        axes = counts.axes
        if orient(axes, _known_sample_ids(metadata, measured)) is not axes or (
            metadata is not None and counted.taxa_are_rows is None and seems_turned(axes, metadata)
        ):
            counts, is_turned = counts.turned(), not is_turned
    if is_turned and not (contents and contents.taxa_are_rows):
        notes.append(f"Samples are in the columns of {source_of(counts.axes)}.")
    return counts, notes


def _deep_enough(
    table: SparseCounts, metadata: pd.DataFrame | None, options: SampleOptions, notes: list[str]
) -> SparseCounts:
    """Whole counts of the samples that pass `min_depth`. What was done is added to `notes`."""
    depth, least = options.depth, options.min_depth
    counts, converted = as_reads(table, None if depth is None else given_depths(depth, metadata))
    notes += converted
    if least is None:
        return counts
    is_deep = counts.depths >= least
    if not is_deep.any():
        raise InputError(
            f"{source_of(counts.axes)}: no sample has {least:,} reads; the deepest has "
            f"{counts.depths.max():,}. Lower min_depth."
        )
    shallow = counts.index[~is_deep]
    said = f"{len(shallow):,} of {len(is_deep):,} samples have fewer than {least:,} reads"
    notes.append(f"{said}, and are left out: {listing(shallow)}." if len(shallow) else f"{said}.")
    return counts.rows(is_deep)


def _known_sample_ids(metadata: pd.DataFrame | None, measured: pd.DataFrame | None) -> pd.Index:
    if metadata is not None and has_ids(metadata):
        return metadata.index
    if measured is not None and has_ids(measured):
        return measured.index.append(measured.columns)
    return pd.Index([])
