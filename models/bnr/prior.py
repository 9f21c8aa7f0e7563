"""The prior, which is stated for a standardised response and weights."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from biomezoo.data.errors import InputError
from biomezoo.data.options import PriorLike
from biomezoo.data.prior_file import read_prior
from biomezoo.inference.mcmc.kernel import Numbers

DEFAULT_RANK = 5
EDGE_VARIANCE = 1.0
"""The weights' variances are scaled to sum to this.

A latent dimension of typical size then explains about a tenth of the response's variance. Were
it much larger, no dimension could be weak, and chains would stick in one pattern of signs.
"""
_LARGEST_RANK = 50
_PAIRS = "active_share", "noise_variance", "main_variance", "edge_rate"
_NUMBERS = "rank_penalty", "latent_freedom", "covariate_precision"


class Prior(NamedTuple):
    sign_weights: Float[Numbers, "rank 3"]
    """The Dirichlet weights of λ_r = 0, 1, −1."""
    latent_freedom: float
    active_share: Float[Numbers, " 2"]
    """The two parameters of a Beta distribution."""
    noise_variance: Float[Numbers, " 2"]
    """Shape and rate of an inverse gamma, as is `main_variance`."""
    main_variance: Float[Numbers, " 2"]
    edge_rate: Float[Numbers, " 2"]
    """Shape and rate of a gamma."""
    covariate_precision: float | None = None
    """None for a flat prior."""


def resolve_prior(given: PriorLike, rank: int | None, samples: int, nodes: int) -> Prior:
    settings = read_prior(given, _PAIRS + _NUMBERS)
    rank = DEFAULT_RANK if rank is None else rank
    if rank not in range(1, _LARGEST_RANK + 1):
        raise InputError(f"rank must be a whole number from 1 to {_LARGEST_RANK}, not {rank!r}.")
    rank = int(rank)
    freedom = settings.positive("latent_freedom", rank + 3)
    if freedom not in range(rank, 1000):
        raise settings.error("latent_freedom", f"must be a whole number from {rank} to 999")
    zero_weights = np.arange(1, rank + 1) ** settings.positive("rank_penalty", 1.01)
    flat = "covariate_precision" not in settings.values
    # Once nodes rival samples in number, some set of them fits any response by chance.
    inactive = 4 + nodes * max(nodes / samples - 0.5, 0)
    return Prior(
        sign_weights=np.c_[zero_weights, np.ones((rank, 2))],
        latent_freedom=freedom,
        active_share=settings.positive("active_share", (1, inactive)),
        noise_variance=settings.positive("noise_variance", (1, 0.3)),
        main_variance=settings.positive("main_variance", (1, 0.25)),
        edge_rate=settings.positive("edge_rate", (1, 1 / EDGE_VARIANCE)),
        covariate_precision=None if flat else settings.positive("covariate_precision", 1),
    )
