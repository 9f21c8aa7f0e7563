"""Lineages as a table of ranks: by the names' prefixes, and by position only where that is safe."""

import re
from collections.abc import Sequence
from itertools import takewhile

import pandas as pd

from biomezoo.data.formats.names import (
    MAIN_RANKS,
    PREFIX,
    RANKS,
    SEQUENCE,
    UNASSIGNED,
    levels_of,
    rank_of_prefix,
)

UNKNOWN_RANK = "level_"
_ROOT = re.compile(r"(r__)?(root|cellular[ _]organisms)", re.IGNORECASE)
_CONFIDENCE = re.compile(r"\([\d.]+\)$")  # mothur's and SINTAX's
_ENDINGS = {"ales": MAIN_RANKS.index("order"), "aceae": MAIN_RANKS.index("family")}
_MOST_MISPLACED = 0.05
"""Databases have a few names whose endings belie their ranks."""


def ranks_of_lineages(lineages: pd.Series, ranks: Sequence[str] | None = None) -> pd.DataFrame:
    """A column per rank, or "level_1" and so on if unknown. `ranks` names the levels in order."""
    codes, distinct = pd.factorize(lineages)
    split = list(map(levels_of, distinct))
    if ranks is not None:
        table = _by_position(_from_level_named(split, ranks), ranks)
    elif any(map(rank_of_prefix, (name for levels in split for name in levels))):
        table = _by_prefix(split)
    else:
        split = list(map(_below_root, split))
        table = _by_position(split, _ranks_by_position(split))
    return table.iloc[codes].set_axis(lineages.index)


def assigned_name(field: str) -> str | None:
    name = field.strip(" \"'")
    if prefix := PREFIX.match(name):
        name = name[prefix.end() :]
    name = _CONFIDENCE.sub("", name).strip(" \"'")
    return None if UNASSIGNED.fullmatch(name) or SEQUENCE.fullmatch(name) else name


def _from_level_named(split: list[list[str]], ranks: Sequence[str]) -> list[list[str]]:
    """A root is skipped unless the user has counted it."""
    is_counted = _ROOT.fullmatch(ranks[0]) or len(ranks) == max(map(len, split))
    return split if is_counted else list(map(_below_root, split))


def _below_root(levels: list[str]) -> list[str]:
    while levels and _ROOT.fullmatch(_CONFIDENCE.sub("", levels[0])):
        levels = levels[1:]
    return levels


def _by_position(split: list[list[str]], ranks: Sequence[str]) -> pd.DataFrame:
    rows = [dict(zip(ranks, map(assigned_name, levels), strict=False)) for levels in split]
    return pd.DataFrame(rows, columns=list(ranks))


def _by_prefix(split: list[list[str]]) -> pd.DataFrame:
    table = pd.DataFrame(map(_prefixed_ranks, split))
    if "domain" in table:
        # Most databases have one top rank, and call it either.
        kingdoms = table.get("kingdom", pd.Series(index=table.index, dtype=object))
        if not (table["domain"].notna() & kingdoms.notna()).any():
            table["kingdom"] = kingdoms.where(kingdoms.notna(), table.pop("domain"))
    unknown = [name for name in table if name not in RANKS and table[name].notna().any()]
    return table[[*(rank for rank in RANKS if rank in table), *unknown]]


def _prefixed_ranks(levels: list[str]) -> dict[str, str | None]:
    """Names with other prefixes, such as UNITE's sh__, and clades between ranks have none."""
    ranked = [(place, rank) for place, x in enumerate(levels) if (rank := rank_of_prefix(x))]
    if not ranked:
        levels = _below_root(levels)
        return dict(zip(_ranks_by_position([levels]), map(assigned_name, levels), strict=False))
    last, lowest = ranked[-1]
    lower = [rank for rank in MAIN_RANKS[1:] if RANKS.index(rank) > RANKS.index(lowest)]
    bare = takewhile(lambda name: not PREFIX.match(name), levels[last + 1 :])
    names = {rank: levels[place] for place, rank in reversed(ranked)}
    names.update(zip(lower, bare, strict=False))
    return {rank: assigned_name(name) for rank, name in names.items()}


def _ranks_by_position(split: list[list[str]]) -> list[str]:
    numbered = [f"{UNKNOWN_RANK}{place + 1}" for place in range(max(map(len, split)))]
    return list(MAIN_RANKS[: len(numbered)]) if _has_main_ranks(split) else numbered


def _has_main_ranks(split: list[list[str]]) -> bool:
    """At most seven levels, with orders and families where their endings say they belong."""
    named = [[assigned_name(name) or "" for name in levels] for levels in split]
    if any(any(names[len(MAIN_RANKS) :]) for names in named):
        return False
    misplaced = [
        places[0] != expected
        for names in named
        for ending, expected in _ENDINGS.items()
        if (places := [i for i, name in enumerate(names) if name.endswith(ending)])
    ]
    return sum(misplaced) <= _MOST_MISPLACED * len(misplaced)
