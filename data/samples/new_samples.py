"""Tables of new samples, with the columns of a fitted community."""

import pandas as pd

from biomezoo.data.errors import InputError, listing, require_known
from biomezoo.data.options import TableLike
from biomezoo.data.samples.community import Community
from biomezoo.data.tables.align import orient
from biomezoo.data.tables.checked import as_measurements, has_ids, source_of
from biomezoo.data.tables.measurements import transformed, with_undetected_filled
from biomezoo.data.taxa.counts import as_counts
from biomezoo.data.taxa.filtering import is_other


def new_counts(community: Community, counts: TableLike) -> pd.DataFrame:
    """Counts of new samples, for the fitted taxa. All others join the fit's merged taxon."""
    taxa = community.counts.columns
    table = _with_columns(as_counts(counts), taxa)
    if (other := next(filter(is_other, taxa), None)) is not None:
        rest = table.drop(columns=taxa.drop(other), errors="ignore")
        table = table.assign(**{other: rest.sum(axis=1)})
    if len(unknown := table.columns.difference(taxa)) and other is None:
        raise InputError(f"{source_of(table)}: the fit has no taxon {listing(unknown)}. Remove it.")
    if len(absent := taxa.difference(table.columns)):
        raise InputError(
            f"{source_of(table)}: lacks the taxon {listing(absent)}. Add it, as zeros if unseen."
        )
    return table[taxa]


def new_measurements(community: Community, gaussian: TableLike) -> pd.DataFrame:
    """Measurements of new samples, on the fitted scale. A feature that they lack is missing."""
    features = community.gaussian.columns
    table = _with_columns(as_measurements(gaussian, "gaussian", gaps=True), features)
    for name in table.columns.difference([*features, *community.unused_features]):
        require_known(name, features, f"a feature of the fit (in {source_of(table)})")
    values = transformed(table.reindex(columns=features), community.transform)
    return with_undetected_filled(values, community.gaussian)


def _with_columns(table: pd.DataFrame, names: pd.Index) -> pd.DataFrame:
    if not has_ids(table) and table.shape[1] == len(names):
        return table.set_axis(names, axis=1)
    return orient(table.T, names).T
