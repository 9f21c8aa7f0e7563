"""What several fits can be scored on alike: the same observations, in the same units and folds."""

from collections.abc import Mapping, Sequence
from typing import Never

import numpy as np
import pandas as pd
from jaxtyping import Int

from biomezoo.data.errors import InputError, listing
from biomezoo.inference.validation import HeldOut, Validation

type _Observations = Validation[object, Never]
"""A validation of whatever model, of which only the data are asked."""


def require_same_observations(candidates: Mapping[str, Sequence[_Observations]]) -> None:
    """The order of samples and of columns does not matter."""
    tables = {name: pd.concat([x.observed for x in parts]) for name, parts in candidates.items()}
    (first, ours), *others = tables.items()
    for name, table in tables.items():
        if table.index.has_duplicates:
            raise InputError(f"The fits that make up {name!r} share samples. They must not.")
    for name, theirs in others:
        fault = f"{first!r} and {name!r} are fits of different data, and cannot be compared:"
        for what, a, b in zip(("samples", "columns"), ours.axes, theirs.axes, strict=True):
            if len(odd := a.symmetric_difference(b)):
                raise InputError(f"{fault} only one has the {what} {listing(odd)}.")
        aligned = theirs.loc[ours.index, ours.columns]
        differs = ~np.isclose(ours, aligned, rtol=1e-12, atol=0, equal_nan=True).all(axis=1)
        if differs.any():
            raise InputError(f"{fault} they differ in the samples {listing(ours.index[differs])}.")
    if len(kinds := {x.kind for parts in candidates.values() for x in parts}) > 1:
        raise InputError(f"These fits predict different things ({listing(sorted(kinds))}).")


def common_units(validations: Sequence[_Observations]) -> tuple[list[str], list[pd.Index]]:
    """The smallest sets of sample ids that no fit's groups cross, each named by its first."""
    import networkx as nx  # Here, so that a fit is spared the import.

    linked = nx.Graph()
    for validation in validations:
        linked.add_nodes_from(validation.observed.index)
        if (groups := validation.groups) is not None:
            for ids in groups.groupby(groups, observed=True).groups.values():
                nx.add_path(linked, ids)
    units = sorted(map(sorted, nx.connected_components(linked)))
    if len(units) < 2:
        raise InputError("These fits' groups link all the samples, so none can be held out alone.")
    return [ids[0] for ids in units], list(map(pd.Index, units))


def deal_folds(
    units: list[pd.Index], validations: Sequence[_Observations], folds: int, seed: int
) -> Int[np.ndarray, " unit"]:
    """Each unit's fold. They are shuffled, sorted by stratum and dealt in turn."""
    firsts, keys = [ids[0] for ids in units], [np.random.default_rng(seed).permutation(len(units))]
    for validation in validations:
        if (strata := validation.strata) is not None:
            keys.append(strata.astype(str).reindex(firsts, fill_value="").to_numpy(str))
    return np.argsort(np.lexsort(keys)) % folds


def rows_in(validation: _Observations, units: list[pd.Index]) -> tuple[list[int], HeldOut]:
    """The units of which a fit has rows, and those rows' places in it."""
    places = list(map(validation.observed.index.get_indexer, units))
    own = [i for i, rows in enumerate(places) if rows.max() >= 0]
    return own, [places[i][places[i] >= 0] for i in own]
