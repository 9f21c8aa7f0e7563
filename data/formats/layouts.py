"""Tables as QIIME 2, mothur, DADA2, the shotgun profilers and Metabolon lay them out."""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from biomezoo.data.errors import InputError, listing
from biomezoo.data.formats.fields import is_number
from biomezoo.data.formats.names import (
    RANKS,
    SEQUENCE,
    UNASSIGNED,
    are_lineages,
    heads_features,
    is_lineage,
    is_taxonomic,
    levels_of,
    rank_named,
    rank_of_prefix,
)
from biomezoo.data.formats.sheets import Sheet

_TAXON_NUMBER = re.compile(r"(ncbi[ _.]?)?tax(on|onomy)?[ _.]?ids?", re.IGNORECASE)
_RANK_COLUMN = re.compile(r"(tax(on|onomy)?[ _.]?)?(rank|lvl|level)", re.IGNORECASE)
_OF_A_TAXON = re.compile(r"confidence|consensus|(seq(uence)?[ _.]?)?length", re.IGNORECASE)
_NOT_JOINED = {
    "relative_abundance": "MetaPhlAn's table of one sample. Use merge_metaphlan_tables.py",
    "new_est_reads": "Bracken's table of one sample. Join all with combine_bracken_outputs.py",
    "estimated counts": "Emu's table of one sample. Join all with emu combine-outputs --counts",
    "tot_all": "a Kraken report, which counts each read at every rank. Make a table with "
    "kreport2mpa.py and combine_mpa.py",
}


class Layout(NamedTuple):
    name: str
    sheet: Sheet
    """Ids and counts alone."""
    taxa_are_rows: bool | None
    taxonomy: pd.DataFrame | None = None
    metadata: pd.DataFrame | None = None
    notes: tuple[str, ...] = ()


def layout_of(sheet: Sheet) -> Layout:
    for name in sheet.header[1:]:
        if name.lower() in _NOT_JOINED:
            raise InputError(f"{sheet.source}: is {_NOT_JOINED[name.lower()]}.")
    layouts = _mothur, _bracken, _humann, _lineage_columns, _feature_table, _sequence_columns
    found = (recognise(sheet) for recognise in layouts)
    return next(filter(None, found), Layout("", sheet, None))


def has_details(columns: pd.Index) -> bool:
    """Do these names show that some columns are not counts?"""
    if any(is_taxonomic(name) or _TAXON_NUMBER.fullmatch(name) for name in columns):
        return True
    return len(columns) > 2 and is_lineage(columns[0]) and not _could_be_taxon(columns[-1])


def _could_be_taxon(name: str) -> bool:
    return bool(is_lineage(name) or rank_of_prefix(name) or UNASSIGNED.fullmatch(name))


def samples_in_rows(sheet: Sheet) -> Sheet:
    """Turn Metabolon's sheet, with its details of the samples above and the compounds beside."""
    if any(sheet.header[:2]):
        return sheet
    grid = sheet.grid
    top, left = (grid[:, 0] != "").argmax(), (grid[0] != "").argmax()
    compounds = _place_of(r"biochemical([ _]name)?|chemical[ _]name", grid[top, : left + 1])
    if not top or compounds is None:
        return sheet
    samples = _place_of(r"(parent[ _])?sample[ _](name|id)", grid[:top, left]) or 0
    body = grid[[samples, *range(top + 1, len(grid))], left + 1 :].T
    return replace(sheet, header=["sample_id", *grid[top + 1 :, compounds]], fields=body)


def _place_of(pattern: str, fields: np.ndarray) -> int | None:
    return next((i for i, x in enumerate(fields) if re.fullmatch(pattern, x, re.IGNORECASE)), None)


def _mothur(sheet: Sheet) -> Layout | None:
    if [name.lower() for name in sheet.header[:2]] != ["label", "group"]:
        return None
    if len(labels := pd.unique(sheet.fields[:, 0])) > 1:
        raise InputError(
            f"{sheet.source}: holds OTUs at several distances ({listing(labels)}). Keep one, with "
            "make.shared(label=...)."
        )
    sizes = [i for i, x in enumerate(sheet.header[:3]) if re.fullmatch("num[a-z]+", x.lower())]
    return Layout("mothur", sheet.without([0, *sizes]), False)


def _bracken(sheet: Sheet) -> Layout | None:
    if [name.lower() for name in sheet.header[:3]] != ["name", "taxonomy_id", "taxonomy_lvl"]:
        return None
    for ending in ("_num", "_frac"):
        if places := [i for i, name in enumerate(sheet.header) if name.lower().endswith(ending)]:
            counts = sheet.columns([0, *places])
            header = ["name", *(name[: -len(ending)] for name in counts.header[1:])]
            return Layout("Bracken", replace(counts, header=header), True)
    return None


def _humann(sheet: Sheet) -> Layout | None:
    """It adds the unit to each sample's name, as in s1_Abundance-RPKs."""
    samples = [re.fullmatch(r"(.+)_Abundance(-\w+)*", name) for name in sheet.header[1:]]
    if not (heads_features(sheet.header[0]) and all(samples)):
        return None
    return Layout("HUMAnN", replace(sheet, header=["", *(x[1] for x in samples if x)]), True)


def _lineage_columns(sheet: Sheet) -> Layout | None:
    """QIIME 2's bar plots export a column for each lineage, and then the metadata."""
    is_export = sheet.header[0] == "index"
    columns = list(enumerate(sheet.header))[1:]
    taxa = [i for i, x in columns if is_lineage(x) or (is_export and rank_of_prefix(x))]
    if len(taxa) < 2 or not (is_export or are_lineages(sheet.header[taxa[0] : taxa[-1] + 1])):
        return None
    broadest = {levels_of(sheet.header[i])[0] for i in taxa}
    outside = [(i, name) for i, name in columns if not taxa[0] <= i <= taxa[-1]]
    details = [i for i, name in outside if not (name in broadest or _could_be_taxon(name))]
    counts, metadata, notes = _split(sheet, details, "the samples")
    return Layout("a table of lineages", counts, False, metadata=metadata, notes=notes)


def _feature_table(sheet: Sheet) -> Layout | None:
    """Taxa in rows, with any columns that describe them."""
    columns = dict(enumerate(sheet.fields.T))
    text = [i for i, fields in columns.items() if i and _is_text(fields)]
    ranks = [i for i in text if is_taxonomic(sheet.header[i])]
    numbers = [i for i in columns if i and _TAXON_NUMBER.fullmatch(sheet.header[i])]
    # One column such as "species" could just as well describe the samples' hosts.
    if not (
        heads_features(sheet.header[0])
        or len(ranks) > 1
        or numbers
        or any(_RANK_COLUMN.fullmatch(sheet.header[i]) for i in text)
        or any(";" in x for i in ranks for x in columns[i])
        or any(are_lineages(columns[i]) or _are_sequences(columns[i]) for i in [0, *text])
    ):
        return None
    scores = [i for i in columns if i and _OF_A_TAXON.fullmatch(sheet.header[i])]
    # An empty column is a sample whose counts are missing, unless it is named for a rank.
    described = sorted({*ranks, *numbers, *scores, *(i for i in text if any(columns[i]))})
    filled: tuple[str, ...] = ()
    if rank_named(sheet.header[0]):
        samples = [i for i in columns if i and i not in described]
        sheet, filled = _with_blanks_as_zeros(sheet, samples)
    if is_taxonomic(sheet.header[0]) and (ranks or not all(columns[0])):
        sheet, described = _named_by_ranks(sheet, [0, *ranks]), [1, *(i + 1 for i in described)]
    counts, details, notes = _split(sheet, described, "the taxa")
    if details is None:
        return Layout("a feature table", counts, True, notes=filled)
    _refuse_stacked_ranks(counts, details)
    is_named = [is_taxonomic(name) or are_lineages(fields) for name, fields in details.items()]
    taxonomy = details.loc[:, is_named] if any(is_named) else None
    notes = filled if all(is_named) else filled + notes
    return Layout("a feature table", counts, True, taxonomy, notes=notes)


def _sequence_columns(sheet: Sheet) -> Layout | None:
    return Layout("a sequence table", sheet, False) if _are_sequences(sheet.header[1:]) else None


def _is_text(fields: np.ndarray) -> bool:
    """A sample's column with a stray word is not, and is refused later."""
    return not any(map(is_number, fields))


def _are_sequences(names: np.ndarray | list[str]) -> bool:
    return len(names) > 0 and all(map(SEQUENCE.fullmatch, names))


def _split(
    sheet: Sheet, details: list[int], subject: str
) -> tuple[Sheet, pd.DataFrame | None, tuple[str, ...]]:
    if not details:
        return sheet, None, ()
    names = [sheet.header[i] for i in details]
    table = pd.DataFrame(sheet.fields[:, details], sheet.fields[:, 0], names)
    note = f"Columns of {sheet.source} that describe {subject}: {listing(names)}."
    return sheet.without(details), table, (note,)


def _named_by_ranks(sheet: Sheet, ranks: list[int]) -> Sheet:
    """Add ids to a table that has only ranks: its first column if that will do, or the lineages."""
    ids = [name or "unassigned" for name in sheet.fields[:, 0]]
    if len(set(ids)) < len(ids):
        ranks = sorted(ranks, key=lambda i: RANKS.index(rank_named(sheet.header[i]) or RANKS[0]))
        ids = [";".join(names).rstrip(";") or "unassigned" for names in sheet.fields[:, ranks]]
    fields = np.column_stack([np.array(ids, object), sheet.fields])
    return replace(sheet, header=["", *sheet.header], fields=fields)


def _with_blanks_as_zeros(sheet: Sheet, samples: list[int]) -> tuple[Sheet, tuple[str, ...]]:
    """Emu heads its ids with a rank, and leaves an unseen taxon's field empty."""
    is_blank = (sheet.fields == "") & np.isin(range(len(sheet.header)), samples)
    if not is_blank.any():
        return sheet, ()
    note = f"{is_blank.sum():,} empty cells of {sheet.source} are read as zeros, as Emu means them."
    return replace(sheet, fields=np.where(is_blank, "0", sheet.fields)), (note,)


def _refuse_stacked_ranks(counts: Sheet, details: pd.DataFrame) -> None:
    """With a column of ranks and no lineages as ids, a clade's children cannot be found."""
    for name, ranks in details.items():
        if _RANK_COLUMN.fullmatch(name) and ranks.nunique() > 1 and not are_lineages(details.index):
            reads = pd.DataFrame(counts.numbers(counts.fields[:, 1:]))
            totals = reads.groupby(ranks.to_numpy()).sum()
            broadest = totals.loc[ranks.iloc[reads.sum(axis=1).argmax()]]
            if (broadest >= 0.999 * totals).all(axis=None) and (totals.sum() > 2 * broadest).any():
                raise InputError(
                    f"{counts.source}: has rows at several ranks ({listing(totals.index)}), and "
                    f"seems to count each read at all of them. Keep the rows of one {name!r}."
                )
