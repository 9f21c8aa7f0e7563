"""The input that the count models share: counts joined to their covariates and names."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypedDict

import pandas as pd

from biomezoo.data.align import orient, orient_counts, rows_for, with_ids_of
from biomezoo.data.errors import InputError, listing
from biomezoo.data.filtering import merge_rare_taxa, merging_note
from biomezoo.data.formula import Design, build_design, factor_column
from biomezoo.data.tables import (
    TableLike,
    as_counts,
    as_measurements,
    as_metadata,
    has_ids,
    source_of,
)
from biomezoo.data.taxonomy import as_taxonomy, taxon_labels


@dataclass(frozen=True)
class Community:
    """Tables with one row per sample, in the order of the counts."""

    counts: pd.DataFrame
    gaussian: pd.DataFrame
    design: Design
    labels: dict[str, str]
    """Readable names by taxon id; empty without a taxonomy."""
    notes: tuple[str, ...]
    """What was done to the input, in sentences."""
    subjects: pd.Series | None


class CommunityOptions(TypedDict, total=False):
    """The keywords of `assemble`, which the count models pass on."""

    metadata: TableLike | None
    formula: str | None
    group: str | None
    reference_level: Mapping[str, object] | None
    taxonomy: TableLike | None
    taxa_are_rows: bool | None
    min_prevalence: float | None


def assemble(
    counts: TableLike,
    gaussian: TableLike | None = None,
    *,
    metadata: TableLike | None = None,
    formula: str | None = None,
    group: str | None = None,
    reference_level: Mapping[str, object] | None = None,
    taxonomy: TableLike | None = None,
    taxa_are_rows: bool | None = None,
    min_prevalence: float | None = None,
) -> Community:
    """Check, orient and join the tables, then merge rare taxa."""
    given = as_counts(counts)
    covariates = None if metadata is None else as_metadata(metadata)
    measured = None if gaussian is None else as_measurements(gaussian, "gaussian", gaps=True)

    table = orient_counts(given, _known_sample_ids(covariates, measured), taxa_are_rows)
    notes = [] if table is given else [f"Taxa are in the rows of {source_of(table)}."]
    table = with_ids_of(table, covariates, measured)
    if covariates is not None:
        covariates = rows_for(table, covariates)
    if measured is None:
        measured = pd.DataFrame(index=table.index)
    else:
        measured, unused = _join_measurements(table, orient(measured, table.index))
        if unused:
            notes.append(f"Rows of {source_of(measured)} with no counts: {listing(unused)}.")

    if gaps := measured.isna().to_numpy().sum():
        notes.append(
            f"{gaps:,} missing values of {source_of(measured)} are sampled as missing at random."
        )

    if min_prevalence is not None:
        taxa = table.columns
        table = merge_rare_taxa(table, min_prevalence)
        notes.append(merging_note(taxa, table.columns, min_prevalence))
    notes += _check_composition(table)
    _check_names_differ(table, measured)
    design = build_design(formula, covariates, table.index, reference_level)
    labels = {} if taxonomy is None else taxon_labels(table.columns, as_taxonomy(taxonomy))
    subjects = None if group is None else _subjects(covariates, group, design)
    return Community(table, measured, design, labels, tuple(notes), subjects)


def _subjects(covariates: pd.DataFrame | None, group: str, design: Design) -> pd.Series:
    if covariates is None:
        raise InputError(f"group names the column {group!r}, so the fit needs metadata.")
    subjects = factor_column(covariates, group, "group")
    where = f"{source_of(covariates)}, column {group!r}"
    if group in design.covariates:
        raise InputError(f"{where}: is both the group and in the formula. Remove it from one.")
    if not 1 < subjects.nunique() < len(subjects):
        raise InputError(
            f"{where}: gives {subjects.nunique()} subjects for {len(subjects)} samples. A "
            "group needs several subjects, and some with more than one sample."
        )
    return subjects


def _known_sample_ids(covariates: pd.DataFrame | None, measured: pd.DataFrame | None) -> pd.Index:
    if covariates is not None and has_ids(covariates):
        return covariates.index
    if measured is not None and has_ids(measured):
        return measured.index.append(measured.columns)
    return pd.Index([])


def _join_measurements(
    counts: pd.DataFrame, measured: pd.DataFrame
) -> tuple[pd.DataFrame, list[str]]:
    joined = rows_for(counts, measured)
    constant = joined.columns[joined.nunique() < 2]
    if len(constant):
        raise InputError(
            f"{source_of(measured)}: {listing(constant)} has the same value in every sample, or "
            "none, so it has no variance to model. Remove it."
        )
    unused = measured.index.difference(counts.index) if len(measured) > len(counts) else []
    return joined, list(unused)


def _check_composition(counts: pd.DataFrame) -> list[str]:
    with_reads = counts.sum(axis=1) > 0
    if counts.shape[1] < 2 or with_reads.sum() < 2:
        raise InputError(
            f"{source_of(counts)}: a fit needs at least two taxa and two samples with reads, and "
            f"this has {counts.shape[1]} and {with_reads.sum()}. Check the table's orientation "
            "and any min_prevalence."
        )
    notes = []
    if not with_reads.all():
        empty = listing(counts.index[~with_reads])
        notes.append(f"Samples with no reads, which say nothing about composition: {empty}.")
    if len(unseen := counts.columns[counts.sum() == 0]):
        notes.append(
            f"Taxa with no reads, whose results reflect the prior: {listing(unseen)}. "
            "min_prevalence merges them."
        )
    return notes


def _check_names_differ(counts: pd.DataFrame, measured: pd.DataFrame) -> None:
    if len(both := counts.columns.intersection(measured.columns)):
        raise InputError(
            f"{source_of(measured)}: {listing(both)} also names a taxon in {source_of(counts)}. "
            "Results list taxa and features together, so rename one (DataFrame.add_prefix)."
        )
