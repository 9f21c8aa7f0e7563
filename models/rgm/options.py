"""The options of RGM, declared once and without JAX."""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated

from biomezoo.data.declaration import Option
from biomezoo.data.options import (
    COUNTS,
    GAUSSIAN,
    MAX_TAXA,
    MeasurementOptions,
    PriorOptions,
    Ranks,
    SampleOptions,
    TableLike,
)


@dataclass(frozen=True)
class RGMOptions(MeasurementOptions, SampleOptions, PriorOptions):
    """Which taxa depend on each other directly, and how does that differ between environments?"""

    counts: Annotated[TableLike | None, COUNTS] = None
    _: KW_ONLY
    gaussian: Annotated[TableLike | None, GAUSSIAN] = None
    environment: Annotated[
        str | None, Option("The column that groups the samples. Without it, one graph.", "COL")
    ] = None
    edge_covariates: Annotated[
        TableLike | None,
        Option("A table of node_a, node_b and covariates, or a square matrix.", "FILE"),
    ] = None
    taxonomy_ranks: Annotated[
        Ranks,
        Option("The ranks that serve as edge covariates, or 'none'. By default all.", "A,B", str),
    ] = None
    link: Annotated[
        str, Option("'logit' has an exact likelihood. 'probit' is the paper's.", "LINK")
    ] = "logit"
    size_factors: Annotated[
        str | None, Option("A column of library sizes. By default, estimated by GMPR.", "COL")
    ] = None
    replicates: Annotated[
        str | None,
        Option("Rows that agree in this column are summed, or averaged if Gaussian.", "COL"),
    ] = None
    max_taxa: Annotated[int | None, MAX_TAXA] = None
