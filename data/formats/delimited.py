"""CSV and TSV as spreadsheets, R and QIIME 2 save them."""

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import islice

import numpy as np
import pandas as pd

from biomezoo.data.errors import InputError
from biomezoo.data.limits import check_cells

_DELIMITERS = "\t;,"
_LINES_SNIFFED = 50
_CELLS_PER_LINE = 5  # What a line itself costs in memory.
_MISSING_WORDS = frozenset(
    {"", "na", "n/a", "#n/a", "nan", "null", "missing"}
    | {
        prefix + reason
        for prefix in ("", "missing: ")
        for reason in ("not applicable", "not collected", "not provided", "restricted access")
    }
)
_DECIMAL_COMMA = re.compile(r"[+-]?(\d+|[1-9]\d{0,2}(\.\d{3})+),\d+([eE][+-]?\d+)?")
_THOUSANDS_COMMA = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")

type _Line = tuple[int, list[str]]


@dataclass(frozen=True)
class Sheet:
    """A file's cells as text, under its header row."""

    source: str
    delimiter: str
    header: list[str]
    cells: np.ndarray
    levels: dict[str, list[str]] = field(default_factory=dict)
    """For columns that the file declares to be factors: their levels, if it gives an order."""

    def numbers(self, cells: np.ndarray) -> np.ndarray:
        """Parse cells that share one way of writing numbers. Anything else becomes NaN."""
        try:
            return cells.astype(float)
        except ValueError:
            pass
        codes, words = pd.factorize(cells.ravel())
        plain = (
            pd.Series(words)
            .str.replace("−", "-")
            .str.replace(r"(?<=\d)\s(?=\d{3})", "", regex=True)
        )
        decimal = plain.str.fullmatch(_DECIMAL_COMMA)
        grouped = plain.str.fullmatch(_THOUSANDS_COMMA)
        if self._commas_are_decimal(plain, decimal, grouped):
            plain[decimal] = plain[decimal].str.replace(".", "").str.replace(",", ".")
        else:
            plain[grouped] = plain[grouped].str.replace(",", "")
        return pd.to_numeric(plain, errors="coerce").to_numpy(float)[codes].reshape(cells.shape)

    def _commas_are_decimal(self, words: pd.Series, decimal: pd.Series, grouped: pd.Series) -> bool:
        only_decimal, only_grouped = (decimal & ~grouped).any(), (grouped & ~decimal).any()
        if only_decimal != only_grouped:
            return bool(only_decimal)
        if only_decimal or (self.delimiter == "\t" and grouped.any()):
            raise InputError(
                f"{self.source}: the comma in {words[grouped].iloc[0]!r} could mark decimals or "
                "thousands. Save the numbers with a decimal point and no thousands separator."
            )
        return self.delimiter == ";"


def is_missing(cells: np.ndarray) -> np.ndarray:
    return pd.Series(cells.ravel()).str.lower().isin(_MISSING_WORDS).to_numpy().reshape(cells.shape)


def read_delimited(text: str, source: str) -> Sheet:
    separators, line_ends = (max(map(text.count, marks)) for marks in (_DELIMITERS + " ", "\r\n"))
    check_cells(separators + _CELLS_PER_LINE * line_ends, source)
    head = "\n".join(line[0] for line in islice(re.finditer(r"[^\r\n]+", text), _LINES_SNIFFED))
    delimiter = max(_DELIMITERS, key=lambda candidate: _evenness(head, candidate))
    # R's write.table puts spaces between the columns, and quotation marks around all names.
    if head.startswith('"') and _evenness(head, " ")[0] > _evenness(head, delimiter)[0]:
        delimiter = " "
    try:
        lines = _split(text, delimiter)
    except csv.Error as error:
        raise InputError(
            f"{source}: is not a table ({error}). Check its quotation marks."
        ) from error
    return sheet_of_lines(lines, source, delimiter)


def sheet_of_lines(lines: list[_Line], source: str, delimiter: str) -> Sheet:
    """Split numbered lines into header and cells, leaving out titles and comments."""
    types = next((cells for _, cells in lines if cells[0] == "#q2:types"), [])
    lines = _without_notes(lines)
    if len(lines) < 2:
        raise InputError(
            f"{source}: no table found. It needs a header row, ids in the first column, and "
            "commas, semicolons or tabs between the columns."
        )
    (_, header), *rows = lines
    if all(len(cells) == len(header) + 1 for _, cells in rows) and any(c[-1] for _, c in rows):
        header = ["", *header]  # R's write.table leaves out the cell above the row names.
    check_cells(len(rows) * len(header), source)
    grid = np.array([header, *(_fitted(source, line, len(header)) for line in rows)], dtype=object)
    grid = grid[:, (grid != "").any(axis=0)]
    factors: dict[str, list[str]] = {
        name: [] for name, kind in zip(header, types, strict=False) if kind.lower() == "categorical"
    }
    return Sheet(source, delimiter, list(grid[0]), grid[1:], factors)


def _split(text: str, delimiter: str) -> list[_Line]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    lines = ((reader.line_num, [cell.strip() for cell in row]) for row in reader)
    return [(number, cells) for number, cells in lines if any(cells)]


def _evenness(head: str, delimiter: str) -> tuple[int, bool]:
    """How many lines split into the commonest number of columns, and whether it is the tab.

    Taxonomy strings hold semicolons and decimals hold commas, but a header does not.
    """
    try:
        widths = Counter(len(cells) for _, cells in _split(head, delimiter) if len(cells) > 1)
    except csv.Error:  # With the wrong delimiter, a wide table's line is one over-long cell.
        return -1, False
    if not widths:
        return 0, False
    width, lines = widths.most_common(1)[0]
    return lines + widths[width - 1], delimiter == "\t"


def _without_notes(lines: list[_Line]) -> list[_Line]:
    """Drop one-cell titles and comments above the header, and comments below it."""
    header = next((i for i, (_, cells) in enumerate(lines) if any(cells[1:])), len(lines))
    body = [line for line in lines[header + 1 :] if not _is_comment(line[1])]
    return lines[header : header + 1] + body


def _is_comment(cells: list[str]) -> bool:
    # A full row whose id merely starts with "#" is data.
    return cells[0].startswith(("#q2:", "# ")) or (cells[0].startswith("#") and not any(cells[1:]))


def _fitted(source: str, line: _Line, width: int) -> list[str]:
    number, cells = line
    if any(cells[width:]):
        raise InputError(
            f"{source}, line {number}: has {len(cells)} cells, but the header has {width}. Put the "
            "header in the first row, and quote any cell that holds the separator."
        )
    return cells[:width] + [""] * (width - len(cells))
