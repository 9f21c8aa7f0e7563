"""The simulators by name, for the command line."""

from biomezoo.models.entry import Entry, Option

_SAMPLES = Option("samples", int, "Number of samples.")
_COUNT_OPTIONS = (
    _SAMPLES,
    Option("taxa", int, "Number of taxa."),
    Option("zeros", float, "Expected share of zero counts."),
    Option("effect", float, "Size of the effects, in log abundance."),
    Option("affected", float, "Share of taxa that each covariate affects."),
    Option("visits", int, "Samples per subject."),
)

SIMULATORS = (
    Entry("pibble", "Counts from a two-arm study.", "biomezoo.sim:pibble", _COUNT_OPTIONS),
    Entry(
        "orthus",
        "Counts and metabolites from a two-arm study.",
        "biomezoo.sim:orthus",
        (*_COUNT_OPTIONS, Option("features", int, "Number of Gaussian features.")),
    ),
    Entry(
        "micore",
        "Counts whose correlations change with a covariate.",
        "biomezoo.sim:micore",
        (
            *_COUNT_OPTIONS[:3],
            Option("change", float, "How fast the correlations change; 0 for not at all."),
            Option("affected", float, "Share of taxa whose correlations change."),
        ),
    ),
    Entry(
        "bnr",
        "Networks and a response, as in the BNR paper.",
        "biomezoo.sim:bnr",
        (
            Option("scenario", str, "theoretical, additive, interaction or redundancy.", "NAME"),
            _SAMPLES,
            Option("nodes", int, "Number of nodes."),
            Option("present", int, "Number of nodes in each sample."),
            Option("influential", float, "Each node's chance of being influential."),
            Option("effect", float, "Mean size of the effects."),
            Option("brownian", bool, "Give related nodes similar main effects."),
            Option("limit", float, "The cap on the response under redundancy."),
            Option("augmented", int, "Noisy copies to add; only to reproduce the paper."),
        ),
    ),
    Entry(
        "rgm",
        "Related graphs in several environments, as in the RGM paper.",
        "biomezoo.sim:rgm",
        (
            Option("environments", int, "Number of environments."),
            Option("samples", int, "Number of samples in each."),
            Option("taxa", int, "Number of taxa."),
            Option("zeros", float, "Draw counts with this share of zeros, not Gaussian data."),
            Option("sparsity", float, "The mean probit of an edge."),
            Option("sparsity_sd", float, "Its sd between environments."),
            Option("location_sd", float, "The sd of the environments' latent locations."),
            Option("relatedness", float, "Their distance from the origin: how much graphs share."),
            Option("effect", float, "The effect of the edge covariate."),
        ),
    ),
)
