"""The input of network regression: networks joined to a response and covariates."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Unpack

import numpy as np
import pandas as pd

from biomezoo.data.align import rows_for, with_ids_of
from biomezoo.data.edge_lists import one_network
from biomezoo.data.errors import InputError, listing, require_known
from biomezoo.data.files import PathLike
from biomezoo.data.filtering import with_rare_merged
from biomezoo.data.formula import Design, build_design
from biomezoo.data.formula_syntax import formula_columns
from biomezoo.data.networks import (
    Networks,
    NetworksLike,
    as_networks,
    nodes_of,
    restricted_networks,
    tree_network,
)
from biomezoo.data.sample_choice import chosen_rows
from biomezoo.data.samples import CountOptions, load_samples
from biomezoo.data.sparse_counts import SparseCounts
from biomezoo.data.tables import TableLike, as_metadata, refuse_cells, source_of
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


class NetworkOptions(CountOptions, total=False):
    """The keywords of `assemble_networks`."""

    counts: TableLike | None
    meta_network: TableLike | None
    tree: PathLike | None
    response_column: str | None
    formula: str | None
    reference_level: Mapping[str, object] | None


def assemble_networks(
    networks: NetworksLike | None, response: TableLike, **options: Unpack[NetworkOptions]
) -> NetworkStudy:
    counts, formula, column = (
        options.get("counts"),
        options.get("formula"),
        options.get("response_column"),
    )
    sources = networks, counts, options.get("meta_network"), options.get("tree")
    if [x is not None for x in sources] not in (
        [1, 0, 0, 0],
        [0, 1, 1, 0],
        [0, 1, 0, 1],
    ) or response is None:
        raise InputError(
            "Give a response, and either networks, or counts with one of meta_network and tree."
        )
    responses = as_metadata(response, "response")
    known = None if options.get("metadata") is None else as_metadata(options["metadata"])
    notes: list[str]
    if counts is None:
        for_counts = "min_prevalence", "min_depth", "aggregate", "taxa_are_rows"
        if given := [name for name in for_counts if options.get(name) is not None]:
            raise InputError(f"{listing(given)} can apply to counts, not to networks.")
        built, edges, notes = as_networks(networks), None, []
        taxonomy = None if options.get("taxonomy") is None else as_taxonomy(options["taxonomy"])
        labels = {} if taxonomy is None else taxon_labels(built.nodes, taxonomy)
        listed = built.samples.index
    else:
        whole: CountOptions = options | {
            "metadata": responses,
            "subset": None,
            "drop_missing": False,
        }
        loaded = load_samples(counts, whole, lambda _: [])
        built, edges, notes = _from_counts(
            loaded.counts, *sources[2:], options.get("min_prevalence")
        )
        labels, notes, listed = (
            loaded.labels_for(built.nodes),
            [*loaded.notes, *notes],
            loaded.given.index,
        )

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
    is_kept, dropped = chosen_rows(
        both, [column or rows.columns[0], *formula_columns(formula, covariates)], options
    )
    kept = np.flatnonzero(is_kept)
    values = _response(rows.iloc[kept], column)
    design = build_design(
        formula, covariates.iloc[kept], values.index, options.get("reference_level")
    )
    return NetworkStudy(built.rows(kept), values, design, labels, (*notes, *dropped), edges)


def _from_counts(
    counts: SparseCounts,
    meta_network: TableLike | None,
    tree: PathLike | None,
    min_prevalence: float | None,
) -> tuple[Networks, pd.DataFrame, list[str]]:
    taxa, notes = counts.columns, []
    if min_prevalence is not None:
        # The sum of the rare taxa has no place in a network, so they are left out.
        taxa = taxa.intersection(with_rare_merged(counts, min_prevalence).columns)
        rare = len(counts.columns) - len(taxa)
        notes.append(f"{rare} taxa in less than {100 * min_prevalence:g}% of samples are left out.")
    if tree is not None:
        edges = tree_network(tree, list(taxa))
    else:
        edges = one_network(meta_network, "meta_network")
        linked = nodes_of(edges, counts.axes)
        if min_prevalence is None and len(linked) < len(taxa):
            notes.append(f"{len(taxa) - len(linked)} taxa not in the meta-network are left out.")
            taxa = linked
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
    refuse_cells(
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
