"""MiCoRe: microbiome covariance regression."""

from biomezoo.models import entry

MICORE = entry.Entry(
    "micore",
    "Which associations between taxa change with a covariate?",
    "biomezoo.models.micore.model:MiCoRe",
    (
        entry.COUNTS.needed(),
        entry.METADATA,
        *entry.FORMULA_OPTIONS,
        entry.GROUP,
        *entry.LOAD_OPTIONS,
        entry.ZERO_INFLATION,
        entry.Option("rank", int, "The number of directions in which the covariance may change."),
        *entry.TAXON_OPTIONS,
        entry.MAX_TAXA,
        *entry.SAMPLE_OPTIONS,
        entry.PRIOR,
    ),
)
