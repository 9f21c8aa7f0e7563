"""Held-out prediction of the counts given the mediators, and prior simulation of both."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import repeat

import jax
import numpy as np
import pandas as pd

from biomezoo.inference.fit import Fit
from biomezoo.inference.mcmc.kernel import Draws, full_precision
from biomezoo.inference.validation import HeldOut, Tables, Validation, one_by_one
from biomezoo.models.counts import predictive_checks as checks
from biomezoo.models.counts.absences import presence_log_odds
from biomezoo.models.counts.count_evidence import (
    Chances,
    CountEvidence,
    by_batches,
    row_covariance,
    same,
)
from biomezoo.models.mediation.definition import MediationModel
from biomezoo.models.mediation.problem import PARAMETERS, Problem


class MediationValidation[M: MediationModel](Validation[M, Fit]):
    kind = "counts given their depth"

    @property
    def observed(self) -> pd.DataFrame:
        return self.model.community.counts

    @property
    def groups(self) -> pd.Series | None:
        subjects = self.model.community.subjects
        return self.model.dataset.specimens if subjects is None else subjects

    @property
    def strata(self) -> pd.Series:
        return self.model.dataset.treatment

    def without(self, is_held: np.ndarray) -> M:
        return self._with(self.observed * ~is_held[:, None], self.model.dataset.mediators)

    def log_predictive(self, fit: Fit, units: HeldOut, draws: int) -> np.ndarray:
        model, problem = self.model, self.model.problem
        kept, terms = list(one_by_one(fit.draws, draws)), model.dataset.terms.to_numpy(float)
        specimen, taxa = problem.by_row(np.arange(len(terms))), problem.shape.taxa
        later = np.zeros(len(terms), int) if problem.is_follow_up is None else problem.is_follow_up

        def own(draw: Draws, name: str, factor: np.ndarray | float = 1) -> np.ndarray:
            return np.diag(problem.shape.padded(draw[name] ** 2 * factor))

        def evaluate(rows: np.ndarray) -> Iterator[np.ndarray]:
            specimens = specimen[rows]
            evidence = CountEvidence(self.observed.to_numpy()[rows], specimens)
            for draw in kept:
                loadings = draw.get("loadings", np.zeros((0, taxa)))
                of_specimens = own(draw, "residual_sd") + loadings.T @ loadings
                covariance = row_covariance(same(specimens), of_specimens)
                if problem.specimen is not None:
                    covariance += row_covariance(same(rows), own(draw, "technical_sd"))
                if problem.subject is not None:
                    carry_over = 1 + model.prior.carry_over_sd * draw.get("carry_over_score", 0)
                    follow_ups = later[specimens][:, :, None] + later[specimens][:, None]
                    for count in np.unique(follow_ups):
                        alike = same(problem.subject[specimens]) & (follow_ups == count)
                        of_subjects = own(draw, "subject_sd", carry_over**count)
                        covariance += row_covariance(alike, of_subjects)
                chances = problem.presence and Chances(
                    presence_log_odds(draw, terms, problem.presence, averaged=False)[specimens],
                    same(specimens if problem.subject is None else problem.subject[specimens]),
                    draw.get("presence_subject_sd", 0),
                )
                yield evidence(terms[specimens] @ draw["coefficients"], covariance, chances)

        with_reads = [rows[problem.depths[rows] > 0] for rows in units]
        return by_batches(with_reads, taxa, len(kept), evaluate)

    @property
    def simulated(self) -> tuple[str, ...]:
        return checks.table_names(self.model.dataset.as_stored)

    @property
    def labels(self) -> dict[str, str]:
        return self.model.community.labels

    def statistics(self, tables: Tables) -> dict[str, pd.Series]:
        return checks.statistics(self.model.dataset.as_stored, tables)

    def simulate(self, fit: Fit | None, draws: int, seed: int) -> Iterator[Tables]:
        """With new subjects and mediators. Presence follows the observed mediators."""
        community, generator = self.model.dataset.as_stored, np.random.default_rng([seed, 1])
        for draw in one_by_one(fit.draws, draws) if fit else repeat({}, draws):
            given = {name: draw[name] for name in PARAMETERS if name in draw}
            responses = _drawn(int(generator.integers(2**62)), given, self.model.problem)[1]
            yield checks.measured(community, responses, generator)

    def prior_draw(self, seed: int) -> tuple[M, Draws]:
        dataset, problem = self.model.dataset, self.model.problem
        mediators = 0 * dataset.mediators + _drawn(seed, {}, problem)[1][:, problem.shape.taxa :]
        # Presence depends on the mediators, and the same seed draws the same ones again.
        truth, responses = _drawn(seed, {}, self._with(self.observed, mediators).problem)
        tables = checks.measured(dataset.as_stored, responses, np.random.default_rng(seed))
        return self._with(0 * self.observed + tables["counts"], mediators), truth

    def _with(self, counts: pd.DataFrame, mediators: pd.DataFrame) -> M:
        """The mediators keep their units, and so the prior stays as it is."""
        model, community = self.model, replace(self.model.community, counts=counts)
        dataset = replace(model.dataset, community=community, mediators=mediators)
        return model.of(dataset, model.components, model.prior, model.absences, model.problem.units)


def _drawn(seed: int, given: Draws, problem: Problem) -> tuple[Draws, np.ndarray]:
    from biomezoo.models.mediation.cross_check import draw_given  # Kernels do without numpyro.

    with full_precision():
        return jax.device_get(draw_given(jax.random.key(seed), given, problem))
