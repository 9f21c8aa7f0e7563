"""Held-out prediction of the counts given the mediators, and prior simulation of both."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from biomezoo.data.coordinates import proportions
from biomezoo.inference.kernel import Draws
from biomezoo.inference.validation import HeldOut, Validation, evenly
from biomezoo.models.counts.absences import presence_log_odds
from biomezoo.models.counts.count_evidence import (
    Chances,
    CountEvidence,
    by_batches,
    row_covariance,
    same,
)


class MediationValidation(Validation):
    kind = "counts given their depth"

    @property
    def observed(self) -> pd.DataFrame:
        return self.model.community.counts

    @property
    def groups(self) -> pd.Series | None:
        subjects = self.model.community.subjects
        return self.model.study.specimens if subjects is None else subjects

    @property
    def strata(self) -> pd.Series:
        return self.model.study.treatment

    def without(self, is_held: np.ndarray) -> Any:
        return self._with(counts=self.observed * ~is_held[:, None])

    def log_predictive(self, fit: Any, units: HeldOut, draws: int) -> np.ndarray:
        model, problem = self.model, self.model.problem
        kept, terms = evenly(fit.draws, draws), model.study.terms.to_numpy(float)
        specimen, taxa = problem.by_row(np.arange(len(terms))), problem.shape.taxa

        def own(draw: Draws, name: str, factor: Any = 1) -> np.ndarray:
            return np.diag(problem.shape.padded(draw[name] ** 2 * factor))

        def evaluate(rows: np.ndarray) -> Iterator[np.ndarray]:
            specimens = specimen[rows]
            evidence = CountEvidence(problem.counts[rows], specimens)
            for draw in (dict(zip(kept, x, strict=True)) for x in zip(*kept.values(), strict=True)):
                loadings = draw.get("loadings", np.zeros((0, taxa)))
                covariance = row_covariance(
                    same(specimens), own(draw, "residual_sd") + loadings.T @ loadings
                )
                if problem.specimen is not None:
                    covariance += row_covariance(same(rows), own(draw, "technical_sd"))
                if problem.subject is not None:
                    later = (
                        0 * specimens
                        if problem.is_follow_up is None
                        else problem.is_follow_up[specimens]
                    )
                    carry_over = 1 + model.prior.carry_over_sd * draw.get("carry_over_score", 0)
                    follow_ups = later[:, :, None] + later[:, None]
                    for count in np.unique(follow_ups):
                        alike = same(problem.subject[specimens]) & (follow_ups == count)
                        covariance += row_covariance(
                            alike, own(draw, "subject_sd", carry_over**count)
                        )
                chances = problem.presence and Chances(
                    presence_log_odds(draw, terms, problem.presence, averaged=False)[specimens],
                    same(specimens if problem.subject is None else problem.subject[specimens]),
                    draw.get("presence_subject_sd", 0),
                )
                yield evidence(terms[specimens] @ draw["coefficients"], covariance, chances)

        with_reads = [rows[problem.depths[rows] > 0] for rows in units]
        return by_batches(with_reads, taxa, len(kept["coefficients"]), evaluate)

    def prior_draw(self, seed: int) -> tuple[Any, Draws]:
        from biomezoo.models.mediation.cross_check import prior_sites

        community, problem = self.model.community, self.model.problem
        mediators = prior_sites(problem, seed)[1][:, problem.shape.taxa :]
        gaussian = pd.DataFrame(mediators, community.gaussian.index, community.gaussian.columns)
        # Presence depends on the mediators, and the same seed draws the same ones again.
        truth, responses = prior_sites(self._with(gaussian=gaussian).problem, seed)
        shares = proportions(responses[:, : problem.shape.taxa])
        counts = np.random.default_rng(seed).multinomial(problem.depths, shares)
        counts = pd.DataFrame(counts, community.counts.index, community.counts.columns)
        return self._with(counts=counts, gaussian=gaussian), truth

    def _with(self, **tables: pd.DataFrame) -> Any:
        """The mediators keep their units, and so the prior stays as it is."""
        model = self.model
        study = replace(model.study, community=replace(model.community, **tables))
        return model.of(study, model.components, model.prior, model.absences, model.problem.units)
