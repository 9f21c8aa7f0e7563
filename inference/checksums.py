"""Checksums of what a saved fit holds, which survive being copied by other netCDF programs."""

import json
import zlib
from typing import Any

import numpy as np
import xarray as xr

_ATTRIBUTE = "biomezoo_checksums"
_DESCRIBED_BY = "model", "biomezoo"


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
    parts: dict[str, Any] = {name: str(tree.attrs.get(name)) for name in _DESCRIBED_BY}
    for group in tree.subtree:
        parts |= {f"{group.name}/{name}": x.to_numpy() for name, x in group.variables.items()}
    return {name: _checksum(np.asarray(values)) for name, values in parts.items()}


def _checksum(values: np.ndarray) -> int:
    if values.dtype.kind in "OUST" or not values.size:  # Their types change on the way to disk.
        return zlib.crc32(json.dumps([values.shape, values.astype(str).tolist()]).encode())
    return zlib.crc32(
        np.ascontiguousarray(values).view(np.uint8), zlib.crc32(b"%a" % [values.shape])
    )
