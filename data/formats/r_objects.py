"""R's matrices, data frames and trees, phyloseq objects and SummarizedExperiments."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from biomezoo.data.errors import InputError, listing, require_known
from biomezoo.data.formats.contents import PART_MARK, Contents
from biomezoo.data.formats.names import is_taxonomic
from biomezoo.data.formats.phylogenies import Tree, tree_of
from biomezoo.data.formats.r_values import Value, read_values
from biomezoo.data.formats.spreadsheets import sheet_of
from biomezoo.data.taxa.sparse_counts import SparseCounts

_ASSAYS = "counts", "relative_abundance", "relabundance"
_EXPORT = 'In R, save the table alone: saveRDS(as.matrix(x), "counts.rds")'
_TIME_UNITS = {"Date": "D", "POSIXct": "s"}


def read_r(path: Path, source: str) -> Contents:
    """In file::a, `a` is an object of a workspace or list, or an assay. a::b goes two deep."""
    try:
        objects = read_values(path, source)
    except InputError:
        raise
    except (NotImplementedError, RecursionError, KeyError, ValueError) as error:
        raise InputError(
            f"{source}: is damaged, cut short, or holds something that only R can read "
            f"({type(error).__name__}: {str(error)[:100]}). {_EXPORT}."
        ) from error
    wanted = source.partition(PART_MARK)[2]
    names = wanted.split(PART_MARK) if wanted else []
    if "" in objects:
        return _contents(objects[""], names, source)
    return _one_of(objects, names, source)


def _one_of(objects: dict[str, Value], names: list[str], source: str) -> Contents:
    usable = [name for name, value in objects.items() if _is_table(value) or _members(value)]
    if names and (names[0] in objects or len(usable) != 1):
        require_known(names[0], objects, f"an object in {source.partition('::')[0]}")
        return _contents(objects[names[0]], names[1:], source)
    if len(usable) > 1:
        raise InputError(
            f"{source}: holds the objects {listing(usable, most=12)}. Name one, as in "
            f"'{source}::{usable[0]}'."
        )
    if not usable:
        raise InputError(
            f"{source}: holds no matrix, data frame, tree, phyloseq object or "
            f"SummarizedExperiment. {_EXPORT}."
        )
    return _contents(objects[usable[0]], names, source)


def _contents(value: Value, names: list[str], source: str) -> Contents:
    """Objects are known by their slots, so that classes derived from them are read too."""
    slots = value.attributes
    if "assays" in slots:
        return _experiment(slots, names[0] if names else None, source)
    if not _is_table(value):
        return _one_of(_members(value), names, source)
    if "otu_table" in slots:
        return _phyloseq(slots, source)
    if "taxa_are_rows" in slots:
        return _phyloseq({"otu_table": value}, source)
    if "phylo" in value.classes:
        return Contents(source, tree=_tree(value, source))
    table = _matrix(value, source) if _is_matrix(value) else _frame(value)
    if isinstance(table, SparseCounts):
        return Contents(source, table=table)
    has_ids = not pd.api.types.is_integer_dtype(table.index)
    return Contents(source, sheet=sheet_of(table, source, has_ids=has_ids))


def _is_table(value: Value) -> bool:
    marks = {"assays", "otu_table", "row.names", "nrows", "Dim"}
    is_matrix = value.is_atomic and len(value.attribute("dim")) == 2
    return is_matrix or "phylo" in value.classes or bool(marks & value.attributes.keys())


def _members(value: Value) -> dict[str, Value]:
    """The tables in a list, or the experiments of a MultiAssayExperiment."""
    for slot in ("ExperimentList", "listData"):
        value = value.attributes.get(slot, value)
    return {name: x for name, x in value.named().items() if _is_table(x)}


def _phyloseq(slots: dict[str, Value], source: str) -> Contents:
    table = slots["otu_table"]
    taxonomy = _matrix(slots["tax_table"], source) if "tax_table" in slots else None
    assert not isinstance(taxonomy, SparseCounts)
    return Contents(
        source,
        "a phyloseq object",
        table=_matrix(table, source),
        taxa_are_rows=bool(table.attribute("taxa_are_rows")[0]),
        metadata=_frame(slots["sam_data"]) if "sam_data" in slots else None,
        taxonomy=taxonomy,
        tree=_tree(slots["phy_tree"], source) if "phy_tree" in slots else None,
    )


def _experiment(slots: dict[str, Value], assay: str | None, source: str) -> Contents:
    assays = _assays(slots["assays"])
    if assay is None:
        assay = next((x for x in _ASSAYS if x in assays), None)
    if assay is None and len(assays) > 1:
        raise InputError(
            f"{source}: has the assays {listing(assays)}, and none named 'counts'. Name one, as "
            f"in '{source}::{next(iter(assays))}'."
        )
    assay = assay or next(iter(assays), "counts")
    require_known(assay, assays, f"an assay of {source}")
    if not _is_table(assays[assay]):
        raise InputError(
            f"{source}: its assay {assay!r} is a {listing(assays[assay].classes)}, which only R "
            'can read. There: assay(x) <- as.matrix(assay(x)); saveRDS(x, "study.rds").'
        )
    samples, taxa = _frame(slots["colData"]), _row_data(slots)
    table = _matrix(assays[assay], source) if _is_matrix(assays[assay]) else _frame(assays[assay])
    values = table.values if isinstance(table, SparseCounts) else table.to_numpy(float)
    ranks = list(filter(is_taxonomic, taxa.columns))
    return Contents(
        source,
        f"a {slots['class'].array()[0]}",
        table=SparseCounts(sparse.csr_array(values), taxa.index, samples.index, {"source": source}),
        taxa_are_rows=True,
        metadata=samples if len(samples.columns) else None,
        taxonomy=taxa[ranks] if ranks else None,
        tree=_row_tree(slots, taxa.index, source),
    )


def _is_matrix(value: Value) -> bool:
    return bool({"dim", "Dim"} & value.attributes.keys())


def _assays(holder: Value) -> dict[str, Value]:
    """Before Bioconductor 3.10 they were a field of a reference class."""
    slots = holder.attributes
    fields = slots[".xData"].named() if ".xData" in slots else slots
    return fields[".->data" if ".->data" in fields else "data"].attributes["listData"].named()


def _row_data(slots: dict[str, Value]) -> pd.DataFrame:
    ranges = slots["rowRanges"].attributes if "rowRanges" in slots else slots
    taxa = _frame(ranges["elementMetadata"])
    holder = ranges.get("partitioning") or ranges.get("ranges")
    names = (holder.attributes if holder else slots).get("NAMES")
    return taxa.set_axis(names.array()) if names else taxa


def _row_tree(slots: dict[str, Value], taxa: pd.Index, source: str) -> Tree | None:
    """Rows are linked to tips whose labels may differ. Rows linked to inner nodes have no tip."""
    trees = slots["rowTree"].named() if "rowTree" in slots else {}
    if len(trees) != 1 or "rowLinks" not in slots:
        return None
    nodes = _frame(slots["rowLinks"])["nodeNum"]
    return _tree(next(iter(trees.values())), source, dict(zip(nodes, taxa, strict=True)))


def _tree(value: Value, source: str, linked: dict[int, str] | None = None) -> Tree:
    """ape numbers the tips from 1, and then the root."""
    parts = value.named()
    edges = parts["edge"].array().astype(int).reshape(2, -1).T - 1
    labels = list(parts["tip.label"].array())
    if linked is not None:
        labels = [str(linked.get(i + 1, f"unlinked tip {i + 1}")) for i in range(len(labels))]
    children: list[list[int]] = [[] for _ in range(len(edges) + 1)]
    for parent, child in edges:
        children[parent].append(child)
    lengths = np.zeros(len(children))
    if "edge.length" in parts and parts["edge.length"].is_atomic:
        lengths[edges[:, 1]] = np.nan_to_num(parts["edge.length"].array())
    return tree_of(children, len(labels), list(lengths), labels, source)


def _matrix(value: Value, source: str) -> pd.DataFrame | SparseCounts:
    slots = value.attributes
    shape = tuple(map(int, value.attribute("dim") or value.attribute("Dim")))
    given = slots.get("dimnames") or slots.get("Dimnames")
    names = [x.array() if x.is_atomic else None for x in given.elements()] if given else [None] * 2
    if "Dim" not in slots:
        return pd.DataFrame(value.array().reshape(shape, order="F"), *names)
    rows, columns = (
        pd.RangeIndex(size) if x is None else pd.Index(x)
        for x, size in zip(names, shape, strict=True)
    )
    return SparseCounts(_sparse(value, shape, source), rows, columns, {"source": source})


def _sparse(value: Value, shape: tuple[int, ...], source: str) -> sparse.csr_array:
    """The Matrix package's general numeric classes."""
    part = {name: x.array() for name, x in value.attributes.items() if x.is_atomic}
    match value.classes[0]:
        case "dgCMatrix":
            matrix = sparse.csc_array((part["x"], part["i"], part["p"]), shape)
        case "dgRMatrix":
            matrix = sparse.csr_array((part["x"], part["j"], part["p"]), shape)
        case "dgTMatrix":
            matrix = sparse.csr_array((part["x"], (part["i"], part["j"])), shape)
        case "dgeMatrix":
            matrix = sparse.csr_array(part["x"].reshape(shape, order="F"))
        case other:
            raise InputError(f"{source}: holds a {other}, which only R can read. {_EXPORT}.")
    matrix.check_format()
    return matrix.tocsr()


def _frame(value: Value) -> pd.DataFrame:
    """A data frame, or Bioconductor's. Columns that are lists or tables are left out."""
    slots = value.attributes
    named = slots.get("listData", value).named()
    columns = {name: _column(x) for name, x in named.items() if x.is_atomic and not _is_table(x)}
    ids = value.attribute("row.names") or value.attribute("rownames")
    if "nrows" in slots and not ids:
        ids = list(range(1, int(value.attribute("nrows")[0]) + 1))
    elif len(ids) == 2 and pd.isna(ids[0]):  # R's short form of 1 to n.
        ids = list(range(1, abs(int(ids[1])) + 1))
    return pd.DataFrame(columns, index=pd.RangeIndex(len(ids))).set_axis(ids)


def _column(value: Value) -> np.ndarray | pd.Categorical | pd.DatetimeIndex:
    values = value.array()
    if "factor" in value.classes:
        levels = pd.Series(value.attribute("levels"), dtype=object)
        return pd.Categorical(levels.reindex(values - 1), levels.dropna())
    unit = next((_TIME_UNITS[name] for name in value.classes if name in _TIME_UNITS), None)
    return pd.to_datetime(values, unit=unit) if unit else values
