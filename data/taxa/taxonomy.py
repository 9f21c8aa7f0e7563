"""Readable names for taxon ids."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

import pandas as pd

from biomezoo.data.errors import InputError, listing, require_known
from biomezoo.data.files import PathLike
from biomezoo.data.formats.names import (
    RANKS,
    SEPARATOR,
    are_lineages,
    heads_ids,
    is_lineage,
    is_taxonomic,
    rank_named,
    rank_of_prefix,
)
from biomezoo.data.formats.sheets import Sheet
from biomezoo.data.options import Ranks, TableLike
from biomezoo.data.tables.checked import as_metadata, contents_of, source_of, with_source
from biomezoo.data.taxa.lineages import UNKNOWN_RANK, assigned_name, ranks_of_lineages

_STRANDS = {"+", "-", ""}
_NUMBERED_RANK = r"(?i)(rank|level|ta|tax|taxonomy|[lvx])?[ _.]?\d+"


def read_taxonomy(
    path: PathLike, *, ranks: Ranks = None, id_column: str | None = None
) -> pd.DataFrame:
    """Read a taxonomy, which has either a column per rank or one column of lineages.

    Args:
        path: A file with a row per taxon, or one that holds a taxonomy beside its counts.
        ranks: The rank of each level of the lineages in turn, or the columns to use.
        id_column: The column of taxon ids, if it is not found unaided.

    Returns:
        A row per taxon and a column per rank, broadest first, with NaN where no name is assigned.

    Example:
        >>> table = pd.DataFrame({"Feature ID": ["a"], "Taxon": ["p__Firmicutes; g__Blautia"]})
        >>> table.to_csv("taxonomy.csv", index=False)
        >>> bz.read_taxonomy("taxonomy.csv").loc["a"].to_dict()
        {'phylum': 'Firmicutes', 'genus': 'Blautia'}
    """
    return as_taxonomy(path, ranks, id_column=id_column)


def as_taxonomy(
    table: TableLike,
    ranks: Ranks = None,
    *,
    id_column: str | None = None,
    expected: pd.Index | None = None,
) -> pd.DataFrame:
    """Taxa by ranks, broadest first, with NaN where no name is assigned."""
    contents = contents_of(table, "taxonomy")
    if contents.sheet is not None:
        contents = replace(contents, sheet=with_header(contents.sheet))
    given = as_metadata(contents, "taxonomy", id_column=id_column, expected=expected)
    is_empty_rank = given.isna().all() & given.columns.map(is_taxonomic).astype(bool)
    is_text = given.columns.isin(given.select_dtypes(exclude="number").columns)
    text = given.loc[:, is_text | is_empty_rank].astype(object).fillna("").astype(str)
    if text.columns.empty and are_lineages(given.index):
        text = text.assign(lineage=given.index)
    names = _ranks_in(text, _rank_names(ranks))
    names.attrs = given.attrs
    return names


def taxonomy_of_ids(taxa: pd.Index, source: str, ranks: Ranks = None) -> pd.DataFrame | None:
    """The taxonomy that ids spell out, if they are lineages."""
    if not are_lineages(taxa):
        return None
    return with_source(ranks_of_lineages(pd.Series(taxa, taxa), _rank_names(ranks)), source)


def with_header(sheet: Sheet) -> Sheet:
    """Greengenes, mothur and SINTAX write none, so that the first row is a taxon like the rest."""
    first = sheet.header
    if heads_ids(first[0]) or not first[0] or any(map(is_taxonomic, first[1:])):
        return sheet
    if not any(
        (name and (name in fields or is_lineage(name) or rank_of_prefix(name)))
        or (assigned_name(name) is None and are_lineages(fields))
        for name, fields in zip(first[1:], sheet.fields.T[1:], strict=True)
    ):
        return sheet
    fields = sheet.grid
    if len(first) > 2 and set(fields[:, 2]) <= _STRANDS:
        # After SINTAX's strand come the names that passed its cut-off, if it was given one.
        fields = fields[:, [0, 3 if len(first) > 3 else 1]]
        fields[:, 0] = [name.partition(";size=")[0] for name in fields[:, 0]]
    ranks = (f"rank_{i}" for i in range(1, fields.shape[1]))
    return replace(sheet, header=["id", *ranks], fields=fields)


def _rank_names(ranks: Ranks) -> list[str] | None:
    if ranks is None:
        return None
    names = [name.strip() for name in (ranks.split(",") if isinstance(ranks, str) else ranks)]
    if not names or not all(names) or len(set(names)) < len(names):
        raise InputError(
            f"ranks takes distinct names, such as 'phylum,family,genus', not {ranks!r}."
        )
    return names


def _ranks_in(text: pd.DataFrame, ranks: list[str] | None) -> pd.DataFrame:
    """Columns named for ranks come first, then lineages, then any other columns of text."""
    spelt = {name.casefold(): name for name in text.columns}
    if ranks is not None and all(rank.casefold() in spelt for rank in ranks):
        return text[[spelt[rank.casefold()] for rank in ranks]].map(assigned_name)
    named = [name for name in text.columns if rank_named(name)]
    lineages = [name for name in text.columns if _holds_lineages(text[name])]
    if lineages and len(named) < 2:
        return ranks_of_lineages(text[max(lineages, key=is_taxonomic)], ranks)
    numbered = list(text.columns[text.columns.str.fullmatch(_NUMBERED_RANK)])
    levels = text[named or numbered or list(text.columns)]
    prefixed = {name: set(map(rank_of_prefix, x.unique())) - {None} for name, x in levels.items()}
    is_misnamed = any(
        _top_as_kingdom(rank) != _top_as_kingdom(rank_named(name))
        for name, found in prefixed.items()
        for rank in found
    )
    if is_misnamed or ranks is not None or (numbered and not named):
        joined = levels.replace(";", ",", regex=True).agg(";".join, axis=1)
        by_level = ranks_of_lineages(joined, ranks)
        if is_misnamed or ranks is not None or by_level.shape[1] == levels.shape[1] > 4:
            return by_level
    if named:
        levels = levels[sorted(named, key=lambda name: RANKS.index(str(rank_named(name))))]
    return levels.map(assigned_name)


def _holds_lineages(fields: pd.Series) -> bool:
    if is_taxonomic(fields.name):
        return any(SEPARATOR.search(x) for x in fields.unique())
    return are_lineages(fields)


def _top_as_kingdom(rank: str | None) -> str | None:
    return "kingdom" if rank == "domain" else rank


def _column_for(rank: str, taxonomy: pd.DataFrame) -> str:
    for spell in (str.casefold, rank_named, lambda name: _top_as_kingdom(rank_named(name))):
        if found := [x for x in taxonomy.columns if spell(rank) and spell(x) == spell(rank)]:
            return found[0]
    if len(taxonomy.columns) and taxonomy.columns[0].startswith(UNKNOWN_RANK):
        fullest = taxonomy.iloc[taxonomy.notna().sum(axis=1).argmax()].fillna("")
        raise InputError(
            f"{source_of(taxonomy)}: its lineages, such as {';'.join(fullest)!r}, have no prefixes "
            f"and are not kingdom to species, so it is not clear which level is the {rank}. Name "
            "the rank of each level in turn with ranks (--ranks domain,supergroup,…), or sum to "
            f"a level such as {taxonomy.columns[-1]!r}."
        )
    require_known(rank, taxonomy.columns, f"a rank of {source_of(taxonomy)}")
    return rank


def lineage_names(
    taxa: pd.Index, taxonomy: pd.DataFrame, rank: str
) -> tuple[pd.Index, pd.DataFrame]:
    """The name at `rank` of each taxon, and the taxonomy of those names.

    Taxa with no name there are kept apart by their last one. Namesakes in different lineages get
    their parents' names added.
    """
    column = _column_for(rank, taxonomy)
    _require_overlap(taxa, taxonomy)
    upper = taxonomy.loc[:, :column].reindex(taxa)
    lineages = list(upper.astype(object).fillna("").itertuples(index=False, name=None))
    names = {}
    for lineage in dict.fromkeys(lineages):
        known = list(filter(None, lineage))
        unnamed = " ".join(["unclassified", *known[-1:]])
        names[lineage] = _most_specific(known) if lineage[-1] else unnamed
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
    names = {label_column(column): [labels.get(x, x) for x in ids]} if labels else {}
    return {column: ids} | names


def label_column(column: str) -> str:
    return "label" + (column[-2:] if column.endswith(("_a", "_b")) else "")


def _require_overlap(taxa: Iterable[str], taxonomy: pd.DataFrame) -> None:
    if not taxonomy.index.isin(taxa).any():
        raise InputError(
            f"{source_of(taxonomy)}: names none of the taxa. Its first column has ids like "
            f"{listing(taxonomy.index, most=2)}, and the counts have {listing(taxa, most=2)}."
        )


def _most_specific(lineage: list[str]) -> str:
    """An epithet needs its genus, and one of MetaPhlAn's genome bins its species."""
    last = lineage[-1]
    is_partial = (last.isalpha() and last.islower()) or re.fullmatch(r"(SGB|EUK)\d+(_group)?", last)
    return " ".join(lineage[-2:]) if is_partial else last
