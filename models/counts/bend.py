"""The coordinate in which HMC moves a count with no reads.

Such a count's log abundance meets a steep wall at the detection limit, and is free far below it. A
step small enough for the wall wastes most of a trajectory. This coordinate is drawn out at the wall
and squeezed below it, along a hyperbola, which has a closed inverse.
"""

import jax.numpy as jnp
from jax import Array

DETECTION_OFFSET = 0.693  # The offset at which a zero expects one read.
_SLOPE_BELOW, _SLOPE_ABOVE, _WIDTH = 8.0, 0.3, 3.0
_MEAN, _HALF = (_SLOPE_BELOW + _SLOPE_ABOVE) / 2, (_SLOPE_BELOW - _SLOPE_ABOVE) / 2
# The limit maps to itself, with a slope of one.
_RADIUS = _WIDTH / (1 - ((_MEAN - 1) / _HALF) ** 2) ** 0.5
_TO_LIMIT = _RADIUS * (_MEAN - 1) / _HALF
_KNEE = DETECTION_OFFSET - _TO_LIMIT
_HEIGHT = DETECTION_OFFSET - _MEAN * _TO_LIMIT + _HALF * _RADIUS


def bent(coordinate: Array) -> tuple[Array, Array]:
    """The offset, and the log of its slope."""
    along = coordinate - _KNEE
    radius = jnp.sqrt(along**2 + _WIDTH**2)
    return _HEIGHT + _MEAN * along - _HALF * radius, jnp.log(_MEAN - _HALF * along / radius)


def straightened(offset: Array) -> Array:
    height, product = offset - _HEIGHT, _SLOPE_BELOW * _SLOPE_ABOVE
    return _KNEE + (_MEAN * height + _HALF * jnp.sqrt(height**2 + product * _WIDTH**2)) / product
