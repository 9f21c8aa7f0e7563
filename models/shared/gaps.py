"""Measurements that are missing or below a detection limit, as unconstrained values for HMC."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array


class Gaps(NamedTuple):
    responses: Any
    """Each gap's row among the taxa and features."""
    samples: Any
    is_undetected: Any
    """If so, the gap's origin is its limit, and otherwise the prior's mean. None if none is."""

    def changes(self, values: Array) -> Array:
        """Each gap's distance from its origin."""
        if self.is_undetected is None:
            return values
        return jnp.where(self.is_undetected, -jax.nn.softplus(values), values)

    def log_jacobian(self, values: Array) -> Any:
        if self.is_undetected is None:
            return 0
        return jnp.sum(self.is_undetected * jax.nn.log_sigmoid(values))

    def added_to(self, rows: Array, values: Array) -> Array:
        cells = jnp.asarray(rows).at[self.responses, self.samples]
        return cells.add(self.changes(values), unique_indices=True, mode="promise_in_bounds")


def opened(responses: Any, expected: Any, places: Any, limits: Any) -> tuple[Any, Gaps]:
    """Responses × samples with every gap at its origin. `places` are rows and columns of those."""
    xp, is_gap = responses.__array_namespace__(), np.zeros(responses.shape, bool)
    is_gap[places] = True
    is_undetected, origins = None, expected
    if limits is not None:
        floors = np.full(responses.shape, np.inf)
        floors[places] = limits
        is_undetected, origins = (
            np.isfinite(limits),
            xp.where(np.isfinite(floors), floors, expected),
        )
    return xp.where(is_gap, origins, responses), Gaps(places[0], places[1], is_undetected)
