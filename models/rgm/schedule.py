"""How often each node is visited. One mixes as slowly as its neighbours predict it well."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jaxtyping import Int

_MOST_SWEEPS = 16
_INFLATION_PER_VISIT = 14


class Schedule(NamedTuple):
    """One environment's work in a round."""

    sweeps: Int[Array, ""]
    order: Int[Array, "sweep node"]
    """The nodes of each sweep, which has as many visits as there are nodes."""
    visits: Int[Array, " node"]
    """Per node, in all."""


def schedule_for(inflations: Array) -> Schedule:
    """Each node once, and more in proportion to its variance inflation factor."""
    nodes = len(inflations)
    wanted = jnp.round(inflations.mean() / _INFLATION_PER_VISIT)
    extra_sweeps = jnp.minimum(wanted, _MOST_SWEEPS - 1)
    extra = jnp.round(jnp.cumsum(inflations) / inflations.sum() * extra_sweeps * nodes)
    ends = extra.astype(jnp.int32) + jnp.arange(1, nodes + 1, dtype=jnp.int32)
    visits, slots = jnp.diff(ends, prepend=0), jnp.arange(_MOST_SWEEPS * nodes)
    owners = jnp.minimum(jnp.sum(ends <= slots[:, None], axis=1, dtype=jnp.int32), nodes - 1)
    # A node's visits are spread evenly over the round; unused slots come after it.
    times = (slots - (ends - visits)[owners] + owners / nodes) / visits[owners]
    order = owners[jnp.argsort(times)].reshape(_MOST_SWEEPS, nodes)
    return Schedule(1 + extra_sweeps.astype(jnp.int32), order, visits)
