"""ZINQ (Ling et al. 2021): trials that look like a pilot, with effects that are known."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from scipy.special import expit

from biomezoo.data.errors import InputError
from biomezoo.data.options import TableLike
from biomezoo.inference.run.resources import one_blas_thread
from biomezoo.models.mediation.dataset import MediationDataset, assemble_mediation
from biomezoo.models.mediation.options import TrialOptions
from biomezoo.sim.quantile_regression import Quantiles, fit_logistic
from biomezoo.sim.simulation import Simulation, numbered
from biomezoo.sim.true_effects import true_effects

_POPULATION = 3000
_LARGEST_LOG_COUNT = 30


class _Taxa(NamedTuple):
    """A logistic regression for presence, and quantile regressions of the log counts present."""

    presence: Float[np.ndarray, "taxon term"]
    quantiles: Quantiles

    def counts(self, design: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        logs = np.clip(self.quantiles.at(design, uniforms[1]), 0, _LARGEST_LOG_COUNT)
        return np.floor(np.exp(logs)) * (uniforms[0] < expit(design @ self.presence.T))

    def only(self, taxa: np.ndarray) -> "_Taxa":
        return _Taxa(self.presence[taxa], Quantiles(self.quantiles.coefficients[taxa]))


class _People(NamedTuple):
    """Everything about simulated subjects that the treatment does not change."""

    rows: Int[np.ndarray, " subject"]
    """The pilot's rows that lend their covariates and depth."""
    mediator_levels: Float[np.ndarray, "subject mediator"]
    uniforms: Float[np.ndarray, "2 subject taxon"]


@dataclass(frozen=True)
class ZINQ:
    """A model of a pilot, from which to simulate trials that resemble it (Ling et al. 2021).

    Each taxon has a logistic regression for its presence, and quantile regressions for its log
    counts where present. Each mediator has quantile regressions. Build one with `ZINQ.of`.

    Attributes:
        pilot: The pilot's checked tables.

    Example:
        >>> pilot = bz.sim.example("mediation")
        >>> zinq = bz.sim.ZINQ.of(**pilot.inputs, **pilot.options)
    """

    pilot: MediationDataset

    @classmethod
    def of(cls, counts: TableLike, **options: Any) -> "ZINQ":
        """Read a pilot. Each of its rows counts as a sample.

        Args:
            counts: The pilot's counts, as a file or a table.
            options: The keywords of `LNMMediation` that describe the data: `metadata`, `treatment`,
                `mediators`, and any others such as `formula`.

        Returns:
            The model of the pilot. Its regressions are fitted when they are first needed.

        Example:
            >>> pilot = bz.sim.example("mediation")
            >>> zinq = bz.sim.ZINQ.of(**pilot.inputs, **pilot.options)
        """
        options.setdefault("replicates", "none")
        return cls(assemble_mediation(TrialOptions(counts, **options)))

    def replica(self, seed: int = 0) -> pd.DataFrame:
        """Simulate the pilot's own rows with every fitted effect, to set beside the real counts.

        Args:
            seed: The same seed gives the same data.

        Returns:
            A row for each of the pilot's rows that has reads, and a column per taxon.

        Example:
            >>> pilot = bz.sim.example("mediation")
            >>> zinq = bz.sim.ZINQ.of(**pilot.inputs, **pilot.options)
            >>> zinq.replica().shape
            (24, 5)
        """
        real, design = self._counts, np.hstack([self._background, self._causes])
        uniforms = np.random.default_rng(seed).random((2, *real.shape))
        counts = self._full.counts(design, uniforms).astype(int)
        return pd.DataFrame(counts, real.index, real.columns)

    def simulate(
        self,
        samples: int = 100,
        *,
        effect: float = 1.0,
        slope: float = 1.0,
        shift: float = 1.0,
        affected: float = 0.25,
        graphical: bool = True,
        seed: int = 0,
    ) -> Simulation:
        """Simulate a randomised trial with one sample per subject.

        Args:
            samples: Number of samples.
            effect: A factor on the direct effects. At 1, they are as fitted to the pilot.
            slope: A factor on the mediators' effects.
            shift: A factor on the treatment's effect on the mediators.
            affected: Share of taxa that respond. They are those with the largest fitted effects.
            graphical: If false, mediators are copied from the pilot and no effect is indirect.
            seed: The same seed gives the same data.

        Returns:
            The tables `counts` and `metadata`, with the true direct, indirect and total effects.

        Example:
            >>> pilot = bz.sim.example("mediation")
            >>> zinq = bz.sim.ZINQ.of(**pilot.inputs, **pilot.options)
            >>> zinq.simulate(samples=30).inputs["counts"].shape
            (30, 5)
        """
        pilot, levels = self.pilot, self.pilot.treatment.cat.categories
        if samples < 2 * len(levels) or not 0 <= affected <= 1:
            raise InputError("Simulate at least two samples per arm, with affected from 0 to 1.")
        generator, names = np.random.default_rng(seed), list(pilot.mediators)
        responders = self._ranking[: round(affected * len(self._ranking))]
        responding, arms = self._full.only(responders), len(levels) - 1
        factors = np.r_[[effect] * arms, [slope] * len(names)]

        def people(count: int) -> _People:
            return _People(
                generator.integers(len(self._counts), size=count),
                generator.random((count, len(names))),
                generator.random((2, count, self._counts.shape[1])),
            )

        def mediators(who: _People, arm: np.ndarray) -> np.ndarray:
            if not graphical:
                return self._causes[who.rows, arms:]
            design = np.hstack([self._background[who.rows, :-1], shift * self._arm_terms(arm)])
            return self._mediators.at(design, who.mediator_levels)

        def counts(
            who: _People, idle: np.ndarray, arm: np.ndarray, values: np.ndarray
        ) -> np.ndarray:
            causes = factors * np.hstack([self._arm_terms(arm), values])
            design = np.hstack([self._background[who.rows], causes])
            moved = responding.counts(design, who.uniforms[..., responders])
            # Responders keep their joint share, and so every other taxon keeps its own.
            table, unmoved = idle.copy(), idle[:, responders]
            before, after = unmoved.sum(axis=1, keepdims=True), moved.sum(axis=1, keepdims=True)
            table[:, responders] = np.where(after, moved * before / np.maximum(after, 1), unmoved)
            return table

        subjects, arm = people(samples), np.arange(samples) % len(levels)
        values = mediators(subjects, arm)
        table = counts(subjects, self._idle_counts(subjects), arm, values)
        everyone = people(_POPULATION)
        idle = self._idle_counts(everyone)
        by_arm = [mediators(everyone, np.full(_POPULATION, x)) for x in range(len(levels))]

        def outcome(arm: int, followed: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            made = counts(everyone, idle, np.full(_POPULATION, arm), np.choose(followed, by_arm))
            shares = made / np.maximum(idle.sum(axis=1, keepdims=True), 1)
            present = np.maximum(np.count_nonzero(made, axis=0), 1)
            abundance = np.log(np.where(made > 0, made, 1)).sum(axis=0) / present + np.log(present)
            return np.log(made + 0.5).mean(axis=0), shares.mean(axis=0), abundance

        ids, real = numbered("sample_", samples, "sample_id"), pilot.mediators[self._has_reads]
        covariates = pilot.community.design.covariates[self._has_reads]
        metadata = covariates.iloc[subjects.rows].set_axis(ids)
        metadata[names] = real.mean().to_numpy() + real.std(ddof=0).to_numpy() * values
        metadata[pilot.treatment.name] = pd.Categorical(levels[arm], levels)
        reads = pd.DataFrame(np.rint(table).astype(int), ids, self._counts.columns)
        options = {
            "treatment": str(pilot.treatment.name),
            "mediators": names if any("," in name for name in names) else ",".join(names),
            "formula": pilot.community.design.formula,
            "replicates": "none",
            "reference_level": {pilot.treatment.name: levels[0]},
        }
        truth = {"effects": true_effects(outcome, levels, names, self._counts.columns)}
        return Simulation({"counts": reads, "metadata": metadata}, options, truth, "mediation")

    @cached_property
    def _has_reads(self) -> pd.Series:
        return self.pilot.community.counts.any(axis=1)

    @cached_property
    def _counts(self) -> pd.DataFrame:
        return self.pilot.community.counts[self._has_reads]

    @cached_property
    def _background(self) -> Float[np.ndarray, "row term"]:
        """An intercept, the covariates, and last the log depth."""
        terms = np.c_[self.pilot.covariates[self._has_reads], np.log(self._counts.sum(axis=1))]
        return np.c_[np.ones(len(terms)), _standardised(terms)]

    @cached_property
    def _causes(self) -> Float[np.ndarray, "row cause"]:
        """The arms, then the mediators."""
        arms, mediators = self.pilot.arms[self._has_reads], self.pilot.mediators[self._has_reads]
        return np.c_[arms - arms.mean(), _standardised(mediators.to_numpy())]

    def _arm_terms(self, arm: np.ndarray) -> np.ndarray:
        means = self.pilot.arms[self._has_reads].mean().to_numpy()
        return np.eye(len(means) + 1)[arm, 1:] - means

    @cached_property
    def _full(self) -> _Taxa:
        return self._fit_taxa(np.hstack([self._background, self._causes]))

    @cached_property
    def _idle(self) -> _Taxa:
        """Refitted without the causes, so that each taxon is as abundant as in the pilot."""
        return self._fit_taxa(self._background)

    def _idle_counts(self, who: _People) -> np.ndarray:
        return self._idle.counts(self._background[who.rows], who.uniforms)

    def _fit_taxa(self, design: np.ndarray) -> _Taxa:
        counts = self._counts.to_numpy()
        jittered = counts + np.random.default_rng(0).uniform(1e-9, 1, counts.shape)
        with one_blas_thread():
            presence = fit_logistic(design, counts > 0)
            return _Taxa(presence, Quantiles.fit(design, np.log(jittered), counts > 0))

    @cached_property
    def _mediators(self) -> Quantiles:
        arms, values = np.split(self._causes, [self.pilot.arms.shape[1]], axis=1)
        design = np.hstack([self._background[:, :-1], arms])
        return Quantiles.fit(design, values, np.ones(values.shape, bool))

    @cached_property
    def _ranking(self) -> np.ndarray:
        """Taxa by the size of the treatment's fitted effects on their log counts, in sds."""
        logs, arms = np.log(self._counts.to_numpy() + 0.5), self.pilot.arms.shape[1]
        design, values = np.hstack([self._background, self._causes]), self._causes[:, arms:]
        slopes = np.linalg.lstsq(design, logs)[0][self._background.shape[1] :]
        shifts = np.linalg.lstsq(design[:, : -values.shape[1]], values)[0][-arms:]
        sizes = np.sum(np.abs(slopes[:arms]) + np.abs(shifts @ slopes[arms:]), axis=0)
        return np.argsort(-sizes / np.maximum(logs.std(axis=0), 1e-6), kind="stable")


def graphical_zinq(counts: TableLike, samples: int = 100, **options: Any) -> Simulation:
    """Simulate a trial like a pilot, with direct effects and effects through the mediators.

    This is `ZINQ.of(...).simulate(...)` in one call.

    Args:
        counts: The pilot's counts, as a file or a table.
        samples: Number of samples.
        options: The keywords of `ZINQ.of` and of `ZINQ.simulate`.

    Returns:
        The tables `counts` and `metadata`, with the true direct, indirect and total effects.

    Example:
        >>> pilot = bz.sim.example("mediation")
        >>> trial = bz.sim.graphical_zinq(**pilot.inputs, **pilot.options, samples=30)
    """
    own = {x: options.pop(x) for x in list(options) if x in ZINQ.simulate.__annotations__}
    return ZINQ.of(counts, **options).simulate(samples, **own)


def zinq(counts: TableLike, samples: int = 100, **options: object) -> Simulation:
    """Simulate a trial as `graphical_zinq` does, but with no effect on the mediators.

    Args:
        counts: The pilot's counts, as a file or a table.
        samples: Number of samples.
        options: The keywords of `ZINQ.of` and of `ZINQ.simulate`.

    Returns:
        The tables `counts` and `metadata`, with the true direct, indirect and total effects.

    Example:
        >>> pilot = bz.sim.example("mediation")
        >>> trial = bz.sim.zinq(**pilot.inputs, **pilot.options, samples=30)
    """
    return graphical_zinq(counts, samples, graphical=False, **options)


def _standardised(terms: np.ndarray) -> np.ndarray:
    """Constant columns become zero."""
    centred = terms - terms.mean(axis=0)
    sds = centred.std(axis=0)
    return centred / np.where(sds > 1e-12 * np.abs(terms).max(axis=0), sds, np.inf)
