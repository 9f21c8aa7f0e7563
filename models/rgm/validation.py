"""Held-out prediction and prior simulation. Means, scales and marginals are plugged in."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial

import jax
import numpy as np
import pandas as pd
import scipy  # Its slow `stats` loads when first used, which a fit never does.

from biomezoo.data.errors import InputError
from biomezoo.inference.compare.propagation import Propagation, interval_tilt
from biomezoo.inference.fit import Fit
from biomezoo.inference.mcmc.forwards import draw_sites
from biomezoo.inference.mcmc.kernel import Draws, Values, full_precision
from biomezoo.inference.validation import HeldOut, Tables, Validation, one_by_one
from biomezoo.models.rgm.definition import RGMModel
from biomezoo.models.rgm.draws import partial_correlations
from biomezoo.models.rgm.marginals import left_out_predictors, score_intervals
from biomezoo.models.rgm.program import Problem, rgm
from biomezoo.models.rgm.weibull import regression

_LARGEST_SHARED_VARIANCE = 0.95


class RGMValidation[M: RGMModel](Validation[M, Fit[RGMModel]]):
    allows_reweighting = False
    simulated = ("y",)

    @property
    def observed(self) -> pd.DataFrame:
        return self.model.dataset.table

    @property
    def kind(self) -> str:
        return "measurements" if self.model.dataset.sizes is None else "counts given library sizes"

    @property
    def strata(self) -> pd.Series:
        return self.model.dataset.environment

    def without(self, is_held: np.ndarray) -> M:
        dataset, kept = self.model.dataset, np.flatnonzero(~is_held)
        rest = replace(
            dataset,
            table=dataset.table.iloc[kept],
            environment=dataset.environment.iloc[kept],
            sizes=None if dataset.sizes is None else dataset.sizes.iloc[kept],
            design=dataset.design.rows(kept),
        )
        return _with_densities(self.model.of(rest, self.model.link, self.model.prior))

    @property
    def labels(self) -> dict[str, str]:
        return self.model.dataset.labels

    def statistics(self, tables: Tables) -> dict[str, pd.Series]:
        values = pd.DataFrame(tables["y"], columns=self.observed.columns)
        ranks = values.groupby(self.model.environment).rank().groupby(self.model.environment)
        others = 1 - np.eye(values.shape[1])
        sizes = [(own.corr().fillna(0).abs() * others).sum() for _, own in ranks]
        found = {"mean absolute rank correlation": pd.DataFrame(sizes).mean() / (len(others) - 1)}
        if self.model.dataset.sizes is None:
            return found | {"skewness": values.skew(), "excess kurtosis": values.kurt()}
        logs = values.apply(np.log1p)
        moments = {"mean of log(count + 1)": logs.mean(), "sd of log(count + 1)": logs.std()}
        return {"share of zeros": (values == 0).mean()} | moments | found

    def simulate(self, fit: Fit[RGMModel] | None, draws: int, seed: int) -> Iterator[Tables]:
        model, generator = self.model, np.random.default_rng([seed, 1])
        if fit is None:
            for own_seed in generator.integers(2**62, size=draws).tolist():
                yield {"y": self._measured(self._from_prior(own_seed)[1])}
            return
        for draw in one_by_one(fit.draws, draws):
            scores = generator.normal(size=self.observed.shape)
            for environment in range(len(model.varies)):
                own = model.environment == environment
                root = np.linalg.cholesky(_correlation(draw, environment, model))
                scores[own] = scores[own] @ root.T
            yield {"y": self._measured(scores)}

    def log_predictive(self, fit: Fit[RGMModel], units: HeldOut, draws: int) -> np.ndarray:
        """What is plugged in is estimated without each sample, even if the fit has seen it."""
        model, trained, rows = self.model, _with_densities(fit.model), np.concatenate(units)
        values, kept = self.observed.to_numpy(float), list(one_by_one(fit.draws, draws))
        training = self.observed.index.get_indexer(trained.dataset.table.index)
        design = model.design @ np.linalg.lstsq(model.design[training], trained.design)[0]
        if model.dataset.sizes is None:
            means, sds = _moments(trained, design, model.environment, training)
            predict, arrays = _gaussian_densities, ((values - means) / sds, sds)
        else:
            predictors = trained.marginals.coefficients @ design.T
            with full_precision():
                predictors[..., training] = left_out_predictors(
                    values[training], trained.design, trained.marginals.coefficients, trained.prior
                )
            predict, arrays = _count_densities, score_intervals(values, predictors)
        densities = np.zeros((len(kept), len(values)))
        for environment in np.unique(model.environment[rows]):
            own = rows[model.environment[rows] == environment]
            correlations = (_correlation(draw, environment, model) for draw in kept)
            densities[:, own] = list(predict(arrays[0][own], arrays[1][own], correlations))
        return np.array([densities[:, unit].sum(axis=1) for unit in units]).T

    def prior_draw(self, seed: int) -> tuple[M, Draws]:
        model, (sites, scores) = self.model, self._from_prior(seed)
        table = pd.DataFrame(self._measured(scores), self.observed.index, self.observed.columns)
        drawn = model.of(replace(model.dataset, table=table), model.link, model.prior)
        of_edges = partial_correlations(sites["precisions"])[:, *model.ends]
        truth = {name: sites[name] for name in ("sparsity", "edge_effects", "locations")}
        return drawn, truth | {"partial_correlations": of_edges * drawn.is_informed}

    def _from_prior(self, seed: int) -> tuple[Draws, np.ndarray]:
        """The program's sites, and the samples' standard normal scores."""
        model, generator = self.model, np.random.default_rng(seed)
        with full_precision():
            sites = jax.device_get(self._draw_sites(jax.random.key(seed)))
        sds = np.sqrt(np.einsum("kjj->kj", np.linalg.inv(sites["precisions"])))
        scores = sites["scores"] / sds[model.environment]
        if model.dataset.sizes is None:
            return sites, scores
        loadings = generator.normal(0, model.prior.depth_sd, (len(sds), 1))[model.environment]
        shifts = loadings * generator.normal(size=loadings.shape)
        return sites, (scores + shifts) / np.hypot(1, loadings)

    def _measured(self, scores: np.ndarray) -> np.ndarray:
        model = self.model
        if model.dataset.sizes is None:
            means, sds = _moments(model, model.design, model.environment)
            return means + sds * scores
        with full_precision():
            marginals = regression(model.design, model.marginals.coefficients)
            return np.asarray(marginals.at_normal_score(scores.T).T.clip(max=2**53), np.int64)

    @cached_property
    def _draw_sites(self) -> Callable[[jax.Array], Values]:
        model, nodes = self.model, self.observed.shape[1]
        prior = model.prior._replace(precision_rate=1.0)  # The data are standardised anyway.
        problem = Problem(model.link, nodes, model.environment, model.data.covariates, prior)
        return jax.jit(lambda key: draw_sites(key, rgm, problem))


def _with_densities[M: RGMModel](model: M) -> M:
    if model.dataset.sizes is None and not model.varies.all():
        raise InputError("A Gaussian variable that is constant in an environment has no density.")
    return model


def _correlation(draw: Draws, environment: int, model: RGMModel) -> np.ndarray:
    precision = np.eye(model.varies.shape[1])
    precision[model.ends] = precision[model.ends[::-1]] = -draw["partial_correlations"][environment]
    values, axes = np.linalg.eigh(precision)  # Single precision can leave it barely indefinite.
    covariance = (axes / np.maximum(values, 1e-6)) @ axes.T
    sds = np.sqrt(np.diag(covariance))
    depth = draw["depth_effect"][environment] if "depth_effect" in draw else 0
    shared = min(depth**2, _LARGEST_SHARED_VARIANCE)
    return (1 - shared) * covariance / np.outer(sds, sds) + shared


def _moments(
    trained: RGMModel,
    design: np.ndarray,
    environment: np.ndarray,
    left_out: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Each sample's means and sds. The trained samples, at `left_out`, are each left out."""
    table = trained.dataset.table.to_numpy()
    slopes = trained.design.T @ table / len(table)
    residuals = table - trained.design @ slopes
    squares = pd.DataFrame(residuals**2).groupby(trained.environment).sum().to_numpy()[environment]
    means, freedom = design @ slopes, np.array(trained.data.samples)[environment, None]
    if left_out is not None:
        rest = 1 - np.sum(trained.design**2, axis=1, keepdims=True) / len(table)
        means[left_out] = table - residuals / rest
        squares[left_out] -= residuals**2 / rest
        freedom[left_out] -= 1
    return means, np.sqrt(squares / freedom)


def _gaussian_densities(
    scores: np.ndarray, sds: np.ndarray, correlations: Iterator[np.ndarray], /
) -> Iterator[np.ndarray]:
    for correlation in correlations:
        known = scipy.stats.Covariance.from_cholesky(np.linalg.cholesky(correlation))
        yield scipy.stats.multivariate_normal(cov=known).logpdf(scores) - np.log(sds).sum(axis=1)


def _count_densities(
    lower: np.ndarray, upper: np.ndarray, correlations: Iterator[np.ndarray], /
) -> Iterator[np.ndarray]:
    tilt, zeros = partial(interval_tilt, lower, upper), np.zeros_like(lower)
    start = tilt(zeros, 1 + zeros)
    propagation = Propagation(tilt, start.mean, 1 / start.variance)
    for correlation in correlations:
        covariances = np.broadcast_to(correlation, (len(lower), *correlation.shape))
        yield propagation.log_integrals(zeros, covariances)
