"""Counts, measurements and metadata as checked DataFrames with string ids.

Each table remembers where it came from in `attrs["source"]`, for error messages.
"""

import os
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from biomezoo.data.delimited import Sheet, is_missing, read_sheet
from biomezoo.data.errors import InputError, listing
from biomezoo.data.files import PathLike

type TableLike = Any
"""A path, DataFrame, array, AnnData or BIOM table."""

_LARGEST_COUNT = 2**53
_SAMPLE_ID = re.compile(r"#?sample[ _.-]?id", re.IGNORECASE)


def read_counts(path: PathLike, *, taxa_are_rows: bool = False) -> pd.DataFrame:
    """Read a table of counts, returning samples in rows and ids as strings."""
    counts = as_counts(path)
    return counts.T if taxa_are_rows else counts


def read_measurements(path: PathLike) -> pd.DataFrame:
    """Read a table of continuous measurements, such as log metabolite intensities."""
    return as_measurements(path, "measurements", gaps=True)


def read_metadata(path: PathLike) -> pd.DataFrame:
    """Read sample metadata. The first column holds the ids; columns of numbers become numeric."""
    sheet = _ids_first(read_sheet(path))
    columns = [_typed(sheet, cells) for cells in sheet.cells[:, 1:].T]
    return _labelled(sheet, pd.DataFrame(dict(enumerate(columns)), index=range(len(sheet.cells))))


def as_counts(table: TableLike) -> pd.DataFrame:
    counts = as_measurements(table, "counts")
    values = counts.to_numpy()
    refuse_cells(counts, values < 0, "is negative", "Supply raw read counts.")
    refuse_cells(
        counts,
        (values != np.round(values)) | (values > _LARGEST_COUNT),
        "is not a count",
        "Supply raw read counts, not proportions, percentages or normalised values.",
    )
    for oriented in (counts, counts.T):
        _refuse_total(oriented)
    return counts.astype(np.int64)


def as_measurements(table: TableLike, role: str, *, gaps: bool = False) -> pd.DataFrame:
    if is_path(table):
        sheet = _ids_first(read_sheet(table))
        cells = sheet.cells[:, 1:]
        given = _labelled(sheet, pd.DataFrame(cells, dtype=object))
        values = sheet.numbers(cells)
    else:
        given = _as_frame(table, role)
        numeric = all(map(pd.api.types.is_numeric_dtype, given.dtypes))
        parsed = given if numeric else given.apply(pd.to_numeric, errors="coerce")
        values = parsed.to_numpy(dtype=float, na_value=np.nan)
    bad = ~np.isfinite(values)
    if gaps:
        cells = given.to_numpy(object)[bad] if bad.any() else np.array([], object)
        bad[bad] = ~(pd.isna(cells) | is_missing(cells.astype(str)))
        refuse_cells(
            given, bad, "is not a number", "Correct it, or leave the cell empty if it is missing."
        )
    remedy = "Every cell needs a number: fill it in, or remove its row or column."
    refuse_cells(given, bad, "is missing or not a number", remedy)
    measurements = pd.DataFrame(values, index=given.index, columns=given.columns)
    measurements.attrs = given.attrs
    return measurements


def as_metadata(table: TableLike, role: str = "metadata") -> pd.DataFrame:
    return read_metadata(table) if is_path(table) else _as_frame(table, role)


def is_path(table: TableLike) -> bool:
    return isinstance(table, str | os.PathLike)


def source_of(table: pd.DataFrame | pd.Series) -> str:
    return table.attrs["source"]


def has_ids(table: pd.DataFrame) -> bool:
    return not table.attrs.get("bare_array", False)


def are_positions(names: Iterable[str]) -> bool:
    """Do these names merely count up from 0 or 1?"""
    names = list(names)
    return any(names == list(map(str, range(start, start + len(names)))) for start in (0, 1))


def refuse_cells(table: pd.DataFrame, bad: np.ndarray, fault: str, remedy: str) -> None:
    """Raise for the first cell where `bad` holds, naming its row, column and value."""
    if not bad.any():
        return
    row, column = np.unravel_index(bad.argmax(), bad.shape)
    others = f" (and {bad.sum() - 1} more)" if bad.sum() > 1 else ""
    raise InputError(
        f"{source_of(table)}, row {table.index[row]!r}, column {table.columns[column]!r}: "
        f"{str(table.iat[row, column])!r} {fault}{others}. {remedy}"
    )


def _as_frame(table: TableLike, role: str) -> pd.DataFrame:
    if hasattr(table, "to_df"):  # AnnData
        table = table.to_df()
    elif hasattr(table, "matrix_data"):  # BIOM keeps taxa in rows.
        table = table.to_dataframe(dense=True).T
    if isinstance(table, pd.DataFrame | pd.Series):
        frame = pd.DataFrame(table)
        frame.attrs = {"source": role, **table.attrs}
    elif np.ndim(table) in (1, 2):
        frame = pd.DataFrame(np.asarray(table)).add_prefix(f"{role}_")
        frame.attrs = {"source": role, "bare_array": True}
    else:
        raise InputError(f"{role}: expected a file, a DataFrame or a two-dimensional array.")
    return _with_ids(frame, frame.index, frame.columns)


def _ids_first(sheet: Sheet) -> Sheet:
    """Use a column named like `sample_id` when the first one plainly holds no ids."""
    named = [i for i, name in enumerate(sheet.header) if _SAMPLE_ID.fullmatch(name)]
    first = list(sheet.cells[:, 0])
    row_numbers = are_positions(first) and not sheet.header[0]
    if len(named) != 1 or not (row_numbers or len(set(first)) < len(first)):
        return sheet
    order = named + [i for i in range(row_numbers, len(sheet.header)) if i not in named]
    return replace(sheet, header=[sheet.header[i] for i in order], cells=sheet.cells[:, order])


def _labelled(sheet: Sheet, body: pd.DataFrame) -> pd.DataFrame:
    body.attrs = {"source": sheet.source}
    return _with_ids(body, sheet.cells[:, 0], sheet.header[1:])


def _with_ids(frame: pd.DataFrame, rows: Any, columns: Any) -> pd.DataFrame:
    if 0 in frame.shape:
        raise InputError(f"{source_of(frame)}: the table is empty.")
    for axis, kind, names in ((0, "row", rows), (1, "column", columns)):
        ids = pd.Index([str(name) for name in names])
        if (ids == "").any():
            raise InputError(
                f"{source_of(frame)}: {kind} {(ids == '').argmax() + 1} of the data has no name. "
                "Name it or remove it."
            )
        if ids.has_duplicates:
            raise InputError(
                f"{source_of(frame)}: duplicate {kind} ids: "
                f"{listing(ids[ids.duplicated()].unique())}. Rename or merge them."
            )
        frame = frame.set_axis(ids, axis=axis)
    return frame


def _typed(sheet: Sheet, cells: np.ndarray) -> np.ndarray:
    missing = is_missing(cells)
    numbers = sheet.numbers(np.where(missing, "nan", cells))
    # A leading zero marks a code, such as subject 01, and not a quantity.
    if np.isnan(numbers[~missing]).any() or pd.Series(cells).str.match(r"0\d").any():
        return np.where(missing, np.nan, cells)
    return numbers


def _refuse_total(counts: pd.DataFrame) -> None:
    values = counts.to_numpy()
    is_total = (2 * values == values.sum(axis=1, keepdims=True)).all(axis=0)
    for name in counts.columns[is_total]:
        if "total" in name.lower() or "sum" in name.lower():
            raise InputError(f"{source_of(counts)}: {name!r} is the sum of the others. Remove it.")
