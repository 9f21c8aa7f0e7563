"""A table as fields of text under a header, whichever file it came from."""

import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd
from jaxtyping import Shaped

from biomezoo.data.errors import InputError
from biomezoo.data.formats.fields import (
    EITHER_MARK,
    as_numbers,
    is_number,
    is_word,
    marks_shown,
    plain_words,
)
from biomezoo.data.formats.names import LIKE_AN_ID, SAMPLE_ID, heads_ids
from biomezoo.data.limits import check_size

type Line = tuple[int, list[str]]

_ROWS_COMPARED = 30
_DOUBTFUL = re.compile(r"_|\.\d{3}\n")  # Python's float() reads 1_1 as 11, and 2.400 as 2.4.
_NUMBERED_ID = re.compile(r"#\s*\S*\d\S*")


@dataclass(frozen=True)
class Sheet:
    source: str
    delimiter: str
    """Empty if the file stores numbers as numbers, so that a point is always a decimal one."""
    header: list[str]
    fields: Shaped[np.ndarray, "row column"]
    levels: dict[str, list[str]] = field(default_factory=dict)
    """For columns that the file stores as factors."""
    directives: dict[str, dict[str, str]] = field(default_factory=dict)
    """QIIME 2's "types" and "missing", by column."""
    holds_counts: bool = False

    @property
    def grid(self) -> Shaped[np.ndarray, "row+1 column"]:
        """The header as a row above the rest."""
        return np.vstack([np.array(self.header, object), self.fields])

    def columns(self, places: list[int]) -> "Sheet":
        return replace(self, header=[self.header[i] for i in places], fields=self.fields[:, places])

    def without(self, places: list[int]) -> "Sheet":
        return self.columns(sorted(set(range(len(self.header))) - set(places)))

    def numbers(self, fields: np.ndarray) -> np.ndarray:
        """Some of the fields as numbers, with the file's decimal mark. Words become NaN."""
        if not _DOUBTFUL.search("\n".join([*fields.flat, ""])):
            with suppress(ValueError):
                return fields.astype(float)
        codes, distinct = pd.factorize(fields.ravel())
        words = plain_words(distinct)
        doubtful = words[words.str.fullmatch(EITHER_MARK)]
        mark = self._decimal_mark(words, doubtful) if len(doubtful) else "."
        return as_numbers(words, mark)[codes].reshape(fields.shape)

    def _decimal_mark(self, words: pd.Series, doubtful: pd.Series) -> str:
        has_comma = doubtful.str.contains(",")
        if not (self.delimiter or has_comma.any()):
            return "."
        own = marks_shown(words)
        shown = own or self._marks_shown
        # Between commas, another column's "1,2" is as likely a list as a decimal.
        is_weak = not own and shown == {self.delimiter}
        if len(shown) == 1 and not is_weak:
            return next(iter(shown))
        if not shown and has_comma.all() and self.delimiter in (";", ",", " "):
            return "," if self.delimiter == ";" else "."
        if not (has_comma.any() or is_weak or self.delimiter == ";" or self.holds_counts):
            return "."
        raise InputError(
            f"{self.source}: the mark in {doubtful.iloc[has_comma.argmax()]!r} could be for "
            "decimals or thousands. Save the numbers with no thousands separator, and with more "
            "or fewer than three decimals."
        )

    @cached_property
    def _marks_shown(self) -> set[str]:
        """Ids such as 10317.000010 are not numbers."""
        places = [i for i, name in enumerate(self.header) if i and not heads_ids(name)]
        return marks_shown(plain_words(pd.unique(self.fields[:, places].ravel())))


def sheet_of_lines(lines: list[Line], source: str, delimiter: str) -> Sheet:
    """Split numbered lines into header and fields, leaving out titles and comments."""
    declared = {x[0].removeprefix("#q2:"): x for _, x in lines if x[0].startswith("#q2:")}
    lines = _without_notes([line for line in lines if not line[1][0].startswith("#q2:")])
    if len(lines) < 2:
        raise InputError(
            f"{source}: no table found. It needs a header row, ids in the first column, and "
            "commas, semicolons or tabs between the columns."
        )
    (_, header), *rows = lines
    if all(len(fields) == len(header) + 1 for _, fields in rows) and any(x[-1] for _, x in rows):
        header = ["", *header]  # R's write.table leaves out the field above the row names.
    check_size(len(rows) * len(header), source)
    grid = np.array([header, *(_fitted(source, line, len(header)) for line in rows)], dtype=object)
    grid = grid[:, (grid != "").any(axis=0)]
    directives = {
        kind: {name: x.lower() for name, x in zip(header[1:], fields[1:], strict=False) if x}
        for kind, fields in declared.items()
    }
    return Sheet(source, delimiter, list(grid[0]), grid[1:], directives=directives)


def _without_notes(lines: list[Line]) -> list[Line]:
    """Drop titles and comments above the header, and comments below it."""
    rows = [fields for _, fields in lines]
    start = next((i for i in range(len(rows)) if not _is_above_header(rows, i)), len(rows))
    if not any(fields[0].startswith("#") for fields in rows[start + 1 :]):
        return lines[start:]
    numeric = _numeric_columns(_data_below(rows, start))
    body = [x for x in lines[start + 1 :] if not _is_comment(x[1], numeric, rows[start])]
    return [lines[start], *body]


def _is_above_header(rows: list[list[str]], place: int) -> bool:
    """A header may start with "#" too, so what follows the line decides."""
    fields = rows[place]
    if not any(fields[1:]):
        return True
    is_marked = fields[0].startswith("#")
    if not (below := _data_below(rows, place)):
        return False
    following, widest = below[0], max(map(_filled, below))
    is_narrow = _filled(fields) < min(_filled(following), widest) - 1
    marked = rows[place + 1 : rows.index(following, place + 1)]
    is_over_marked_header = any(
        _filled(x) >= widest and (heads_ids(x[0]) or "# " in (x[0][:2], fields[0][:2]))
        for x in marked
    )
    if heads_ids(fields[0]) or not fields[0]:
        return is_marked and (is_narrow or (is_over_marked_header and _filled(fields) < widest))
    numeric = [i for i in _numeric_columns(below[1:]) if i < len(following)]
    is_over_header = bool(numeric) and all(is_word(following[i]) for i in numeric)
    if not is_marked:
        return is_narrow and (is_over_header or heads_ids(following[0]))
    return (
        is_narrow
        or is_over_header
        or is_over_marked_header
        or heads_ids(following[0])
        or not following[0]
        or _filled(fields) > max(map(len, below))
        or (
            fields[0].startswith("# ")
            and (_filled(fields) < widest or not any(map(is_number, following[1:])))
        )
    )


def _is_comment(fields: list[str], numeric: list[int], header: list[str]) -> bool:
    """A row whose id merely starts with "#" is data."""
    if not fields[0].startswith("#"):
        return False
    if not any(fields[1:]):
        return True
    held = [fields[i] if i < len(fields) else "" for i in numeric]
    if _NUMBERED_ID.fullmatch(fields[0]) or (held and all(map(is_number, held))):
        return False
    if not held and (SAMPLE_ID.fullmatch(header[0]) or LIKE_AN_ID.fullmatch(header[0])):
        return True  # As QIIME 2 has it.
    has_no_numbers = any(map(is_word, held)) and not any(map(is_number, held))
    is_short = _filled(fields) < len(header) - len(numeric)
    return has_no_numbers or is_short or fields[0].startswith("# ")


def _data_below(rows: list[list[str]], place: int) -> list[list[str]]:
    nearby = rows[place + 1 : place + 1 + _ROWS_COMPARED]
    return [x for x in nearby if _NUMBERED_ID.fullmatch(x[0]) or not x[0].startswith("#")]


def _numeric_columns(rows: list[list[str]]) -> list[int]:
    first_columns = zip(*(fields[1:_ROWS_COMPARED] for fields in rows if fields[1:]), strict=False)
    numbered = enumerate(first_columns, start=1)
    return [i for i, x in numbered if any(map(is_number, x)) and not any(map(is_word, x))]


def _filled(fields: list[str]) -> int:
    """The width without the empty fields that a spreadsheet adds on the right."""
    return next((len(fields) - i for i, field in enumerate(reversed(fields)) if field), 0)


def _fitted(source: str, line: Line, width: int) -> list[str]:
    number, fields = line
    if any(fields[width:]):
        raise InputError(
            f"{source}, line {number}: has {len(fields)} cells, but the header has {width}. Put "
            "the header in the first row, and quote any cell that holds the separator."
        )
    return fields[:width] + [""] * (width - len(fields))
