"""A network per sample, as a matrix with a column per edge."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from jaxtyping import Int
from scipy import sparse

from biomezoo.data.errors import InputError, listing, lookalikes
from biomezoo.data.files import PathLike
from biomezoo.data.graphs.edge_lists import ENDS, edge_table, one_network
from biomezoo.data.graphs.trees import tip_distances
from biomezoo.data.options import TableLike
from biomezoo.data.tables.checked import is_path, source_of, with_source

type NetworksLike = TableLike | Sequence[TableLike] | Mapping[str, TableLike]
"""A table of edges, a folder of adjacency files, an array, or a list or dict of networks."""

_TABLE_SUFFIXES = ".csv", ".tsv", ".txt", ".xlsx", ".parquet"


@dataclass(frozen=True)
class Networks:
    samples: pd.DataFrame
    """No columns: it carries the ids and their source, for joining."""
    nodes: pd.Index
    pairs: Int[np.ndarray, "column 2"]
    """Positions in `nodes`. Equal ones mark a node's own value."""
    weights: sparse.csc_array
    """Samples × columns."""

    def rows(self, places: np.ndarray) -> "Networks":
        return Networks(self.samples.iloc[places], self.nodes, self.pairs, self.weights[places])

    def to_edges(self) -> pd.DataFrame:
        """The long table: `sample_id`, `node_a`, `node_b` and `weight`."""
        nonzeros = self.weights.tocsr().tocoo()
        first, second = self.pairs[nonzeros.col].T
        ids = self.samples.index[nonzeros.row]
        ends = {"node_a": self.nodes[first], "node_b": self.nodes[second]}
        return pd.DataFrame({"sample_id": ids, **ends, "weight": nonzeros.data})


def as_networks(networks: NetworksLike) -> Networks:
    if is_path(networks) and Path(networks).is_dir():
        return _from_each(_files_in(Path(networks)), {"source": str(networks)})
    if is_path(networks) or isinstance(networks, pd.DataFrame):
        edges = edge_table(networks, ["sample_id", *ENDS], "networks")
        return _from_edges(edges, pd.Index(edges["sample_id"].unique()), edges.attrs)
    if isinstance(networks, Mapping):
        return _from_each({str(k): v for k, v in networks.items()}, {"source": "networks"})
    if isinstance(networks, Sequence) or getattr(networks, "ndim", 0) == 3:
        assert isinstance(networks, Iterable)
        numbered = {str(i): network for i, network in enumerate(networks)}
        return _from_each(numbered, {"source": "networks", "bare_array": True})
    raise InputError(
        "networks: expected a table of edges, a folder, an array of samples × nodes × nodes, or "
        "a list or dict of graphs or matrices."
    )


def tree_network(
    tree: PathLike, taxa: Sequence[str] | None = None, groups: pd.Series | None = None
) -> pd.DataFrame:
    """The edges between all tips, or `groups` of them, weighted by inverse distance."""
    distances = tip_distances(tree, taxa, groups)
    first, second = np.triu_indices(len(distances), 1)
    lengths, names = distances.to_numpy()[first, second], distances.index
    if (touching := lengths <= 1e-12 * lengths.max(initial=0)).any():
        i = touching.argmax()
        raise InputError(
            f"tree: {names[first[i]]!r} and {names[second[i]]!r} are no distance apart, so their "
            "weight would be infinite. Merge them, or give the tree branch lengths."
        )
    edges = pd.DataFrame({"node_a": names[first], "node_b": names[second], "weight": 1 / lengths})
    return with_source(edges, "tree")


def restricted_networks(counts: pd.DataFrame, meta_network: pd.DataFrame) -> Networks:
    """Each sample keeps the edges between taxa that it holds, with presence as their value."""
    nodes = _in_natural_order(counts.columns)
    present = sparse.csc_array(counts[nodes].to_numpy() > 0, dtype=float)
    ends = np.column_stack([nodes.get_indexer(meta_network[end]) for end in ENDS])
    kept = (ends >= 0).all(axis=1) & (ends[:, 0] != ends[:, 1])
    ends, strengths = np.sort(ends[kept], axis=1), meta_network["weight"].to_numpy()[kept]
    together = present[:, ends[:, 0]] * present[:, ends[:, 1]] * strengths
    pairs = np.vstack([ends, np.arange(len(nodes)).repeat(2).reshape(-1, 2)])
    order = np.lexsort(pairs.T[::-1])
    weights = sparse.hstack([together, present], format="csc")[:, order]
    return Networks(counts.iloc[:, :0], nodes, pairs[order], weights)


def nodes_of(meta_network: pd.DataFrame, counts: pd.DataFrame) -> pd.Index:
    nodes = pd.Index(meta_network[ENDS].to_numpy().ravel()).unique()
    if len(absent := nodes.difference(counts.columns)):
        raise InputError(
            f"{source_of(meta_network)}: names {listing(absent)}, which {source_of(counts)} lacks. "
            "Add their counts, or remove their edges."
        )
    return nodes


def _files_in(folder: Path) -> dict[str, Path]:
    visible = (path for path in folder.iterdir() if not path.name.startswith((".", "~$")))
    files = [path for path in visible if path.suffix.lower() in _TABLE_SUFFIXES]
    by_sample = {unicodedata.normalize("NFC", path.stem): path for path in files}
    if not files or len(by_sample) < len(files):
        raise InputError(f"{folder}: should hold one CSV or TSV per sample, named by its id.")
    return {sample: by_sample[sample] for sample in _in_natural_order(by_sample)}


def _from_each(networks: Mapping[str, TableLike], attrs: dict[str, object]) -> Networks:
    if not networks:
        raise InputError(f"{attrs['source']}: holds no networks.")
    lists = {
        sample: one_network(network, f"{attrs['source']}, sample {sample!r}")
        for sample, network in networks.items()
    }
    edges = pd.concat(lists, names=["sample_id", None]).reset_index("sample_id")
    return _from_edges(edges, pd.Index(list(networks)), attrs)


def _from_edges(edges: pd.DataFrame, ids: pd.Index, attrs: dict[str, object]) -> Networks:
    names = edges[ENDS].to_numpy()
    nodes = _in_natural_order(pd.unique(names.ravel()))
    if alike := lookalikes(nodes):
        raise InputError(
            f"{attrs['source']}: {listing(alike)} look like one node. Spell them alike, or "
            "rename one."
        )
    ends = np.sort(nodes.get_indexer(names.ravel()).reshape(-1, 2), axis=1)
    codes, columns = np.unique(ends @ [len(nodes), 1], return_inverse=True)
    places = ids.get_indexer(edges["sample_id"]), columns
    weights = sparse.csc_array((edges["weight"].to_numpy(float), places), (len(ids), len(codes)))
    weights.eliminate_zeros()
    samples = pd.DataFrame(index=ids)
    samples.attrs = attrs
    return Networks(samples, nodes, np.c_[np.divmod(codes, len(nodes))], weights)


def _in_natural_order(names: Iterable[str]) -> pd.Index:
    """Sorted with 2 before 10, so that the order of the input's rows does not matter."""

    def key(name: str) -> tuple[str, str]:
        return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name

    return pd.Index(sorted(names, key=key))
