"""How large an input may be. Each limit is checked before the memory is taken."""

import math
from os import PathLike
from typing import BinaryIO

from biomezoo.data.errors import InputError

_MIB = 2**20
MOST_TEXT_BYTES = 256 * _MIB
"""Also for R files and Excel workbooks, which are parsed a value at a time."""
MOST_BINARY_BYTES = 1024 * _MIB
MOST_VALUES = 50_000_000
"""Of a dense table."""
MOST_NETWORK_VALUES = 100_000_000
"""Samples × edges, of networks made from counts. A fit of that many needs 6 to 16 GB."""
_BYTES_PER_STRING = 100


def check_bytes(size: int, most: int, source: str | PathLike[str]) -> None:
    if size > most:
        raise InputError(
            f"{source}: holds more than {most // _MIB:,} MiB once unpacked, which is the limit for "
            "this format. Filter it first; sparse BIOM or AnnData files hold the largest tables."
        )


def check_size(values: int, source: str | PathLike[str]) -> None:
    if values > MOST_VALUES:
        raise InputError(
            f"{source}: has more than {MOST_VALUES:,} cells, which is the limit for a dense table. "
            "Save it as sparse BIOM or AnnData, and shrink it with min_prevalence or aggregate."
        )


def hdf5_bytes(path: str | PathLike[str] | BinaryIO) -> int:
    """What a file's arrays would take in memory, however little they take on disk."""
    import h5py

    sizes = []

    def measure(_: str, item: object) -> None:
        if isinstance(item, h5py.Dataset):
            each = _BYTES_PER_STRING if item.dtype.hasobject else item.dtype.itemsize
            sizes.append(each * math.prod(item.shape or ()))

    with h5py.File(path) as file:
        file.visititems(measure)
    return sum(sizes)
