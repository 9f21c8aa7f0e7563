"""Bayesian network regression."""

from pathlib import Path

from biomezoo.models import entry
from biomezoo.models.entry import Option

BNR = entry.Entry(
    "bnr",
    "Which microbes, and which links between them, drive a response?",
    "biomezoo.models.bnr.model:BNR",
    (
        Option("networks", Path, "A table of edges, or a folder of adjacency matrices.", "PATH"),
        entry.COUNTS,
        Option("meta_network", Path, "With --counts: the edges among all taxa.", "FILE"),
        Option("tree", Path, "With --counts: a Newick tree of the taxa.", "FILE"),
        Option("response", Path, "The response, ids in the first column.", "FILE").needed(),
        Option("response_column", str, "Needed if that file has several columns.", "COL"),
        entry.METADATA,
        *entry.FORMULA_OPTIONS,
        Option("main_effects", str, "'free' (the default), or 'tied' as in the paper.", "FORM"),
        Option("rank", int, "The most latent dimensions to use; seldom needed."),
        *entry.TAXON_OPTIONS,
        *entry.SAMPLE_OPTIONS,
        entry.PRIOR,
    ),
)
