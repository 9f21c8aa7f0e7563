"""Leaving out samples by their metadata, when the user asks."""

import operator
import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from jaxtyping import Bool

from biomezoo.data.errors import InputError, listing, require_known
from biomezoo.data.options import SampleOptions
from biomezoo.data.tables.checked import source_of
from biomezoo.data.tables.columns import level_name, refuse_in_column

_ORDERS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt}
_OPERATOR = re.compile(r"\s*(!=|<=|>=|==|=|<|>)\s*")


def chosen_rows(
    metadata: pd.DataFrame, used: Sequence[str | None], options: SampleOptions
) -> tuple[Bool[np.ndarray, " sample"], list[str]]:
    """Which rows stay, and what happened to the rest. `used` are the columns that a model needs."""
    is_kept, notes = np.ones(len(metadata), bool), []
    for test in _tests(options.subset or [], metadata.columns):
        before = is_kept.sum()
        is_kept &= _passes(metadata, *test)
        words = f"{test[0]} {test[1]} {', '.join(test[2])}"
        if not is_kept.any():
            raise InputError(f"{source_of(metadata)}: no sample is left with {words}.")
        notes.append(f"{is_kept.sum():,} of {before:,} samples have {words}, and are kept.")
    if options.drop_missing:
        gaps = metadata.loc[is_kept, metadata.columns.isin(used)].isna()
        where = ", ".join(f"{count:,} in {name!r}" for name, count in gaps.sum().items() if count)
        dropped = gaps.index[gaps.any(axis=1)]
        if len(dropped) == len(gaps):
            raise InputError(
                f"{source_of(metadata)}: every sample has a missing value ({where}), so "
                "drop_missing would leave none. Take the emptiest column out of the model."
            )
        is_kept &= ~metadata.index.isin(dropped)
        said = f"{len(dropped):,} of {len(gaps):,} samples are left out for missing values"
        said += f" ({where}): {listing(dropped)}."
        notes.append(said if where else "No value that is used is missing.")
    return is_kept, notes


def _tests(
    subset: str | Sequence[str] | Mapping[str, object], columns: pd.Index
) -> list[tuple[str, str, list[str]]]:
    if isinstance(subset, Mapping):
        levels = {name: np.atleast_1d(np.asarray(x)).tolist() for name, x in subset.items()}
        return [(name, "=", list(map(level_name, x))) for name, x in levels.items()]
    tests = []
    for text in [subset] if isinstance(subset, str) else subset:
        cuts = [
            (text[: x.start()].strip(), x[1], [text[x.end() :].strip()])
            for x in _OPERATOR.finditer(text)
        ]
        if not cuts:
            raise InputError(
                f"subset takes tests such as 'site=gut,stool' or 'age>=18', not {text!r}."
            )
        tests.append(next((cut for cut in cuts if cut[0] in columns), cuts[0]))
    return tests


def _passes(metadata: pd.DataFrame, column: str, relation: str, values: list[str]) -> np.ndarray:
    """A missing value passes no test."""
    require_known(column, metadata.columns, f"a column of {source_of(metadata)}")
    fields = metadata[column].astype(object)
    if relation in _ORDERS:
        numbers = pd.to_numeric(fields, errors="coerce")
        bound = pd.to_numeric(values[0], errors="coerce")
        bad, remedy = numbers.isna() & fields.notna(), f"Correct it, to use {relation}."
        refuse_in_column(metadata, column, bad, "is not a number", remedy)
        if np.isnan(bound):
            raise InputError(f"In subset, {relation} needs a number, not {values[0]!r}.")
        return _ORDERS[relation](numbers, bound).to_numpy()
    levels = fields.map(level_name, na_action="ignore")
    known = levels.dropna().unique()
    wanted = [y.strip() for x in values for y in ([x] if x in known else x.split(","))]
    for value in wanted:
        require_known(value, known, f"a value of {column!r} in these samples")
    return (levels.notna() & (levels.isin(wanted) != (relation == "!="))).to_numpy()
