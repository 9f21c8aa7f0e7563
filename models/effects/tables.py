"""The tables of effects on taxa that pibble, orthus, MiCoRe and mediation all give."""

from functools import cached_property
from itertools import compress
from typing import Final

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from biomezoo.data.errors import InputError
from biomezoo.data.taxa.coordinates import rough_clr
from biomezoo.data.taxa.taxonomy import labelled_keys
from biomezoo.inference.diagnostics.convergence import Monitored
from biomezoo.inference.fit import Fit
from biomezoo.inference.mcmc.kernel import Draws
from biomezoo.inference.summary.posterior import by_quantity, labelled
from biomezoo.inference.summary.two_groups import Signs
from biomezoo.models.counts.absences import DIMS, presence_log_odds
from biomezoo.models.effects.abundance import Abundance
from biomezoo.models.effects.community_model import CommunityModel
from biomezoo.models.effects.formula_terms import FormulaTerms
from biomezoo.models.effects.population import Population, sample_proportions

ABUNDANCE: Final = "abundance"
LOG_PROPORTION: Final = "log_proportion"
EFFECT_TABLES = "prevalence_effects", "load_changes"
_LEAST_LEAN = 2 / 3
_PROPORTION_DRAWS = 10  # Per chain.


class EffectTables[M: CommunityModel](Fit[M]):
    @property
    def load_source(self) -> str:
        """Whether the changes in total load are inferred, or what measures them."""
        load, spike_in = self.model.community.load, self.model.community.spike_in
        if load is not None:
            return f"measured by {load.name}"
        return "inferred" if spike_in is None else f"measured by the spike-in {spike_in}"

    def load_changes(self) -> pd.DataFrame:
        """Each term's effect on the log of the total load, measured or else inferred.

        An inferred one rests on a cluster of taxa that keep their abundance. Where there is none,
        it stays near its prior: 0 ± 1 between two levels, or over two sds of a number.

        Returns:
            A row for each `term` but the intercept, with `mean`, `sd`, and the 95% interval from
            `lower` to `upper`. `fold_change` is the effect as a factor, and `source` says what
            measured the load.

        Example:
            >>> fit = bz.sim.example_fit("pibble")
            >>> list(fit.load_changes()["term"])
            ['group[T.treated]', 'age']
        """
        abundance, terms = self._abundance, self.model.formula_terms
        places = np.flatnonzero(terms.is_effect)
        draws = np.array([change.log_load for change in abundance.by_term()])[places]
        keys = self._term_keys(places) | {"scale": "load", "source": self.load_source}
        return self.finished_table(with_fold_changes(labelled(keys, draws)))

    def prevalence_effects(self, *, fdr: float | None = None) -> pd.DataFrame:
        """Each term's effect on the chance that a taxon is truly present, and its odds ratio.

        A taxon that is present but too rare to be read counts as present. The model must have zero
        inflation.

        Args:
            fdr: Select taxa at this false discovery rate, within each term.

        Returns:
            A row for each `term` and taxon (`feature`), with the change in that chance per unit of
            the term: `mean`, `sd`, and the 95% interval from `lower` to `upper`. `odds_ratio` is
            the factor on the odds.

        Example:
            >>> fit = bz.sim.example_fit("pibble")
            >>> len(fit.prevalence_effects(fdr=0.05))
            12
        """
        if not self._abundance.has_presence_effects:
            raise InputError(
                "In this fit no term changes a taxon's chance of being present. Fit it again with "
                "zero_inflation=True."
            )
        terms, taxa = self.model.formula_terms, self.model.coords["taxon"]
        places = np.flatnonzero(terms.is_effect)
        keys = self._term_keys(np.repeat(places, len(taxa)))
        keys |= labelled_keys("feature", taxa * len(places), self.model.community.labels)
        draws = by_quantity(self.draws["prevalence_coefficients"][:, :, places])
        table = labelled(keys | {"scale": "prevalence"}, draws)
        slopes = self.draws["presence_slopes"].mean(axis=(0, 1))[places]
        with np.errstate(over="ignore"):
            table["odds_ratio"] = np.exp(slopes).ravel()
        if fdr is not None:
            units = np.eye(len(terms.names))[places]
            table = with_signs(table, [self._abundance.presence_signs(unit) for unit in units])
        return self.finished_table(table, fdr, ["term"])

    @cached_property
    def _abundance(self) -> Abundance:
        model, clr = self.model, self._clr_draws.mean(axis=(0, 1), dtype=float)
        subjects, seed = model.independent_units()[0], self.settings.seed
        return Abundance(
            model.community, model.design, subjects, model.formula_terms, self.draws, clr, seed
        )

    @cached_property
    def _population(self) -> Population:
        model, log_odds = self.model, None
        counts, design = model.community.counts.to_numpy(), model.design.to_numpy(float)
        if model.presence is not None:
            recorded = self.draws.keys() & {*DIMS, "presence_subject_sd"}
            means = {x: self.draws[x].mean(axis=(0, 1)) for x in recorded}
            log_odds = presence_log_odds(means, design, model.presence)
        clr = self._clr_draws[:, :: max(self._clr_draws.shape[1] // _PROPORTION_DRAWS, 1)]
        subjects, weights = model.independent_units()
        proportions = sample_proportions(counts, clr, log_odds)
        return Population(proportions, design, subjects, weights * counts.any(axis=1))

    @cached_property
    def _mean_coefficients(self) -> Float[np.ndarray, "draw term taxon"]:
        """The effects on the log of each taxon's mean, but for a constant."""
        effects = self.draws["coefficients"][..., : len(self.model.coords["taxon"])]
        effects = effects + self.draws.get("log_prevalence_coefficients", 0)
        return effects.reshape(-1, *effects.shape[2:])

    def _mean_proportions(
        self, targets: Float[np.ndarray, "... target term"], is_set: Bool[np.ndarray, " term"]
    ) -> Float[np.ndarray, "chain draw target taxon"]:
        """For mean rows of the design that may vary by draw."""
        population, generator = self._population, self._generator()
        shape = *self.draws["coefficients"].shape[:2], *targets.shape[-2:]
        targets = np.broadcast_to(targets, shape).reshape(-1, *shape[2:])
        closeness, means = population.closeness(targets[0], is_set), []
        for rows, effects in zip(targets, self._mean_coefficients, strict=True):
            weights = population.bootstrapped(closeness, generator)
            taken, given = population.moves(rows, is_set, weights)
            means.append(population.means(weights, taken @ effects, given @ effects))
        return np.reshape(means, (*shape[:3], -1))

    @property
    def _clr_draws(self) -> np.ndarray:
        """Mediation fits of format 2 hold none, and the counts stand in."""
        if "clr" in self.thinned:
            return self.thinned["clr"]
        return rough_clr(self.model.community.counts.to_numpy())[None, None]

    def _scale_of(self, scale: str, is_effect: bool) -> str:
        """With no measured load an intercept's abundance is unknown, so it is a proportion."""
        is_unknown = scale == ABUNDANCE and not is_effect and self.load_source == "inferred"
        return LOG_PROPORTION if is_unknown else scale

    def _term_keys(self, places: np.ndarray) -> dict[str, object]:
        names, comparisons = map(np.array, self.model.formula_terms[:2])
        return {"term": names[places], "comparison": comparisons[places]}


def monitored_presence(draws: Draws, terms: FormulaTerms, taxa: list[str]) -> list[Monitored]:
    """The effects on each taxon's chance of being present."""
    if "prevalence_coefficients" not in draws:
        return []
    effects = compress(terms.names, terms.is_effect)
    names = [f"prevalence[{term}, {taxon}]" for term in effects for taxon in taxa]
    return [Monitored(names, by_quantity(draws["prevalence_coefficients"][:, :, terms.is_effect]))]


def with_fold_changes(table: pd.DataFrame, is_log_ratio: np.ndarray | bool = True) -> pd.DataFrame:
    """The posterior's geometric mean and interval as factors: 2 is a doubling, 0.5 a halving."""
    columns = {"fold_change": "mean", "fold_lower": "lower", "fold_upper": "upper"}
    with np.errstate(over="ignore"):
        folds = {k: np.exp(np.where(is_log_ratio, table[x], np.nan)) for k, x in columns.items()}
    return table.assign(**folds)


def with_signs(table: pd.DataFrame, parts: list[Signs]) -> pd.DataFrame:
    """Add the error probabilities of the table's rows, which `parts` cover in turn.

    They borrow from other rows and paths. A row whose own draws hardly lean is still no finding.
    """
    signs = Signs(*np.hstack([np.zeros((2, 0)), *parts]))
    columns = signs.columns(table["mean"].to_numpy())
    is_level = table["p_positive"].between(1 - _LEAST_LEAN, _LEAST_LEAN)
    columns["error_probability"] = np.maximum(columns["error_probability"], 0.5 * is_level)
    return table.assign(**columns)
