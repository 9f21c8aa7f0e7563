"""The two checksums of a saved fit.

One of the whole file follows HDF5's last byte. It is checked first, because HDF5 can loop for ever
on a damaged file. Other netCDF programs drop it when they copy or edit a fit, so there is also one
of each array.
"""

import json
import os
import zlib
from typing import BinaryIO

import numpy as np
import xarray as xr

_ATTRIBUTE = "biomezoo_checksums"
_DESCRIBED_BY = "model", "biomezoo"
_TRAILER = b"\nbiomezoo crc32 %08x\n"
_SUPERBLOCK_BYTES = 48  # Left out: HDF5 flags there that a program has the file open.
_BLOCK_BYTES = 2**20


def trailer(content: memoryview) -> bytes:
    return _TRAILER % zlib.crc32(content[_SUPERBLOCK_BYTES:])


def contradicts_its_trailer(file: BinaryIO) -> bool:
    length = max(file.seek(0, os.SEEK_END) - len(_TRAILER % 0), 0)
    file.seek(length)
    if not (stored := file.read()).startswith(_TRAILER.partition(b"%")[0]):
        return False
    file.seek(_SUPERBLOCK_BYTES)
    checksum = 0
    for start in range(_SUPERBLOCK_BYTES, length, _BLOCK_BYTES):
        checksum = zlib.crc32(file.read(min(_BLOCK_BYTES, length - start)), checksum)
    return stored != _TRAILER % checksum


def sealed(tree: xr.DataTree) -> xr.DataTree:
    tree = tree.copy()
    tree.attrs[_ATTRIBUTE] = json.dumps(_checksums(tree))
    return tree


def changed_parts(tree: xr.DataTree) -> list[str]:
    """Those that are missing or differ. Parts that a user has added do not count."""
    stored = json.loads(tree.attrs.get(_ATTRIBUTE, "{}"))  # Formats 1 and 2 have none.
    found = _checksums(tree) if stored else {}
    return [name for name in stored if found.get(name) != stored[name]]


def _checksums(tree: xr.DataTree) -> dict[str, int]:
    parts: dict[str, object] = {name: str(tree.attrs.get(name)) for name in _DESCRIBED_BY}
    for group in tree.subtree:
        parts |= {f"{group.name}/{name}": x.to_numpy() for name, x in group.variables.items()}
    return {name: _checksum(np.asarray(values)) for name, values in parts.items()}


def _checksum(values: np.ndarray) -> int:
    if values.dtype.kind in "OUST" or not values.size:  # Their types change on the way to disk.
        return zlib.crc32(json.dumps([values.shape, values.astype(str).tolist()]).encode())
    of_shape = zlib.crc32(b"%a" % [values.shape])
    return zlib.crc32(np.ascontiguousarray(values).view(np.uint8), of_shape)
