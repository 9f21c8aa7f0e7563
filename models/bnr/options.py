"""The options of BNR, declared once and without JAX."""

from dataclasses import KW_ONLY, dataclass
from os import PathLike
from typing import Annotated

from biomezoo.data.declaration import Option
from biomezoo.data.options import COUNTS, PriorOptions, SampleOptions, TableLike

_NETWORKS = Option(
    "A table of sample_id, node_a, node_b and weight, or a folder of adjacency matrices. From "
    "Python, also an array of samples × nodes × nodes, or a list or dict of matrices or graphs.",
    "PATH",
)


@dataclass(frozen=True)
class BNROptions(SampleOptions, PriorOptions):
    """Which microbes, and which links between them, drive a response?"""

    networks: Annotated[TableLike | None, _NETWORKS] = None
    response: Annotated[
        TableLike | None,
        Option("One number per sample, or a table of them.", "FILE", required=True),
    ] = None
    _: KW_ONLY
    response_column: Annotated[
        str | None, Option("Needed if the response's table has several columns.", "COL")
    ] = None
    counts: Annotated[TableLike | None, COUNTS] = None
    meta_network: Annotated[
        TableLike | None,
        Option("With counts: the edges among all taxa, of which a sample has its own.", "FILE"),
    ] = None
    tree: Annotated[
        str | PathLike[str] | None,
        Option("With counts: a Newick tree. Pairs are weighted by inverse distance.", "FILE"),
    ] = None
    main_effects: Annotated[
        str, Option("'free', or 'tied' to the node's latents as in the paper.", "FORM")
    ] = "free"
    rank: Annotated[
        int | None, Option("The most latent dimensions. Those not needed switch themselves off.")
    ] = None
