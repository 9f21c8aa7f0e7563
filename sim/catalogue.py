"""The simulators by name, for the command line and for study plans."""

from biomezoo.data.declaration import Option, options_of
from biomezoo.models.entry import Entry
from biomezoo.models.mediation.options import TrialOptions


def _flag(name: str, kind: type, help: str, metavar: str | None = None) -> Option:
    return Option(help, metavar, kind, name=name)


_PILOT = {option.name: option for option in options_of(TrialOptions)}
_SAMPLES = _flag("samples", int, "Number of samples.")
_COUNT_OPTIONS = (
    _SAMPLES,
    _flag("taxa", int, "Number of taxa."),
    _flag("zeros", float, "Expected share of zero counts."),
    _flag("effect", float, "Size of the effects, in log abundance."),
    _flag("affected", float, "Share of taxa that each covariate affects."),
    _flag("visits", int, "Samples per subject."),
)
_TRIAL_OPTIONS = (
    _SAMPLES,
    _flag("effect", float, "A factor on the direct effects."),
    _flag("slope", float, "A factor on the mediators' effects."),
    _flag("shift", float, "A factor on the treatment's effect on the mediators."),
    _flag("affected", float, "Share of taxa that respond."),
)
_MEDIATORS = _flag("mediators", int, "Number of mediators.")

SIMULATORS = (
    Entry("pibble", "Counts from a two-arm study.", "biomezoo.sim:pibble", _COUNT_OPTIONS),
    Entry(
        "orthus",
        "Counts and metabolites from a two-arm study.",
        "biomezoo.sim:orthus",
        (*_COUNT_OPTIONS, _flag("features", int, "Number of Gaussian features.")),
    ),
    Entry(
        "micore",
        "Counts whose correlations change with a covariate.",
        "biomezoo.sim:micore",
        (
            *_COUNT_OPTIONS[:3],
            _flag("change", float, "How fast the correlations change; 0 for not at all."),
            _flag("affected", float, "Share of taxa whose correlations change."),
        ),
    ),
    Entry(
        "bnr",
        "Networks and a response, as in the BNR paper.",
        "biomezoo.sim:bnr",
        (
            _flag("scenario", str, "theoretical, additive, interaction or redundancy.", "NAME"),
            _SAMPLES,
            _flag("nodes", int, "Number of nodes."),
            _flag("present", int, "Number of nodes in each sample."),
            _flag("influential", float, "Each node's chance of being influential."),
            _flag("effect", float, "Mean size of the effects."),
            _flag("brownian", bool, "Give related nodes similar main effects."),
            _flag("limit", float, "The cap on the response under redundancy."),
            _flag("augmented", int, "Noisy copies to add; only to reproduce the paper."),
        ),
    ),
    Entry(
        "rgm",
        "Related graphs in several environments, as in the RGM paper.",
        "biomezoo.sim:rgm",
        (
            _flag("environments", int, "Number of environments."),
            _flag("samples", int, "Number of samples in each."),
            _flag("taxa", int, "Number of taxa."),
            _flag("zeros", float, "Draw counts with this share of zeros, not Gaussian data."),
            _flag("sparsity", float, "The mean probit of an edge."),
            _flag("sparsity_sd", float, "Its sd between environments."),
            _flag("location_sd", float, "The sd of the environments' latent locations."),
            _flag("relatedness", float, "Their distance from the origin: how much graphs share."),
            _flag("effect", float, "The effect of the edge covariate."),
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
            _flag("depth", float, "Median reads per row."),
            _flag("noise", float, "The sd of log abundance between samples."),
            _flag("absence", float, "The chance that a taxon is truly absent."),
            _flag("factors", int, "Number of latent factors."),
            _flag("visits", int, "Samples per subject; the first is then a baseline."),
            _flag("replicates", int, "Rows per sample."),
        ),
    ),
    Entry(
        "tilting",
        "That trial, on compositions resampled from a pilot table.",
        "biomezoo.sim:tilting",
        (
            _PILOT["counts"],
            *_TRIAL_OPTIONS,
            _MEDIATORS,
            _PILOT["taxa_are_rows"],
            _PILOT["min_prevalence"],
        ),
    ),
    Entry(
        "thinning",
        "A real table split into two arms, with known effects put in.",
        "biomezoo.sim:thinning",
        (
            _PILOT["counts"],
            _SAMPLES,
            _flag("taxa", int, "Keep this many of the most prevalent taxa."),
            _flag("affected", float, "Share of taxa whose abundance changes."),
            _flag("rising", float, "Share of the changes that are rises."),
            _flag("smallest_fold", float, "The smallest fold change."),
            _flag("largest_fold", float, "The largest."),
            _flag("lost", float, "Share of taxa whose presence changes."),
            _flag("loss", float, "Share of one arm's samples that each of those leaves."),
            _flag("depth", float, "Share of its reads that the treated arm keeps."),
            _PILOT["taxa_are_rows"],
        ),
    ),
    Entry(
        "zinq",
        "A trial like a pilot study, with its largest direct effects.",
        "biomezoo.sim:zinq",
        (*_PILOT.values(), *_TRIAL_OPTIONS),
    ),
    Entry(
        "graphical_zinq",
        "The same, with effects through the mediators too.",
        "biomezoo.sim:graphical_zinq",
        (*_PILOT.values(), *_TRIAL_OPTIONS),
    ),
)
