"""Dates, as the number of days that a formula can use."""

import pandas as pd

from biomezoo.data.errors import InputError

_YEAR_FIRST = r"\d{4}([-/.])\d\d?\1\d\d?([ T]\d\d?:\d\d.*)?"
_YEAR_LAST = r"\d\d?([-/.])\d\d?\1\d\d(\d\d)?( \d\d?:\d\d.*)?"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_IN_WORDS = rf"(\d\d?[ -]{_MONTH}[ -]|{_MONTH} \d\d?,? )\d\d(\d\d)?"
_EPOCH = pd.Timestamp(0, tz="UTC")


def days_of(values: pd.Series, where: str) -> pd.Series | None:
    """Days since 1970 for a column of dates, and None for any other."""
    if pd.api.types.is_numeric_dtype(values):
        return None
    text = values.astype(str).astype(object)
    is_year_last = text.str.fullmatch(_YEAR_LAST)
    is_date = is_year_last | text.str.fullmatch(_YEAR_FIRST) | text.str.fullmatch(_IN_WORDS, False)
    if text[is_date].nunique() <= text[~is_date].nunique():
        return None
    clear = text.where(is_date & ~is_year_last)
    dates = pd.to_datetime(clear, format="mixed", errors="coerce", utc=True)
    if is_year_last.any():
        rest = _by_day_or_month(text[is_year_last], where)
        dates = dates.astype("datetime64[us, UTC]").fillna(rest)
    if dates.isna().any():
        sample = dates.isna().idxmax()
        raise InputError(
            f"{where}: holds dates, but sample {sample!r} has {text[sample]!r}. Write it as "
            f"year-month-day, or write C({values.name}) to treat the column as a factor."
        )
    return (dates - _EPOCH) / pd.Timedelta(days=1)


def _by_day_or_month(text: pd.Series, where: str) -> pd.Series:
    """A column has one order, which a day past the 12th shows."""
    parts = text.str.extract(r"(\d+)\D(\d+)").astype(int)
    is_day_first, is_month_first = (parts > 12).any()
    if is_day_first == is_month_first and (differs := parts[0] != parts[1]).any():
        raise InputError(
            f"{where}: {text[differs].iloc[0]!r} could have the day or the month first. Write the "
            f"dates as year-month-day, or write C({text.name}) to treat the column as a factor."
        )
    return pd.to_datetime(text, format="mixed", dayfirst=is_day_first, errors="coerce", utc=True)
