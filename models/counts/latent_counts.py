"""The update of the latent log abundances behind a table of counts.

Counts are treated as Poisson(exp w), with a flat prior on each sample's level. That is exactly
the multinomial model, and its curvature is diagonal whichever taxon is the reference.

The mean and spread of a taxon's zeros are what mixes slowly: each count is free only
near the others. So HMC also moves a stretch and a shift of those zeros per taxon. These are
redundant parameters, drawn afresh from a working prior before each trajectory and folded back
in after it, which leaves the target unchanged (marginal augmentation).

Arrays are taxa × samples, the layout whose products are fastest.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

from biomezoo.inference.mcmc import tuning as warm_up
from biomezoo.inference.mcmc.hmc import HMCInfo, hmc_step
from biomezoo.inference.mcmc.kernel import Numbers, PyTree, Values
from biomezoo.models.counts.absences import (
    Absences,
    Presence,
    odds_of_presence,
    presence_log_likelihood,
    recorded_presence,
    start_presence,
    update_spreads,
)
from biomezoo.models.counts.bend import DETECTION_OFFSET, bent, straightened
from biomezoo.models.counts.detected import expected_log_counts
from biomezoo.models.counts.log_ratios import centred

_PSEUDOCOUNT = 0.5  # Only places the origin of `offset`; the likelihood is exact.
_WORKING_PRIOR_WIDTH = 3  # In steps of the metric.
_WIDEST_LOG_STRETCH = 0.4
_PRINCIPAL_PATTERNS = 8
_LENGTH_FOR_ABSENCES = 2  # A taxon's way from often absent to always rare is long and narrow.


class Reads(NamedTuple):
    counts: Float[Array, "taxon sample"]
    rates: Float[Array, "taxon sample"]
    """The Poisson means at offset zero."""
    anchor: Float[Array, "taxon sample"]
    """The centred log abundances at offset zero."""
    undetected: Float[Array, "taxon sample"]
    shift_patterns: Float[Array, "pattern sample"]
    """Zeros shift together along these."""
    absences: Absences | None = None
    """If taxa may be truly absent."""


class Position(NamedTuple):
    offset: Float[Array, "taxon sample"]
    """Log abundance minus the anchor: small, so that float32 holds it well at any depth."""
    log_stretch: Float[Array, "taxon 1"]
    shift: Float[Array, "taxon pattern"]
    others: tuple[PyTree, ...] = ()
    """Further arguments of the log prior, which move in the same trajectory."""
    presence: Float[Array, "taxon score"] | None = None
    """With absences, the scores of each taxon's weights for being present."""


class LatentState(NamedTuple):
    position: Position
    gradient: Position
    tuning: warm_up.Tuning
    transitions: Array
    presence_spreads: Float[Array, " spread"] | None = None
    moved: Float[Array, "taxon sample"] | None = None
    """The offset in the coordinates that HMC moves, which warm-up measures."""

    def clr(self, reads: Reads) -> Array:
        return reads.anchor + centred(self.position.offset)

    def moved_by(self, change: Array) -> "LatentState":
        return self._replace(position=self.position._replace(offset=self.position.offset + change))

    def odds_of_presence(self, absences: Absences) -> Float[Array, "taxon specimen"]:
        return odds_of_presence(*self._presence, absences.presence)

    def recorded_presence(self, reads: Reads) -> Values:
        return recorded_presence(*self._presence, reads.absences.presence) if reads.absences else {}

    @property
    def _presence(self) -> tuple[Array, Array]:
        assert self.position.presence is not None
        assert self.presence_spreads is not None
        return self.position.presence, self.presence_spreads


def prepare_reads(
    counts: Int[Numbers, "sample taxon"], design: Float[Numbers, "sample term"]
) -> Reads:
    xp = design.__array_namespace__()
    counts = xp.astype(counts.T, design.dtype)
    rates = counts + _PSEUDOCOUNT
    # A sample with no reads has no level. One read of its first taxon, with the other taxa out
    # of the likelihood, gives it one and says nothing about its composition.
    empty = counts.sum(axis=0) == 0
    pin = (xp.arange(len(counts)) == 0)[:, None]
    return Reads(
        counts=xp.where(empty, pin, counts),
        rates=xp.where(empty, pin, rates),
        anchor=centred(xp.log(rates)),
        undetected=xp.astype((counts == 0) & ~empty, design.dtype),
        shift_patterns=xp.linalg.qr(design)[0].T * len(design) ** 0.5,
    )


def with_absences(
    reads: Reads, presence: Presence | None, specimen: Int[Numbers, " sample"] | None = None
) -> Reads:
    """Hand the counts that an absence could explain to `presence`, if there is one."""
    if presence is None:
        return reads
    xp, specimens = reads.anchor.__array_namespace__(), presence.terms.shape[1]
    totals = reads.counts * (reads.rates.min(axis=0) > 0)  # Without the pins of empty rows.
    if specimen is not None:
        totals = totals @ xp.astype(specimen[:, None] == xp.arange(specimens), totals.dtype)
    is_seen = xp.astype(totals > 0, totals.dtype)
    may_be_absent = reads.undetected * (1 - (is_seen if specimen is None else is_seen[:, specimen]))
    # An absent taxon's latent value lies among its detected ones, so its origin moves there.
    raised = may_be_absent * xp.maximum(expected_log_counts(reads.counts) - xp.log(_PSEUDOCOUNT), 0)
    rates = reads.rates * xp.exp(raised)
    return reads._replace(
        rates=rates * (1 - may_be_absent),
        anchor=reads.anchor + centred(raised),
        absences=Absences(presence, rates * may_be_absent, is_seen, is_seen.max(axis=0), specimen),
    )


def with_principal_patterns(reads: Reads) -> Reads:
    """Let zeros also shift along the table's main axes, to free their covariances."""
    xp, of_design = reads.anchor.__array_namespace__(), reads.shift_patterns
    taxa, samples = reads.anchor.shape
    residuals = reads.anchor - reads.anchor @ of_design.T @ of_design / samples
    count = min(_PRINCIPAL_PATTERNS, taxa - 1, samples - len(of_design))
    axes = xp.linalg.svd(residuals, full_matrices=False)[2][:count]
    return reads._replace(shift_patterns=xp.concat([of_design, axes * samples**0.5]))


def log_likelihood(
    offset: Array, reads: Reads, axis: int | None = None, odds: Array | None = None
) -> Array:
    """With absences, it needs the odds of being present."""
    density = jnp.sum(reads.counts * offset - reads.rates * jnp.exp(offset), axis)
    if reads.absences is None:
        return density
    assert odds is not None
    return density + presence_log_likelihood(offset, odds, reads.absences).sum(axis)


def start_latents(
    key: Array, reads: Reads, others: tuple[PyTree, ...] = (), other_scales: tuple[PyTree, ...] = ()
) -> LatentState:
    own_key, taxon_key = jax.random.split(key)
    taxa, patterns = len(reads.counts), len(reads.shift_patterns)
    detected = jnp.sum(1 - reads.undetected, axis=1, keepdims=True)
    scales = Position(
        offset=1 / jnp.sqrt(reads.counts + 0.7),
        log_stretch=0.3 / jnp.sqrt(detected + 10),
        shift=jnp.broadcast_to(0.5 / jnp.sqrt(detected + 5), (taxa, patterns)),
        others=other_scales,
    )
    # Chains disagree on how far below detection each taxon lies: the slowest direction.
    depth_below = jax.random.uniform(taxon_key, (taxa, 1), maxval=2)
    noise = jax.random.uniform(own_key, reads.counts.shape, minval=-1.5, maxval=1.5)
    zeros = jax.tree.map(jnp.zeros_like, scales)
    position = zeros._replace(
        offset=scales.offset * noise - depth_below * reads.undetected, others=others
    )
    spreads = None
    if reads.absences is not None:
        scores, spreads = start_presence(jax.random.fold_in(key, 1), reads.absences)
        position = position._replace(presence=scores)
        widths = jnp.full(scores.shape, 0.8).at[:, 0].set(3 / (len(noise.T) + 9) ** 0.5)
        scales = scales._replace(presence=widths)
        zeros = zeros._replace(presence=0 * scores)
    return LatentState(
        position=position,
        gradient=jax.tree.map(lambda x: x.astype(jnp.float32), zeros),
        tuning=warm_up.start_tuning(scales, step_size=0.7 * reads.counts.size**-0.2),
        transitions=jnp.int64(0),
        presence_spreads=spreads,
        moved=jnp.zeros(reads.counts.shape, jnp.float32),
    )


def update_latents(
    key: Array, state: LatentState, reads: Reads, log_prior: Callable[..., Array], prior: PyTree
) -> tuple[LatentState, HMCInfo]:
    """One HMC transition, under `log_prior(offset, prior, *others)`.

    That must ignore each sample's level, or subtract a level of its own with a flat prior. If the
    state has a step size per taxon, taxa move independently and it must give a term for each.
    """
    axis = 1 if state.tuning.step_size.ndim else None
    working_key, hmc_key = jax.random.split(key)
    scales, spreads = state.tuning.scales, state.presence_spreads
    stretch_sd = jnp.minimum(_WORKING_PRIOR_WIDTH * scales.log_stretch, _WIDEST_LOG_STRETCH)
    working_sd = jnp.hstack([stretch_sd, _WORKING_PRIOR_WIDTH * scales.shift])
    drawn = working_sd * jax.random.normal(working_key, working_sd.shape)
    start = state.position._replace(
        offset=_to_coordinates(state.position.offset, reads),
        log_stretch=drawn[:, :1],
        shift=drawn[:, 1:],
    )

    def log_density(position: Position, data: PyTree) -> Array:
        reads, prior, working_sd, undetected_per_taxon, spreads = data
        offset, log_slopes = _to_offset(_folded(position, reads), reads)
        working = jnp.hstack([position.log_stretch, position.shift]) / working_sd
        odds = None
        if position.presence is not None:
            odds = odds_of_presence(position.presence, spreads, reads.absences.presence)
            working = jnp.hstack([working, position.presence])
        return (
            log_likelihood(offset, reads, axis, odds)
            + log_prior(offset, prior, *position.others)
            + jnp.sum(log_slopes, axis)
            + jnp.sum(undetected_per_taxon * position.log_stretch, axis)  # The stretch's Jacobian.
            - jnp.sum(working**2, axis) / 2
        )

    data = reads, prior, working_sd, reads.undetected.sum(axis=1, keepdims=True), spreads
    end, gradient, info = hmc_step(
        hmc_key, _unfolded(start, reads), log_density, data, state.tuning, state.transitions
    )
    moved = _folded(end, reads)
    position = end._replace(offset=_to_offset(moved, reads)[0])
    if reads.absences is not None:
        assert spreads is not None
        assert end.presence is not None
        scores, spreads = update_spreads(
            jax.random.fold_in(key, 2), end.presence, spreads, position.offset, reads.absences
        )
        position = position._replace(presence=scores)
    transitions, moved = state.transitions + 1, moved.astype(jnp.float32)
    return LatentState(position, gradient, state.tuning, transitions, spreads, moved), info


def tune_latents(state: LatentState, info: HMCInfo, iteration: Array, warmup: Array) -> LatentState:
    # The working prior's spread follows the metric, so it must not be mistaken for the target's.
    assert state.moved is not None
    position = state.position
    seen = position._replace(
        offset=state.moved,
        log_stretch=position.log_stretch / _WORKING_PRIOR_WIDTH,
        shift=position.shift / _WORKING_PRIOR_WIDTH,
    )
    tuning = warm_up.tune(
        state.tuning, seen, state.gradient, info.acceptance_rate, iteration, warmup
    )
    if position.presence is not None and not tuning.step_size.ndim:
        factor = jnp.where(iteration + 1 == warmup, _LENGTH_FOR_ABSENCES, 1)
        tuning = tuning._replace(length=factor * tuning.length)
    return state._replace(tuning=tuning)


def _to_coordinates(offset: Array, reads: Reads) -> Array:
    """Where a zero may be an absence there is no wall, and nothing to bend."""
    if reads.absences is not None:
        return offset
    return jnp.where(reads.undetected > 0, straightened(offset), offset)


def _to_offset(coordinates: Array, reads: Reads) -> tuple[Array, Array]:
    """With the logs of the slopes."""
    if reads.absences is not None:
        return coordinates, jnp.zeros_like(coordinates[:, :1])
    offset, log_slopes = bent(coordinates)
    return jnp.where(reads.undetected > 0, offset, coordinates), reads.undetected * log_slopes


def _folded(position: Position, reads: Reads) -> Array:
    """The offset after stretching zeros about the detection limit and shifting them."""
    offset, log_stretch, shift = position[:3]
    change = jnp.expm1(log_stretch) * (offset - DETECTION_OFFSET) + shift @ reads.shift_patterns
    return offset + reads.undetected * change


def _unfolded(position: Position, reads: Reads) -> Position:
    """The position with this stretch and shift that folds to this offset."""
    offset, log_stretch, shift = position[:3]
    unshifted = offset - shift @ reads.shift_patterns - DETECTION_OFFSET
    restored = DETECTION_OFFSET + unshifted * jnp.exp(-log_stretch)
    return position._replace(offset=jnp.where(reads.undetected > 0, restored, offset))
