"""Exact jumps between the two explanations of a zero: absent, or present and too rare to be read.

For a taxon that is nearly always present the two lie far apart, with a valley between them that a
Hamiltonian trajectory seldom crosses. A present taxon is missed when an exponential waiting time
exceeds its expected reads. Given that time, its log abundance is normal, truncated if present.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import ndtr, ndtri
from jaxtyping import Bool, Float

from biomezoo.inference.mcmc.kernel import Numbers
from biomezoo.models.counts.absences import Absences


class Zeros(NamedTuple):
    """What a jump needs of each taxon in each specimen."""

    may_jump: Bool[Array, "taxon specimen"]
    odds: Float[Array, "taxon specimen"]
    ceiling: Float[Array, "taxon specimen"]
    """How far its log abundance can rise if it is present."""
    uniform: Float[Array, "taxon specimen"]


def prepare_jumps(key: Array, offset: Array, odds: Array, absences: Absences) -> Zeros:
    may_jump = absences.has_reads * (1 - absences.is_seen) > 0
    expected = jnp.where(may_jump, absences.expected_reads(offset), 1)
    choice, waiting, uniform = jax.random.uniform(key, (3, *odds.shape), minval=1e-300)
    missed = odds * jnp.exp(-expected)
    is_present = choice * (1 + missed) < missed
    return Zeros(may_jump, odds, jnp.log(is_present - jnp.log(waiting) / expected), uniform)


def jump(zeros: Zeros, mean: Array, sd: Numbers) -> Array:
    """The change in log abundance, whose conditional prior has this mean and sd."""
    below = zeros.odds * ndtr((zeros.ceiling - mean) / sd)
    share = zeros.uniform * (1 + below)
    level = jnp.where(share < below, share / zeros.odds, share - below)
    return jnp.where(zeros.may_jump, mean + sd * ndtri(jnp.clip(level, 1e-300, 1 - 1e-16)), 0)


def jump_in_turn(
    zeros: Zeros, precision: Array, pull: Array, spreads: Numbers | float = 1
) -> Array:
    """For correlated taxa. `pull` is the precision times the deviations from the prior's mean.

    `spreads` are factors on each sample's sds.
    """

    def visit(changes: Array, taxon: tuple[Array, Zeros, Array, Array]) -> tuple[Array, None]:
        place, own, row, pull = taxon
        change = jump(own, -(pull + row @ changes) / row[place], spreads * row[place] ** -0.5)
        return changes.at[place].set(change), None

    taxa = jnp.arange(len(pull)), zeros, precision, pull
    return jax.lax.scan(visit, jnp.zeros_like(pull), taxa)[0]
