"""Leaving out samples by their metadata, when the user asks."""

import operator
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from biomezoo.data.errors import InputError, listing, require_known
from biomezoo.data.options import SampleOptions
from biomezoo.data.tables.checked import refuse_values, source_of
from biomezoo.data.tables.columns import level_name

_ORDERS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt}
_OPERATOR = re.compile(r"\s*(!=|<=|>=|==|=|<|>)\s*")


def chosen_rows(
    metadata: pd.DataFrame, used: Sequence[str | None], options: SampleOptions
) -> tuple[np.ndarray, list[str]]:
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
        notes.append(
            f"{said} ({where}): {listing(dropped)}."
            if where
            else "No value that is used is missing."
        )
    return is_kept, notes


def _tests(
    subset: str | Sequence[str] | Mapping[str, Any], columns: pd.Index
) -> list[tuple[str, str, list[str]]]:
    if isinstance(subset, Mapping):
        return [
            (name, "=", list(map(level_name, np.atleast_1d(x).tolist())))
            for name, x in subset.items()
        ]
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
        numbers, bound = (
            pd.to_numeric(fields, errors="coerce"),
            pd.to_numeric(values[0], errors="coerce"),
        )
        bad = (numbers.isna() & fields.notna()).to_numpy()[:, None]
        refuse_values(metadata[[column]], bad, "is not a number", f"Correct it, to use {relation}.")
        if np.isnan(bound):
            raise InputError(f"In subset, {relation} needs a number, not {values[0]!r}.")
        return _ORDERS[relation](numbers, bound).to_numpy()
    levels = fields.map(level_name, na_action="ignore")
    known = levels.dropna().unique()
    wanted = [y.strip() for x in values for y in ([x] if x in known else x.split(","))]
    for value in wanted:
        require_known(value, known, f"a value of {column!r} in these samples")
    return (levels.notna() & (levels.isin(wanted) != (relation == "!="))).to_numpy()
