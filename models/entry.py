"""How a model describes itself to the command line, without importing JAX."""

from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Option:
    """A keyword of a model or simulator, which is also a flag."""

    name: str
    type: Any
    """`dict` means a flag that is repeated as KEY=VALUE."""
    help: str
    metavar: str | None = None
    required: bool = False
    can_be_negated: bool = False
    """A switch that is also written --no-NAME."""

    def needed(self) -> "Option":
        return replace(self, required=True)


@dataclass(frozen=True)
class Entry:
    name: str
    summary: str
    target: Any
    """The class or function, or "module:name" to import it when it is first needed."""
    options: tuple[Option, ...] = ()

    def load(self) -> Any:
        if not isinstance(self.target, str):
            return self.target
        module, name = self.target.split(":")
        return getattr(import_module(module), name)


COUNTS = Option(
    "counts",
    Path,
    "Read counts or relative abundances, in any usual format.",
    "FILE",
)
GAUSSIAN = Option("gaussian", Path, "Continuous measurements, such as log intensities.", "FILE")
METADATA = Option("metadata", Path, "Sample covariates, ids in the first column.", "FILE")
GROUP = Option("group", str, "The column that names each sample's subject.", "COL")
PRIOR = Option("prior", Path, "Prior settings as JSON or TOML.", "FILE")
ZERO_INFLATION = Option(
    "zero_inflation",
    bool,
    "Let a taxon be truly absent from a sample. Without it, every zero is a missed taxon.",
    can_be_negated=True,
)
MAX_TAXA = Option("max_taxa", int, "Keep the most abundant taxa, and merge the rest.", "N")
MAX_FEATURES = Option("max_features", int, "Keep the best measured features.", "N")
TRANSFORM = Option(
    "transform", str, "'log' for raw intensities, or 'none' if already transformed.", "NAME"
)
LOAD_OPTIONS = (
    Option("load", str, "The column of measured total loads, such as cells per gram.", "COL"),
    Option("spike_in", str, "A taxon added to every sample in the same amount.", "TAXON"),
)
FORMULA_OPTIONS = (
    Option("formula", str, "Covariates, such as '~ diagnosis + age'.", "TEXT"),
    Option("reference_level", dict, "A factor's reference level. May be repeated.", "COL=LEVEL"),
)
TAXON_OPTIONS = (
    Option("taxonomy", Path, "Names for the taxa, shown beside their ids.", "FILE"),
    Option("taxa_are_rows", bool, "Needed only if no other table's ids show it."),
    Option(
        "min_prevalence", float, "Keep taxa seen in at least this share of the samples.", "SHARE"
    ),
    Option("aggregate", str, "Sum the taxa to this rank of the taxonomy, such as genus.", "RANK"),
    Option("min_depth", int, "Leave out samples with fewer reads.", "READS"),
    Option(
        "ranks",
        str,
        "The rank of each level of the lineages, in order.",
        "A,B",
    ),
    Option(
        "depth",
        str,
        "For relative abundances: the column of reads per sample.",
        "COL",
    ),
)
SAMPLE_OPTIONS = (
    Option(
        "subset",
        list[str],
        "Keep samples such as 'site=gut,stool' or 'age>=18'. May be repeated.",
        "TEST",
    ),
    Option("drop_missing", bool, "Leave out samples that lack a value which the model uses."),
    Option("id_column", str, "The metadata's column of sample ids, if not the first.", "COL"),
)
