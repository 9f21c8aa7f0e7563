"""The input that the count models share: counts joined to their covariates and names."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from biomezoo.data.design.formula import Design, build_design
from biomezoo.data.design.formula_syntax import formula_columns
from biomezoo.data.errors import InputError, listing
from biomezoo.data.options import CommunityOptions, MeasurementOptions, TableLike
from biomezoo.data.samples.joining import Samples, load_samples
from biomezoo.data.samples.loads import measured_load
from biomezoo.data.tables.align import orient, rows_for
from biomezoo.data.tables.checked import as_measurements, has_ids, source_of
from biomezoo.data.tables.columns import factor_column
from biomezoo.data.tables.measurements import prepare_measurements
from biomezoo.data.taxa.filtering import with_most_abundant


@dataclass(frozen=True)
class Community:
    """Tables with one row per sample, in the order of the counts."""

    counts: pd.DataFrame
    gaussian: pd.DataFrame
    """NaN is a missing value, and −∞ one below the detection limit."""
    design: Design
    labels: dict[str, str]
    """Readable names by taxon id; empty without a taxonomy."""
    notes: tuple[str, ...]
    """What was done to the input, in sentences."""
    subjects: pd.Series | None
    load: pd.Series | None = None
    """Each sample's measured total load."""
    spike_in: str | None = None
    """A taxon that was added to every sample in the same amount."""
    transform: str | None = None
    """What was applied to the Gaussian table."""
    unused_features: tuple[str, ...] = ()


def assemble(
    counts: TableLike,
    options: CommunityOptions,
    gaussian: TableLike | None = None,
    preparation: MeasurementOptions | None = None,
) -> Community:
    """Check, orient, filter and join the tables."""
    measured = None if gaussian is None else as_measurements(gaussian, "gaussian", gaps=True)
    samples = load_samples(counts, options, lambda x: columns_used(x, options), measured)
    return community_of(samples, options, measured, preparation)


def columns_used(metadata: pd.DataFrame, options: CommunityOptions) -> list[str | None]:
    of_formula = formula_columns(options.formula, metadata.columns)
    return [*of_formula, options.group, options.load]


def community_of(
    samples: Samples,
    options: CommunityOptions,
    measured: pd.DataFrame | None = None,
    preparation: MeasurementOptions | None = None,
) -> Community:
    samples = samples.with_rare_merged(options.min_prevalence)
    kept, merged = with_most_abundant(samples.counts, options.max_taxa, options.spike_in)
    samples = replace(samples, counts=kept)
    table, covariates, notes = kept.dense(), samples.metadata, [*samples.notes, *merged]
    preparation, unused_features = preparation or MeasurementOptions(), pd.Index([])
    if measured is None:
        measured = pd.DataFrame(index=table.index)
    else:
        measured = orient(measured, table.index)
        if not (has_ids(measured) and has_ids(samples.given)):
            measured = rows_for(samples.given, measured)
        unused = measured.index.difference(samples.given.index)
        is_joined = measured.index.equals(samples.given.index)
        joined = measured.loc[table.index] if is_joined else rows_for(table, measured)
        measured, prepared = prepare_measurements(joined, preparation)
        notes, unused_features = notes + prepared, joined.columns.difference(measured.columns)
        if len(unused):
            notes.append(f"Rows of {source_of(measured)} with no counts: {listing(unused)}.")

    for count, kind, meaning in (
        (measured.isna().to_numpy().sum(), "missing values", "missing at random"),
        (np.isneginf(measured.to_numpy(float)).sum(), "zeros", "below the detection limit"),
    ):
        if count:
            notes.append(f"{count:,} {kind} of {source_of(measured)} are sampled as {meaning}.")

    notes += _check_composition(table)
    _check_names_differ(table, measured)
    design = build_design(options.formula, covariates, table.index, options.reference_level)
    subjects = None if (group := options.group) is None else _subjects(covariates, group, design)
    load = measured_load(table, covariates, options.load, options.spike_in)
    community = Community(table, measured, design, samples.labels, tuple(notes), subjects, *load)
    return replace(community, transform=preparation.transform, unused_features=(*unused_features,))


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
