"""What no command may write over, even with --overwrite."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from biomezoo.data.errors import InputError

_HEAD_BYTES = 512


def input_files(keywords: Mapping[str, object]) -> list[Path]:
    from biomezoo.data.formats import file_of

    return [file_of(value) for value in keywords.values() if isinstance(value, Path)]


def refuse_to_replace_inputs(inputs: Iterable[Path], outputs: Iterable[Path]) -> None:
    existing = list(filter(Path.exists, outputs))
    for given in filter(Path.exists, inputs):
        if any(map(given.samefile, existing)):
            raise InputError(f"{given}: is an input, and results would land on it. Change --out.")


def is_report(path: Path) -> bool:
    """Whether biomezoo wrote it. Every release's title starts so."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return b"<title>biomezoo: " in file.read(_HEAD_BYTES)
