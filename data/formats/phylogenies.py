"""Trees as arrays, so that nothing recurses however deep they are."""

import io
import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from biomezoo.data.errors import InputError, listing

_SPACE_IN_NAME = re.compile(r"('[^']*'|\[[^\]]*\])|(?<=[^\s(),:;]) (?=[^\s(),:;\[])")
"""Outside quotes and comments. Newick wants an underscore, and Biopython keeps the last word."""


@dataclass(frozen=True)
class Tree:
    """The tips are in an order that puts those below any branch side by side."""

    tips: pd.Index
    spans: Int[np.ndarray, "branch 2"]
    """The places of the first tip below each branch, and of the one after the last."""
    lengths: Float[np.ndarray, " branch"]


def tree_of(
    children: list[list[int]], root: int, lengths: list[float], names: list[str], source: str
) -> Tree:
    """From numbered nodes, each with the length of the branch above it."""
    spans, pending = np.zeros((len(children), 2), int), [(root, False)]
    tips: list[str] = []
    for _ in range(2 * len(children)):
        node, is_finished = pending.pop()
        spans[node, int(is_finished)] = len(tips)
        if not is_finished:
            pending += [(node, True), *((child, False) for child in reversed(children[node]))]
            tips += [] if children[node] else [names[node]]
    below_root = np.arange(len(children)) != root
    ids = pd.Index(tips)
    if ids.has_duplicates:
        raise InputError(f"{source}: duplicate tips: {listing(ids[ids.duplicated()])}.")
    return Tree(ids, spans[below_root], np.array(lengths, float)[below_root])


def read_newick(text: str, source: str) -> Tree:
    from Bio.Phylo import NewickIO

    line = _SPACE_IN_NAME.sub(lambda x: x[1] or "_", text.replace("\r", "").replace("\n", ""))
    try:
        (tree,) = NewickIO.parse(io.StringIO(line))
    except (NewickIO.NewickError, ValueError) as error:
        raise InputError(f"{source}: is not one tree in Newick format ({error}).") from error
    nodes, children = [tree.root], []
    for node in nodes:
        children.append(list(range(len(nodes), len(nodes) + len(node.clades))))
        nodes += node.clades
    names = [(node.name or "").strip() for node in nodes]
    return tree_of(children, 0, [node.branch_length or 0 for node in nodes], names, source)
