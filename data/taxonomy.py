"""Readable names for taxon ids."""

import re
from collections import Counter
from collections.abc import Iterable

import pandas as pd

from biomezoo.data.errors import InputError, listing, require_known
from biomezoo.data.files import PathLike
from biomezoo.data.formats.layouts import SEQUENCE, is_taxonomic
from biomezoo.data.tables import TableLike, as_metadata, source_of

_RANKS = ("kingdom", "phylum", "class", "order", "family", "genus", "species")
_DECORATION = re.compile(r"^(?:[a-z]|D_\d+)__|\([\d.]+\)$")  # "g__" before, mothur's "(98)" after
_UNASSIGNED = re.compile(
    r"|_*|unassigned|unknown|unidentified.*|uncultured.*|.*unclassified.*|.*metagenome",
    re.IGNORECASE,
)
_PREFIXES = {f"{rank[0]}__": place for place, rank in enumerate(_RANKS)}
_IS_LINEAGE = r";|\|[a-z]__"


def read_taxonomy(path: PathLike) -> pd.DataFrame:
    """Read a taxonomy: one column per rank, or one of lineages separated by semicolons."""
    return as_taxonomy(path)


def as_taxonomy(table: TableLike) -> pd.DataFrame:
    """Taxa by ranks, broadest first, with NaN where no name is assigned."""
    given = as_metadata(table, "taxonomy")
    is_empty_rank = given.isna().all() & given.columns.map(is_taxonomic).astype(bool)
    is_text = given.columns.isin(given.select_dtypes(exclude="number").columns)
    ranks = given.loc[:, is_text | is_empty_rank].astype(object).fillna("").astype(str)
    lineages = [name for name in ranks.columns if ranks[name].str.contains(_IS_LINEAGE).any()]
    if lineages:
        ranks = pd.DataFrame(map(_ranks_in, ranks[lineages[0]]), ranks.index)
        ranks = ranks[sorted(ranks.columns)].fillna("").rename(columns=_rank_name)
    ranks = ranks.map(_assigned_name)
    ranks.attrs = given.attrs
    return ranks


def lineage_names(
    taxa: pd.Index, taxonomy: pd.DataFrame, rank: str
) -> tuple[pd.Index, pd.DataFrame]:
    """The name at `rank` of each taxon, and the taxonomy of those names.

    Taxa with no name there are kept apart by their last one. Namesakes in different lineages get
    their parents' names added.
    """
    by_folded = {str(name).casefold(): name for name in taxonomy.columns}
    by_folded = {"domain": by_folded.get("kingdom"), "kingdom": by_folded.get("domain")} | by_folded
    if by_folded.get(rank.casefold()) is None:
        require_known(rank, taxonomy.columns, f"a rank of {source_of(taxonomy)}")
    _require_overlap(taxa, taxonomy)
    upper = taxonomy.loc[:, : by_folded[rank.casefold()]].reindex(taxa)
    lineages = list(upper.astype(object).fillna("").itertuples(index=False, name=None))
    names = {}
    for lineage in dict.fromkeys(lineages):
        known = list(filter(None, lineage))
        names[lineage] = (
            _most_specific(known) if lineage[-1] else " ".join(["unclassified", *known[-1:]])
        )
    for parents in (slice(-2, -1), slice(-1)):
        uses = Counter(names.values())
        names |= {
            x: f"{name} ({', '.join(y or '?' for y in x[parents])})"
            for x, name in names.items()
            if uses[name] > 1
        }
    groups = pd.Index([names[lineage] for lineage in lineages])
    ranks = upper.set_axis(groups)[~groups.duplicated()]
    ranks.attrs = taxonomy.attrs
    return groups, ranks


def taxon_labels(taxa: Iterable[str], taxonomy: pd.DataFrame) -> dict[str, str]:
    """Each taxon's most specific name, with its id added where two would read the same."""
    taxa = list(taxa)
    _require_overlap(taxa, taxonomy)
    known = taxonomy[taxonomy.index.isin(taxa)]
    lineages = {taxon: list(row.dropna()) for taxon, row in known.iterrows()}
    names = {taxon: _most_specific(lineages.get(taxon) or [taxon]) for taxon in taxa}
    uses = Counter(names.values())
    return {
        taxon: name if uses[name] == 1 or name == taxon else f"{name} ({taxon})"
        for taxon, name in names.items()
    }


def labelled_keys(column: str, ids: Iterable[str], labels: dict[str, str]) -> dict[str, list[str]]:
    """A column of ids, with their readable names beside it if there are any."""
    ids = list(ids)
    return {column: ids} | (
        {label_column(column): [labels.get(x, x) for x in ids]} if labels else {}
    )


def label_column(column: str) -> str:
    return "label" + (column[-2:] if column.endswith(("_a", "_b")) else "")


def _require_overlap(taxa: Iterable[str], taxonomy: pd.DataFrame) -> None:
    if not taxonomy.index.isin(taxa).any():
        raise InputError(
            f"{source_of(taxonomy)}: names none of the taxa. Its first column has ids like "
            f"{listing(taxonomy.index, most=2)}, and the counts have {listing(taxa, most=2)}."
        )


def _ranks_in(lineage: str) -> dict[int, str]:
    """A name's prefix gives its rank, since some lineages skip one. Otherwise its place does."""
    ranks: dict[int, str] = {}
    for name in map(str.strip, re.split(r";|\|(?=[a-z]__)", lineage.rstrip("; "))):
        following = max(ranks, default=-1) + 1
        ranks[max(_PREFIXES.get(name[:3], following), following)] = name
    return ranks


def _rank_name(place: int) -> str:
    return _RANKS[place] if place < len(_RANKS) else f"rank_{place + 1}"


def _assigned_name(cell: str) -> str | None:
    name = _DECORATION.sub("", cell.strip())
    return None if _UNASSIGNED.fullmatch(name) or SEQUENCE.fullmatch(name) else name


def _most_specific(lineage: list[str]) -> str:
    is_epithet = len(lineage) > 1 and lineage[-1].isalpha() and lineage[-1].islower()
    return " ".join(lineage[-2:]) if is_epithet else lineage[-1]
