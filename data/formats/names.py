"""What the field calls its columns and ranks, and how it writes a lineage."""

import re
from collections.abc import Iterable

RANKS = (
    *("domain", "kingdom", "subkingdom", "supergroup", "division", "subdivision"),
    *("phylum", "subphylum", "superclass", "class", "subclass", "superorder", "order", "suborder"),
    *("superfamily", "family", "subfamily", "tribe", "genus", "subgenus"),
    *("species", "subspecies", "strain"),
)
MAIN_RANKS = ("kingdom", "phylum", "class", "order", "family", "genus", "species")
_SPELLINGS = {rank: rank for rank in RANKS} | {"superkingdom": "domain"}
_BY_INITIAL = {rank[0]: rank for rank in ("domain", *MAIN_RANKS)}
_BY_PREFIX = _SPELLINGS | _BY_INITIAL | {"sk": "domain", "t": "strain"}
_PREFIX = r"(?:[a-z]+\d?__|[A-Z]__|D_\d+__|(?:[dkpcofgst]|{}):)".format("|".join(_SPELLINGS))
PREFIX = re.compile(_PREFIX)
"""As in g__Bacteroides, SILVA's D_5__Bacteroides and SINTAX's g:Bacteroides."""
SEPARATOR = re.compile(rf"[;|]|[,.](?=\s*{_PREFIX})")
SEQUENCE = re.compile(r"[ACGTN]{30,}")
UNASSIGNED = re.compile(
    r"_*|na|none|other|unassigned|unmapped|unknown|no blast hit|ambiguous_taxa"
    r"|unidentified.*|uncultured.*"
    r"|.*unclassified.*|.*metagenome|.*incertae[ _]sedis",
    re.IGNORECASE,
)

SAMPLE_ID = re.compile(r"#?\s*sample[ _.-]?id", re.IGNORECASE)
FEATURE_ID = re.compile(
    r"#?\s*(([mz]?otu|[ae]sv|feature)s?([ _.-]?(id|name|num))?|(taxon|taxa)[ _.-]?(id|name))",
    re.IGNORECASE,
)
LIKE_AN_ID = re.compile(r"#?\s*(id|samples?([ _.-]?name)?)", re.IGNORECASE)
_LINEAGE_COLUMN = re.compile(
    r"#?\s*((consensus|full)[ _.]?)?(tax(onomy|on|a)|lineage|classification|clade[ _]name)",
    re.IGNORECASE,
)
_OF_FEATURES = re.compile(
    r"#\s*name|#?\s*(gene[ _]family|pathway|function|(ncbi[ _]?)?tax(onomy)?[ _]?id)(\s.*)?",
    re.IGNORECASE,
)


def rank_named(column: object) -> str | None:
    return _SPELLINGS.get(str(column).strip().lower())


def rank_of_prefix(name: str) -> str | None:
    prefix = PREFIX.match(name)
    return _BY_PREFIX.get(prefix[0].rstrip("_:").lower()) if prefix else None


def is_taxonomic(column: object) -> bool:
    return bool(rank_named(column) or _LINEAGE_COLUMN.fullmatch(str(column)))


def heads_features(field: str) -> bool:
    """Does this field, above the ids, say that they are taxa, genes or pathways?"""
    return is_taxonomic(field) or bool(FEATURE_ID.fullmatch(field) or _OF_FEATURES.fullmatch(field))


def heads_ids(field: str) -> bool:
    return heads_features(field) or bool(SAMPLE_ID.fullmatch(field) or LIKE_AN_ID.fullmatch(field))


def levels_of(lineage: str) -> list[str]:
    return [name.strip(" \"'") for name in SEPARATOR.split(lineage.strip("; \"'"))]


def is_lineage(name: str) -> bool:
    """Several levels of names. USEARCH's "Otu1;size=9" and HUMAnN's "K1|g__A" are not."""
    levels = levels_of(name)
    if len(levels) < 2 or "=" in name:
        return False
    is_ranked = any(map(rank_of_prefix, levels[: 1 if "|" in name else 2]))
    return is_ranked or (";" in name and all(x[:1].isalpha() or x[:1] in "_[" for x in levels))


def are_lineages(names: Iterable[str]) -> bool:
    """True if most are. Some, such as "Unassigned", have a single level."""
    found = [is_lineage(x) for x in names if not UNASSIGNED.fullmatch(x)]
    return 2 * sum(found) > len(found)
