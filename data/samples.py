"""Every count model's first steps: turn, filter, join and aggregate, saying what was done."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from biomezoo.data.align import orient, rows_for, with_ids_of
from biomezoo.data.counts import Counted, load_counts
from biomezoo.data.errors import InputError, listing
from biomezoo.data.filtering import merging_note, with_rare_merged
from biomezoo.data.sample_choice import ChoiceOptions, chosen_rows
from biomezoo.data.sparse_counts import SparseCounts
from biomezoo.data.tables import TableLike, as_metadata, has_ids, source_of
from biomezoo.data.taxonomy import as_taxonomy, lineage_names, taxon_labels

type Used = Callable[[pd.DataFrame], Sequence[str | None]]
"""metadata -> the columns of it that the model needs."""


class CountOptions(ChoiceOptions, total=False):
    metadata: TableLike | None
    taxonomy: TableLike | None
    taxa_are_rows: bool | None
    min_prevalence: float | None
    min_depth: int | None
    aggregate: str | None


@dataclass(frozen=True)
class Samples:
    counts: SparseCounts
    metadata: pd.DataFrame | None
    """With the counts' rows."""
    taxonomy: pd.DataFrame | None
    given: pd.DataFrame
    """The ids of all samples, before any were left out."""
    notes: tuple[str, ...]
    are_named: bool = False
    """The taxa's ids are their names."""

    @property
    def labels(self) -> dict[str, str]:
        return self.labels_for(self.counts.columns)

    def labels_for(self, taxa: pd.Index) -> dict[str, str]:
        return {} if self.taxonomy is None or self.are_named else taxon_labels(taxa, self.taxonomy)

    def with_rare_merged(self, min_prevalence: float | None) -> "Samples":
        if min_prevalence is None:
            return self
        merged = with_rare_merged(self.counts, min_prevalence)
        note = merging_note(self.counts.columns, merged.columns, min_prevalence)
        return replace(self, counts=merged, notes=(*self.notes, note))


def load_samples(
    counts: TableLike, options: CountOptions, used: Used, measured: pd.DataFrame | None = None
) -> Samples:
    """`measured` is another table of the same samples, whose ids may show the orientation."""
    return join_samples(load_counts(counts, options.get("taxa_are_rows")), options, used, measured)


def join_samples(
    counted: Counted, options: CountOptions, used: Used, measured: pd.DataFrame | None = None
) -> Samples:
    metadata, taxonomy = (
        _given_or_held(options, counted, role) for role in ("metadata", "taxonomy")
    )
    counts, notes = counted.counts, []
    is_turned = bool(counted.taxa_are_rows)
    if options.get("taxa_are_rows") is None:
        axes = counts.axes
        if orient(axes, _known_sample_ids(metadata, measured)) is not axes:
            counts, is_turned = counts.turned(), not is_turned
    if is_turned and not (counted.contents and counted.contents.taxa_are_rows):
        notes.append(f"Samples are in the columns of {source_of(counts.axes)}.")
    given = with_ids_of(counts.axes, metadata, measured)
    counts = replace(counts, index=given.index, attrs=given.attrs)
    if metadata is not None and not (has_ids(given) and has_ids(metadata)):
        metadata = rows_for(given, metadata)  # By position, so before any row is left out.

    # First, so that failed samples and blanks need no metadata.
    if (least := options.get("min_depth")) is not None:
        is_deep = counts.depths >= least
        if not is_deep.any():
            raise InputError(
                f"{source_of(given)}: no sample has {least:,} reads; the deepest has "
                f"{counts.depths.max():,}. Lower min_depth."
            )
        shallow = given.index[~is_deep]
        said = f"{len(shallow):,} of {len(given):,} samples have fewer than {least:,} reads"
        notes.append(
            f"{said}, and are left out: {listing(shallow)}." if len(shallow) else f"{said}."
        )
        counts = counts.rows(is_deep)
    if metadata is not None:
        is_joined = metadata.index.equals(given.index)
        metadata = metadata.loc[counts.index] if is_joined else rows_for(counts.axes, metadata)
        is_kept, dropped = chosen_rows(metadata, used(metadata), options)
        counts, metadata, notes = counts.rows(is_kept), metadata[is_kept], notes + dropped
    elif options.get("subset"):
        raise InputError("subset picks samples by their metadata, so the fit needs some.")

    if (rank := options.get("aggregate")) is not None:
        if taxonomy is None:
            raise InputError("aggregate needs a taxonomy (--taxonomy).")
        names, taxonomy = lineage_names(counts.columns, taxonomy, rank)
        unnamed = taxonomy.iloc[:, -1].isna().sum()
        notes.append(
            f"{len(names):,} taxa were summed to {len(taxonomy):,} by {rank}, "
            f"with {unnamed:,} unclassified."
        )
        counts = counts.summed(names, taxonomy.index)
    return Samples(counts, metadata, taxonomy, given, tuple(notes), are_named=rank is not None)


def _given_or_held(options: CountOptions, counted: Counted, role: str) -> pd.DataFrame | None:
    """The user's table, or else the one in the counts' own file."""
    table = options.get(role)
    if table is None and getattr(counted.contents, role, None) is not None:
        table = replace(counted.contents, sheet=None, table=None)  # type: ignore[type-var]
    if table is None:
        return None
    return as_taxonomy(table) if role == "taxonomy" else as_metadata(table)


def _known_sample_ids(metadata: pd.DataFrame | None, measured: pd.DataFrame | None) -> pd.Index:
    if metadata is not None and has_ids(metadata):
        return metadata.index
    if measured is not None and has_ids(measured):
        return measured.index.append(measured.columns)
    return pd.Index([])
