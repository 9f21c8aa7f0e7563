"""The prior's settings and their defaults."""

from typing import Any, NamedTuple

import numpy as np

from biomezoo.data.prior_file import PriorLike, read_prior


class Prior(NamedTuple):
    sparsity_sd: Any = 10**0.5
    edge_effect_sd: Any = 10**0.5
    location_sd: Any = 10**0.5
    marginal_sd: Any = 1.0
    abundance_sd: Any = 10.0
    """For the intercept of logit q, which grows with the log of a taxon's typical count."""
    precision_rate: Any = None
    """The G-Wishart's diagonal scale, if it is fixed. By default each is learned."""


# If Ω ~ GWishart(3, I), a variable's inverse variance is about χ² with 3 degrees of freedom, and
# standardising the variable multiplies its rate by that.
RATE_SHAPE, RATE_RATE = 1.5, 0.5


def resolve_prior(prior: PriorLike) -> Prior:
    settings = read_prior(prior, Prior._fields)
    given = {name: settings.array(name, {(): "a number"}) for name in settings.values}
    for name, value in given.items():
        if value is not None and value <= 0:
            raise settings.error(name, "must be positive")
    return Prior(*(x if x is None else np.float64(x) for x in Prior(**given)))
