"""Held-out prediction and prior simulation. Means, scales and marginals are plugged in."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import jax
import numpy as np
import pandas as pd
from scipy import stats

from biomezoo.data.errors import InputError
from biomezoo.inference.forwards import draw_sites
from biomezoo.inference.kernel import Draws, full_precision
from biomezoo.inference.propagation import Propagation, interval_tilt
from biomezoo.inference.validation import HeldOut, Validation, evenly
from biomezoo.models.rgm.draws import partial_correlations
from biomezoo.models.rgm.marginals import score_intervals
from biomezoo.models.rgm.program import Problem, rgm
from biomezoo.models.rgm.weibull import regression

_LARGEST_SHARED_VARIANCE = 0.95


class RGMValidation(Validation):
    allows_reweighting = False

    @property
    def observed(self) -> pd.DataFrame:
        return self.model.study.table

    @property
    def kind(self) -> str:
        return "measurements" if self.model.study.sizes is None else "counts given library sizes"

    @property
    def strata(self) -> pd.Series:
        return self.model.study.environment

    def without(self, is_held: np.ndarray) -> Any:
        study, kept = self.model.study, np.flatnonzero(~is_held)
        trained = self._with(
            table=study.table.iloc[kept],
            environment=study.environment.iloc[kept],
            sizes=None if study.sizes is None else study.sizes.iloc[kept],
            design=study.design.rows(kept),
        )
        if study.sizes is None and not trained.varies.all():
            raise InputError(
                "A Gaussian variable that is constant in an environment has no density."
            )
        return trained

    def log_predictive(self, fit: Any, units: HeldOut, draws: int) -> np.ndarray:
        model, trained, rows = self.model, fit.model, np.concatenate(units)
        training = model.study.table.index.get_indexer(trained.study.table.index)
        design = model.design @ np.linalg.lstsq(model.design[training], trained.design)[0]
        kept = evenly(fit.draws, draws)
        densities = np.zeros((len(kept["sparsity"]), len(model.environment)))
        for environment in np.unique(model.environment[rows]):
            own = rows[model.environment[rows] == environment]
            predict = _gaussian_densities if model.study.sizes is None else _count_densities
            correlations = _correlations(kept, environment, model)
            values = model.study.table.to_numpy(float)[own]
            densities[:, own] = list(
                predict(values, design[own], trained, environment, correlations)
            )
        return np.array([densities[:, unit].sum(axis=1) for unit in units]).T

    def prior_draw(self, seed: int) -> tuple[Any, Draws]:
        model, table = self.model, self.observed
        generator, (first, second) = np.random.default_rng(seed), model.ends
        with full_precision():
            sites = jax.device_get(self._draw_sites(jax.random.key(seed)))
            precisions = sites["precisions"]
            sds = np.sqrt(np.einsum("kjj->kj", np.linalg.inv(precisions)))
            values = sites["scores"] / sds[model.environment]
            if model.study.sizes is not None:
                loadings = generator.normal(0, model.prior.depth_sd, (len(sds), 1))[
                    model.environment
                ]
                values = (values + loadings * generator.normal(size=loadings.shape)) / np.hypot(
                    1, loadings
                )
                marginals = regression(model.design, model.marginals.coefficients)
                values = np.asarray(marginals.at_normal_score(values.T).T, np.int64)
        drawn = self._with(table=pd.DataFrame(values, table.index, table.columns))
        return drawn, {
            **{name: sites[name] for name in ("sparsity", "edge_effects", "locations")},
            "partial_correlations": partial_correlations(precisions)[:, first, second]
            * drawn.is_informed,
        }

    @cached_property
    def _draw_sites(self) -> Callable[[jax.Array], dict[str, jax.Array]]:
        model = self.model
        prior = model.prior._replace(precision_rate=1.0)  # The data are standardised anyway.
        problem = Problem(
            model.link, self.observed.shape[1], model.environment, model.data.covariates, prior
        )
        return jax.jit(lambda key: draw_sites(key, rgm, problem))

    def _with(self, **parts: Any) -> Any:
        return self.model.of(replace(self.model.study, **parts), self.model.link, self.model.prior)


def _correlations(draws: Draws, environment: int, model: Any) -> Iterator[np.ndarray]:
    for draw, of_edges in enumerate(draws["partial_correlations"][:, environment]):
        precision = np.eye(model.varies.shape[1])
        precision[model.ends] = precision[model.ends[::-1]] = -of_edges
        values, axes = np.linalg.eigh(precision)  # Single precision can leave it barely indefinite.
        covariance = (axes / np.maximum(values, 1e-6)) @ axes.T
        sds = np.sqrt(np.diag(covariance))
        depth = draws["depth_effect"][draw, environment] if "depth_effect" in draws else 0
        shared = min(depth**2, _LARGEST_SHARED_VARIANCE)
        yield (1 - shared) * covariance / np.outer(sds, sds) + shared


def _gaussian_densities(
    values: np.ndarray,
    design: np.ndarray,
    trained: Any,
    environment: int,
    correlations: Iterator[np.ndarray],
) -> Iterator[np.ndarray]:
    table, is_own = trained.study.table.to_numpy(), trained.environment == environment
    slopes = trained.design.T @ table / len(table)
    squares = np.sum((table - trained.design @ slopes)[is_own] ** 2, axis=0)
    sds = np.sqrt(squares / trained.data.samples[environment])
    scores = (values - design @ slopes) / sds
    for correlation in correlations:
        known = stats.Covariance.from_cholesky(np.linalg.cholesky(correlation))
        yield np.atleast_1d(stats.multivariate_normal(cov=known).logpdf(scores)) - np.log(sds).sum()


def _count_densities(
    values: np.ndarray,
    design: np.ndarray,
    trained: Any,
    environment: int,
    correlations: Iterator[np.ndarray],
) -> Iterator[np.ndarray]:
    tilt = partial(interval_tilt, *score_intervals(values, design, trained.marginals.coefficients))
    start = tilt(np.zeros_like(values), np.ones_like(values))
    propagation = Propagation(tilt, start.mean, 1 / start.variance)
    for correlation in correlations:
        yield propagation.log_integrals(
            0 * values, np.broadcast_to(correlation, (len(values), *correlation.shape))
        )
