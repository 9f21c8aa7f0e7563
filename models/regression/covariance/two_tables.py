"""Posterior draws of the covariance of taxa and features, under the learned prior.

Each draw of the chain gives Σ for the taxa, and the regression of the features on them in closed
form. A table of taxa by features needs only one feature's error variance at a time, so it never
draws the features' own covariance.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float
from scipy.linalg import solve_triangular

from biomezoo.inference.mcmc.kernel import Draws
from biomezoo.inference.run.resources import map_on_cores, one_blas_thread, require_memory
from biomezoo.inference.summary.posterior import Quantities, by_quantity
from biomezoo.models.regression.covariance.posterior import (
    Entries,
    InverseWishartCovariance,
    inverse_wishart_draw,
    whole_matrices,
)
from biomezoo.models.regression.covariance.shrinkage import taxon_whitener
from biomezoo.models.regression.problem import Problem
from biomezoo.models.regression.responses import Responses
from biomezoo.models.regression.sampler.conjugate import scatter_of

type Draw = tuple[int, ...]


class _Regression(NamedTuple):
    """Of the features on the taxa, in units where the slopes' prior is standard."""

    taxon_root: Float[np.ndarray, "coordinate axis"]
    """A root of Σ, in the chosen coordinates."""
    loadings: Float[np.ndarray, "axis taxon"]
    """Turns slopes into the features' rows of that root."""
    precision_root: Float[np.ndarray, "taxon taxon"]
    whitened_fit: Float[np.ndarray, "taxon feature"]
    """That lower root's transpose times the slopes' posterior mean."""
    rows: Float[np.ndarray, "feature column"]
    freedom: float

    def explained(self, noise: np.ndarray) -> np.ndarray:
        """The features' part of the root, for slopes that are off their mean by `noise`."""
        mixing = solve_triangular(
            self.precision_root, self.loadings.T, lower=True, check_finite=False
        )
        return mixing.T @ (self.whitened_fit + noise)


@dataclass(frozen=True)
class TwoTableCovariance:
    taxa: InverseWishartCovariance
    """In CLR."""
    responses: Responses
    feature_scatter: Callable[[Draw], np.ndarray]
    """The features' rows of the root whose other rows are the taxa's `varying_root`."""
    feature_noise: Float[np.ndarray, "chain draw term feature"]
    scales: Float[np.ndarray, "chain draw response"]
    """The diagonals of the two priors' scales."""
    slope_sds: Float[np.ndarray, "chain draw taxon"]
    feature_freedom: Float[np.ndarray, "chain draw"]

    @classmethod
    def of(cls, draws: Draws, problem: Problem, seed: int, responses: Responses) -> Self:
        (samples, taxa), prior = problem.counts.shape, problem.shrinkage
        assert prior is not None
        root, noise = draws["scatter_root"], draws["coefficient_noise"]
        freedom, features = samples - prior.spent_samples, problem.gaussian.shape[1]
        sds = np.diag(np.sqrt(prior.variances[:taxa]))
        of_taxa = InverseWishartCovariance(
            prior_root=sds - sds.mean(axis=0),
            varying_root=root[:, :, :taxa],
            fixed_root=root[0, 0, :0],
            coefficient_noise=noise[..., :taxa],
            degrees_of_freedom=draws["prior_worth"] + taxa + freedom,
            dimension=taxa - 1,
            seed=seed,
            prior_scales=draws["prior_scales"][..., :taxa],
        )

        def feature_scatter(draw: Draw) -> np.ndarray:
            return root[draw][taxa:] if root.shape[2] > taxa else _rebuilt(draws, draw, problem)

        return cls(
            of_taxa,
            responses,
            feature_scatter,
            noise[..., taxa:],
            draws["prior_scales"] * prior.variances,
            draws["slope_sds"],
            draws["feature_prior_worth"] + features + 1 + freedom,
        )

    def variances(self) -> np.ndarray:
        of_taxa = self.among_taxa.variances()
        return np.concatenate([of_taxa, self._across[1][self.responses.taxa :] ** 2])

    def entries(self, first: np.ndarray, second: np.ndarray, correlation: bool) -> Quantities:
        taxa = self.responses.taxa
        if max(first.max(), second.max()) < taxa:
            return self.among_taxa.entries(first, second, correlation)
        if first.max() < taxa <= second.min():
            across, sds = self._across
            places = first * across.shape[3] + second - taxa
            flat, shape = across.reshape(*sds.shape[1:], -1), (len(places), *sds.shape[1:])
            entries = Entries(lambda rows: by_quantity(flat.take(places[rows], axis=2)), shape)
            return entries if correlation else Entries.scaled(entries, sds, first, second)

        def of_draw(draw: Draw) -> np.ndarray:
            root = self.root(draw)
            if correlation:
                root = root / np.linalg.norm(root, axis=1, keepdims=True)
            return (root @ root.T)[first, second]

        return by_quantity(self._stacked(of_draw, len(first), float))

    def feature_squares(self) -> Float[np.ndarray, "chain draw feature"]:
        """The diagonal of the features' scatter."""
        size = self.feature_noise.shape[3]
        return self._stacked(lambda x: np.sum(self.feature_scatter(x) ** 2, axis=1), size, float)

    def joint_draws(self) -> np.ndarray:
        return whole_matrices(self.root, self.feature_freedom.shape, len(self.responses.names))

    def root(self, draw: Draw) -> np.ndarray:
        fit, generator = self._regression(draw, float), self._generator(draw)
        scale = fit.rows @ fit.rows.T - fit.whitened_fit.T @ fit.whitened_fit
        scale += np.diag(self.scales[draw][-len(scale) :])
        errors = inverse_wishart_draw(generator, fit.freedom, np.linalg.cholesky(scale))
        explained = fit.explained(generator.normal(size=fit.whitened_fit.shape) @ errors.T)
        unrelated = np.zeros((len(fit.taxon_root), len(errors)))
        return np.block([[fit.taxon_root, unrelated], [explained.T, errors]])

    def given(self, scatter_root: np.ndarray, draw: Draw, seed: int) -> Self:
        """One draw's posterior, had the residuals in CLR been these."""
        taxa, one = len(self.taxa.prior_root), (*draw, None, None)
        return replace(
            self,
            taxa=self.taxa.given(scatter_root[:taxa], draw, seed),
            feature_scatter=lambda _: scatter_root[taxa:],
            feature_noise=self.feature_noise[:1, :1, :0],
            scales=self.scales[one],
            slope_sds=self.slope_sds[one],
            feature_freedom=self.feature_freedom[one],
        )

    @cached_property
    def among_taxa(self) -> InverseWishartCovariance:
        of = self.responses.of
        return replace(
            self.taxa,
            prior_root=of(self.taxa.prior_root, axis=0),
            varying_root=of(self.taxa.varying_root, axis=-2),
            coefficient_noise=of(self.taxa.coefficient_noise),
        )

    @cached_property
    def _across(
        self,
    ) -> tuple[
        Float[np.ndarray, "chain draw taxon feature"], Float[np.ndarray, "response chain draw"]
    ]:
        """Correlations and sds."""
        taxa, size = self.responses.taxa, len(self.responses.names)
        sds = np.empty((size, *self.feature_freedom.shape))
        units = np.sqrt(self.scales[0, 0, taxa - size :])  # Float32 is then safe in any units.

        def of_draw(draw: Draw) -> np.ndarray:
            fit, generator = self._regression(draw, np.float32, units), self._generator(draw)
            scales = self.scales[draw][taxa - size :] / units**2 + np.vecdot(fit.rows, fit.rows)
            scales -= np.vecdot(fit.whitened_fit, fit.whitened_fit, axis=0)
            errors = scales / generator.chisquare(fit.freedom - len(scales) + 1, len(scales))
            noise = np.outer(generator.normal(size=len(fit.whitened_fit)), np.sqrt(errors))
            explained = fit.explained(noise.astype(np.float32))
            of_taxa = np.linalg.norm(fit.taxon_root, axis=1)
            of_features = np.sqrt(errors + np.vecdot(explained, explained, axis=0))
            sds[:, draw[0], draw[1]] = np.r_[of_taxa, of_features * units]
            return fit.taxon_root / of_taxa[:, None] @ explained / of_features.astype(np.float32)

        stacked = self._stacked(of_draw, taxa * (size - taxa), np.float32)
        return stacked.reshape(*stacked.shape[:2], taxa, -1), sds

    def _stacked(self, of_draw: Callable[[Draw], np.ndarray], size: int, kind: type) -> np.ndarray:
        chains, length = self.feature_freedom.shape
        require_memory(
            float(np.dtype(kind).itemsize) * chains * length * size,
            f"Every draw of {size:,} pairs",
            "Keep fewer taxa or features, with max_taxa and max_features.",
        )
        stacked: np.ndarray = np.empty((chains, length, size), kind)

        def fill(chain: int) -> None:
            for draw in range(length):
                stacked[chain, draw] = of_draw((chain, draw)).ravel()

        with one_blas_thread():
            list(map_on_cores(fill, range(chains)))
        return stacked

    def _generator(self, draw: Draw) -> np.random.Generator:
        return np.random.default_rng([self.taxa.seed, 0, *draw])

    def _regression(self, draw: Draw, kind: type, units: np.ndarray | float = 1) -> _Regression:
        taxa, noise = len(self.taxa.prior_root), self.taxa.coefficient_noise[draw]
        whiten, root = taxon_whitener(self.scales[draw][:taxa]), self.taxa.root(draw)
        known, loadings = (
            (self.slope_sds[draw][:, None] * whiten(x)).astype(kind)
            for x in (np.hstack([self.taxa.varying_root[draw], noise.T]), root)
        )
        rows = np.hstack([self.feature_scatter(draw), self.feature_noise[draw].T])
        rows = (rows / np.reshape(units, (-1, 1))).astype(kind)
        precision_root = np.linalg.cholesky(np.eye(taxa, dtype=kind) + known @ known.T)
        whitened = solve_triangular(precision_root, known, lower=True, check_finite=False)
        return _Regression(
            self.responses.of(root, axis=0).astype(kind),
            loadings.T,
            precision_root,
            whitened @ rows.T,
            rows,
            self.feature_freedom[draw] + len(noise),
        )


def _rebuilt(draws: Draws, draw: Draw, problem: Problem) -> np.ndarray:
    """The features' residuals, whitened across the samples as the sampler does the taxa's."""
    values, own = np.array(problem.gaussian), {name: x[draw] for name, x in draws.items()}
    values[~np.isfinite(values)] = own.get("imputed", 0)
    padding = (0, 0), (0, draws["scatter_root"].shape[3] - len(values))
    return np.pad(scatter_of(values, problem.errors_at(own), problem), padding)
