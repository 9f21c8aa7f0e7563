"""Trials whose effects are linear in log abundance: synthetic, or tilted from real samples."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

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
    direct: Float[np.ndarray, " taxon"]
    shifts: Float[np.ndarray, " mediator"]
    """The treatment's effect on each mediator."""
    slopes: Float[np.ndarray, "mediator taxon"]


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
    """Simulate a trial with mediators, drawn from the mediation model itself.

    Args:
        samples: Number of samples. These are biological samples, in two equal arms.
        effect: A factor on the direct effects. They are drawn from a standard normal.
        slope: A factor on the mediators' effects. They are drawn likewise, per sd of a mediator.
        shift: A factor on the treatment's effect on the mediators. That effect is one sd, on the
            first half of them.
        affected: Share of taxa that respond. Only that share of each cause's effects, the largest,
            is kept.
        taxa: Number of taxa.
        mediators: Number of mediators.
        depth: Median reads per row.
        noise: The sd of log abundance between samples. Subjects differ by as much again.
        absence: The chance that a taxon is truly absent.
        factors: Number of latent factors. Their loadings have the sd `noise`.
        visits: Samples per subject; the first is then a baseline.
        replicates: Rows per sample. They differ by technical errors with half the sd `noise`.
        seed: The same seed gives the same data.

    Returns:
        The tables `counts` and `metadata`, with the true direct, indirect and total effects.

    Example:
        >>> bz.sim.mediation(samples=20, taxa=8).inputs["counts"].shape
        (20, 8)
    """
    is_too_small = min(taxa - 1, visits, replicates, depth) < 1 or min(noise, factors) < 0
    if is_too_small or not 0 <= absence < 1:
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
    """Simulate the trial of `mediation` on a pilot's own compositions.

    Compositions and depths are resampled from the pilot, and the compositions are multiplied by
    exp(effects). For a given seed and number of taxa, the effects are those of `mediation`.

    Args:
        counts: The pilot's counts, as a file or a table.
        samples: Number of samples. These are biological samples, in two equal arms.
        effect: A factor on the direct effects. They are drawn from a standard normal.
        slope: A factor on the mediators' effects. They are drawn likewise, per sd of a mediator.
        shift: A factor on the treatment's effect on the mediators. That effect is one sd, on the
            first half of them.
        affected: Share of taxa that respond. Only that share of each cause's effects, the largest,
            is kept.
        mediators: Number of mediators.
        taxa_are_rows: Whether `counts` has a row per taxon, if its format does not say.
        min_prevalence: Merge the taxa seen in less than this share of the pilot's samples.
        seed: The same seed gives the same data.

    Returns:
        The tables `counts` and `metadata`, with the true direct, indirect and total effects.

    Example:
        >>> counts = bz.sim.example("pibble").inputs["counts"]
        >>> bz.sim.tilting(counts, samples=20).inputs["counts"].shape
        (20, 6)
    """
    pilot = merge_rare_taxa(as_counts(counts, taxa_are_rows), min_prevalence)
    pilot = pilot[pilot.any(axis=1)]
    if min(pilot.shape) < 2:
        raise InputError("A pilot needs at least two taxa and two samples with reads.")
    generator = np.random.default_rng(seed)
    paths = _draw_paths(generator, pilot.shape[1], mediators, effect, slope, shift, affected)
    with np.errstate(divide="ignore"):
        logs, depths = np.log(pilot.to_numpy()), pilot.sum(axis=1).to_numpy()

    def untreated(subject: np.ndarray) -> np.ndarray:
        return generator.choice(logs, len(subject))

    def sequenced(tilted: np.ndarray) -> np.ndarray:
        return generator.multinomial(generator.choice(depths, samples), proportions(tilted))

    return _trial(generator, paths, untreated, sequenced, pilot.columns, samples)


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
    untreated: Callable[[Int[np.ndarray, " sample"]], Float[np.ndarray, "sample taxon"]],
    sequenced: Callable[[Float[np.ndarray, "row taxon"]], Int[np.ndarray, "row taxon"]],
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
    metadata = pd.DataFrame(mediators, columns=names)
    metadata["treatment"] = np.take(_LEVELS, subject % 2)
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
