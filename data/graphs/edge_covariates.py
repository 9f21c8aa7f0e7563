"""Covariates of the pairs of nodes, from a table or a taxonomy.

Each result has a row per pair, in the order of `numpy.triu_indices`.
"""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd
from jaxtyping import Float

from biomezoo.data.errors import InputError, choices, listing, require_known
from biomezoo.data.graphs.edge_lists import ENDS, edge_table, fields_of, one_network, recognised
from biomezoo.data.options import TableLike
from biomezoo.data.tables.checked import is_path


def table_covariates(table: TableLike, nodes: pd.Index, known: Collection[str]) -> pd.DataFrame:
    """From a table of pairs, or a square matrix. `known` adds nodes that were filtered out.

    A table with no values, or only ones, marks its pairs against all the others.
    """
    source = str(table) if is_path(table) else "edge_covariates"
    lists, is_complete = _edge_lists(table, source)
    columns = {}
    for name, edges in lists.items():
        for node in pd.unique(edges[ENDS].to_numpy().ravel()):
            if node not in known:
                raise InputError(
                    f"{source}: names {node!r}, which is not a taxon or variable of the data. "
                    f"{choices(node, known)}"
                )
        named = nodes.isin(edges["node_a"]) | nodes.isin(edges["node_b"])
        is_mark = (edges["weight"] == 1).all()
        filled = is_mark | (is_complete & named & named[:, None])
        matrix = np.where(filled, 0, np.full((len(nodes),) * 2, np.nan))
        first, second = (nodes.get_indexer(edges[end]) for end in ENDS)
        kept = (first >= 0) & (second >= 0)
        first, second = first[kept], second[kept]
        matrix[first, second] = matrix[second, first] = edges["weight"][kept]
        columns[name] = _pair_values(matrix, nodes, known, f"{source}: {name!r}")
    return pd.DataFrame(columns)


def taxonomy_covariates(
    taxonomy: pd.DataFrame, nodes: pd.Index, ranks: str | Sequence[str] | None
) -> pd.DataFrame:
    """For each rank, whether a pair has the same assigned name and the same lineage above it."""
    if isinstance(ranks, str):
        ranks = [] if ranks == "none" else [rank.strip() for rank in ranks.split(",")]
    spelt = {str(name).casefold(): name for name in taxonomy.columns}
    ranks = ranks and [spelt.get(rank.casefold(), rank) for rank in ranks]
    for rank in ranks or ():
        require_known(rank, taxonomy.columns, "a rank of the taxonomy")
    first, second = np.triu_indices(len(nodes), 1)
    agrees, columns = np.ones(len(first), bool), {}
    for rank, names in taxonomy.reindex(nodes).items():
        codes = pd.factorize(names)[0]
        assigned, same = (codes[first] >= 0) & (codes[second] >= 0), codes[first] == codes[second]
        agrees &= same | ~assigned
        if ranks is None or rank in ranks:
            columns[f"same {rank}"] = (agrees & assigned).astype(float)
    return pd.DataFrame(columns, range(len(first)))


def without_redundant(covariates: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Drop covariates that are the same for all pairs, or repeat an earlier one, and say so."""
    if covariates.columns.has_duplicates:
        repeated = covariates.columns[covariates.columns.duplicated()]
        raise InputError(f"Two edge covariates are named {listing(repeated)}. Rename one.")
    constant = (covariates.nunique() == 1).to_numpy()
    repeats = pd.Index([x.to_numpy().tobytes() for _, x in covariates.items()]).duplicated()
    reasons = {"are the same for every pair": constant, "repeat another": repeats & ~constant}
    notes = [
        f"Edge covariates skipped because they {reason}: {listing(covariates.columns[which])}."
        for reason, which in reasons.items()
        if which.any()
    ]
    return covariates.loc[:, ~(constant | repeats)], notes


def _edge_lists(table: TableLike, source: str) -> tuple[dict[str, pd.DataFrame], bool]:
    """Each covariate's list of edges, and whether a pair left out of a list is zero."""
    given, sheet = fields_of(table)
    columns = recognised(getattr(given, "columns", []))
    if not columns.keys() >= set(ENDS):
        if np.ndim(given) != 2 or not 0 <= given.shape[1] - given.shape[0] <= 1:
            raise InputError(
                f"{source}: needs the columns 'node_a' and 'node_b' and one per covariate, or to "
                "be a square matrix. Give a taxonomy as --taxonomy."
            )
        return {"edge_covariate": one_network(table, source)}, True
    places = [columns[end] for end in ENDS]
    ends = given.iloc[:, places].set_axis(ENDS, axis=1)
    values = given.drop(columns=given.columns[places])
    values = values.drop(columns="", errors="ignore")  # R's row numbers.
    if values.columns.has_duplicates:
        raise InputError(f"{source}: two columns have the same name. Rename one.")
    weights = {
        str(name): sheet.numbers(fields.to_numpy()) if sheet else fields
        for name, fields in values.items()
    }
    return {
        name: edge_table(ends.assign(weight=x), ENDS, f"{source}, column {name!r}")
        for name, x in (weights or {"listed": 1.0}).items()
    }, False


def _pair_values(
    matrix: Float[np.ndarray, "node node"], nodes: pd.Index, known: Collection[str], what: str
) -> Float[np.ndarray, " pair"]:
    first, second = np.triu_indices(len(nodes), 1)
    values, is_given = matrix[first, second], nodes.isin(list(known))
    missing = np.isnan(values)
    if (needed := missing & is_given[first] & is_given[second]).any():
        pair = needed.argmax()
        raise InputError(
            f"{what} has no value for {needed.sum():,} pairs, such as {nodes[first[pair]]!r} and "
            f"{nodes[second[pair]]!r}. List every pair; write 0 where that is meant."
        )
    # Only the merged 'other' can be left, and it is given the average.
    return np.where(missing, values[~missing].mean() if (~missing).any() else 0, values)
