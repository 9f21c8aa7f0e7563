"""The simulators by name, for the command line."""

from biomezoo.models.entry import Entry, Option

_SAMPLES = Option("samples", int, "Number of samples.")
_COUNT_OPTIONS = (
    _SAMPLES,
    Option("taxa", int, "Number of taxa."),
    Option("zeros", float, "Expected share of zero counts."),
    Option("effect", float, "Size of the effects, in log abundance."),
    Option("affected", float, "Share of taxa that each covariate affects."),
)

SIMULATORS = (
    Entry("pibble", "Counts from a two-arm study.", "biomezoo.sim:pibble", _COUNT_OPTIONS),
    Entry(
        "orthus",
        "Counts and metabolites from a two-arm study.",
        "biomezoo.sim:orthus",
        (*_COUNT_OPTIONS, Option("features", int, "Number of Gaussian features.")),
    ),
)
