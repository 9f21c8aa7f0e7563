"""Held-out prediction and prior simulation for pibble, orthus and MiCoRe."""

from collections.abc import Iterator
from dataclasses import replace

import jax
import numpy as np
import pandas as pd
from scipy.linalg import solve_triangular

from biomezoo.data.taxa.coordinates import proportions
from biomezoo.inference.mcmc.kernel import Draws, full_precision
from biomezoo.inference.validation import HeldOut, Tables, Validation, evenly
from biomezoo.models.counts import predictive_checks as checks
from biomezoo.models.counts.count_evidence import (
    Chances,
    CountEvidence,
    by_batches,
    row_covariance,
    same,
)
from biomezoo.models.regression.definition import RegressionModel
from biomezoo.models.regression.prediction import JointDraw, as_strangers, rows_of
from biomezoo.models.regression.tables.predictions import RegressionTables
from biomezoo.models.regression.term import Rows


class RegressionValidation[M: RegressionModel](Validation[M, RegressionTables]):
    kind = "counts given their depth"

    @property
    def observed(self) -> pd.DataFrame:
        return self.model.community.counts.join(self.model.community.gaussian)

    @property
    def groups(self) -> pd.Series | None:
        return self.model.community.subjects

    def without(self, is_held: np.ndarray) -> M:
        """The rows stay, empty, so that the design keeps its rank and nothing compiles again."""
        community, kept = self.model.community, ~is_held[:, None]
        gaussian = np.where(kept, community.gaussian, np.nan)
        return self._with(community.counts.to_numpy() * kept, gaussian)

    @property
    def simulated(self) -> tuple[str, ...]:
        return checks.table_names(self.model.community)

    @property
    def labels(self) -> dict[str, str]:
        return self.model.community.labels

    def statistics(self, tables: Tables) -> dict[str, pd.Series]:
        return checks.statistics(self.model.community, tables)

    def simulate(self, fit: RegressionTables | None, draws: int, seed: int) -> Iterator[Tables]:
        """From a fit, the subjects are the same and the residuals new."""
        community, generator = self.model.community, np.random.default_rng([seed, 1])
        rows = rows_of(community, None)[1]
        if fit is None:
            seeds = generator.integers(2**62, size=draws).tolist()
            responses = (self._from_prior(x)[1] for x in seeds)
        else:
            responses = (x.simulate_with_absences(rows, generator) for x in fit.joint_draws(draws))
        return (checks.measured(community, x, generator) for x in responses)

    def log_predictive(self, fit: RegressionTables, units: HeldOut, draws: int) -> np.ndarray:
        problem, trained = self.model.problem, fit.model.problem
        is_seen = (trained.depths > 0) | ~np.isnan(trained.gaussian).all(axis=1)
        kept = evenly(fit.draws, draws)
        joint = [x._replace(problem=problem) for x in fit.joint_draws(draws)]
        weights = sum((x.log_weights(kept) for x in problem.terms), np.zeros((len(joint), 1)))
        weights = weights * is_seen
        of_units = np.transpose([weights[:, x].sum(axis=1) for x in units])
        return self._densities(joint, units) + of_units

    def _densities(self, parameters: list[JointDraw], units: HeldOut) -> np.ndarray:
        problem, everyone = self.model.problem, as_strangers(rows_of(self.model.community, None)[1])
        subjects, taxa = everyone.subjects, problem.counts.shape[1]
        responses = taxa + problem.gaussian.shape[1]
        measured = np.where(np.isfinite(problem.gaussian), problem.gaussian, np.nan)

        def evaluate(rows: np.ndarray) -> Iterator[np.ndarray]:
            has_reads = problem.depths[rows] > 0
            is_count = has_reads[:, :, None] & (np.arange(responses) < taxa)
            read = rows[has_reads].reshape(len(rows), -1)
            evidence = CountEvidence(problem.counts[read]) if read.size else None
            chosen = Rows(everyone.design[rows.ravel()], subjects[rows.ravel()], rows.ravel())
            values = np.pad(measured[rows], [(0, 0), (0, 0), (taxa, 0)], constant_values=np.nan)
            for draw in parameters:
                mean, covariance = _moments(draw, chosen, rows.shape)
                density = np.zeros(len(rows))
                if responses > taxa:
                    parts = map(_given_measured, mean, covariance, list(values), list(is_count))
                    density, mean, covariance = map(np.array, zip(*parts, strict=True))
                if evidence is not None:
                    means, design = mean.reshape(len(rows), -1, taxa), problem.design[read.ravel()]
                    chances = problem.presence and Chances(
                        draw.log_odds(design, averaged=False).reshape(means.shape),
                        same(subjects[read]),
                        draw.values.get("presence_subject_sd", 0),
                    )
                    density += evidence(means, covariance, chances)
                yield density

        if responses == taxa:
            with_reads = [x[problem.depths[x] > 0] for x in units]
            return by_batches(with_reads, taxa, len(parameters), evaluate)
        # A batch needs equally many rows with reads, too.
        results = np.zeros((len(parameters), len(units)))
        empties = np.array([np.sum(problem.depths[x] == 0) for x in units])
        for alike in (np.flatnonzero(empties == count) for count in np.unique(empties)):
            batch = [units[i] for i in alike]
            results[:, alike] = by_batches(batch, responses, len(parameters), evaluate)
        return results

    def prior_draw(self, seed: int) -> tuple[M, Draws]:
        problem, (truth, responses) = self.model.problem, self._from_prior(seed)
        logs, gaussian = np.split(responses, [problem.counts.shape[1]], axis=1)
        counts = np.random.default_rng(seed).multinomial(problem.depths, proportions(logs))
        is_gap, shares = np.isnan(problem.gaussian), np.isneginf(problem.gaussian).mean(axis=0)
        is_low = gaussian.argsort(axis=0).argsort(axis=0) < np.round(shares * len(gaussian))
        truth |= {"imputed": gaussian[is_gap | is_low]} if np.any(is_gap | is_low) else {}
        # Here Θ was fixed before the data were drawn, so it has cost them no degrees of freedom.
        unspent = {} if problem.shrinkage is None else {"spent_samples": 0}
        observed = np.where(is_gap, np.nan, np.where(is_low, -np.inf, gaussian))
        return self._with(counts, observed, **unspent), truth

    def _from_prior(self, seed: int) -> tuple[Draws, np.ndarray]:
        from biomezoo.models.regression.cross_check import prior_draw

        with full_precision():
            return jax.device_get(prior_draw(jax.random.key(seed), self.model.problem))

    def _with(self, counts: np.ndarray, gaussian: np.ndarray, **extras: float) -> M:
        model, old = self.model, self.model.community
        community = replace(
            old,
            counts=pd.DataFrame(counts, old.counts.index, old.counts.columns),
            gaussian=pd.DataFrame(gaussian, old.gaussian.index, old.gaussian.columns),
        )
        return model.of(community, model.prior, model.extras | extras)


def _moments(draw: JointDraw, rows: Rows, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The mean (unit, row, response) and each unit's covariance. `shape` is units by rows."""
    mean, scales, subject_sds, directions = draw.predict(rows)
    own, root = np.eye(shape[1]), draw.root.astype(float)
    shared = subject_sds.reshape(*shape, 1) ** 2
    alike = own * scales.reshape(*shape, 1) ** 2 + shared * same(rows.subjects.reshape(shape))
    covariance = row_covariance(alike, root @ root.T)
    for added in directions.reshape(len(directions), shape[0], covariance.shape[1]):
        covariance += np.kron(own, np.ones((len(root),) * 2)) * added[:, :, None] * added[:, None]
    return mean.reshape(*shape, -1), covariance


def _given_measured(
    mean: np.ndarray, covariance: np.ndarray, values: np.ndarray, is_count: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    """The log density of the values that are there, and the log abundances' moments given them."""
    mean, known, places = mean.ravel(), np.flatnonzero(~np.isnan(values)), np.flatnonzero(is_count)
    root = np.linalg.cholesky(covariance[np.ix_(known, known)])
    wanted = np.c_[values.ravel()[known] - mean[known], covariance[np.ix_(known, places)]]
    scores, links = np.split(solve_triangular(root, wanted, lower=True), [1], axis=1)
    density = -np.sum(scores**2 + np.log(2 * np.pi)) / 2 - np.log(np.diag(root)).sum()
    left = covariance[np.ix_(places, places)] - links.T @ links
    return density, mean[places] + scores[:, 0] @ links, left
