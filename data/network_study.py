"""The input of network regression: networks joined to a response and covariates."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from biomezoo.data.align import orient_counts, rows_for, with_ids_of
from biomezoo.data.edge_lists import one_network
from biomezoo.data.errors import InputError, listing, require_known
from biomezoo.data.files import PathLike
from biomezoo.data.filtering import merge_rare_taxa
from biomezoo.data.formula import Design, build_design
from biomezoo.data.networks import (
    Networks,
    NetworksLike,
    as_networks,
    nodes_of,
    restricted_networks,
    tree_network,
)
from biomezoo.data.tables import TableLike, as_counts, as_metadata, has_ids, refuse_cells, source_of
from biomezoo.data.taxonomy import as_taxonomy, taxon_labels


@dataclass(frozen=True)
class NetworkStudy:
    networks: Networks
    response: pd.Series
    design: Design
    labels: dict[str, str]
    notes: tuple[str, ...]
    meta_network: pd.DataFrame | None = None
    """The edges that the networks were cut from, if they were made from counts."""


def assemble_networks(
    networks: NetworksLike | None,
    response: TableLike,
    *,
    counts: TableLike | None = None,
    meta_network: TableLike | None = None,
    tree: PathLike | None = None,
    response_column: str | None = None,
    metadata: TableLike | None = None,
    formula: str | None = None,
    reference_level: Mapping[str, object] | None = None,
    taxonomy: TableLike | None = None,
    taxa_are_rows: bool | None = None,
    min_prevalence: float | None = None,
) -> NetworkStudy:
    given = [x is not None for x in (networks, counts, meta_network, tree)]
    if given not in ([1, 0, 0, 0], [0, 1, 1, 0], [0, 1, 0, 1]) or response is None:
        raise InputError(
            "Give a response, and either networks, or counts with one of meta_network and tree."
        )
    responses = as_metadata(response, "response")
    notes: list[str]
    if counts is None:
        if min_prevalence is not None or taxa_are_rows is not None:
            raise InputError("min_prevalence and taxa_are_rows apply to counts, not to networks.")
        built, edges, notes = as_networks(networks), None, []
    else:
        ids = responses.index if has_ids(responses) else pd.Index([])
        table = orient_counts(as_counts(counts), ids, taxa_are_rows)
        built, edges, notes = _from_counts(table, meta_network, tree, min_prevalence)

    known = None if metadata is None else as_metadata(metadata)
    built = replace(built, samples=with_ids_of(built.samples, responses, known))
    rows = rows_for(built.samples, responses)
    if len(responses) > len(rows):
        unused = listing(responses.index.difference(rows.index, sort=False))
        notes.append(
            f"Left out, having a response but no network: {unused}. To keep a sample whose "
            "network is empty, list one of its edges with weight 0."
        )
    values = _response(rows, response_column)
    covariates = rows if known is None else rows_for(built.samples, known)
    design = build_design(formula, covariates, rows.index, reference_level)
    labels = {} if taxonomy is None else taxon_labels(built.nodes, as_taxonomy(taxonomy))
    return NetworkStudy(built, values, design, labels, tuple(notes), edges)


def _from_counts(
    counts: pd.DataFrame,
    meta_network: TableLike | None,
    tree: PathLike | None,
    min_prevalence: float | None,
) -> tuple[Networks, pd.DataFrame, list[str]]:
    taxa, notes = counts.columns, []
    if min_prevalence is not None:
        # The sum of the rare taxa has no place in a network, so they are left out.
        taxa = taxa.intersection(merge_rare_taxa(counts, min_prevalence).columns)
        rare = counts.shape[1] - len(taxa)
        notes.append(f"{rare} taxa in less than {100 * min_prevalence:g}% of samples are left out.")
    if tree is not None:
        edges = tree_network(tree, list(taxa))
    else:
        edges = one_network(meta_network, "meta_network")
        linked = nodes_of(edges, counts)
        if min_prevalence is None and len(linked) < len(taxa):
            notes.append(f"{len(taxa) - len(linked)} taxa not in the meta-network are left out.")
            taxa = linked
    return restricted_networks(counts[taxa], edges), edges, notes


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
    refuse_cells(
        rows[[column]],
        ~np.isfinite(values.to_numpy())[:, None],
        "is missing or not a number",
        "Each sample needs a numeric response: fill it in, or remove the sample's network.",
    )
    if values.nunique() == 1:
        raise InputError(
            f"{source}, column {column!r}: the response is constant ({values.iloc[0]:g}), so "
            "there is nothing to explain. Choose another column."
        )
    return values
