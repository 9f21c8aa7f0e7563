"""Reading text, and writing files whole or not at all."""

import os
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
from bs4.dammit import UnicodeDammit

from biomezoo.data.errors import InputError

type PathLike = str | os.PathLike[str]

_SPREADSHEET_FORMULA = r"^([=+\-@\t\r])"


@contextmanager
def reading(path: PathLike) -> Iterator[None]:
    """Turn the operating system's refusal to read `path` into an `InputError`."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror or error}).") from error


def read_text(path: PathLike) -> str:
    with reading(path):
        content = Path(path).read_bytes()
    decoded = UnicodeDammit(content, user_encodings=["utf-8", "cp1252"])
    text = decoded.unicode_markup or ""
    if "\0" in text or (text and decoded.contains_replacement_characters):
        raise InputError(f"{path}: is not a text file. Save it as CSV or TSV in UTF-8.")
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
    names = table.select_dtypes(exclude=["number", "bool"]).astype("category")
    guarded = {
        column: values.cat.rename_categories(
            values.cat.categories.astype(str).str.replace(_SPREADSHEET_FORMULA, r"'\1", regex=True)
        )
        for column, values in names.items()
    }
    with replacing(path) as scratch:
        table.assign(**guarded).to_csv(scratch, index=False)
