"""What a file may hold."""

from dataclasses import dataclass

import pandas as pd

from biomezoo.data.formats.phylogenies import Tree
from biomezoo.data.formats.sheets import Sheet
from biomezoo.data.taxa.sparse_counts import SparseCounts

PART_MARK = "::"
"""As in book.xlsx::Counts, or study.RData::ps."""


@dataclass(frozen=True)
class Contents:
    source: str
    format: str = ""
    sheet: Sheet | None = None
    """A plain table, which could be anything."""
    table: SparseCounts | pd.DataFrame | None = None
    """Abundances as they are stored, not yet checked."""
    reads: SparseCounts | None = None
    """The raw counts, if the table may have been normalised."""
    taxa_are_rows: bool | None = None
    """None if the format does not say."""
    metadata: pd.DataFrame | None = None
    taxonomy: pd.DataFrame | None = None
    tree: Tree | None = None
    notes: tuple[str, ...] = ()
    """What was set aside or assumed in reading it."""
