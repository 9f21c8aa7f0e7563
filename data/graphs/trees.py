"""Distances along a tree, between its tips or between groups of them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from biomezoo.data.errors import InputError, listing
from biomezoo.data.files import PathLike, read_text
from biomezoo.data.formats import FORMATS, file_of, read_contents
from biomezoo.data.formats.phylogenies import Tree, read_newick
from biomezoo.data.limits import check_size

_BRANCHES_AT_ONCE = 2000


def tip_distances(
    tree: PathLike, taxa: Sequence[str] | None = None, groups: pd.Series | None = None
) -> pd.DataFrame:
    """Path lengths between `taxa`, or between all tips. `tree` is a file or Newick text.

    `groups` gives the taxon that each tip was summed into. Two such taxa are as far apart as
    their tips are on average.
    """
    is_text = isinstance(tree, str) and tree.lstrip().startswith("(")
    source = "tree" if is_text else str(tree)
    parsed = read_newick(str(tree), source) if is_text else _tree_in(tree)
    wanted = parsed.tips if taxa is None else pd.Index(taxa)
    check_size(len(wanted) ** 2, source)
    if groups is None or (_places(wanted, parsed) >= 0).all():
        groups = pd.Series(wanted, wanted)
    groups = groups[groups.isin(wanted)]
    places = _places(groups.index, parsed)
    if len(absent := groups.index[places < 0]):
        raise InputError(
            f"{source}: has no tip for {listing(absent)}; its tips look like "
            f"{listing(parsed.tips, most=2)}. Add them, or remove them from the counts."
        )
    members = pd.Series(places).groupby(wanted.get_indexer(groups))
    return pd.DataFrame(_mean_distances(parsed, [np.sort(x) for _, x in members]), wanted, wanted)


def _mean_distances(
    tree: Tree, members: list[Int[np.ndarray, " _tip"]]
) -> Float[np.ndarray, "taxon taxon"]:
    """A branch lies between two tips if exactly one of them is below it."""
    below = np.searchsorted(np.sort(np.concatenate(members)), tree.spans)
    useful = np.flatnonzero(below[:, 0] < below[:, 1])
    heights, shared = np.zeros(len(members)), np.zeros((len(members),) * 2)
    for branches in np.array_split(useful, len(useful) // _BRANCHES_AT_ONCE + 1):
        spans, lengths = tree.spans[branches], tree.lengths[branches]
        shares = np.array([np.diff(np.searchsorted(x, spans))[:, 0] / len(x) for x in members])
        heights += shares @ lengths
        shared += (shares * lengths) @ shares.T
    distances = heights[:, None] + heights - 2 * shared
    np.fill_diagonal(distances, 0)
    return distances


def _places(names: pd.Index, tree: Tree) -> np.ndarray:
    """Newick writes a space as an underscore."""
    return tree.tips.get_indexer([x if x in tree.tips else x.replace(" ", "_") for x in names])


def _tree_in(path: PathLike) -> Tree:
    if file_of(path).suffix.lower() not in FORMATS:
        return read_newick(read_text(path), str(path))
    if (tree := read_contents(path).tree) is None:
        raise InputError(f"{path}: holds no tree.")
    return tree
