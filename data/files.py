"""Reading text, and writing files whole or not at all."""

import os
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
from bs4.dammit import UnicodeDammit

from biomezoo.data.errors import InputError
from biomezoo.data.limits import MOST_TEXT_BYTES, check_bytes

type PathLike = str | os.PathLike[str]

_SPREADSHEET_FORMULA = r"^('*[=+\-@\t\r])"  # With any quotes, so that distinct names stay distinct.


@contextmanager
def reading(path: PathLike) -> Iterator[None]:
    """Turn the operating system's refusal to read `path` into an `InputError`."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror or error}).") from error


def read_text(path: PathLike, source: PathLike | None = None) -> str:
    """`source` is the name for messages, if `path` is an unpacked copy."""
    source = source or path
    with reading(source), open(path, "rb") as file:
        content = file.read(MOST_TEXT_BYTES + 1)
    check_bytes(len(content), MOST_TEXT_BYTES, source)
    decoded = UnicodeDammit(content, user_encodings=["utf-8", "cp1252"])
    text = decoded.unicode_markup or ""
    if "\0" in text or (text and decoded.contains_replacement_characters):
        raise InputError(
            f"{source}: is not a text file. Save it as CSV or TSV in UTF-8, or give it the "
            "ending of its format, such as .xlsx or .biom."
        )
    return unicodedata.normalize("NFC", text)  # So that an accent has one spelling.


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` once the block succeeds."""
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = target.with_name(f".{target.name}.{os.getpid()}.partial")
    try:
        yield scratch
        with scratch.open("r+b") as written:
            os.fsync(written.fileno())
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(text: str, path: PathLike) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_table(table: pd.DataFrame, path: PathLike) -> None:
    """Write a result table as CSV, with `'` before names that a spreadsheet would evaluate."""
    names = table.select_dtypes(exclude=["number", "bool"]).astype("string").astype("category")
    guarded = {
        column: x.cat.rename_categories(_as_text(x.cat.categories)) for column, x in names.items()
    }
    with replacing(path) as scratch:
        table.assign(**guarded).to_csv(scratch, index=False, header=list(_as_text(table.columns)))


def _as_text(names: pd.Index) -> pd.Index:
    return names.astype(str).str.replace(_SPREADSHEET_FORMULA, r"'\1", regex=True)
