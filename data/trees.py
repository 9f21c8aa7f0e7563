"""Distances between the tips of a Newick tree."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from biomezoo.data.errors import InputError, listing
from biomezoo.data.files import PathLike, read_text
from biomezoo.data.formats import FORMATS, read_contents


def tip_distances(tree: PathLike, taxa: Sequence[str] | None = None) -> pd.DataFrame:
    """Path lengths between `taxa`, or between all tips. `tree` is a file or Newick text."""
    is_text = isinstance(tree, str) and tree.lstrip().startswith("(")
    source = "tree" if is_text else str(tree)
    root, tips, names = _parsed(str(tree) if is_text else _newick_in(tree), source)
    wanted = names if taxa is None else pd.Index(taxa)
    # Newick writes a space as an underscore.
    spelt = [name if name in names else name.replace(" ", "_") for name in wanted]
    if len(absent := wanted[names.get_indexer(spelt) < 0]):
        raise InputError(
            f"{source}: has no tip for {listing(absent)}; its tips look like "
            f"{listing(names, most=2)}. Add them, or remove them from the counts."
        )

    depths = np.zeros((len(wanted), len(wanted)))  # Of each pair's last common ancestor.
    below: dict[int, tuple[float, list[int]]] = {}
    for row, position in enumerate(names.get_indexer(spelt)):
        node = tips[position]
        while node is not root:
            below.setdefault(id(node), (node.length, []))[1].append(row)
            node = node.ancestor
    for length, rows in below.values():
        depths[np.ix_(rows, rows)] += length
    heights = np.diag(depths)
    distances = heights[:, None] + heights - 2 * depths
    return pd.DataFrame(distances, wanted, wanted)


def _newick_in(path: PathLike) -> str:
    if Path(path).suffix.lower() not in FORMATS:
        return read_text(path)
    if (text := read_contents(path).tree) is None:
        raise InputError(f"{path}: holds no tree.")
    return text


def tip_names(text: str, source: str) -> pd.Index:
    return _parsed(text, source)[2]


def _parsed(text: str, source: str) -> tuple[Any, list[Any], pd.Index]:
    import newick

    try:
        (root,) = newick.loads(text.replace("\r", "").replace("\n", ""), strip_comments=True)
        tips = root.get_leaves()
        names = pd.Index([(tip.unquoted_name or "").strip() for tip in tips])
    except (ValueError, IndexError, AssertionError, RecursionError) as error:
        raise InputError(f"{source}: is not one tree in Newick format ({error}).") from error
    if names.has_duplicates:
        raise InputError(f"{source}: duplicate tips: {listing(names[names.duplicated()])}.")
    return root, tips, names
