"""Trials whose effects are linear in log abundance: synthetic, or tilted from real samples."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from biomezoo.data.errors import InputError
from biomezoo.data.options import TableLike
from biomezoo.data.taxa.coordinates import proportions
from biomezoo.data.taxa.counts import as_counts
from biomezoo.data.taxa.filtering import merge_rare_taxa
from biomezoo.sim.simulation import Simulation, numbered
from biomezoo.sim.true_effects import true_effects

_LEVELS = "control", "treated"
_POPULATION = 4000
_LOG_DEPTH_SD = 0.4


class _Paths(NamedTuple):
    direct: np.ndarray
    shifts: np.ndarray
    """The treatment's effect on each mediator."""
    slopes: np.ndarray
    """Mediators × taxa."""


def mediation(
    samples: int = 100,
    taxa: int = 30,
    mediators: int = 2,
    *,
    effect: float = 1.0,
    slope: float = 0.5,
    shift: float = 1.0,
    affected: float = 0.25,
    depth: float = 1000,
    noise: float = 0.5,
    absence: float = 0.0,
    factors: int = 0,
    visits: int = 1,
    replicates: int = 1,
    seed: int = 0,
) -> Simulation:
    """The slides' synthetic trial, drawn from the model itself.

    Args:
        samples: Biological samples, in two equal arms.
        effect: The sd of the direct effects, of which the largest share `affected` are kept.
        slope: Likewise for each mediator's effects, per sd of it.
        shift: The treatment's effect, in sds, on the first half of the mediators.
        noise: The sd of log abundance between samples, and between subjects. The slides have 0.
        absence: The chance that a taxon is truly absent from a sample.
        factors: Latent factors, with loadings of sd `noise`.
        visits: Samples per subject. With more than one, the first is a baseline.
        replicates: Rows per sample, with technical errors of half `noise`.
    """
    if (
        min(taxa - 1, visits, replicates, depth) < 1
        or min(noise, factors) < 0
        or not 0 <= absence < 1
    ):
        raise InputError("Simulate at least two taxa, with sizes above 0 and absence below 1.")
    generator = np.random.default_rng(seed)
    paths = _draw_paths(generator, taxa, mediators, effect, slope, shift, affected)
    typical, loadings = generator.normal(size=taxa), generator.normal(0, noise, (factors, taxa))

    def untreated(subject: np.ndarray) -> np.ndarray:
        own, of_subjects = generator.normal(0, noise, (2, len(subject), taxa))
        logs = typical + own + generator.normal(size=(len(subject), factors)) @ loadings
        logs += of_subjects[subject] * (visits > 1)
        is_absent = generator.random(logs.shape) < absence
        return np.where(is_absent & ~is_absent.all(axis=1, keepdims=True), -np.inf, logs)

    def sequenced(logs: np.ndarray) -> np.ndarray:
        logs = logs + generator.normal(0, noise / 2 * (replicates > 1), logs.shape)
        depths = np.ceil(depth * generator.lognormal(0, _LOG_DEPTH_SD, len(logs))).astype(int)
        return generator.multinomial(depths, proportions(logs))

    names = numbered("taxon_", taxa)
    return _trial(generator, paths, untreated, sequenced, names, samples, visits, replicates)


def tilting(
    counts: TableLike,
    samples: int = 100,
    mediators: int = 2,
    *,
    effect: float = 1.0,
    slope: float = 0.5,
    shift: float = 1.0,
    affected: float = 0.25,
    taxa_are_rows: bool | None = None,
    min_prevalence: float = 0.0,
    seed: int = 0,
) -> Simulation:
    """The trial of `mediation`, with the same effects for a seed, on a pilot's own compositions.

    Compositions and depths are resampled from `counts`, and the former multiplied by exp(effects).
    """
    pilot = merge_rare_taxa(as_counts(counts, taxa_are_rows), min_prevalence)
    pilot = pilot[pilot.any(axis=1)]
    if min(pilot.shape) < 2:
        raise InputError("A pilot needs at least two taxa and two samples with reads.")
    generator = np.random.default_rng(seed)
    paths = _draw_paths(generator, pilot.shape[1], mediators, effect, slope, shift, affected)
    with np.errstate(divide="ignore"):
        logs, depths = np.log(pilot.to_numpy()), pilot.sum(axis=1).to_numpy()
    return _trial(
        generator,
        paths,
        lambda subject: generator.choice(logs, len(subject)),
        lambda tilted: generator.multinomial(
            generator.choice(depths, samples), proportions(tilted)
        ),
        pilot.columns,
        samples,
    )


def _draw_paths(
    generator: np.random.Generator,
    taxa: int,
    mediators: int,
    effect: float,
    slope: float,
    shift: float,
    affected: float,
) -> _Paths:
    if mediators < 1 or not 0 <= affected <= 1:
        raise InputError("Simulate at least one mediator, with affected between 0 and 1.")
    weights = generator.normal(size=(1 + mediators, taxa))
    weights *= np.argsort(np.argsort(-np.abs(weights))) < round(affected * taxa)
    shifts = shift * (np.arange(mediators) < mediators / 2)
    return _Paths(effect * weights[0], shifts, slope * weights[1:])


def _trial(
    generator: np.random.Generator,
    paths: _Paths,
    untreated: Callable[[np.ndarray], np.ndarray],
    sequenced: Callable[[np.ndarray], np.ndarray],
    taxa: pd.Index,
    samples: int,
    visits: int = 1,
    replicates: int = 1,
) -> Simulation:
    """`untreated` gives the log abundances of these subjects' samples, before any effects."""
    if samples < 4 * visits:
        raise InputError("A trial needs at least four subjects.")
    names = list(numbered("mediator_", len(paths.shifts)))
    subject, visit = np.divmod(np.arange(samples), visits)
    treated = subject % 2 * ((visit > 0) | (visits == 1))
    mediators = np.outer(treated, paths.shifts) + generator.normal(size=(samples, len(names)))
    logs = untreated(subject) + np.outer(treated, paths.direct) + mediators @ paths.slopes
    metadata = pd.DataFrame(mediators, columns=names).assign(
        treatment=np.take(_LEVELS, subject % 2)
    )
    options = {"treatment": "treatment", "mediators": ",".join(names)}
    if visits > 1:
        metadata = metadata.assign(subject=numbered("subject_", samples)[subject], visit=visit + 1)
        options |= {"group": "subject", "baseline": "visit=1"}
    if replicates > 1:
        metadata["specimen"], options["replicates"] = numbered("specimen_", samples), "specimen"
    rows = np.repeat(np.arange(samples), replicates)
    ids = numbered("sample_", len(rows), "sample_id")
    inputs = {
        "counts": pd.DataFrame(sequenced(logs[rows]), ids, taxa),
        "metadata": metadata.iloc[rows].set_axis(ids),
    }

    errors = generator.normal(size=(_POPULATION, len(names)))
    population = proportions(untreated(np.arange(_POPULATION)) + errors @ paths.slopes)

    def outcome(arm: int, moved: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        change = arm * paths.direct + (moved * paths.shifts) @ paths.slopes
        tilted = population * np.exp(change - change.max())
        return change, np.mean(tilted / tilted.sum(axis=1, keepdims=True), axis=0), change

    truth = {"effects": true_effects(outcome, _LEVELS, names, taxa)}
    return Simulation(inputs, options, truth, "mediation")
