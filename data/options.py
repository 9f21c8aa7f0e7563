"""The options that several models share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING, Annotated

from biomezoo.data.declaration import Option

if TYPE_CHECKING:
    import anndata
    import biom
    import numpy as np
    import pandas as pd

type TableLike = str | PathLike[str] | pd.DataFrame | np.ndarray | anndata.AnnData | biom.Table
type PriorLike = Mapping[str, object] | str | PathLike[str] | None
type Ranks = str | Sequence[str] | None
"""Names, as a list or separated by commas."""

COUNTS = Option("Read counts or relative abundances, in any usual format.", "FILE")
GAUSSIAN = Option("Continuous measurements of the samples, such as metabolites.", "FILE")
ZERO_INFLATION = Option(
    "Let a taxon be truly absent from a sample, with a chance that depends on the terms. Without "
    "it, as in the published model, every zero is a taxon too rare to be read.",
    can_be_negated=True,
)
_GROUP = Option("The column that names each sample's subject.", "COL")
MAX_TAXA = Option("Keep this many of the most abundant taxa, and merge the rest.", "N")


@dataclass(frozen=True, kw_only=True)
class SampleOptions:
    """Which samples and taxa are used, and what is known of them."""

    metadata: Annotated[
        TableLike | None, Option("The samples' covariates, joined to the rest by id.", "FILE")
    ] = None
    formula: Annotated[
        str | None, Option("The covariates to model, such as '~ diagnosis + age'.", "TEXT")
    ] = None
    reference_level: Annotated[
        Mapping[str, object] | None,
        Option("For each factor, the level that others are compared with.", "COL=LEVEL", dict),
    ] = None
    taxonomy: Annotated[
        TableLike | None, Option("The taxa's lineages, to name them beside their ids.", "FILE")
    ] = None
    taxa_are_rows: Annotated[
        bool | None, Option("Needed only if no other table's ids show the orientation.")
    ] = None
    min_prevalence: Annotated[
        float | None, Option("Keep the taxa seen in at least this share of the samples.", "SHARE")
    ] = None
    aggregate: Annotated[
        str | None, Option("Sum the taxa to this rank of the taxonomy, such as genus.", "RANK")
    ] = None
    min_depth: Annotated[int | None, Option("Leave out samples with fewer reads.", "READS")] = None
    ranks: Annotated[
        Ranks, Option("The rank of each level of lineages that have no prefixes.", "A,B", str)
    ] = None
    depth: Annotated[
        str | float | None,
        Option("For relative abundances: the column of reads per sample, or one number.", "COL"),
    ] = None
    subset: Annotated[
        str | Sequence[str] | Mapping[str, object] | None,
        Option(
            "Keep samples that pass tests like 'site=gut,stool' or 'age>=18'.", "TEST", list[str]
        ),
    ] = None
    drop_missing: Annotated[
        bool, Option("Leave out samples that lack a value which the model uses.")
    ] = False
    id_column: Annotated[
        str | None, Option("The metadata's column of sample ids, if not found unaided.", "COL")
    ] = None


@dataclass(frozen=True, kw_only=True)
class CommunityOptions(SampleOptions):
    """What the models of effects on taxa add."""

    group: Annotated[str | None, _GROUP] = None
    load: Annotated[
        str | None,
        Option("The column of total loads, such as cells per gram. By default, inferred.", "COL"),
    ] = None
    spike_in: Annotated[
        str | None, Option("A taxon that was added to every sample in the same amount.", "TAXON")
    ] = None
    max_taxa: Annotated[int | None, MAX_TAXA] = None


@dataclass(frozen=True, kw_only=True)
class MeasurementOptions:
    """How a Gaussian table is prepared."""

    transform: Annotated[
        str | None,
        Option(
            "'log' for raw intensities, whose zeros are then below the detection limit, or 'none' "
            "for measurements that are roughly Gaussian already.",
            "NAME",
        ),
    ] = None
    max_features: Annotated[
        int | None, Option("Keep this many of the best measured features.", "N")
    ] = None


@dataclass(frozen=True, kw_only=True)
class PriorOptions:
    """What every model has."""

    prior: Annotated[
        PriorLike,
        Option("Settings that replace the prior's defaults: JSON, TOML or a dict.", "FILE"),
    ] = None
