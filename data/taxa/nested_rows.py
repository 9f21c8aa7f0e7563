"""Tables that list a clade beside its members, as MetaPhlAn, Kraken and HUMAnN write them."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from biomezoo.data.formats.names import rank_of_prefix
from biomezoo.data.taxa.sparse_counts import SparseCounts

_SEPARATOR = re.compile(r"\s*[;|]\s*")
_STRATUM = re.compile(r"[^|]+\|(g__[^|]*|s__[^|]*|unclassified)")
_MOST_DECIMALS = 8
_SIX_DIGITS = 1e-5


def without_sums(counts: SparseCounts) -> tuple[SparseCounts, str] | None:
    """Count each read once, if some columns are the sums of others; and say what was done.

    A clade keeps only what its members do not account for, and is dropped if that is nothing.
    """
    parents = _parents(counts.columns)
    children = np.flatnonzero(parents >= 0)
    if not len(children):
        return None
    clades, places = np.unique(parents[children], return_inverse=True)
    shape = len(parents), len(clades)
    membership = sparse.csr_array((np.ones(len(children)), (children, places)), shape)
    own = counts.values[:, clades].toarray()
    rest = own - (counts.values @ membership).toarray()
    rounding = _last_digit(counts.values.data)
    slack = rounding * (np.bincount(places) + 1) / 2 + _SIX_DIGITS * own * (rounding < 1)
    rest[np.abs(rest) <= slack * (rounding < 1)] = 0
    is_sum = (rest == 0).all(axis=0)[own.any(axis=0)]
    source, names = counts.attrs["source"], counts.columns[children]

    # HUMAnN computes a pathway's abundance anew for the community, so it is not its strata's sum.
    if not is_sum.all() and all(_STRATUM.fullmatch(x) and not rank_of_prefix(x) for x in names):
        return counts.only(counts.columns[parents < 0]), (
            f"The {len(children):,} rows of {source} for single species do not add up to the "
            "community's rows, and are left out."
        )
    # QIIME's "Bacteria;Firmicutes" holds only the reads that have no class, and may be any size.
    is_cumulative = is_sum.any() or len(is_sum) > 1 or all("|" in name for name in names)
    if not (2 * is_sum.sum() > len(is_sum) or (is_cumulative and (rest >= 0).all())):
        return None
    rest = np.maximum(rest, 0)
    others = np.setdiff1d(np.arange(len(parents)), clades)
    has_rest = rest.any(axis=0)
    kept = np.r_[others, clades[has_rest]]
    values = sparse.hstack([counts.values[:, others], sparse.csr_array(rest[:, has_rest])], "csr")
    values, columns = values[:, kept.argsort()], counts.columns[np.sort(kept)]
    return replace(counts, values=values, columns=columns), (
        f"{len(clades):,} of the {len(parents):,} taxa in {source} include others, and are left "
        "out so that nothing is counted twice."
        + f" {has_rest.sum():,} of them stay, for what was assigned no further."
        * bool(has_rest.any())
    )


def _parents(names: pd.Index) -> np.ndarray:
    """The place of each lineage's nearest ancestor among them, or -1."""
    if not names.str.contains("[;|]").any():
        return np.full(len(names), -1)
    paths = [tuple(_SEPARATOR.split(name.rstrip("; "))) for name in names]
    places = {path: place for place, path in enumerate(paths)}
    ancestors = ([path[:n] for n in range(1, len(path)) if path[:n] in places] for path in paths)
    return np.array([places[listed[-1]] if listed else -1 for listed in ancestors])


def _last_digit(values: np.ndarray) -> float:
    """The step to which most values were rounded. MetaPhlAn 4 leaves some unrounded."""
    if (values == np.round(values)).all():
        return 1
    fractions = values[values != np.round(values)]
    for decimals in range(1, _MOST_DECIMALS):
        if np.mean(np.abs(fractions - np.round(fractions, decimals)) < 1e-12) > 0.8:
            return 10.0**-decimals
    return 10.0**-_MOST_DECIMALS
