"""The one error that bad input raises, and helpers for wording it."""

import difflib
import unicodedata
from collections.abc import Iterable

_MOST_NAMES_SHOWN = 5


class InputError(ValueError):
    """Something the user supplied cannot be used. The message says where and what to do.

    Example:
        >>> try:
        ...     bz.read_counts("absent.csv")
        ... except bz.InputError as error:
        ...     print(error)
        absent.csv: cannot be read ...
    """


def listing(names: Iterable[object], most: int = _MOST_NAMES_SHOWN) -> str:
    """Quote the first few names, and count the rest."""
    quoted = [repr(str(name)) for name in names]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def printable(text: str, keep: str = "\n\t") -> str:
    """With control characters spelt out, so that a name cannot drive the terminal."""
    return "".join(x if x.isprintable() or x in keep else repr(x)[1:-1] for x in text)


def choices(unknown: object, known: Iterable[object]) -> str:
    """A sentence that offers the likeliest intended name, or else the valid ones."""
    by_folded = {str(name).casefold(): str(name) for name in known}
    close = difflib.get_close_matches(str(unknown).casefold(), by_folded, n=1)
    if close:
        return f"Did you mean {by_folded[close[0]]!r}?"
    return f"Choose from {listing(by_folded.values(), most=12)}."


def lookalikes(names: Iterable[str]) -> list[str]:
    """Two distinct names that differ only in case, width or a final stop, if there are any."""
    seen: dict[str, str] = {}
    for name in names:
        first = seen.setdefault(unicodedata.normalize("NFKC", name).casefold().strip(" ."), name)
        if first != name:
            return [first, name]
    return []


def require_known(name: object, known: Iterable[object], what: str) -> None:
    """Refuse a name that is not among `known`; `what` completes "'x' is not ..."."""
    known = list(known)
    if name not in known:
        raise InputError(f"{name!r} is not {what}. {choices(name, known)}")
