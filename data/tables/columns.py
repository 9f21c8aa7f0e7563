"""One column of the metadata, checked, as a factor or as numbers."""

import pandas as pd

from biomezoo.data.errors import InputError, choices, listing, lookalikes, require_known
from biomezoo.data.tables.checked import refuse_values, source_of
from biomezoo.data.tables.dates import days_of

_FORMULA = "the formula"


def factor_column(
    metadata: pd.DataFrame, name: str, user: str, first: object | None = None
) -> pd.Series:
    """A column that groups the samples. `user` is the option that names it."""
    values, where = complete_column(metadata, name, user)
    if alike := lookalikes(values.astype(str).unique()):
        raise InputError(
            f"{where}: {listing(alike)} look like one group. Spell them alike, or apart."
        )
    return as_factor(values, first, where)


def numeric_column(metadata: pd.DataFrame, name: str, user: str = _FORMULA) -> pd.Series:
    """Dates count as days."""
    values, where = complete_column(metadata, name, user)
    if (days := days_of(values, where)) is not None:
        return days
    numbers = pd.to_numeric(values, errors="coerce").astype(float)
    refuse_in_column(metadata, name, numbers.isna(), "is not a number", "Correct it.")
    return numbers


def refuse_in_column(table: pd.DataFrame, name: str, bad: pd.Series, fault: str, fix: str) -> None:
    refuse_values(table[[name]], bad.to_numpy()[:, None], fault, fix)


def complete_column(
    metadata: pd.DataFrame, name: str, user: str = _FORMULA
) -> tuple[pd.Series, str]:
    """The column, and its place for messages."""
    source = source_of(metadata)
    if name not in metadata.columns:
        quoting = " Put backticks around a name with spaces or punctuation."
        is_awkward = (name in x and not x.isidentifier() for x in metadata.columns)
        needs_quotes = user == _FORMULA and any(is_awkward)
        raise InputError(
            f"{source}: has no column {name!r}, which {user} uses. "
            f"{choices(name, metadata.columns)}{quoting if needs_quotes else ''}"
        )
    values = metadata[name]
    where = f"{source}, column {name!r}"
    if values.isna().any():
        raise InputError(
            f"{where}: the value is missing for sample {listing(values.index[values.isna()])}. "
            "Fill it in, or leave such samples out with drop_missing (--drop-missing)."
        )
    return values, where


def as_factor(values: pd.Series, reference: object | None, where: str) -> pd.Series:
    coded = values.astype("category").cat.remove_unused_categories()
    coded = coded.cat.rename_categories(level_name)
    levels = list(coded.cat.categories)
    if reference is not None:
        first = level_name(reference)
        require_known(first, levels, f"a level of {where}")
        levels = [first, *(level for level in levels if level != first)]
    return coded.cat.reorder_categories(levels, ordered=False)


def level_name(level: object) -> str:
    return str(int(level)) if isinstance(level, float) and level.is_integer() else str(level)
