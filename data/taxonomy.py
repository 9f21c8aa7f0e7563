"""Readable names for taxon ids."""

import re
from collections import Counter
from collections.abc import Iterable

import pandas as pd

from biomezoo.data.errors import InputError, listing
from biomezoo.data.files import PathLike
from biomezoo.data.tables import TableLike, as_metadata, source_of

_RANKS = ("kingdom", "phylum", "class", "order", "family", "genus", "species")
_DECORATION = re.compile(r"^(?:[a-z]|D_\d+)__|\([\d.]+\)$")  # "g__" before, mothur's "(98)" after
_UNASSIGNED = re.compile(
    r"|_*|unassigned|unknown|unidentified.*|uncultured.*|.*unclassified.*|.*metagenome",
    re.IGNORECASE,
)
_SEQUENCE = re.compile(r"[ACGTN]{30,}")


def read_taxonomy(path: PathLike) -> pd.DataFrame:
    """Read a taxonomy: one column per rank, or one of lineages separated by semicolons."""
    return as_taxonomy(path)


def as_taxonomy(table: TableLike) -> pd.DataFrame:
    """Taxa by ranks, broadest first, with NaN where no name is assigned."""
    given = as_metadata(table, "taxonomy")
    ranks = given.select_dtypes(exclude="number").astype(object).fillna("").astype(str)
    lineages = [name for name in ranks.columns if ranks[name].str.contains(";").any()]
    if lineages:
        ranks = ranks[lineages[0]].str.rstrip("; ").str.split(";", expand=True).fillna("")
        names = [*_RANKS, *(f"rank_{i + 1}" for i in range(len(_RANKS), ranks.shape[1]))]
        ranks.columns = pd.Index(names[: ranks.shape[1]])
    ranks = ranks.map(_assigned_name)
    ranks.attrs = given.attrs
    return ranks


def taxon_labels(taxa: Iterable[str], taxonomy: pd.DataFrame) -> dict[str, str]:
    """Each taxon's most specific name, with its id added where two would read the same."""
    taxa = list(taxa)
    known = taxonomy[taxonomy.index.isin(taxa)]
    if known.empty:
        raise InputError(
            f"{source_of(taxonomy)}: names none of the taxa. Its first column has ids like "
            f"{listing(taxonomy.index, most=2)}, and the counts have {listing(taxa, most=2)}."
        )
    lineages = {taxon: list(row.dropna()) for taxon, row in known.iterrows()}
    names = {taxon: _most_specific(lineages.get(taxon) or [taxon]) for taxon in taxa}
    uses = Counter(names.values())
    return {
        taxon: name if uses[name] == 1 or name == taxon else f"{name} ({taxon})"
        for taxon, name in names.items()
    }


def labelled_keys(column: str, ids: Iterable[str], labels: dict[str, str]) -> dict[str, list[str]]:
    """A column of node ids, with their readable names beside it if there are any."""
    ids = list(ids)
    return {column: ids} | (
        {column.replace("node", "label"): [labels[x] for x in ids]} if labels else {}
    )


def _assigned_name(cell: str) -> str | None:
    name = _DECORATION.sub("", cell.strip())
    return None if _UNASSIGNED.fullmatch(name) or _SEQUENCE.fullmatch(name) else name


def _most_specific(lineage: list[str]) -> str:
    is_epithet = len(lineage) > 1 and lineage[-1].isalpha() and lineage[-1].islower()
    return " ".join(lineage[-2:]) if is_epithet else lineage[-1]
