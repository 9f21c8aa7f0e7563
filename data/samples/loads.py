"""What the user knows of each sample's total load: a column that measures it, or a spike-in."""

import pandas as pd

from biomezoo.data.errors import InputError, listing, require_known
from biomezoo.data.tables.checked import source_of
from biomezoo.data.tables.columns import numeric_column, refuse_in_column
from biomezoo.data.taxa.filtering import is_other


def measured_load(
    counts: pd.DataFrame, metadata: pd.DataFrame | None, load: str | None, spike_in: str | None
) -> tuple[pd.Series | None, str | None]:
    """The checked column of loads and the checked spike-in, of which at most one is given."""
    if load is not None and spike_in is not None:
        raise InputError("load and spike_in both measure the total load. Give one of them.")
    loads = None if load is None else _loads(metadata, load)
    return loads, None if spike_in is None else _spike_in(counts, str(spike_in))


def _loads(metadata: pd.DataFrame | None, name: str) -> pd.Series:
    if metadata is None:
        raise InputError(f"load names the column {name!r}, so the fit needs metadata.")
    loads = numeric_column(metadata, name, "load")
    is_positive = loads.between(0, float("inf"), inclusive="neither")
    remedy = "Give loads as measured, such as cells per gram, and not their logs."
    refuse_in_column(metadata, name, ~is_positive, "is not a positive amount", remedy)
    return loads


def _spike_in(counts: pd.DataFrame, taxon: str) -> str:
    require_known(taxon, counts.columns, "a taxon, after any merging")
    if len(lacking := counts.index[(counts[taxon] == 0) & counts.any(axis=1)]):
        raise InputError(
            f"{source_of(counts)}: the spike-in {taxon!r} has no reads in sample "
            f"{listing(lacking)}, whose load is then unknown. Leave such samples out."
        )
    if not any(counts[x].any() for x in counts if x != taxon and not is_other(x)):
        raise InputError(f"{source_of(counts)}: no named taxon but the spike-in has any reads.")
    return taxon
