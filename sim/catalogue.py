"""The simulators by name, for the command line and for study plans."""

from biomezoo.models.entry import COUNTS, TAXON_OPTIONS, Entry, Option
from biomezoo.models.mediation import STUDY_OPTIONS

_SAMPLES = Option("samples", int, "Number of samples.")
_COUNT_OPTIONS = (
    _SAMPLES,
    Option("taxa", int, "Number of taxa."),
    Option("zeros", float, "Expected share of zero counts."),
    Option("effect", float, "Size of the effects, in log abundance."),
    Option("affected", float, "Share of taxa that each covariate affects."),
    Option("visits", int, "Samples per subject."),
)
_TRIAL_OPTIONS = (
    _SAMPLES,
    Option("effect", float, "A factor on the direct effects."),
    Option("slope", float, "A factor on the mediators' effects."),
    Option("shift", float, "A factor on the treatment's effect on the mediators."),
    Option("affected", float, "Share of taxa that respond."),
)
_MEDIATORS = Option("mediators", int, "Number of mediators.")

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
    Entry(
        "mediation",
        "A trial with mediators, drawn from the mediation model.",
        "biomezoo.sim:mediation",
        (
            *_TRIAL_OPTIONS,
            _COUNT_OPTIONS[1],
            _MEDIATORS,
            Option("depth", float, "Median reads per row."),
            Option("noise", float, "The sd of log abundance between samples."),
            Option("absence", float, "The chance that a taxon is truly absent."),
            Option("factors", int, "Number of latent factors."),
            Option("visits", int, "Samples per subject; the first is then a baseline."),
            Option("replicates", int, "Rows per sample."),
        ),
    ),
    Entry(
        "tilting",
        "That trial, on compositions resampled from a pilot table.",
        "biomezoo.sim:tilting",
        (COUNTS.needed(), *_TRIAL_OPTIONS, _MEDIATORS, *TAXON_OPTIONS[1:3]),
    ),
    Entry(
        "thinning",
        "A real table split into two arms, with known effects put in.",
        "biomezoo.sim:thinning",
        (
            COUNTS.needed(),
            _SAMPLES,
            Option("taxa", int, "Keep this many of the most prevalent taxa."),
            Option("affected", float, "Share of taxa whose abundance changes."),
            Option("rising", float, "Share of the changes that are rises."),
            Option("smallest_fold", float, "The smallest fold change."),
            Option("largest_fold", float, "The largest."),
            Option("lost", float, "Share of taxa whose presence changes."),
            Option("loss", float, "Share of one arm's samples that each of those leaves."),
            Option("depth", float, "Share of its reads that the treated arm keeps."),
            TAXON_OPTIONS[1],
        ),
    ),
    Entry(
        "zinq",
        "A trial like a pilot study, with its largest direct effects.",
        "biomezoo.sim:zinq",
        (*STUDY_OPTIONS, *_TRIAL_OPTIONS),
    ),
    Entry(
        "graphical_zinq",
        "The same, with effects through the mediators too.",
        "biomezoo.sim:graphical_zinq",
        (*STUDY_OPTIONS, *_TRIAL_OPTIONS),
    ),
)
