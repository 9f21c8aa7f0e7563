"""BIOM and AnnData: sparse tables that bring their samples' and taxa's details along."""

import json
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import sparse

from biomezoo.data.formats.contents import Contents
from biomezoo.data.formats.names import is_taxonomic
from biomezoo.data.limits import MOST_BINARY_BYTES, MOST_TEXT_BYTES, check_bytes, hdf5_bytes
from biomezoo.data.taxa.sparse_counts import SparseCounts

if TYPE_CHECKING:
    import anndata
    import biom


def read_biom(path: Path, source: str) -> Contents:
    import biom
    import h5py

    if h5py.is_hdf5(path):
        check_bytes(hdf5_bytes(path), MOST_BINARY_BYTES, source)
        with h5py.File(path) as file:
            return of_biom(biom.Table.from_hdf5(file), source)
    check_bytes(path.stat().st_size, MOST_TEXT_BYTES, source)
    return of_biom(biom.Table.from_json(json.loads(path.read_bytes())), source)


def of_biom(table: "biom.Table", source: str) -> Contents:
    taxa, samples = (pd.Index(table.ids(axis), dtype=str) for axis in ("observation", "sample"))
    of_taxa, of_samples = (
        None if (rows := table.metadata(axis=axis)) is None else pd.DataFrame(map(dict, rows), ids)
        for axis, ids in (("observation", taxa), ("sample", samples))
    )
    counts = SparseCounts(sparse.csr_array(table.matrix_data), taxa, samples, {"source": source})
    return Contents(
        source, table=counts, taxa_are_rows=True, taxonomy=_ranks(of_taxa), metadata=of_samples
    )


def read_anndata(path: Path, source: str) -> Contents:
    import anndata

    check_bytes(hdf5_bytes(path), MOST_BINARY_BYTES, source)
    with warnings.catch_warnings(action="ignore"):  # Of duplicate ids, which are refused later.
        return of_anndata(anndata.read_h5ad(path), source)


def of_anndata(data: "anndata.AnnData", source: str) -> Contents:
    """Analyses normalise X in place, and by convention keep the reads in a layer."""

    def table(values: object) -> SparseCounts | None:
        if values is None:
            return None
        values = values.to_memory() if hasattr(values, "to_memory") else values
        matrix = sparse.csr_array(values if sparse.issparse(values) else np.asarray(values))
        return SparseCounts(matrix, data.obs_names, data.var_names, {"source": source})

    return Contents(
        source,
        table=table(data.X),
        reads=table(data.layers.get("counts")),
        taxa_are_rows=False,
        metadata=data.obs if len(data.obs.columns) else None,
        taxonomy=_ranks(data.var),
    )


def _ranks(details: pd.DataFrame | None) -> pd.DataFrame | None:
    if details is None or not (names := list(filter(is_taxonomic, details.columns))):
        return None
    ranks = details[names].astype(object)
    return ranks.map(lambda x: "; ".join(y or "" for y in x) if isinstance(x, list | tuple) else x)
