"""Orthus, and pibble: orthus without a Gaussian table."""

from biomezoo.models import entry

_OPTIONS = (
    entry.METADATA,
    *entry.FORMULA_OPTIONS,
    entry.GROUP,
    *entry.LOAD_OPTIONS,
    entry.ZERO_INFLATION,
    *entry.TAXON_OPTIONS,
    entry.MAX_TAXA,
    *entry.SAMPLE_OPTIONS,
    entry.PRIOR,
)

PIBBLE = entry.Entry(
    "pibble",
    "How does composition depend on covariates?",
    "biomezoo.models.orthus.model:Pibble",
    (entry.COUNTS.needed(), *_OPTIONS),
)
ORTHUS = entry.Entry(
    "orthus",
    "Which taxa vary with which metabolites or other measurements?",
    "biomezoo.models.orthus.model:Orthus",
    (
        entry.COUNTS.needed(),
        entry.GAUSSIAN.needed(),
        entry.TRANSFORM,
        entry.MAX_FEATURES,
        *_OPTIONS,
    ),
)
