"""Compressed files, by their names' endings and by their first bytes."""

import bz2
import gzip
import lzma
from collections.abc import Callable
from typing import IO

type Opener = Callable[..., IO[bytes]]

_PACKERS = (".gz", b"\x1f\x8b", gzip), (".bz2", b"BZ", bz2), (".xz", b"\xfd7", lzma)
BY_ENDING: dict[str, Opener] = {ending: module.open for ending, _, module in _PACKERS}
BY_FIRST_BYTES: dict[bytes, Opener] = {first: module.open for _, first, module in _PACKERS}
