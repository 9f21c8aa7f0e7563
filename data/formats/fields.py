"""Numbers and missing values, as people write them in a table's fields."""

import re

import numpy as np
import pandas as pd

INSDC_MISSING = (
    r"|(?:missing|not[ _](?:applicable|collected|provided)|restricted[ _]access)(?: ?:.*)?"
)
"""A reason may follow, as in "missing: control sample"."""
MISSING = INSDC_MISSING + r"|na|n/a|#n/a|nan|null"
EITHER_MARK = r"[+-]?[1-9]\d{0,2}[.,]\d{3}"
"""As in 1,200 or 2.400."""
_WITH_MARK = {
    ",": r"[+-]?(?:(?:\d+|[1-9]\d{0,2}(?:\.\d{3})+),\d+(?:[eE][+-]?\d+)?|[1-9]\d{0,2}(?:\.\d{3})+)",
    ".": r"[+-]?(?:(?:\d*|[1-9]\d{0,2}(?:,\d{3})+)\.\d+(?:[eE][+-]?\d+)?|[1-9]\d{0,2}(?:,\d{3})+)",
}
_NUMBER = re.compile(r"[+−-]?[.,]?\d[\d.,\s'’]*([eE][+-]?\d+)?")
_MISSING = re.compile(MISSING, re.IGNORECASE)


def is_missing(fields: np.ndarray, words: str = MISSING) -> np.ndarray:
    codes, distinct = pd.factorize(fields.ravel())
    pattern = re.compile(words, re.IGNORECASE)
    matches = np.array([bool(pattern.fullmatch(x)) for x in distinct], bool)
    return matches[codes].reshape(fields.shape)


def is_number(field: str) -> bool:
    return bool(_NUMBER.fullmatch(field))


def is_word(field: str) -> bool:
    return not (is_number(field) or _MISSING.fullmatch(field))


def plain_words(distinct: np.ndarray) -> pd.Series:
    """With a plain minus, and no spaces or apostrophes between the thousands."""
    words = pd.Series(distinct, dtype=object).str.replace("−", "-")
    return words.str.replace(r"(?<=\d)[\s'’](?=\d{3}(?!\d))", "", regex=True)


def marks_shown(words: pd.Series) -> set[str]:
    """The decimal marks of the numbers that can be read in only one way."""
    clear = words[~words.str.fullmatch(EITHER_MARK)]
    return {mark for mark, pattern in _WITH_MARK.items() if clear.str.fullmatch(pattern).any()}


def as_numbers(words: pd.Series, mark: str) -> np.ndarray:
    """`mark` settles the numbers that could have either. Words become NaN."""
    has_comma = words.str.fullmatch(_WITH_MARK[","])
    has_point = words.str.fullmatch(_WITH_MARK["."])
    has_comma &= ~has_point | (mark == ",")
    plain = words.mask(has_point, words.str.replace(",", ""))
    plain = plain.mask(has_comma, words.str.replace(".", "").str.replace(",", "."))
    return pd.to_numeric(plain, errors="coerce").to_numpy(float)
