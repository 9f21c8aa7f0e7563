"""Predicting the taxa from the Gaussian features, and the features from counts."""

from collections.abc import Iterable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float, Int

from biomezoo.inference.mcmc.kernel import full_precision
from biomezoo.models.counts.absence_jumps import jump_in_turn, prepare_jumps
from biomezoo.models.counts.absences import (
    AbsencePrior,
    Presence,
    odds_from,
    presence_log_likelihood,
)
from biomezoo.models.counts.latent_counts import (
    LatentState,
    Reads,
    prepare_reads,
    start_latents,
    tune_latents,
    update_latents,
    with_absences,
)
from biomezoo.models.counts.log_ratios import to_alr
from biomezoo.models.regression.prediction import JointDraw
from biomezoo.models.regression.term import Rows

_WARMUP, _TRANSITIONS_PER_DRAW = 100, 3


def taxa_given_features(
    draw: JointDraw,
    rows: Rows,
    gaussian: Float[np.ndarray, "row feature"],
    generator: np.random.Generator,
) -> Float[np.ndarray, "row taxon"]:
    """One draw of each row's CLR values, given those of its measurements that are not missing."""
    taxa = len(draw.root) - gaussian.shape[1]
    free = _simulated(draw, rows, draw.spreads(rows, generator), generator)
    patterns, pattern_of = np.unique(~np.isnan(gaussian), axis=0, return_inverse=True)
    for number, seen in enumerate(patterns):
        own = pattern_of == number
        gaps = (gaussian - free[:, taxa:])[own][:, seen]
        free[own, :taxa] += gaps @ _regression(draw.root[taxa:][seen], draw.root[:taxa])
    return free[:, :taxa]


def features_given_counts(
    draws: Iterable[JointDraw],
    rows: Rows,
    counts: Int[np.ndarray, "row taxon"],
    generator: np.random.Generator,
) -> Float[np.ndarray, "draw row feature"]:
    """The new log-ratios are sampled, and teach the fit nothing."""
    taxa, parts, log_odds = counts.shape[1], [], []
    for draw in draws:
        ratio_root, spreads = to_alr(draw.root[:taxa], taxa), draw.spreads(rows, generator)
        slopes, mean = _regression(ratio_root, draw.root[taxa:]), draw.means(rows)
        lower = np.linalg.cholesky(ratio_root @ ratio_root.T)
        whitening = np.linalg.solve(lower, to_alr(np.eye(taxa), taxa))
        both = np.array([mean, _simulated(draw, rows, spreads, generator) - mean])
        leftover = both[..., taxa:] - (both[..., : taxa - 1] - both[..., [taxa - 1]]) @ slopes
        parts.append((mean[:, :taxa].T, whitening, spreads, slopes, *leftover))
        log_odds.append(draw.problem.presence and draw.log_odds(rows.design).T)
    means, whitenings, spreads, slopes, origins, errors = map(np.array, zip(*parts, strict=True))
    reads = prepare_reads(counts, np.ones((len(counts), 1)))
    if log_odds[0] is not None:
        reads = with_absences(reads, Presence.of(np.ones((len(counts), 1)), AbsencePrior()))
    odds = None if reads.absences is None else np.array(log_odds)
    with full_precision():
        key = jax.random.key(generator.integers(2**62))
        clr = np.asarray(_log_ratios(key, reads, (means - reads.anchor, whitenings, spreads, odds)))
    errors -= errors.mean(axis=0)  # Or their Monte Carlo error would blur the predicted means.
    return origins + errors + (clr[:, :-1] - clr[:, -1:]).mT @ slopes


def _simulated(
    draw: JointDraw, rows: Rows, spreads: np.ndarray, generator: np.random.Generator
) -> np.ndarray:
    """Each row alone. Moving such a draw by the regression on what is seen conditions it."""
    normal = generator.normal(size=(len(rows.design), draw.root.shape[1]))
    return draw.means(rows) + spreads[:, None] * normal @ draw.root.T


def _regression(given_root: np.ndarray, wanted_root: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(given_root, axis=1, keepdims=True)
    unit = given_root / lengths
    return np.linalg.solve(unit @ unit.T, unit @ wanted_root.T) / lengths


@jax.jit
def _log_ratios(
    key: Array, reads: Reads, priors: tuple[Array, Array, Array, Array | None]
) -> Array:
    # The odds of being present are given here, so they join the prior and are not sampled.
    absences, reads = reads.absences, reads._replace(absences=None)

    def log_prior(offset: Array, prior: tuple) -> Array:
        mean, whitening, spread, log_odds, absences = prior
        density = -jnp.sum((whitening @ (offset - mean) / spread) ** 2) / 2
        if absences is None:
            return density
        return density + presence_log_likelihood(offset, odds_from(log_odds), absences).sum()

    def jumped(key: Array, state: LatentState, prior: tuple) -> LatentState:
        mean, whitening, spread, log_odds, absences = prior
        offset, precision = state.position.offset, whitening.T @ whitening
        zeros = prepare_jumps(key, offset, odds_from(log_odds), absences)
        return state.moved_by(jump_in_turn(zeros, precision, precision @ (offset - mean), spread))

    draws = len(priors[0])

    def advance(state: LatentState, turn: Array) -> tuple[LatentState, Array]:
        draw = (turn - _WARMUP) // _TRANSITIONS_PER_DRAW % draws
        prior = *jax.tree.map(lambda x: x[draw], priors), absences
        jump_key, latent_key = jax.random.split(jax.random.fold_in(key, turn))
        state = state if absences is None else jumped(jump_key, state, prior)
        state, info = update_latents(latent_key, state, reads, log_prior, prior)
        state = lax.cond(turn < _WARMUP, tune_latents, lambda x, *_: x, state, info, turn, _WARMUP)
        return state, state.clr(reads).astype(jnp.float32)

    turns = jnp.arange(_WARMUP + _TRANSITIONS_PER_DRAW * draws)
    _, clr = lax.scan(advance, start_latents(key, reads), turns)
    return clr[_WARMUP + _TRANSITIONS_PER_DRAW - 1 :: _TRANSITIONS_PER_DRAW]
