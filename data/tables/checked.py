"""Measurements and metadata as checked DataFrames with string ids.

Each table remembers where it came from in `attrs["source"]`, for error messages.
"""

import os
import unicodedata
from collections.abc import Iterable
from functools import partial
from typing import TypeGuard

import numpy as np
import pandas as pd
from jaxtyping import Bool

from biomezoo.data.errors import InputError, listing
from biomezoo.data.files import PathLike
from biomezoo.data.formats import read_contents
from biomezoo.data.formats.containers import of_anndata, of_biom
from biomezoo.data.formats.contents import Contents
from biomezoo.data.formats.fields import INSDC_MISSING, MISSING, is_missing, is_number
from biomezoo.data.formats.layouts import samples_in_rows
from biomezoo.data.formats.sheets import Sheet
from biomezoo.data.formats.spreadsheets import sheet_of
from biomezoo.data.options import TableLike
from biomezoo.data.tables.id_columns import column_of_ids, ids_first
from biomezoo.data.taxa.sparse_counts import SparseCounts

_OWN_IDS = "(ids)"
_INFINITE = "inf", "-inf"
_MISSING_BY_SCHEME: dict[str | None, str] = {
    "blank": "",
    "no-missing": "",
    "insdc:missing": INSDC_MISSING,
}
"""QIIME 2's. Under each of them NA is a value."""


def read_measurements(path: PathLike, *, id_column: str | None = None) -> pd.DataFrame:
    """Read a table of continuous measurements, such as log metabolite intensities.

    Args:
        path: A file with a row per sample, or a sheet as Metabolon lays it out.
        id_column: The column of sample ids. By default, one named like `sample_id`, or else the
            first.

    Returns:
        A row per sample and a column per feature, with NaN for a missing value.

    Example:
        >>> paths = bz.sim.example("orthus").save("tables")
        >>> list(bz.read_measurements("tables/gaussian.csv"))
        ['metabolite_1', 'metabolite_2']
    """
    return as_measurements(path, "measurements", gaps=True, id_column=id_column)


def read_metadata(path: PathLike, *, id_column: str | None = None) -> pd.DataFrame:
    """Read the samples' covariates.

    Args:
        path: A file with a row per sample, or one that holds metadata beside its counts.
        id_column: The column of sample ids. By default, one named like `sample_id`, or else the
            first.

    Returns:
        A row per sample, indexed by id. Columns of numbers are numeric.

    Example:
        >>> paths = bz.sim.example("pibble").save("tables")
        >>> list(bz.read_metadata("tables/metadata.csv"))
        ['group', 'age', 'subject']
    """
    return as_metadata(path, id_column=id_column)


def contents_of(table: TableLike, role: str) -> Contents:
    """What a file or object holds. A DataFrame or an array is just a table."""
    if isinstance(table, Contents):
        return table
    if is_path(table):
        return read_contents(table)
    if hasattr(table, "obs_names"):
        return of_anndata(table, role)  # type: ignore[arg-type]
    if hasattr(table, "matrix_data"):
        return of_biom(table, role)
    frame = _as_frame(table, role)
    return Contents(source_of(frame), table=frame)


def as_measurements(
    table: TableLike, role: str, *, gaps: bool = False, id_column: str | None = None
) -> pd.DataFrame:
    contents = contents_of(table, role)
    if contents.sheet is not None:
        sheet = ids_first(samples_in_rows(contents.sheet), id_column)
        fields = sheet.fields[:, 1:]
        given = _labelled(sheet, pd.DataFrame(fields, dtype=object))
        values = sheet.numbers(fields)
    else:
        given = _as_frame(_dense_table(contents), contents.source)
        numeric = all(map(pd.api.types.is_numeric_dtype, given.dtypes))
        parsed = given if numeric else given.apply(pd.to_numeric, errors="coerce")
        values = parsed.to_numpy(dtype=float, na_value=np.nan)
    bad = ~np.isfinite(values)
    if gaps:
        fields = given.to_numpy(object)[bad] if bad.any() else np.array([], object)
        bad[bad] = ~(pd.isna(fields) | is_missing(fields.astype(str)))
        remedy = "Correct it, or leave the cell empty if it is missing."
        refuse_values(given, bad, "is not a number", remedy)
    remedy = "Every cell needs a number: fill it in, or remove its row or column."
    refuse_values(given, bad, "is missing or not a number", remedy)
    measurements = pd.DataFrame(values, index=given.index, columns=given.columns)
    measurements.attrs = given.attrs
    return measurements


def as_metadata(
    table: TableLike,
    role: str = "metadata",
    *,
    id_column: str | None = None,
    expected: pd.Index | None = None,
) -> pd.DataFrame:
    """Of a file or object that holds several tables, `role` picks the taxonomy or the metadata.

    `expected` are the ids in another table, which may show the column that holds them here.
    """
    contents = contents_of(table, role)
    if contents.sheet is not None:
        sheet = ids_first(contents.sheet, id_column, expected, of_taxa=role == "taxonomy")
        columns = list(map(partial(_typed, sheet), sheet.header[1:], sheet.fields[:, 1:].T))
        body = pd.DataFrame(dict(enumerate(columns)), index=range(len(sheet.fields)))
        return _labelled(sheet, body)
    if not contents.format and isinstance(contents.table, pd.DataFrame):
        frame = contents.table
        name = column_of_ids(frame, id_column, expected, of_taxa=role == "taxonomy")
        if name is None:
            return frame
        return _with_ids(frame.drop(columns=name), frame[name], frame.columns.drop(name))
    part = "taxonomy" if role == "taxonomy" else "metadata"
    if (held := getattr(contents, part)) is None:
        raise InputError(f"{contents.source}: holds no {part}.")
    # By way of text, so that words for missing values and numbers count as they do in any file.
    sheet = sheet_of(held.rename_axis(_OWN_IDS), contents.source, has_ids=True)
    as_text = Contents(contents.source, sheet=sheet)
    return as_metadata(as_text, role, id_column=id_column or _OWN_IDS)


def is_path(table: object) -> TypeGuard[PathLike]:
    return isinstance(table, str | os.PathLike)


def source_of(table: pd.DataFrame | pd.Series) -> str:
    return table.attrs["source"]


def with_source(table: pd.DataFrame, source: str) -> pd.DataFrame:
    """Mark a new table, in place."""
    table.attrs = {"source": source}
    return table


def has_ids(table: pd.DataFrame) -> bool:
    return not table.attrs.get("bare_array", False)


def checked_ids(names: Iterable[object], kind: str, source: str) -> pd.Index:
    ids = pd.Index([unicodedata.normalize("NFC", str(name)) for name in names])
    if ids.empty:
        raise InputError(f"{source}: the table is empty.")
    if (ids == "").any():
        raise InputError(
            f"{source}: {kind} {(ids == '').argmax() + 1} of the data has no name. "
            "Name it or remove it."
        )
    if ids.has_duplicates:
        repeated = listing(ids[ids.duplicated()].unique())
        other = ", or name the column of ids with id_column (--id-column)" * (kind == "row")
        raise InputError(
            f"{source}: duplicate {kind} ids: {repeated}. Rename or merge them{other}."
        )
    return ids


def refuse_values(
    table: pd.DataFrame, bad: Bool[np.ndarray, "row column"], fault: str, remedy: str
) -> None:
    """Raise for the first value where `bad` holds, naming its row, column and value."""
    if not bad.any():
        return
    row, column = np.unravel_index(bad.argmax(), bad.shape)
    others = f" (and {bad.sum() - 1} more)" if bad.sum() > 1 else ""
    raise InputError(
        f"{source_of(table)}, row {table.index[row]!r}, column {table.columns[column]!r}: "
        f"{str(table.iat[row, column])!r} {fault}{others}. {remedy}"
    )


def _dense_table(contents: Contents) -> pd.DataFrame:
    table = contents.table
    if table is None:
        raise InputError(f"{contents.source}: holds no table of numbers.")
    dense = table.dense() if isinstance(table, SparseCounts) else table
    return dense.T if contents.taxa_are_rows else dense


def _as_frame(table: TableLike, role: str) -> pd.DataFrame:
    if isinstance(table, pd.DataFrame | pd.Series):
        frame = pd.DataFrame(table)
        frame.attrs = {"source": role, **table.attrs}
    elif np.ndim(table) in (1, 2):  # type: ignore[arg-type]
        frame = pd.DataFrame(np.asarray(table)).add_prefix(f"{role}_")
        frame.attrs = {"source": role, "bare_array": True}
    else:
        raise InputError(f"{role}: expected a file, a DataFrame or a two-dimensional array.")
    return _with_ids(frame, frame.index, frame.columns)


def _labelled(sheet: Sheet, body: pd.DataFrame) -> pd.DataFrame:
    return _with_ids(with_source(body, sheet.source), sheet.fields[:, 0], sheet.header[1:])


def _with_ids(frame: pd.DataFrame, rows: Iterable[str], columns: Iterable[str]) -> pd.DataFrame:
    frame = frame.set_axis(checked_ids(rows, "row", source_of(frame)))
    return frame.set_axis(checked_ids(columns, "column", source_of(frame)), axis=1)


def _typed(sheet: Sheet, name: str, fields: np.ndarray) -> np.ndarray | pd.Categorical:
    kind, scheme = (sheet.directives.get(x, {}).get(name) for x in ("types", "missing"))
    missing = is_missing(fields, _MISSING_BY_SCHEME.get(scheme, MISSING))
    text = np.where(missing, np.nan, fields)
    if levels := sheet.levels.get(name):
        return pd.Categorical(text, list(dict.fromkeys(levels)))
    words = [x for x in pd.unique(fields[~missing]) if not (is_number(x) or x.lower() in _INFINITE)]
    if kind == "numeric" and words:
        raise InputError(
            f"{sheet.source}, column {name!r}: #q2:types says numeric, but it holds "
            f"{listing(words)}. Correct one or the other."
        )
    if words:
        return pd.Categorical(text) if kind == "categorical" else text
    numbers = sheet.numbers(np.where(missing, "nan", fields))
    if kind == "categorical":
        in_order = pd.unique(fields[~missing][np.argsort(numbers[~missing], kind="stable")])
        return pd.Categorical(text, in_order)
    # A leading zero marks a code, such as subject 01, and not a quantity.
    is_code = kind != "numeric" and pd.Series(fields).str.match(r"0\d").any()
    return text if is_code or np.isnan(numbers[~missing]).any() else numbers
