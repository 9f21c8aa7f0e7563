"""Counts that stay sparse until they are small enough for a model."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse

from biomezoo.data.limits import MOST_VALUES, check_size


@dataclass(frozen=True)
class SparseCounts:
    values: sparse.csr_array
    index: pd.Index
    columns: pd.Index
    attrs: dict[str, str]

    @classmethod
    def of(cls, table: pd.DataFrame) -> "SparseCounts":
        values = table.sparse.to_coo() if is_sparse(table) else table.to_numpy()
        return cls(sparse.csr_array(values), table.index, table.columns, table.attrs)

    @property
    def axes(self) -> pd.DataFrame:
        """A stand-in with the same ids and source, for joining. It takes no memory."""
        blank = np.broadcast_to(np.int8(0), self.values.shape)
        axes = pd.DataFrame(blank, self.index, self.columns, copy=False)
        axes.attrs = self.attrs
        return axes

    @property
    def depths(self) -> np.ndarray:
        return self.values.sum(axis=1)

    def turned(self) -> "SparseCounts":
        return SparseCounts(self.values.T.tocsr(), self.columns, self.index, self.attrs)

    def rows(self, is_kept: np.ndarray) -> "SparseCounts":
        return replace(self, values=self.values[np.flatnonzero(is_kept)], index=self.index[is_kept])

    def only(self, columns: pd.Index) -> "SparseCounts":
        places = self.columns.get_indexer(columns)
        return replace(self, values=self.values[:, places], columns=columns)

    def summed(self, names: pd.Index, columns: pd.Index) -> "SparseCounts":
        """Add each column to the one of `columns` that `names` gives it."""
        places = np.arange(len(names)), columns.get_indexer(names)
        adding = sparse.csr_array((np.ones(len(names), int), places), (len(names), len(columns)))
        return replace(self, values=self.values @ adding, columns=columns)

    def dense(self) -> pd.DataFrame:
        check_size(len(self.index) * len(self.columns), self.attrs.get("source", "counts"))
        table = pd.DataFrame(self.values.toarray(), self.index, self.columns, copy=False)
        table.attrs = self.attrs
        return table

    def frame(self) -> pd.DataFrame:
        """Dense if that is allowed, and otherwise with pandas' sparse columns."""
        if len(self.index) * len(self.columns) <= MOST_VALUES:
            return self.dense()
        table = pd.DataFrame.sparse.from_spmatrix(self.values, self.index, self.columns)
        table.attrs = self.attrs
        return table


def is_sparse(table: object) -> bool:
    """Is this a DataFrame that leaves out its zeros?"""
    if not isinstance(table, pd.DataFrame) or table.empty:
        return False
    return all(isinstance(x, pd.SparseDtype) and x.fill_value == 0 for x in set(table.dtypes))
