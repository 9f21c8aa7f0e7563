"""Which column of a table holds its ids."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from biomezoo.data.errors import require_known
from biomezoo.data.formats.names import FEATURE_ID, LIKE_AN_ID, SAMPLE_ID, heads_features
from biomezoo.data.formats.sheets import Sheet


def are_positions(names: Iterable[str]) -> bool:
    """Do these names merely count up from 0 or 1?"""
    names = list(names)
    return any(names == list(map(str, range(start, start + len(names)))) for start in (0, 1))


def ids_first(
    sheet: Sheet, id_column: str | None, expected: pd.Index | None = None, *, of_taxa: bool = False
) -> Sheet:
    """Move the column of ids to the front. Unnamed row numbers that it displaces are dropped."""
    place = place_of_ids(sheet, id_column, expected, of_taxa=of_taxa)
    if not place:
        return sheet
    others = [i for i, name in enumerate(sheet.header) if i != place and (i or name)]
    return sheet.columns([place, *others])


def place_of_ids(
    sheet: Sheet, id_column: str | None, expected: pd.Index | None = None, *, of_taxa: bool = False
) -> int:
    if id_column is not None:
        require_known(id_column, sheet.header, f"a column of {sheet.source}")
        return sheet.header.index(id_column)
    plain, likely = _named_like_ids(sheet.header, of_taxa)
    first = sheet.fields[:, 0]
    are_row_numbers = not sheet.header[0] and all(map(str.isdigit, first))
    if are_row_numbers or not _are_ids(first):
        candidates = [*plain, *likely, 0]
    elif not sheet.header[0] or 0 in likely:
        candidates = [0, *plain, *likely]
    else:
        candidates = [*plain, 0, *likely]
    usable = [i for i in candidates if _are_ids(sheet.fields[:, i])] or candidates
    if expected is None:
        return usable[0]
    return max(usable, key=lambda i: expected.isin(sheet.fields[:, i]).sum())


def column_of_ids(
    frame: pd.DataFrame, id_column: str | None, expected: pd.Index | None, *, of_taxa: bool
) -> str | None:
    """For a DataFrame, whose index holds the ids unless it matches none of those expected."""
    if id_column is not None:
        require_known(id_column, frame.columns, f"a column of {frame.attrs['source']}")
        return id_column
    if expected is None or expected.isin(frame.index).any():
        return None
    names = frame.columns[_named_like_ids(list(frame.columns), of_taxa)[0]]
    return next((name for name in names if expected.isin(frame[name].astype(str)).any()), None)


def _named_like_ids(header: Sequence[str], of_taxa: bool) -> tuple[list[int], list[int]]:
    """The columns whose names plainly say so, and those such as "Sample" that may."""
    columns = list(enumerate(header))
    plain = [i for i, x in columns if SAMPLE_ID.fullmatch(x) or (of_taxa and _heads_taxa(x))]
    return plain, [i for i, name in columns if LIKE_AN_ID.fullmatch(name)]


def _heads_taxa(name: str) -> bool:
    """Profilers mark the heading of their ids with "#"."""
    return bool(FEATURE_ID.fullmatch(name)) or (name.startswith("#") and heads_features(name))


def _are_ids(fields: np.ndarray) -> bool:
    return all(fields) and len(set(fields)) == len(fields)
