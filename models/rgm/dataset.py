"""The input of a graphical model: samples in environments, and covariates of the nodes' pairs."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from biomezoo.data.design.formula import Design, build_design
from biomezoo.data.design.formula_syntax import formula_columns
from biomezoo.data.errors import InputError, listing
from biomezoo.data.graphs.edge_covariates import (
    table_covariates,
    taxonomy_covariates,
    without_redundant,
)
from biomezoo.data.options import MeasurementOptions
from biomezoo.data.samples.joining import join_samples, load_samples
from biomezoo.data.tables.checked import as_measurements, refuse_values, source_of
from biomezoo.data.tables.columns import factor_column, numeric_column
from biomezoo.data.tables.measurements import prepare_measurements, with_undetected_filled
from biomezoo.data.taxa.counts import Counted
from biomezoo.data.taxa.filtering import merge_rare_taxa, merging_note, with_most_abundant
from biomezoo.data.taxa.size_factors import FEWEST_SHARED_TAXA, gmpr
from biomezoo.data.taxa.sparse_counts import SparseCounts
from biomezoo.models.rgm.options import RGMOptions

FEWEST_SAMPLES = 8


@dataclass(frozen=True)
class GraphDataset:
    table: pd.DataFrame
    """Samples by nodes."""
    environment: pd.Series
    sizes: pd.Series | None
    """Library sizes. None means that the table is Gaussian."""
    design: Design
    edge_covariates: pd.DataFrame
    labels: dict[str, str]
    notes: tuple[str, ...]


def assemble_environments(options: RGMOptions) -> GraphDataset:
    counts, environment, formula = options.counts, options.environment, options.formula
    size_factors, replicates = options.size_factors, options.replicates
    min_prevalence, wanted_ranks = options.min_prevalence, options.taxonomy_ranks
    if (counts is None) == (options.gaussian is None):
        raise InputError("Give either counts or gaussian, and not both.")
    for_counts = "size_factors", "min_prevalence", "max_taxa", "min_depth", "aggregate"
    if counts is None and (given := [x for x in for_counts if getattr(options, x) is not None]):
        raise InputError(f"{listing(given)} can apply to counts only.")
    given = [x for x in MeasurementOptions.__annotations__ if getattr(options, x) is not None]
    if counts is not None and given:
        raise InputError(f"{listing(given)} can apply to a Gaussian table only.")

    def used(metadata: pd.DataFrame) -> list[str | None]:
        return [environment, *formula_columns(formula, metadata), size_factors, replicates]

    if counts is None:
        measured = SparseCounts.of(as_measurements(options.gaussian, "gaussian"))
        loaded = join_samples(Counted(measured, options.taxa_are_rows), options, used)
    else:
        loaded = load_samples(counts, options, used)
    if loaded.metadata is None and (named := environment or size_factors or replicates):
        raise InputError(f"{named!r} names a column, so the fit needs metadata.")
    if loaded.taxonomy is None and wanted_ranks is not None:
        raise InputError("taxonomy_ranks needs a taxonomy.")

    samples = _Samples(loaded.counts.dense(), loaded.metadata, loaded.notes)
    known = samples.table.columns
    if counts is not None:
        samples = samples.with_reads(size_factors)
    else:
        samples = samples.on_gaussian_scale(options)
    if replicates:
        assert samples.covariates is not None
        shared = used(samples.covariates)[:-2]
        samples = samples.pooled(replicates, shared, size_factors, average=counts is None)
    table, covariates, notes = samples.table, samples.covariates, list(samples.notes)
    groups = _environments(table, covariates, environment)
    design = build_design(formula, covariates, table.index, options.reference_level)

    sizes = None if counts is None else _library_sizes(table, covariates, size_factors, notes)
    if min_prevalence is not None:
        table = merge_rare_taxa(table, min_prevalence)
        notes.append(merging_note(known, table.columns, min_prevalence))
    if (most := options.max_taxa) is not None:
        kept, merged = with_most_abundant(SparseCounts.of(table), most)
        table, notes = kept.dense(), notes + merged
    nodes = table.columns
    if len(nodes) < 2:
        raise InputError(
            f"{source_of(table)}: a graph needs at least two columns, and this has one."
        )

    pairs = [pd.DataFrame(index=range(len(nodes) * (len(nodes) - 1) // 2))]
    if options.edge_covariates is not None:
        pairs.append(table_covariates(options.edge_covariates, nodes, known))
    # One that merely came with the counts must not change the model.
    if loaded.taxonomy is not None and (options.taxonomy is not None or wanted_ranks):
        pairs.append(taxonomy_covariates(loaded.taxonomy, nodes, wanted_ranks))
    labels = loaded.labels_for(nodes)
    of_pairs, skipped = without_redundant(pd.concat(pairs, axis=1))
    return GraphDataset(table, groups, sizes, design, of_pairs, labels, (*notes, *skipped))


@dataclass(frozen=True)
class _Samples:
    table: pd.DataFrame
    covariates: pd.DataFrame | None
    notes: tuple[str, ...]

    def with_reads(self, sizes: str | None) -> "_Samples":
        """Beside a known library size, a row of zeros is data. Otherwise it has no size."""
        kept = self.table.any(axis=1)
        if not kept.any():
            raise InputError(f"{source_of(self.table)}: no sample has any reads.")
        if sizes and self.covariates is not None:
            kept |= numeric_column(self.covariates, sizes, "size_factors") != 0
        if kept.all():
            return self
        note = f"Samples with no reads, which are left out: {listing(kept.index[~kept])}."
        covariates = None if self.covariates is None else self.covariates[kept]
        return _Samples(self.table[kept], covariates, (*self.notes, note))

    def on_gaussian_scale(self, options: MeasurementOptions) -> "_Samples":
        table, notes = prepare_measurements(self.table, options)
        if zeros := np.isneginf(table.to_numpy()).sum():
            notes.append(f"{zeros:,} zeros are given their mean below the detection limit.")
        table = with_undetected_filled(table, table)
        return replace(self, table=table, notes=(*self.notes, *notes))

    def pooled(
        self, column: str, used: list[str | None], summed: str | None, *, average: bool
    ) -> "_Samples":
        """One row per value of `column`, whose rows must agree on the columns in `used`."""
        assert self.covariates is not None
        source = source_of(self.covariates)
        specimen = factor_column(self.covariates, column, "replicates").astype(str).to_numpy()
        groups = self.covariates.groupby(specimen, sort=False)
        for name in self.covariates.columns.intersection(used):
            if (differs := groups[name].nunique() > 1).any():
                raise InputError(
                    f"{source}: the replicates of {column} {differs.idxmax()!r} differ in "
                    f"{name!r}. replicates= should name the column that identifies a specimen."
                )
        covariates = groups.first()
        if summed:
            sizes = numeric_column(self.covariates, summed, "size_factors")
            covariates[summed] = sizes.groupby(specimen).sum()
        table = self.table.groupby(specimen, sort=False).agg("mean" if average else "sum")
        table.attrs, covariates.attrs = {"source": source_of(self.table)}, {"source": source}
        note = f"{len(self.table):,} rows were pooled into {len(table):,} samples by {column!r}."
        return replace(self, table=table, covariates=covariates, notes=(*self.notes, note))


def _environments(
    table: pd.DataFrame, covariates: pd.DataFrame | None, column: str | None
) -> pd.Series:
    if covariates is None or column is None:
        groups = pd.Series(pd.Categorical(["all"] * len(table), ["all"]), table.index)
        where = source_of(table)
    else:
        groups = factor_column(covariates, column, "environment")
        where = f"{source_of(covariates)}, column {column!r}"
    sizes = groups.value_counts(sort=False)
    if len(small := sizes[sizes < FEWEST_SAMPLES]):
        raise InputError(
            f"{where}: a graph needs at least {FEWEST_SAMPLES} samples, and the environment "
            f"{listing(small.index)} has {small.max()} or fewer. Merge it with another "
            "or remove its samples."
        )
    return groups


def _library_sizes(
    table: pd.DataFrame, covariates: pd.DataFrame | None, column: str | None, notes: list[str]
) -> pd.Series:
    if covariates is not None and column:
        given = numeric_column(covariates, column, "size_factors")
        bad = ~(np.isfinite(given) & (given > 0)).to_numpy()[:, None]
        refuse_values(covariates[[column]], bad, "is not a library size", "It must be above zero.")
        return given
    sizes, is_alone = gmpr(table.to_numpy())
    if is_alone.any():
        notes.append(
            f"Samples that share fewer than {FEWEST_SHARED_TAXA} taxa with any other, and are "
            f"sized by their total reads: {listing(table.index[is_alone])}."
        )
    return pd.Series(sizes, table.index)
