"""Predicting the taxa from the Gaussian features, and the features from counts."""

from collections.abc import Iterable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from biomezoo.inference.kernel import full_precision
from biomezoo.models.shared.latent_counts import (
    Cells,
    LatentState,
    prepare_cells,
    start_latents,
    tune_latents,
    update_latents,
)
from biomezoo.models.shared.log_ratios import to_alr
from biomezoo.models.shared.prediction import Parameters, Rows

_WARMUP, _TRANSITIONS_PER_DRAW = 100, 3


def taxa_given_features(
    draw: Parameters, rows: Rows, gaussian: np.ndarray, generator: np.random.Generator
) -> np.ndarray:
    """One draw of each row's CLR values, given those of its measurements that are not missing."""
    taxa, free = len(draw.root) - gaussian.shape[1], _simulated(draw, rows, generator)
    patterns, pattern_of = np.unique(~np.isnan(gaussian), axis=0, return_inverse=True)
    for number, seen in enumerate(patterns):
        own = pattern_of == number
        gaps = (gaussian - free[:, taxa:])[own][:, seen]
        free[own, :taxa] += gaps @ _regression(draw.root[taxa:][seen], draw.root[:taxa])
    return free[:, :taxa]


def features_given_counts(
    draws: Iterable[Parameters], rows: Rows, counts: np.ndarray, generator: np.random.Generator
) -> np.ndarray:
    """Draws × rows × features. The new log-ratios are sampled, and teach the fit nothing."""
    taxa, parts = counts.shape[1], []
    for draw in draws:
        ratio_root, free = to_alr(draw.root[:taxa], taxa), _simulated(draw, rows, generator)
        slopes = _regression(ratio_root, draw.root[taxa:])
        whitening = np.linalg.solve(
            np.linalg.cholesky(ratio_root @ ratio_root.T), to_alr(np.eye(taxa), taxa)
        )
        leftover = free[:, taxa:] - to_alr(free[:, :taxa].T, taxa).T @ slopes
        parts.append(
            (draw.means(rows)[:, :taxa].T, whitening, draw.spreads(rows), slopes, leftover)
        )
    means, whitenings, spreads, slopes, leftovers = map(np.array, zip(*parts, strict=True))
    cells = prepare_cells(counts, np.ones((len(counts), 1)))
    with full_precision():
        key = jax.random.key(generator.integers(2**62))
        clr = np.asarray(_log_ratios(key, cells, (means - cells.anchor, whitenings, spreads)))
    return leftovers + (clr[:, :-1] - clr[:, -1:]).mT @ slopes


def _simulated(draw: Parameters, rows: Rows, generator: np.random.Generator) -> np.ndarray:
    """Each row alone. Moving such a draw by the regression on what is seen conditions it."""
    normal = generator.normal(size=(len(rows.design), draw.root.shape[1]))
    return draw.means(rows) + draw.spreads(rows)[:, None] * normal @ draw.root.T


def _regression(given_root: np.ndarray, wanted_root: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(given_root, axis=1, keepdims=True)
    unit = given_root / lengths
    return np.linalg.solve(unit @ unit.T, unit @ wanted_root.T) / lengths


@jax.jit
def _log_ratios(key: Array, cells: Cells, priors: tuple[Array, Array, Array]) -> Array:
    def log_prior(offset: Array, prior: tuple[Array, Array, Array]) -> Array:
        mean, whitening, spread = prior
        return -jnp.sum((whitening @ (offset - mean) / spread) ** 2) / 2

    draws = len(priors[0])

    def advance(state: LatentState, turn: Array) -> tuple[LatentState, Array]:
        draw = (turn - _WARMUP) // _TRANSITIONS_PER_DRAW % draws
        prior = jax.tree.map(lambda x: x[draw], priors)
        state, info = update_latents(jax.random.fold_in(key, turn), state, cells, log_prior, prior)
        state = lax.cond(turn < _WARMUP, tune_latents, lambda x, *_: x, state, info, turn, _WARMUP)
        return state, state.clr(cells).astype(jnp.float32)

    turns = jnp.arange(_WARMUP + _TRANSITIONS_PER_DRAW * draws)
    _, clr = lax.scan(advance, start_latents(key, cells), turns)
    return clr[_WARMUP + _TRANSITIONS_PER_DRAW - 1 :: _TRANSITIONS_PER_DRAW]
