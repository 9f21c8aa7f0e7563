"""A covariance prior that learns its scales, and how far to shrink correlations towards zero.

    taxa:      Σ ~ InverseWishart(w · diag(v) as log-ratios, D + w)
    features:  given the taxa's residuals e, they are W′e plus errors of covariance Ω
               Ω ~ InverseWishart(w′ · diag(v), P + 1 + w′)
               W ~ MatrixNormal(0, diag(r t / (D v)) as log contrasts, Ω)

v, w, w′, r and t are log-normal. Each table's prior has independent responses of variances v as its
mean, and is worth w or w′ samples. r is about the ratio of the features' variance that the taxa
explain to the rest, and t lets a few taxa matter more. This is the generalised inverse Wishart of
Brown, Le and Zidek (1994).
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from biomezoo.inference.mcmc.kernel import Values


class Shrinkage(NamedTuple):
    variances: Float[np.ndarray, " response"]
    """The medians of v, over the taxa and then the features."""
    spent_samples: float | np.ndarray = np.float64(0)
    """One if Θ is the data's own mean. Its exact fit would else shrink a wide table's v to 0."""
    worth: float = np.float64(30)
    """The median of w and w′."""
    variance_spread: float = np.float64(0.7)
    """The sd of each log v."""
    worth_spread: float = np.float64(1)
    explained: float = np.float64(0.1)
    """The median of r."""
    explained_spread: float = np.float64(1.5)
    relevance_spread: float = np.float64(1)
    """The sd of each log t."""


class Learned(NamedTuple):
    """The prior at given values of its parameters."""

    worths: Float[Array, " table"]
    """w, and w′ if there are features."""
    scales: Float[Array, " response"]
    """The diagonals of the inverse Wisharts' scales, over the medians of v."""
    slope_sds: Float[Array, " taxon"] | None
    """Of W, for taxa and features whose units are the roots of those scales."""


def value_sds(prior: Shrinkage, taxa: int) -> Values:
    """The prior's parameters are logs over their medians, which are normal with these sds."""
    responses = len(prior.variances)
    sds = {
        "log_variances": prior.variance_spread * jnp.ones_like(prior.variances),
        "log_worths": jnp.full(1 + (responses > taxa), prior.worth_spread),
    }
    if responses > taxa:
        sds["log_explained"] = jnp.asarray(prior.explained_spread)
        sds["log_relevances"] = jnp.full(taxa, prior.relevance_spread)
    return sds


def start_shrinkage(key: Array, prior: Shrinkage, taxa: int, samples: int) -> tuple[Values, Values]:
    """Dispersed values, and their rough posterior sds."""
    features = len(prior.variances) - taxa
    scales = {
        "log_variances": jnp.full(taxa + features, (2 / min(samples, 30)) ** 0.5),
        "log_worths": jnp.array([min(2 / x, 0.3) + 0.02 for x in (taxa, features) if x]),
    }
    if features:
        scales |= {"log_explained": jnp.float64(0.3), "log_relevances": jnp.full(taxa, 0.7)}
    keys = jax.random.split(key, len(scales))
    values = {
        name: jax.random.uniform(key, x.shape, minval=-0.5, maxval=0.5)
        for (name, x), key in zip(scales.items(), keys, strict=True)
    }
    return values | {"log_worths": values["log_worths"] + 0.5}, scales


def learned_at(values: Values, prior: Shrinkage, taxa: int) -> Learned:
    worths = prior.worth * jnp.exp(values["log_worths"])
    of_response = jnp.where(np.arange(len(prior.variances)) < taxa, worths[0], worths[-1])
    slope_sds = None
    if "log_explained" in values:
        logs = values["log_explained"] + values["log_relevances"] - values["log_relevances"].mean()
        slope_sds = jnp.sqrt(worths[0] * prior.explained / taxa) * jnp.exp(logs / 2)
    return Learned(worths, of_response * jnp.exp(values["log_variances"]), slope_sds)


def recorded_shrinkage(learned: Learned) -> Values:
    kept = {"prior_worth": learned.worths[0], "prior_scales": learned.scales.astype(jnp.float32)}
    if learned.slope_sds is not None:
        kept["feature_prior_worth"] = learned.worths[1]
        kept["slope_sds"] = learned.slope_sds.astype(jnp.float32)
    return kept


def taxon_whitener[A: (Array, np.ndarray)](scales: Float[A, " taxon"]) -> Callable[[A], A]:
    """Whitens rows of log abundances by diag(scales) as log-ratios.

    It projects out each sample's level, so it keeps a row for every taxon.
    """
    inverse_sds = scales[:, None] ** -0.5
    weights = 1 / scales / (1 / scales).sum()
    return lambda rows: inverse_sds * (rows - weights @ rows)


def log_normaliser(values: Values, prior: Shrinkage, taxa: int, samples: int) -> Array:
    """The log prior of the values, plus the terms of the matrix t that hold no residual."""
    (worths, scales, _), freedom = learned_at(values, prior, taxa), samples - prior.spent_samples
    log_volume = jnp.log(scales).sum() + jnp.log(jnp.sum(1 / (scales * prior.variances)[:taxa]))
    density = -freedom * log_volume / 2
    for worth, dimension in zip(worths, (taxa - 1, len(scales) - taxa), strict=False):
        halves = (worth + jnp.arange(2, dimension + 2, dtype=worth.dtype)) / 2
        density += jnp.sum(_log_gamma(halves + freedom / 2) - _log_gamma(halves))
    sds = value_sds(prior, taxa)
    return density - sum(jnp.sum((values[name] / sd) ** 2) for name, sd in sds.items()) / 2


def _log_gamma(values: Array) -> Array:
    """Up to a constant, by Stirling's series, which is good to 1e-9 from 1 up.

    JAX's own rounds differently in a stored trace, so a command's draws would not be Python's.
    """
    x, skipped = values + 6, values * (values + 5)
    series = (1 / 12 - (1 / 360 - 1 / (1260 * x**2)) / x**2) / x
    return (x - 0.5) * jnp.log(x) - x + series - jnp.log(skipped * (skipped + 4) * (skipped + 6))
