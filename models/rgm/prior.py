"""The prior's settings and their defaults."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from biomezoo.data.options import PriorLike
from biomezoo.data.prior_file import read_prior


class Prior(NamedTuple):
    sparsity_sd: float = 10**0.5
    edge_effect_sd: float = 10**0.5
    location_sd: float | None = None
    """By default it is learned, so that unrelated environments are not tied by chance."""
    marginal_sd: float = 1.0
    abundance_sd: float = 10.0
    """For the intercept of logit q, which grows with the log of a taxon's typical count."""
    depth_sd: float = 0.5
    """For the loading of the library sizes' errors. Zero takes the sizes to be exact."""
    precision_rate: float | None = None
    """The G-Wishart's diagonal scale, if it is fixed. By default each is learned."""
    precision_rate_shape: float = 0.1
    """Of their gamma prior. Standardised data say nothing of scale; more would favour edges."""


RATE_MEAN = 3.0  # That of a variable's inverse variance under GWishart(3, I).
LOCATION_SHAPE, LOCATION_SCALE = 1.0, 0.1  # An inverse gamma for the locations' variance.


def resolve_prior(prior: PriorLike) -> Prior:
    settings = read_prior(prior, Prior._fields)
    defaults = Prior._field_defaults.items()
    return Prior(*(settings.positive(name, x, or_zero=name == "depth_sd") for name, x in defaults))


def location_log_density(squares: Array, values: int, prior: Prior) -> Array:
    """Of this many coordinates with this sum of squares, up to a constant."""
    if prior.location_sd is None:
        return -(LOCATION_SHAPE + values / 2) * jnp.log(LOCATION_SCALE + squares / 2)
    return -squares / (2 * prior.location_sd**2)
