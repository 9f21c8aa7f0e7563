"""Posterior draws of a covariance matrix, made on demand from each draw's scatter.

Given the chain's state Σ is inverse Wishart, and so is each of its 2 × 2 blocks. A table needs
one entry at a time, so it never needs the whole matrix, which can be gigabytes. Entrywise draws
have each entry's exact posterior but not their joint one; `joint_draws` has both.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Protocol, Self

import numpy as np
from jaxtyping import Float
from scipy.linalg import solve_triangular

from biomezoo.inference.run.resources import require_memory
from biomezoo.inference.summary.posterior import Quantities, by_quantity

_ENTRIES_PER_BLOCK = 64


class CovariancePosterior(Protocol):
    def variances(self) -> Float[np.ndarray, "feature chain draw"]:
        """The diagonal."""

    def entries(self, first: np.ndarray, second: np.ndarray, correlation: bool) -> Quantities:
        """The covariance or correlation of each pair of features."""

    def joint_draws(self) -> Float[np.ndarray, "chain draw feature feature"]:
        """Whole matrices."""

    def root(self, draw: tuple[int, ...]) -> Float[np.ndarray, "feature axis"]:
        """A root of one of those."""


@dataclass(frozen=True)
class Entries:
    """The draws of some pairs, made only when a slice of them is asked for."""

    of_rows: Callable[[slice], Float[np.ndarray, "pair chain draw"]]
    shape: tuple[int, ...]

    def __getitem__(self, rows: slice) -> np.ndarray:
        return self.of_rows(rows)

    @classmethod
    def scaled(
        cls, correlations: Quantities, sds: np.ndarray, first: np.ndarray, second: np.ndarray
    ) -> Self:
        """The covariances of pairs with these correlations, given each response's sds."""
        return cls(lambda x: correlations[x] * sds[first[x]] * sds[second[x]], correlations.shape)


def inverse_wishart_draw(
    generator: np.random.Generator, freedom: float, scale_root: np.ndarray
) -> np.ndarray:
    """A root of the draw, by Bartlett's decomposition."""
    rank = scale_root.shape[1]
    mixing = np.diag(np.sqrt(generator.chisquare(freedom - np.arange(rank))))
    mixing[np.tri(rank, k=-1, dtype=bool)] = generator.standard_normal(rank * (rank - 1) // 2)
    return solve_triangular(mixing, scale_root.T, lower=True, check_finite=False).T


def whole_matrices(
    root: Callable[[tuple[int, ...]], np.ndarray], draws: tuple[int, ...], features: int
) -> np.ndarray:
    require_memory(
        8.0 * np.prod(draws) * features**2,
        "Every draw of the covariance matrix",
        "The covariance tables give each entry's posterior without it.",
    )
    matrices = np.empty((*draws, features, features))
    for draw in np.ndindex(draws):
        matrices[draw] = (drawn := root(draw)) @ drawn.T
    return matrices


@dataclass(frozen=True)
class StoredCovariance:
    """Whole matrices, as NUTS draws them."""

    matrices: Float[np.ndarray, "chain draw feature feature"]

    def variances(self) -> np.ndarray:
        return by_quantity(np.diagonal(self.matrices, axis1=2, axis2=3))

    def entries(self, first: np.ndarray, second: np.ndarray, correlation: bool) -> Quantities:
        covariances = by_quantity(self.matrices[:, :, first, second])
        if not correlation:
            return covariances
        return covariances / np.sqrt(self.variances()[first] * self.variances()[second])

    def joint_draws(self) -> np.ndarray:
        return self.matrices

    def root(self, draw: tuple[int, ...]) -> np.ndarray:
        matrix = self.matrices[draw].astype(float)
        sds = np.sqrt(np.diag(matrix))
        values, vectors = np.linalg.eigh(matrix / np.outer(sds, sds))
        return sds[:, None] * vectors * np.sqrt(np.maximum(values, 0))


class _Noise(NamedTuple):
    """Random numbers per feature, that its entries share."""

    first_spread: Float[np.ndarray, "feature chain*draw"]
    second_spread: Float[np.ndarray, "feature chain*draw"]
    first_normal: Float[np.ndarray, "feature chain*draw"]
    second_normal: Float[np.ndarray, "feature chain*draw"]


@dataclass(frozen=True)
class InverseWishartCovariance:
    """Σ ~ InverseWishart(P P′ + R R′), with R from the chain, in any coordinates."""

    prior_root: Float[np.ndarray, "feature column"]
    """P."""
    varying_root: Float[np.ndarray, "chain draw leading rank"]
    """R for the leading features."""
    fixed_root: Float[np.ndarray, "remaining rank"]
    """R for the remaining features, whose responses are observed. Empty if the prior is learned."""
    coefficient_noise: Float[np.ndarray, "chain draw term feature"]
    """What each draw of the coefficients adds to the scatter."""
    degrees_of_freedom: Float[np.ndarray, "chain draw"]
    dimension: int
    """Of the model's own Σ."""
    seed: int
    prior_scales: Float[np.ndarray, "chain draw column"] | None = None
    """If the prior is learned, factors on the squares of P's columns."""

    def variances(self) -> np.ndarray:
        return (self._scale_diagonal * self._noise.first_spread).reshape(-1, *self._draw_shape)

    def entries(self, first: np.ndarray, second: np.ndarray, correlation: bool) -> Quantities:
        _ = self._noise, self._scale_sd  # Made here once, and not by each thread.
        shape = len(first), *self._draw_shape
        return Entries(lambda x: self.draw_entries(first[x], second[x], correlation), shape)

    def joint_draws(self) -> np.ndarray:
        return whole_matrices(self.root, self._draw_shape, len(self.prior_root))

    def given(self, scatter_root: np.ndarray, draw: tuple[int, ...], seed: int) -> Self:
        """One draw's posterior, had the residuals been these."""
        one = *draw, None, None
        return replace(
            self,
            varying_root=scatter_root[None, None],
            fixed_root=scatter_root[:0],
            coefficient_noise=np.zeros((1, 1, 0, len(scatter_root))),
            degrees_of_freedom=self.degrees_of_freedom[one],
            prior_scales=None if self.prior_scales is None else self.prior_scales[one],
            seed=seed,
        )

    def root(self, draw: tuple[int, ...]) -> np.ndarray:
        lengths, basis, sizes = self._span
        rank, terms = len(sizes), self.coefficient_noise.shape[2]
        scatter = np.vstack([self.varying_root[draw], self.fixed_root])
        added = basis.T @ (np.hstack([scatter, self.coefficient_noise[draw].T]) / lengths)
        prior = np.diag(sizes**2)
        if self.prior_scales is not None:
            prior = (self._spanned_prior * self.prior_scales[draw]) @ self._spanned_prior.T
        scale_root = np.linalg.cholesky(prior + added @ added.T)
        generator = np.random.default_rng([self.seed, len(lengths), *draw])
        freedom = self.degrees_of_freedom[draw] + terms - (self.dimension - rank)
        return inverse_wishart_draw(generator, freedom, lengths * basis @ scale_root)

    @cached_property
    def _span(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Coordinates such as CLR repeat a dimension, so roots use a basis of what they span."""
        lengths = np.linalg.norm(self.prior_root, axis=1, keepdims=True)
        basis, sizes, _ = np.linalg.svd(self.prior_root / lengths, full_matrices=False)
        spanned = sizes > 1e-9 * sizes[0]
        return lengths, basis[:, spanned], sizes[spanned]

    @cached_property
    def _spanned_prior(self) -> np.ndarray:
        lengths, basis, _ = self._span
        return basis.T @ (self.prior_root / lengths)

    @cached_property
    def _scales(self) -> Float[np.ndarray, "column chain*draw"]:
        """One for all draws, if they never change."""
        if self.prior_scales is None:
            return np.ones((self.prior_root.shape[1], 1), np.float32)
        return np.ascontiguousarray(self.prior_scales.reshape(-1, self.prior_root.shape[1]).T)

    def _prior_entries(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        weights = self.prior_root[first] * self.prior_root[second]
        used = weights.any(axis=0)
        return weights[:, used].astype(np.float32) @ self._scales[used]

    def draw_entries(self, first: np.ndarray, second: np.ndarray, correlation: bool) -> np.ndarray:
        rows, row_of = np.unique(first, return_inverse=True)
        columns, column_of = np.unique(second, return_inverse=True)
        # Scaled to a unit diagonal, so that float32 is safe in any units.
        products = self._unit_products(rows, columns)
        sd, noise = self._scale_sd, self._noise
        draws = np.empty((len(first), sd.shape[1]), np.float32)
        for start in range(0, len(first), _ENTRIES_PER_BLOCK):
            block = slice(start, start + _ENTRIES_PER_BLOCK)
            a, b = first[block], second[block]
            size = sd[a] * sd[b]
            rho = self._prior_entries(a, b) / size
            rho += products[row_of[block], column_of[block]]
            # Bartlett's decomposition of the 2 × 2 block: regress b on a.
            leftover = np.maximum(1 - rho * rho, 0) * noise.second_spread[b]
            slope = rho + (noise.first_normal[a] + noise.second_normal[b]) * np.sqrt(leftover)
            if correlation:
                draws[block] = slope / np.sqrt(slope * slope + leftover / noise.first_spread[a])
            else:
                draws[block] = slope * size * noise.first_spread[a]
        return draws.reshape(-1, *self._draw_shape)

    @property
    def _draw_shape(self) -> tuple[int, ...]:
        return self.varying_root.shape[:2]

    @cached_property
    def _scale_diagonal(self) -> np.ndarray:
        varying = by_quantity(np.vecdot(self.varying_root, self.varying_root))
        varying = varying.reshape(len(varying), -1)
        fixed = np.vecdot(self.fixed_root, self.fixed_root)[:, None].repeat(varying.shape[1], 1)
        return np.vstack([varying, fixed]) + self.prior_root**2 @ self._scales

    @cached_property
    def _scale_sd(self) -> np.ndarray:
        return np.sqrt(self._scale_diagonal).astype(np.float32)

    @cached_property
    def _noise(self) -> _Noise:
        chains, draws = self._draw_shape
        features = len(self.prior_root)
        freedom = self.degrees_of_freedom.T[..., None] - self.dimension + 1

        def stream(number: int, draw: str, *arguments: np.ndarray | float) -> np.ndarray:
            # Draws come first, so that a longer run extends the same numbers.
            generator = np.random.default_rng([self.seed, number, features])
            values = getattr(generator, draw)(*arguments, size=(draws, chains, features))
            return np.ascontiguousarray(values.T, np.float32).reshape(features, -1)

        return _Noise(
            1 / stream(0, "chisquare", freedom),
            1 / stream(1, "chisquare", freedom + 1),
            stream(2, "normal", 0, 0.5**0.5),
            stream(3, "normal", 0, 0.5**0.5),
        )

    def _unit_products(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """(R R′)[rows, columns] over the scale's sds, shaped (row, column, chain × draw)."""
        leading = self.varying_root.shape[2]
        sd = self._scale_sd
        varying = self.varying_root.reshape(sd.shape[1], leading, -1)
        fixed = self.fixed_root / sd[leading:, :1]
        taxa, split = np.searchsorted(rows, leading), np.searchsorted(columns, leading)
        left = np.empty((len(varying), len(rows), varying.shape[2]), np.float32)
        np.divide(varying[:, rows[:taxa]], sd[rows[:taxa]].T[..., None], out=left[:, :taxa])
        left[:, taxa:] = fixed[rows[taxa:] - leading]
        products = np.empty((len(rows), len(columns), len(varying)), np.float32)
        if split:
            among = varying[:, columns[0] : columns[split - 1] + 1] @ left.mT
            products[:, :split] = among.T[:, columns[:split] - columns[0]] / sd[columns[:split]]
        right = fixed[columns[split:] - leading].astype(np.float32)
        np.matmul(right, left.transpose(1, 2, 0), out=products[:, split:])
        return products
