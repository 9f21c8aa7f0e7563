"""The input of network regression: networks joined to a response and covariates."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from biomezoo.data.design.formula import Design, build_design
from biomezoo.data.design.formula_syntax import formula_columns
from biomezoo.data.errors import InputError, listing, require_known
from biomezoo.data.graphs.edge_lists import one_network
from biomezoo.data.graphs.networks import (
    Networks,
    as_networks,
    nodes_of,
    restricted_networks,
    tree_network,
)
from biomezoo.data.limits import MOST_NETWORK_VALUES
from biomezoo.data.options import TableLike
from biomezoo.data.samples.choice import chosen_rows
from biomezoo.data.samples.joining import Samples, load_samples
from biomezoo.data.tables.align import rows_for, with_ids_of
from biomezoo.data.tables.checked import as_metadata, contents_of, refuse_values, source_of
from biomezoo.data.taxa.filtering import with_rare_merged
from biomezoo.data.taxa.taxonomy import as_taxonomy, taxon_labels, taxonomy_of_ids
from biomezoo.models.bnr.options import BNROptions


@dataclass(frozen=True)
class NetworkDataset:
    networks: Networks
    response: pd.Series
    design: Design
    labels: dict[str, str]
    notes: tuple[str, ...]
    meta_network: pd.DataFrame | None = None
    """The edges that the networks were cut from, if they were made from counts."""


def assemble_networks(options: BNROptions) -> NetworkDataset:
    networks, response, counts = options.networks, options.response, options.counts
    formula, column = options.formula, options.response_column
    sources = networks, counts, options.meta_network, options.tree
    is_given = [x is not None for x in sources]
    if response is None or is_given not in ([1, 0, 0, 0], [0, 1, 1, 0], [0, 1, 0, 1]):
        raise InputError(
            "Give a response, and either networks, or counts with one of meta_network and tree."
        )
    responses, known = _sample_tables(response, options)
    notes: list[str]
    if counts is None:
        for_counts = "min_prevalence", "min_depth", "aggregate", "taxa_are_rows", "depth"
        if given := [name for name in for_counts if getattr(options, name) is not None]:
            raise InputError(f"{listing(given)} can apply to counts, not to networks.")
        built, edges, notes = as_networks(networks), None, []
        taxonomy, ranks = options.taxonomy, options.ranks
        if taxonomy is None:
            taxonomy = taxonomy_of_ids(built.nodes, source_of(built.samples), ranks)
        else:
            taxonomy = as_taxonomy(taxonomy, ranks, expected=built.nodes)
        labels = {} if taxonomy is None else taxon_labels(built.nodes, taxonomy)
        listed = built.samples.index
    else:
        has_depth = known is not None and options.depth in list(known.columns)
        metadata = known if has_depth else responses
        whole = replace(options, metadata=metadata, id_column=None, subset=None, drop_missing=False)
        loaded = load_samples(counts, whole, lambda _: [])
        built, edges, notes = _from_counts(loaded, options)
        labels, listed = loaded.labels_for(built.nodes), loaded.given.index
        notes = [*loaded.notes, *notes]

    built = replace(built, samples=with_ids_of(built.samples, responses, known))
    rows = rows_for(built.samples, responses)
    if len(responses) > len(listed):
        notes.append(
            "Left out, having a response but no network: "
            f"{listing(responses.index.difference(listed, sort=False))}. To keep a sample whose "
            "network is empty, list one of its edges with weight 0."
        )
    covariates = rows if known is None else rows_for(built.samples, known)
    both = covariates.join(rows[rows.columns.difference(covariates.columns)])
    both.attrs = covariates.attrs
    used = [column or rows.columns[0], *formula_columns(formula, covariates)]
    is_kept, dropped = chosen_rows(both, used, options)
    kept = np.flatnonzero(is_kept)
    values = _response(rows.iloc[kept], column)
    design = build_design(formula, covariates.iloc[kept], values.index, options.reference_level)
    return NetworkDataset(built.rows(kept), values, design, labels, (*notes, *dropped), edges)


def _sample_tables(
    response: TableLike, options: BNROptions
) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """`id_column` is the metadata's, and the response's too if that has it or stands alone."""
    metadata, id_column = options.metadata, options.id_column
    if metadata is None:
        return as_metadata(response, "response", id_column=id_column), None
    contents = contents_of(response, "response")
    header = contents.sheet.header if contents.sheet else getattr(contents.table, "columns", [])
    own = id_column if id_column in header else None
    responses = as_metadata(contents, "response", id_column=own)
    return responses, as_metadata(metadata, id_column=id_column)


def _check_size(samples: int, taxa: int, pairs: int) -> None:
    """Before the pairs are listed, which alone can take gigabytes."""
    if samples * pairs > MOST_NETWORK_VALUES:
        raise InputError(
            f"{samples:,} networks of {taxa:,} taxa have {pairs:,} edges each, which is more than "
            f"the limit of {MOST_NETWORK_VALUES:,} in all, and needs too much memory. Keep at most "
            f"{math.isqrt(2 * MOST_NETWORK_VALUES // samples):,} taxa, and better far fewer, with "
            "min_prevalence (--min-prevalence) or aggregate (--aggregate genus); or give a "
            "sparse meta_network."
        )


def _from_counts(loaded: Samples, options: BNROptions) -> tuple[Networks, pd.DataFrame, list[str]]:
    counts, min_prevalence = loaded.counts, options.min_prevalence
    taxa, notes = counts.columns, []
    if min_prevalence is not None:
        # The sum of the rare taxa has no place in a network, so they are left out.
        taxa = taxa.intersection(with_rare_merged(counts, min_prevalence).columns)
        rare = len(counts.columns) - len(taxa)
        notes.append(f"{rare} taxa in less than {100 * min_prevalence:g}% of samples are left out.")
    if options.tree is not None:
        _check_size(len(counts.index), len(taxa), math.comb(len(taxa), 2))
        edges = tree_network(options.tree, list(taxa), loaded.groups)
    else:
        edges = one_network(options.meta_network, "meta_network")
        linked = nodes_of(edges, counts.axes)
        if min_prevalence is None and len(linked) < len(taxa):
            notes.append(f"{len(taxa) - len(linked)} taxa not in the meta-network are left out.")
            taxa = linked
        kept = edges["node_a"].isin(taxa) & edges["node_b"].isin(taxa)
        _check_size(len(counts.index), len(taxa), kept.sum())
    return restricted_networks(counts.only(taxa).dense(), edges), edges, notes


def _response(rows: pd.DataFrame, column: str | None) -> pd.Series:
    source = source_of(rows)
    if column is None and rows.shape[1] > 1:
        raise InputError(
            f"{source}: has the columns {listing(rows.columns, most=12)}. Name the response with "
            "response_column (--response-column)."
        )
    column = rows.columns[0] if column is None else column
    require_known(column, rows.columns, f"a column of {source}")
    values = pd.to_numeric(rows[column], errors="coerce").astype(float)
    refuse_values(
        rows[[column]],
        ~np.isfinite(values.to_numpy())[:, None],
        "is missing or not a number",
        "Each sample needs a numeric response: fill it in, or use drop_missing (--drop-missing).",
    )
    if values.nunique() == 1:
        raise InputError(
            f"{source}, column {column!r}: the response is constant ({values.iloc[0]:g}), so "
            "there is nothing to explain. Choose another column."
        )
    return values
