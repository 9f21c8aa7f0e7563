"""Joining tables by sample id, and turning those that have samples in columns."""

import re

import pandas as pd

from biomezoo.data.errors import InputError, listing
from biomezoo.data.tables.checked import has_ids, source_of, with_source
from biomezoo.data.tables.id_columns import are_positions

_MOST_COLUMNS_SEARCHED = 200


def orient(table: pd.DataFrame, sample_ids: pd.Index) -> pd.DataFrame:
    """Turn a table whose columns match `sample_ids` and whose rows do not."""
    if not has_ids(table):
        return table
    in_rows, in_columns = table.index.isin(sample_ids), table.columns.isin(sample_ids)
    # When both axes match, or numbered taxa match numbered samples, a guess could be wrong.
    coincidence = are_positions(table.columns) and not sample_ids.isin(table.columns).all()
    return table.T if in_columns.any() and not in_rows.any() and not coincidence else table


def seems_turned(table: pd.DataFrame, other: pd.DataFrame) -> bool:
    """When no id matches: do the columns, and not the rows, resemble the other table's samples?

    The join fails either way, but its message should name samples and not taxa.
    """
    is_matched = any(ids.isin(other.index).any() for ids in table.axes)
    if is_matched or not (has_ids(table) and has_ids(other)):
        return False
    theirs = {*other.index.map(_skeleton), *other.columns.map(_skeleton)} - {""}
    rows, columns = (ids.map(_skeleton).isin(theirs).mean() for ids in table.axes)
    return columns > rows or (not rows and len(table) != len(other) == table.shape[1])


def _skeleton(name: str) -> str:
    """What is left of an id after R or a spreadsheet has changed it."""
    return re.sub(r"^x|[\W_0]", "", name.lower())


def with_ids_of(table: pd.DataFrame, *others: pd.DataFrame | None) -> pd.DataFrame:
    """Give a bare array the ids of the first table that has some, so that the rest join by id."""
    donor = next((other for other in others if other is not None and has_ids(other)), None)
    if has_ids(table) or donor is None or len(donor) != len(table):
        return table
    return with_source(table.set_axis(donor.index), source_of(table))


def rows_for(samples: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    """The row of `table` for each row of `samples`. Other rows of `table` are not needed."""
    if not (has_ids(samples) and has_ids(table)):
        if len(samples) != len(table):
            raise InputError(
                f"{source_of(samples)} has {len(samples)} rows and {source_of(table)} has "
                f"{len(table)}. Arrays are matched by position, so give one row per sample."
            )
        return table.set_axis(samples.index)
    absent = samples.index.difference(table.index, sort=False)
    if len(absent):
        raise InputError(
            f"{source_of(table)}: no row for {len(absent)} of the {len(samples)} samples in "
            f"{source_of(samples)}: {listing(absent)}. {likely_cause(samples, table, absent)}"
        )
    return table.loc[samples.index]


def likely_cause(samples: pd.DataFrame, table: pd.DataFrame, absent: pd.Index) -> str:
    for column in table.columns[:_MOST_COLUMNS_SEARCHED]:
        if samples.index.isin(table[column].astype(str)).all():
            return f"Its column {column!r} holds these ids: say so with id_column (--id-column)."
    if samples.index.isin(table.columns).all():
        return "It is transposed, with these samples in its columns. Save it with a row for each."
    if len(samples.columns) and samples.columns.isin(table.index).all():
        return "Its columns match: if taxa are in rows, say so with --taxa-are-rows."
    ours = pd.Index([*absent, *samples.columns])
    if ours.isin(table.index.map(_as_r_name)).any() or ours.map(_as_r_name).isin(table.index).any():
        return (
            "R seems to have changed the ids (an X in front, dots for dashes). Read and save "
            "the table in R with check.names = FALSE."
        )
    numbers = [pd.to_numeric(ids, errors="coerce").dropna() for ids in (absent, table.index)]
    if numbers[0].isin(numbers[1]).any():
        return (
            "The ids agree as numbers but not as text, so a spreadsheet or R seems to have dropped "
            "zeros from one table's (01 to 1, or 1.10 to 1.1). Save that column as text."
        )
    return f"Its ids look like {listing(table.index, most=2)}. Add the rows or remove the samples."


def _as_r_name(name: str) -> str:
    """What R's make.names would turn a name into; empty if it would leave it alone."""
    changed = re.sub(r"[^\w.]", ".", name if re.match(r"[^\W\d_]|\.\D", name) else f"X{name}")
    return "" if changed == name else changed
