"""A covariance prior that learns its scales, and how far to shrink correlations towards zero.

    Σ ~ InverseWishart(Ξ, R + w)     Ξ = w · diag(v), as log-ratios     log v, log w ~ Normal

for R responses. Its mean has independent log abundances and features of variances v, and it is
worth w samples. A fixed, small w lets the latent values of absent taxa be fitted almost exactly by
the other taxa, which costs power and stalls the chains.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import gammaln

type Values = dict[str, Array]


class Shrinkage(NamedTuple):
    variances: Any
    """The medians of v, over the taxa and then the features."""
    worth: Any = np.float64(30)
    """The median of w."""
    variance_spread: Any = np.float64(0.7)
    """The sd of each log v."""
    worth_spread: Any = np.float64(1)


def start_shrinkage(key: Array, responses: int, samples: int) -> tuple[Values, Values]:
    """Dispersed values, and their rough posterior sds."""
    variance_key, worth_key = jax.random.split(key)
    values = {
        "log_variances": jax.random.uniform(variance_key, (responses,), minval=-0.5, maxval=0.5),
        "log_worth": jax.random.uniform(worth_key, minval=0, maxval=1),
    }
    scales = {
        "log_variances": jnp.full(responses, (2 / min(samples, 30)) ** 0.5),
        "log_worth": jnp.float64(min(2 / responses, 0.3)),
    }
    return values, scales


def worth_and_scales(values: Values, prior: Shrinkage) -> tuple[Array, Array]:
    """w, and the diagonal of Ξ over the medians of v."""
    worth = prior.worth * jnp.exp(values["log_worth"])
    return worth, worth * jnp.exp(values["log_variances"])


def recorded_shrinkage(values: Values, prior: Shrinkage | None) -> Values:
    if prior is None:
        return {}
    worth, scales = worth_and_scales(values, prior)
    return {"prior_worth": worth, "prior_scales": scales.astype(jnp.float32)}


def learned_prior(
    values: Values, prior: Shrinkage, taxa: int, samples: int
) -> tuple[Callable[[Array], Array], Array, Array]:
    """A function that whitens by Ξ; υ + N; and the terms of the log density that hold no residual.

    The function takes residuals over the medians' sds. It projects out the level of each sample's
    taxa, which turns them into log-ratios.
    """
    responses, (worth, scales) = len(prior.variances), worth_and_scales(values, prior)
    level = jnp.pad((scales * prior.variances)[:taxa] ** -0.5, (0, responses - taxa))
    length = level @ level

    def whiten(residuals: Array) -> Array:
        scaled = residuals * scales[:, None] ** -0.5
        return scaled - jnp.outer(level / length, level @ scaled)

    halves = (worth + jnp.arange(2, responses + 1, dtype=worth.dtype)) / 2
    density = (
        jnp.sum(gammaln(halves + samples / 2) - gammaln(halves))
        - samples * (jnp.log(scales).sum() + jnp.log(length)) / 2
        - jnp.sum((values["log_variances"] / prior.variance_spread) ** 2) / 2
        - (values["log_worth"] / prior.worth_spread) ** 2 / 2
    )
    return whiten, worth + responses + samples, density
