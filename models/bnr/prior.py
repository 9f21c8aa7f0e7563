"""The prior, which is stated for a standardised response and weights."""

import numpy as np

from biomezoo.data.errors import InputError
from biomezoo.data.prior_file import PriorLike, PriorSettings, read_prior
from biomezoo.models.bnr.state import Prior

DEFAULT_RANK = 5
EDGE_VARIANCE = 1.0
"""The weights' variances are scaled to sum to this.

A latent dimension of typical size then explains about a tenth of the response's variance. Were
it much larger, no dimension could be weak, and chains would stick in one pattern of signs.
"""
_LARGEST_RANK = 50
_PAIRS = "active_share", "noise_variance", "main_variance", "edge_rate"
_NUMBERS = "rank_penalty", "latent_freedom", "covariate_precision"


def resolve_prior(given: PriorLike, rank: int | None, samples: int, nodes: int) -> Prior:
    settings = read_prior(given, _PAIRS + _NUMBERS)
    rank = DEFAULT_RANK if rank is None else rank
    if rank not in range(1, _LARGEST_RANK + 1):
        raise InputError(f"rank must be a whole number from 1 to {_LARGEST_RANK}, not {rank!r}.")
    rank = int(rank)
    freedom = _positive(settings, "latent_freedom", rank + 3)
    if freedom not in range(rank, 1000):
        raise settings.error("latent_freedom", f"must be a whole number from {rank} to 999")
    zero_weights = np.arange(1, rank + 1) ** _positive(settings, "rank_penalty", 1.01)
    flat = "covariate_precision" not in settings.values
    return Prior(
        sign_weights=np.c_[zero_weights, np.ones((rank, 2))],
        latent_freedom=freedom,
        # Once nodes rival samples in number, some set of them fits any response by chance.
        active_share=_positive(
            settings, "active_share", (1, 4 + nodes * max(nodes / samples - 0.5, 0))
        ),
        noise_variance=_positive(settings, "noise_variance", (1, 0.3)),
        main_variance=_positive(settings, "main_variance", (1, 0.25)),
        edge_rate=_positive(settings, "edge_rate", (1, 1 / EDGE_VARIANCE)),
        covariate_precision=None if flat else _positive(settings, "covariate_precision", 1),
    )


def _positive(
    settings: PriorSettings, name: str, default: float | tuple[float, float]
) -> np.ndarray:
    shape = np.shape(default)
    given = settings.array(name, {shape: "a pair of numbers" if shape else "a number"})
    if given is not None and (given <= 0).any():
        raise settings.error(name, "must be positive")
    return np.asarray(default, float) if given is None else given
