"""One network, or several, as a list of weighted edges, from any of the usual forms.

A list has the columns `node_a`, `node_b` and `weight`. Equal nodes give that node's own value.
"""

import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from biomezoo.data.errors import InputError, listing
from biomezoo.data.formats import read_sheet
from biomezoo.data.formats.fields import is_missing
from biomezoo.data.formats.sheets import Sheet
from biomezoo.data.options import TableLike
from biomezoo.data.tables.checked import is_path, with_source

if TYPE_CHECKING:
    import networkx as nx

ENDS = ["node_a", "node_b"]
_COLUMN_SPELLINGS = {
    "sample_id": r"#?sample(_?id)?",
    "node_a": r"node_?[a1]|taxon_?[a1]|source|from",
    "node_b": r"node_?[b2]|taxon_?[b2]|target|to",
    "weight": r"weights?|value",
}
_ROUNDING = 1e-6


def fields_of(table: TableLike | Sheet) -> tuple[pd.DataFrame, Sheet | None]:
    """A file or `Sheet` as a table of text, with the sheet that can read its numbers."""
    sheet = read_sheet(table) if is_path(table) else table
    if not isinstance(sheet, Sheet):
        return table, None
    return pd.DataFrame(sheet.fields, columns=sheet.header, dtype=object), sheet


def edge_table(table: TableLike | Sheet, keys: list[str], role: str) -> pd.DataFrame:
    """A long table, from a `Sheet` or DataFrame, with the columns `keys` and `weight`."""
    given, sheet = fields_of(table)
    source = sheet.source if sheet else role
    columns = recognised(given.columns)
    if absent := [name for name in keys if name not in columns]:
        raise InputError(
            f"{source}: has no column {listing(absent)}. A table of edges needs "
            f"{listing([*keys, 'weight'])}, and this has {listing(given.columns, most=8)}."
        )
    edges = pd.DataFrame({name: given.iloc[:, columns[name]].to_numpy() for name in keys})
    if (unnamed := (edges.isna() | (edges == "")).any(axis=1)).any():
        raise InputError(f"{source}: row {unnamed.argmax() + 1} lacks a name. Add it or remove it.")
    if "weight" in columns:
        fields = given.iloc[:, columns["weight"]].to_numpy()
        weights = sheet.numbers(fields) if sheet else pd.to_numeric(fields, errors="coerce")
    elif len(given.columns) == len(keys):
        weights = np.ones(len(edges))
    else:
        raise InputError(f"{source}: has no column 'weight'. Give that name to the weights.")
    return checked(edges.astype(str).assign(weight=np.asarray(weights, float)), source)


def one_network(network: "TableLike | nx.Graph", source: str) -> pd.DataFrame:
    """From an adjacency matrix, a networkx graph, or a table of edges."""
    if hasattr(network, "edges"):
        return _from_graph(network, source)
    sheet = read_sheet(network) if is_path(network) else None
    header = sheet.header if sheet else getattr(network, "columns", [])
    if lists_edges(header):
        return edge_table(sheet or network, ENDS, source)
    if sheet:
        return _from_matrix(_matrix_in(sheet), sheet.source)
    if np.ndim(network) != 2 and not hasattr(network, "toarray"):  # type: ignore[arg-type]
        raise InputError(f"{source}: expected an adjacency matrix, a graph or a table of edges.")
    if isinstance(network, pd.DataFrame):
        matrix = network.rename(index=str, columns=str)
        if isinstance(network.index, pd.RangeIndex) and len(matrix) == matrix.shape[1]:
            matrix.index = matrix.columns
        return _from_matrix(matrix.apply(pd.to_numeric, errors="coerce"), source)
    values = network.toarray() if hasattr(network, "toarray") else np.asarray(network, float)
    return _from_matrix(_numbered(values), source)


def checked(edges: pd.DataFrame, source: str) -> pd.DataFrame:
    """Refuse missing and conflicting weights, and list each edge once."""

    def place(row: pd.Series) -> str:
        sample = f", sample {row['sample_id']!r}" if "sample_id" in row else ""
        return f"{source}{sample}: the edge from {row['node_a']!r} to {row['node_b']!r}"

    if (missing := ~np.isfinite(edges["weight"])).any():
        raise InputError(
            f"{place(edges[missing].iloc[0])} has a weight that is missing or not a number. "
            "Fill it in; an absent edge is 0."
        )
    first, second = edges["node_a"], edges["node_b"]
    ordered = first <= second
    unordered = [first.where(ordered, second), second.where(ordered, first)]
    groups = edges["weight"].groupby(unordered + [edges[c] for c in edges if c == "sample_id"])
    earlier = groups.transform("first")
    if (differs := ~np.isclose(edges["weight"], earlier, rtol=_ROUNDING, atol=0)).any():
        row = edges[differs].iloc[0]
        raise InputError(
            f"{place(row)} is listed twice, with weights {earlier[differs].iloc[0]:g} and "
            f"{row['weight']:g}. Edges have no direction: keep one of them."
        )
    return with_source(edges[groups.cumcount() == 0], source)


def lists_edges(header: Sequence[object]) -> bool:
    """With a third node, taxon_1 and taxon_2 are a matrix's columns and not an edge's ends."""
    has_third_node = any(re.fullmatch(r"(node|taxon)_?[c3]", str(x).lower()) for x in header)
    return set(ENDS) <= set(recognised(header)) and not has_third_node


def recognised(header: Iterable[object]) -> dict[str, int]:
    folded = [re.sub(r"[\s.-]", "_", str(name).lower()) for name in header]
    found = {
        name: [i for i, column in enumerate(folded) if re.fullmatch(spellings, column)]
        for name, spellings in _COLUMN_SPELLINGS.items()
    }
    exact = {name: folded.index(name) for name in found if name in folded}
    return {name: places[0] for name, places in found.items() if len(places) == 1} | exact


def _from_graph(graph: "nx.Graph", source: str) -> pd.DataFrame:
    if graph.is_directed():
        raise InputError(f"{source}: is directed, and the model is not. Use to_undirected().")
    rows = list(graph.edges(data="weight", default=1))
    # Zeros keep an isolated node on the list.
    rows += [
        (node, node, value or 0)
        for node, value in graph.nodes(data="value")
        if value is not None or not graph.has_edge(node, node)
    ]
    edges = pd.DataFrame([(str(a), str(b), w) for a, b, w in rows], columns=[*ENDS, "weight"])
    weights = pd.to_numeric(edges["weight"], errors="coerce").astype(float)
    return checked(edges.assign(weight=weights), source)


def _matrix_in(sheet: Sheet) -> pd.DataFrame:
    """A square matrix with names above it, above and beside it, or nowhere."""

    def numbers(fields: np.ndarray) -> np.ndarray:
        values = sheet.numbers(fields)
        # Only a blank may stand for the omitted triangle; any other word is an error.
        return np.where(np.isnan(values) & ~is_missing(fields), np.inf, values)

    header, fields = sheet.header, sheet.fields
    if header[0] and len(header) == len(fields):
        return pd.DataFrame(numbers(fields), header, header)
    if header[0] and not np.isinf(values := numbers(sheet.grid)).any():
        return _numbered(values)
    return pd.DataFrame(numbers(fields[:, 1:]), list(fields[:, 0]), header[1:])


def _numbered(values: np.ndarray) -> pd.DataFrame:
    rows, columns = ([f"node_{i}" for i in range(side)] for side in values.shape)
    return pd.DataFrame(values, rows, columns, dtype=float)


def _from_matrix(matrix: pd.DataFrame, source: str) -> pd.DataFrame:
    nodes = matrix.columns
    if nodes.has_duplicates or sorted(matrix.index) != sorted(nodes):
        unmatched = nodes.symmetric_difference(matrix.index).union(nodes[nodes.duplicated()])
        raise InputError(
            f"{source}: an adjacency matrix needs the same nodes, once each, in its rows and "
            f"columns. This has {len(matrix)} rows and {len(nodes)} columns; check "
            f"{listing(unmatched)}."
        )
    values = matrix.loc[nodes].to_numpy(float, copy=True)
    if np.isnan(np.diag(values)).all():
        np.fill_diagonal(values, 0)
    first, second = np.triu_indices(len(nodes))
    upper, lower, off_diagonal = values[first, second], values[second, first], first != second

    def is_omitted(triangle: np.ndarray) -> bool:
        return bool(np.isnan(triangle[off_diagonal]).all() or not triangle[off_diagonal].any())

    if is_omitted(lower) and not np.isnan(upper[off_diagonal]).all():
        lower = upper
    elif is_omitted(upper):
        upper = lower
    weights = np.where(np.isfinite(lower), upper, np.nan)
    limit = _ROUNDING * np.abs(np.nan_to_num(weights, posinf=0, neginf=0)).max(initial=0)
    if (unequal := np.isfinite(weights) & (np.abs(weights - lower) > limit)).any():
        i = unequal.argmax()
        raise InputError(
            f"{source}: is not symmetric: {nodes[first[i]]!r} to {nodes[second[i]]!r} is "
            f"{upper[i]:g}, but the reverse is {lower[i]:g}. Make them equal, or fill one "
            "triangle only."
        )
    kept = (weights != 0) | ~off_diagonal
    edges = {"node_a": nodes[first[kept]], "node_b": nodes[second[kept]], "weight": weights[kept]}
    return checked(pd.DataFrame(edges), source)
