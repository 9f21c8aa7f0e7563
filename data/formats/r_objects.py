"""R's .rds files: a matrix or data frame, as DADA2 saves, or a whole phyloseq object."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from biomezoo.data.errors import InputError
from biomezoo.data.formats.contents import Contents
from biomezoo.data.formats.packing import BY_FIRST_BYTES
from biomezoo.data.formats.spreadsheets import sheet_of
from biomezoo.data.limits import MOST_TEXT_BYTES, check_bytes

type Attributes = Mapping[str, Any]


def read_rds(path: Path, source: str) -> Contents:
    import rdata
    import xarray as xr

    # rdata would unpack without a limit.
    with path.open("rb") as file:
        unpack = BY_FIRST_BYTES.get(file.read(2), open)
    with unpack(path, "rb") as file:
        content = file.read(MOST_TEXT_BYTES + 1)
    check_bytes(len(content), MOST_TEXT_BYTES, source)
    if content[:2] in BY_FIRST_BYTES:
        raise InputError(f"{source}: is compressed twice. Unpack it once.")
    with warnings.catch_warnings(action="ignore"):  # Of classes that it leaves as plain slots.
        parsed = rdata.parser.parse_data(content, extension=".rds")
        convert = partial(
            rdata.conversion.convert,
            default_encoding="utf-8",
            constructor_dict={**rdata.conversion.DEFAULT_CLASS_MAP, **_CLASSES},
        )
        value = convert(parsed)
        if isinstance(value, np.ndarray | xr.DataArray):  # A matrix of text loses its shape.
            value = _matrix(value, rdata.conversion.convert_attrs(parsed.object, convert))
    if isinstance(value, pd.DataFrame):
        has_ids = not pd.api.types.is_integer_dtype(value.index)
        return Contents(source, sheet=sheet_of(value, source, has_ids=has_ids))
    if not isinstance(value, Contents):
        raise InputError(
            f"{source}: holds no matrix, data frame or phyloseq object. Save one alone."
        )
    return replace(value, source=source)


def _matrix(values: Any, attributes: Attributes) -> pd.DataFrame | None:
    if len(attributes.get("dim", ())) != 2:
        return None
    names = attributes.get("dimnames") or (None, None)
    rows, columns = names.values() if isinstance(names, Mapping) else names
    return pd.DataFrame(
        np.reshape(np.asanyarray(values), attributes["dim"], order="F"), rows, columns
    )


def _otu_table(values: Any, attributes: Attributes) -> Contents:
    return Contents(
        "", table=_matrix(values, attributes), taxa_are_rows=bool(attributes["taxa_are_rows"][0])
    )


def _sample_data(columns: Any, attributes: Attributes) -> Contents:
    table = pd.DataFrame(columns).set_axis(attributes["row.names"])
    return Contents("", metadata=table)


def _tree(parts: Any, _: Attributes) -> Contents:
    """ape numbers the tips from 1, and then the root."""
    import newick

    edges = np.asarray(parts["edge"], int)
    nodes = {i: newick.Node() for i in np.unique(edges)}
    for place, name in enumerate(parts["tip.label"], start=1):
        nodes[place] = newick.Node(str(name), auto_quote=True)
    for (parent, child), length in zip(
        edges, parts.get("edge.length", np.zeros(len(edges))), strict=True
    ):
        nodes[child].length = float(length)
        nodes[parent].add_descendant(nodes[child])
    return Contents("", tree=newick.dumps(nodes[len(parts["tip.label"]) + 1]))


def _phyloseq(slots: Any, _: Attributes) -> Contents:
    """An empty slot holds a marker in place of an object."""
    others = {"metadata": slots.sam_data, "taxonomy": slots.tax_table, "tree": slots.phy_tree}
    found = {name: getattr(slot, name, None) for name, slot in others.items()}
    return replace(slots.otu_table, format="a phyloseq object", **found)


_CLASSES: dict[Any, Any] = {
    "otu_table": _otu_table,
    "taxonomyTable": lambda values, attributes: Contents("", taxonomy=_matrix(values, attributes)),
    "sample_data": _sample_data,
    "phylo": _tree,
    "phyloseq": _phyloseq,
}
