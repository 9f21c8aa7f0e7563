"""Tables of counts as QIIME 2, mothur, Bracken, DADA2 and MetaPhlAn lay them out."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from biomezoo.data.errors import InputError, listing
from biomezoo.data.formats.delimited import Sheet

SEQUENCE = re.compile(r"[ACGTN]{30,}")
_FEATURE_ID = re.compile(r"#?(otu|feature)[ _-]?id", re.IGNORECASE)
_TAXONOMIC = re.compile(
    r"tax(onomy|on)|(consensus ?)?lineage|domain|kingdom|phylum|class|order|family|genus|species",
    re.IGNORECASE,
)


class Layout(NamedTuple):
    name: str
    sheet: Sheet
    """Ids and counts alone."""
    taxa_are_rows: bool | None
    taxonomy: pd.DataFrame | None = None


def is_taxonomic(column: object) -> bool:
    return bool(_TAXONOMIC.fullmatch(str(column)))


def layout_of(sheet: Sheet) -> Layout:
    found = (recognise(sheet) for recognise in _LAYOUTS)
    return next(filter(None, found), Layout("", sheet, None))


def _metaphlan(sheet: Sheet) -> None:
    if sheet.header[0].lstrip("#") == "clade_name" or {"k__Bacteria", "k__Archaea"} & {
        name.split("|")[0] for name in sheet.cells[:, 0] if "|" in name
    } & set(sheet.cells[:, 0]):
        raise InputError(
            f"{sheet.source}: is MetaPhlAn's table, which holds percentages at every rank at once. "
            "These are not counts, and the models need the number of reads of each taxon."
        )


def _mothur(sheet: Sheet) -> Layout | None:
    if [name.lower() for name in sheet.header[:2]] != ["label", "group"]:
        return None
    if len(labels := pd.unique(sheet.cells[:, 0])) > 1:
        raise InputError(
            f"{sheet.source}: holds OTUs at several distances ({listing(labels)}). Keep one, with "
            "make.shared(label=...)."
        )
    sizes = [
        i for i, name in enumerate(sheet.header[:3]) if re.fullmatch("num[a-z]+", name.lower())
    ]
    return Layout(
        "mothur", _columns(sheet, [i for i in range(1, len(sheet.header)) if i not in sizes]), False
    )


def _bracken(sheet: Sheet) -> Layout | None:
    if [name.lower() for name in sheet.header[:3]] != ["name", "taxonomy_id", "taxonomy_lvl"]:
        return None
    reads = [i for i, name in enumerate(sheet.header) if name.lower().endswith("_num")]
    if not reads:
        raise InputError(
            f"{sheet.source}: is Bracken's table of one sample. Join all of them with its "
            "combine_bracken_outputs.py."
        )
    counts = _columns(sheet, [0, *reads])
    return Layout(
        "Bracken",
        replace(counts, header=["name", *(x[: -len("_num")] for x in counts.header[1:])]),
        True,
    )


def _feature_table(sheet: Sheet) -> Layout | None:
    """Only rows of taxa can have a lineage, which unlike a sample's count is text."""
    described = [
        i
        for i, name in enumerate(sheet.header)
        if i
        and is_taxonomic(name)
        and not pd.Series(sheet.cells[:, i]).str.fullmatch(r"[\d.e+]+").any()
    ]
    # One column such as "species" could just as well describe the samples' hosts.
    is_lineage = len(described) > 1 or any(";" in x for x in sheet.cells[:, described].flat)
    if not (is_lineage or _FEATURE_ID.fullmatch(sheet.header[0])):
        return None
    names = [sheet.header[i] for i in described]
    taxonomy = pd.DataFrame(sheet.cells[:, described], sheet.cells[:, 0], names) if names else None
    counts = _columns(sheet, [i for i in range(len(sheet.header)) if i not in described])
    return Layout("a feature table", counts, True, taxonomy)


def _sequence_table(sheet: Sheet) -> Layout | None:
    for taxa_are_rows, names in ((True, sheet.cells[:, 0]), (False, sheet.header[1:])):
        if len(names) and all(map(SEQUENCE.fullmatch, names)):
            return Layout("a sequence table", sheet, taxa_are_rows)
    return None


def _columns(sheet: Sheet, places: list[int]) -> Sheet:
    return replace(sheet, header=[sheet.header[i] for i in places], cells=sheet.cells[:, places])


_LAYOUTS: tuple[Callable[[Sheet], Layout | None], ...] = (
    _metaphlan,
    _mothur,
    _bracken,
    _feature_table,
    _sequence_table,
)
