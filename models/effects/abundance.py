"""Effects on log proportion and on log abundance, from a fit's coefficients in CLR.

The effect on abundance is that on log proportion plus the change in log total load, which is
measured or else inferred from the taxa that do not change. With true absences an effect has two
parts: one on the taxon where it is present, and one on the log of its chance of being present.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from scipy.special import logsumexp

from biomezoo.data.design.formula import least_squares
from biomezoo.data.samples.community import Community
from biomezoo.data.taxa.filtering import is_other
from biomezoo.inference.mcmc.kernel import Draws
from biomezoo.inference.summary.two_groups import (
    Signs,
    as_seen_from_zero,
    sign_probabilities,
    without_prior,
)
from biomezoo.models.effects.formula_terms import FormulaTerms
from biomezoo.models.effects.load import measured_changes
from biomezoo.models.effects.unchanged_taxa import DRAWS, Errors, effects_given_shift, infer_shift

_LOAD_SD = 1.0  # Of the change in log load over one step of a term, before the data.
_LOAD_PER_SPREAD = 0.25  # A community whose taxa change by orders of magnitude may shift further.
_NEGLIGIBLE = 0.1  # A change in the log chance of being present, as a taxon always there has.
_UNCLEAR = 0.5  # A posterior sd of that change.


class Change(NamedTuple):
    """What one combination of the terms does."""

    log_load: Float[np.ndarray, "chain draw"]
    abundance: Float[np.ndarray, "chain draw taxon"]
    sparse: Float[np.ndarray, "sparse_draw taxon"]
    """The effects on abundance, with true zeros; NaN for a taxon not judged."""


@dataclass(frozen=True)
class Abundance:
    community: Community
    design: pd.DataFrame
    """With the rows of the counts."""
    subjects: Int[np.ndarray, " row"]
    """Numbers the rows that are not independent of each other."""
    terms: FormulaTerms
    draws: Draws
    clr: Float[np.ndarray, "row taxon"]
    """The posterior mean."""
    seed: int
    _changes: dict[tuple, Change] = field(default_factory=dict, repr=False)

    def log_proportion(
        self, weights: Float[np.ndarray, " term"], *, when_present: bool = False
    ) -> Float[np.ndarray, "chain draw taxon"]:
        """The effects of a combination of the terms."""
        effects = weights @ self._coefficients - (self._log_total @ weights)[..., None]
        return effects if when_present else effects + self._of_presence(weights)

    def change(
        self, weights: np.ndarray, is_effect: bool = True, *, when_present: bool = False
    ) -> Change:
        """An intercept is no effect: it is a log proportion, plus any measured log load."""
        key = (*weights, when_present)
        if key not in self._changes:
            self._changes[key] = (self._change if is_effect else self._level)(weights, when_present)
        return self._changes[key]

    def by_term(self) -> list[Change]:
        return list(map(self.change, np.eye(len(self.terms.names)), self.terms.is_effect))

    def presence_signs(self, weights: np.ndarray) -> Signs:
        """Of the effects on the log odds of being present."""
        of_rows = weights @ least_squares(self.design.to_numpy(float))
        effect_sds = np.median(self.draws["presence_effect_sd"], axis=(0, 1))
        prior_sds = effect_sds * len(of_rows) * of_rows.std()
        estimates, sds = as_seen_from_zero(np.concatenate(weights @ self.draws["presence_slopes"]))
        estimates = np.where(self._is_judged, estimates, np.nan)
        return sign_probabilities(*without_prior(estimates, sds, prior_sds))

    def _level(self, weights: np.ndarray, when_present: bool) -> Change:
        levels, load = self.log_proportion(weights, when_present=when_present), self._load(weights)
        load = np.zeros(levels.shape[:2]) if load is None else load
        return Change(load, levels + load[..., None], np.full((DRAWS, levels.shape[2]), np.nan))

    def _change(self, weights: np.ndarray, when_present: bool) -> Change:
        # Each term has numbers of its own, since mediation adds their draws.
        generator = np.random.default_rng([self.seed, 3, *np.flatnonzero(weights)])
        step = self.terms.step_of(weights)
        effects = step * self.log_proportion(weights, when_present=when_present)
        present = self._of_judged(step * self.log_proportion(weights, when_present=True))
        if self.has_presence_effects:
            of_presence = self._of_judged(step * self._of_presence(weights))
            chances = np.nan_to_num(np.sum(self.presence_signs(weights), axis=0))[self._is_judged]
            present = _given_steady_presence(present, of_presence, 1 - chances)

        if (load := self._load(weights)) is None:
            load, shift, sparse = _inferred(present, generator)
        else:
            load = shift = step * load.ravel()
            sparse = _given_load(present, load, generator)
        effects += shift.reshape(*effects.shape[:2], 1)
        if self.has_presence_effects and not when_present:
            drawn = generator.choice(of_presence, DRAWS)
            is_real = generator.random(drawn.shape) < chances
            sparse += drawn * is_real * (np.abs(drawn) > _NEGLIGIBLE)
            sparse = _with_vanishing(sparse, self._of_judged(effects), of_presence, generator)
        of_all = np.full((DRAWS, len(self._is_judged)), np.nan)
        of_all[:, self._is_judged] = sparse
        return Change(load.reshape(effects.shape[:2]) / step, effects / step, of_all / step)

    def _of_judged(self, draws: np.ndarray) -> np.ndarray:
        return np.concatenate(draws)[:, self._is_judged]

    @cached_property
    def has_presence_effects(self) -> bool:
        return "presence_slopes" in self.draws

    @cached_property
    def _is_judged(self) -> np.ndarray:
        taxa = self.community.counts.columns
        return np.array([not is_other(x) and x != self.community.spike_in for x in taxa])

    @cached_property
    def _coefficients(self) -> np.ndarray:
        return self.draws["coefficients"][..., : self.clr.shape[1]]

    def _of_presence(self, weights: np.ndarray) -> np.ndarray:
        if not self.has_presence_effects:
            return np.zeros_like(self._coefficients[:, :, 0])
        return weights @ self.draws["log_prevalence_coefficients"]

    @cached_property
    def _log_total(self) -> Float[np.ndarray, "chain draw term"]:
        """The terms' effects on the log of the taxa's sum in CLR.

        To first order the sum follows the taxa by their mean proportions. The rest is regressed
        on the terms in the samples themselves.
        """
        table = self.community.counts
        counts = table.to_numpy() * (table.columns != self.community.spike_in)
        rows = counts.any(axis=1)
        counts, clr = counts[rows], self.clr[rows]
        shares = np.mean(counts / counts.sum(axis=1, keepdims=True), axis=0)
        rest = logsumexp(clr, axis=1, b=counts > 0) - clr @ shares
        # Through the whole design's basis, since the rows with reads may lack a level.
        basis, triangle = np.linalg.qr(self.design.to_numpy(float))
        fitted = np.linalg.solve(triangle, np.linalg.lstsq(basis[rows], rest)[0])
        return self._coefficients @ shares + fitted

    def _load(self, weights: np.ndarray) -> np.ndarray | None:
        if (spike_in := self.community.spike_in) is not None:
            place = self.community.counts.columns.get_loc(spike_in)
            return -self.log_proportion(weights)[..., place]
        return None if self.community.load is None else self._measured_load @ weights

    @cached_property
    def _measured_load(self) -> np.ndarray:
        return measured_changes(
            np.log(np.asarray(self.community.load)),
            self.design.to_numpy(float),
            self.subjects,
            self._coefficients.shape[:2],
            np.random.default_rng([self.seed, 4]),
        )


def _inferred(
    effects: np.ndarray, generator: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From draws of log proportions: the load, what to add to each draw, and sparse draws."""
    errors = Errors.of(effects)
    load_sd = np.hypot(_LOAD_SD, _LOAD_PER_SPREAD * errors.mean.std())
    spread = np.hypot(load_sd, errors.shared.std())
    shifts, sparse = infer_shift(errors, spread, generator)
    shifts, part = np.resize(shifts, len(effects)), load_sd / spread
    # The shift stands in for the shared error, and the load takes its part of both.
    return part**2 * shifts + part * errors.shared, shifts - errors.shared, sparse


def _given_load(
    effects: np.ndarray, load: np.ndarray, generator: np.random.Generator
) -> np.ndarray:
    errors = Errors.of(effects + load[:, None])._replace(mean=effects.mean(axis=0))
    return effects_given_shift(errors, load.mean() + errors.shared, generator)


def _with_vanishing(
    sparse: np.ndarray, whole: np.ndarray, of_presence: np.ndarray, generator: np.random.Generator
) -> np.ndarray:
    """A taxon that vanishes has surely changed, though it may be unclear in which of the parts.

    So it is also judged by whichever part, in each draw, goes further in its direction.
    """
    signs = np.sign(np.median(whole, axis=0))
    further = signs * np.maximum(signs * of_presence, signs * (whole - of_presence))
    estimates, sds = as_seen_from_zero(further)
    is_unclear = of_presence.std(axis=0) > _UNCLEAR
    wanted = is_unclear * np.sum(sign_probabilities(estimates * is_unclear, sds), axis=0)
    has = np.mean(sparse != 0, axis=0)
    is_added = generator.random(sparse.shape) * (1 - has) < wanted - has
    return np.where((sparse == 0) & is_added, generator.choice(further, len(sparse)), sparse)


def _given_steady_presence(
    present: np.ndarray, of_presence: np.ndarray, chance: np.ndarray
) -> np.ndarray:
    """Draws of the effects where present, as far as presence is likely not to have changed.

    A rare taxon's two effects trade off, and knowing that one is zero sharpens the other.
    """
    centred = of_presence - of_presence.mean(axis=0)
    slopes = -np.sum(Errors.of(present).own * centred, axis=0) / np.sum(centred**2 + 1e-30, axis=0)
    return present + chance * np.clip(slopes, 0, 1) * of_presence
