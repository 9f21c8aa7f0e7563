"""Held-out prediction and prior simulation for pibble, orthus and MiCoRe."""

from collections.abc import Iterator
from dataclasses import replace
from pkgutil import resolve_name
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import solve_triangular

from biomezoo.data.coordinates import proportions
from biomezoo.inference.kernel import Draws
from biomezoo.inference.validation import HeldOut, Validation
from biomezoo.models.counts.absences import ABSENT
from biomezoo.models.counts.count_evidence import (
    Chances,
    CountEvidence,
    by_batches,
    row_covariance,
    same,
)
from biomezoo.models.shared.prediction import Parameters, Rows


class RegressionValidation(Validation):
    kind = "counts given their depth"

    @property
    def observed(self) -> pd.DataFrame:
        return self.model.community.counts.join(self.model.community.gaussian)

    @property
    def groups(self) -> pd.Series | None:
        return self.model.community.subjects

    def without(self, is_held: np.ndarray) -> Any:
        """The rows stay, empty, so that the design keeps its rank and nothing compiles again."""
        community, kept = self.model.community, ~is_held[:, None]
        return self._with(community.counts * kept, np.where(kept, community.gaussian, np.nan))

    def log_predictive(self, fit: Any, units: HeldOut, draws: int) -> np.ndarray:
        parameters, problem = list(fit.joint_draws(draws)), self.model.problem
        subjects, taxa = Rows.of(self.model.community, None).subjects, problem.counts.shape[1]
        responses, generator = taxa + problem.gaussian.shape[1], np.random.default_rng(0)
        measured = np.where(np.isfinite(problem.gaussian), problem.gaussian, np.nan)

        def evaluate(rows: np.ndarray) -> Iterator[np.ndarray]:
            has_reads = problem.depths[rows] > 0
            is_cell = has_reads[:, :, None] & (np.arange(responses) < taxa)
            evidence = None
            if has_reads.any():
                evidence = CountEvidence(
                    problem.counts[rows[has_reads]].reshape(len(rows), -1, taxa)
                )
            values = np.pad(measured[rows], [(0, 0), (0, 0), (taxa, 0)], constant_values=np.nan)
            for draw in parameters:
                mean, covariance = _moments(
                    draw, problem.design[rows], same(subjects[rows]), generator
                )
                density: Any = 0
                if responses > taxa:
                    parts = map(_given_measured, mean, covariance, values, is_cell)
                    density, mean, covariance = map(np.array, zip(*parts, strict=True))
                if evidence is not None:
                    read = rows[has_reads].reshape(len(rows), -1)
                    means = mean.reshape(len(rows), -1, taxa)
                    chances = draw.log_odds and Chances(
                        draw.log_odds(problem.design[read.ravel()], averaged=False).reshape(
                            means.shape
                        ),
                        same(subjects[read]),
                        draw.presence_subject_sd,
                    )
                    density += evidence(means, covariance, chances)
                yield density

        if responses == taxa:
            return by_batches(
                [x[problem.depths[x] > 0] for x in units], taxa, len(parameters), evaluate
            )
        # A batch needs equally many rows with reads, too.
        results = np.zeros((len(parameters), len(units)))
        empties = np.array([np.sum(problem.depths[x] == 0) for x in units])
        for alike in (np.flatnonzero(empties == count) for count in np.unique(empties)):
            results[:, alike] = by_batches(
                [units[i] for i in alike], responses, len(parameters), evaluate
            )
        return results

    def prior_draw(self, seed: int) -> tuple[Any, Draws]:
        from biomezoo.models.shared.cross_check import prior_sites

        problem = self.model.problem
        truth = prior_sites(resolve_name(self.model.program_name), problem, seed)
        counts = np.random.default_rng(seed).multinomial(
            problem.depths, proportions(truth["clr"] + ABSENT * (1.0 - truth.pop("present", 1)))
        )
        gaussian, is_gap = truth.get("gaussian", problem.gaussian), np.isnan(problem.gaussian)
        shares = np.isneginf(problem.gaussian).mean(axis=0)
        is_low = gaussian.argsort(axis=0).argsort(axis=0) < np.round(shares * len(gaussian))
        truth |= {"imputed": gaussian[is_gap | is_low]} if np.any(is_gap | is_low) else {}
        # Here Θ was fixed before the data were drawn, so it has cost them no degrees of freedom.
        unspent = {} if problem.shrinkage is None else {"spent_samples": 0}
        observed = np.where(is_gap, np.nan, np.where(is_low, -np.inf, gaussian))
        return self._with(counts, observed, **unspent), truth

    def _with(self, counts: Any, gaussian: np.ndarray, **extras: Any) -> Any:
        model, community = self.model, self.model.community
        tables = {
            name: pd.DataFrame(values, old.index, old.columns)
            for name, values, old in (
                ("counts", counts, community.counts),
                ("gaussian", gaussian, community.gaussian),
            )
        }
        return model.of(replace(community, **tables), model.prior, model.extras | extras)


def _moments(
    draw: Parameters, design: np.ndarray, same_subject: np.ndarray, generator: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Of new subjects' rows, from a design shaped (unit, row, term)."""
    own, root = np.eye(design.shape[1]), draw.root.astype(float)
    scaled = own * draw.scales.draw(design, generator)[..., None] ** 2
    covariance = row_covariance(scaled + float(draw.group_scale) ** 2 * same_subject, root @ root.T)
    for loadings in draw.loadings:
        added = (design @ loadings).reshape(len(design), -1)
        covariance += np.kron(own, np.ones((len(root),) * 2)) * added[:, :, None] * added[:, None]
    return design @ draw.coefficients, covariance


def _given_measured(
    mean: np.ndarray, covariance: np.ndarray, values: np.ndarray, is_cell: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    """The log density of the values that are there, and the cells' moments given them."""
    mean, known, cells = mean.ravel(), np.flatnonzero(~np.isnan(values)), np.flatnonzero(is_cell)
    root = np.linalg.cholesky(covariance[np.ix_(known, known)])
    wanted = np.c_[values.ravel()[known] - mean[known], covariance[np.ix_(known, cells)]]
    scores, links = np.split(solve_triangular(root, wanted, lower=True), [1], axis=1)
    density = -np.sum(scores**2 + np.log(2 * np.pi)) / 2 - np.log(np.diag(root)).sum()
    return (
        density,
        mean[cells] + scores[:, 0] @ links,
        covariance[np.ix_(cells, cells)] - links.T @ links,
    )
