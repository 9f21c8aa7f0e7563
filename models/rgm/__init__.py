"""The random graphical copula model."""

from pathlib import Path

from biomezoo.models import entry
from biomezoo.models.entry import Option

RGM = entry.Entry(
    "rgm",
    "Which taxa depend on each other directly, and how does that differ between environments?",
    "biomezoo.models.rgm.model:RGM",
    (
        entry.COUNTS,
        entry.GAUSSIAN,
        entry.TRANSFORM,
        entry.MAX_FEATURES,
        entry.METADATA,
        Option("environment", str, "The column that names each sample's environment.", "COL"),
        Option("edge_covariates", Path, "A table of node_a, node_b and covariates.", "FILE"),
        Option("link", str, "'logit' (the default), or 'probit' as in the paper.", "LINK"),
        *entry.FORMULA_OPTIONS,
        Option("size_factors", str, "A column of library sizes. By default, GMPR.", "COL"),
        Option("replicates", str, "Pool the rows that agree in this column.", "COL"),
        *entry.TAXON_OPTIONS,
        entry.MAX_TAXA,
        *entry.SAMPLE_OPTIONS,
        Option("taxonomy_ranks", str, "The ranks that serve as edge covariates, or 'none'.", "A,B"),
        entry.PRIOR,
    ),
)
