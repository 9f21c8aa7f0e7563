"""Excel and Parquet, as the same sheets of text that a CSV file gives."""

import datetime
import re
import unicodedata
import warnings
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from biomezoo.data.errors import InputError, listing, require_known
from biomezoo.data.formats.contents import PART_MARK, Contents
from biomezoo.data.formats.sheets import Line, Sheet, sheet_of_lines
from biomezoo.data.limits import MOST_BINARY_BYTES, MOST_TEXT_BYTES, check_bytes, check_size

if TYPE_CHECKING:
    import openpyxl


def read_excel(path: Path, source: str) -> Contents:
    import openpyxl

    with zipfile.ZipFile(path) as archive:
        check_bytes(sum(part.file_size for part in archive.infolist()), MOST_TEXT_BYTES, source)
    with warnings.catch_warnings(action="ignore"), path.open("rb") as file:
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        if wanted := source.partition(PART_MARK)[2]:
            require_known(wanted, book.sheetnames, f"a sheet of {path.name}")
        visible = [page for page in book.worksheets if page.sheet_state == "visible"]
        pages = [book[wanted]] if wanted else visible
        filled = {page.title: lines for page in pages if (lines := _lines(page, source))}
    if len(filled) > 1:
        raise InputError(
            f"{source}: has the sheets {listing(filled, most=12)}. Name one, as in "
            f"'{source}::{next(iter(filled))}'."
        )
    return Contents(source, sheet=sheet_of_lines(next(iter(filled.values()), []), source, ""))


def read_parquet(path: Path, source: str) -> Contents:
    from pyarrow import parquet

    about = parquet.read_metadata(path)
    check_size(about.num_rows * about.num_columns, source)
    groups = map(about.row_group, range(about.num_row_groups))
    check_bytes(sum(group.total_byte_size for group in groups), MOST_BINARY_BYTES, source)
    table = pd.read_parquet(path)
    has_ids = not isinstance(table.index, pd.RangeIndex)
    return Contents(source, sheet=sheet_of(table, source, has_ids=has_ids))


def sheet_of(table: pd.DataFrame, source: str, *, has_ids: bool) -> Sheet:
    """`has_ids` says whether the index is a column. Factors keep their levels' order."""
    factors = table.select_dtypes("category")
    levels = {_text(name): list(map(_text, x.cat.categories)) for name, x in factors.items()}
    rows = [table.columns, *table.to_numpy(object)]
    ids = [[x] for x in (table.index.name, *table.index)] if has_ids else [[]] * len(rows)
    lines = [(i + 1, list(map(_text, [*ids[i], *row]))) for i, row in enumerate(rows)]
    return replace(sheet_of_lines(lines, source, ""), levels=levels)


def _lines(page: "openpyxl.worksheet.worksheet.Worksheet", source: str) -> list[Line]:
    page.reset_dimensions()  # Other programs write wrong ones.
    lines, fields = [], 0
    for number, row in enumerate(page.iter_rows(), start=1):
        check_size(fields := fields + max(len(row), 1), source)
        if any(texts := [_shown(field) for field in row]):
            lines.append((number, texts))
    return lines


def _shown(field: "openpyxl.cell.ReadOnlyCell") -> str:
    """An id such as 01 or 10317.000010 may be a number whose zeros are in its format."""
    if type(field.value) in (int, float) and re.fullmatch(r"0+(\.0+)?", field.number_format):
        decimals = len(field.number_format.partition(".")[2])
        shown = f"{field.value:0{len(field.number_format)}.{decimals}f}"
        if float(shown) == field.value:
            return shown
    return _text(field.value)


def _text(value: object) -> str:
    if pd.isna(value) is True:
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return unicodedata.normalize("NFC", str(value)).strip()
