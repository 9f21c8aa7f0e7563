"""The density of the rows' log abundances, with specimens and subjects integrated out.

Given what the samples hold (their levels and factors), taxa are independent. Values are what each
taxon has of its own: the logs of its sds, and any carry-over.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree
from jaxtyping import Float

from biomezoo.inference.mcmc.kernel import Values
from biomezoo.models.counts.latent_counts import Reads, prepare_reads, with_absences
from biomezoo.models.mediation.problem import Problem, scale_names
from biomezoo.models.regression.nested_errors import NestedErrors


class Samples(NamedTuple):
    level: Float[Array, " row"]
    """Of each row's log abundances, with a flat prior. Zero beside a reference taxon."""
    factors: Float[Array, "specimen factor"]


class Outcome(NamedTuple):
    problem: Problem
    anchor: Float[Array, "row taxon"]
    replicates: Float[np.ndarray, "specimen 1"]
    """Each specimen's number of rows."""


def prepare_outcome(problem: Problem) -> tuple[Reads, Outcome]:
    """From NumPy or JAX arrays."""
    assert problem.counts is not None
    xp = problem.given_mediators.__array_namespace__()
    design = xp.concat([problem.covariates, problem.arms, problem.given_mediators], axis=1)
    reads = prepare_reads(problem.counts, problem.by_row(design))
    reads = with_absences(reads, problem.presence, problem.specimen)
    specimen = problem.by_row(np.arange(len(design)))
    replicates = np.bincount(specimen)[:, None].astype(float)
    return reads, Outcome(problem._replace(counts=None), reads.anchor.T, replicates)


def start_values(key: Array, outcome: Outcome) -> tuple[Values, Values]:
    """Dispersed values, and their rough posterior sds."""
    problem, shape = outcome.problem, outcome.problem.shape
    rows, specimens = len(outcome.anchor), len(problem.arms)
    log_sd = jnp.log(_relative(outcome.anchor, problem).std(axis=0) / 2 + 0.1)
    free = jnp.zeros(shape.free_taxa)
    # Centre, the spread of starts about it, and posterior sd.
    guesses = {"residual_sd": (log_sd, 0.5, 0.7 * specimens**-0.5)}
    if problem.specimen is not None:
        guesses["technical_sd"] = log_sd - 0.5, 0.5, 0.7 * (rows - specimens + 1) ** -0.5
    if problem.subject is not None:
        guesses["subject_sd"] = log_sd, 0.5, shape.subjects**-0.5
    if problem.is_follow_up is not None:
        guesses["carry_over_score"] = free, 0.5, 2 * (shape.subjects + 4) ** -0.5
    centres = {name: guess[0] for name, guess in guesses.items()}
    flat, unravel = ravel_pytree(centres)
    noise = unravel(jax.random.uniform(key, flat.shape, minval=-1))
    values = {name: centres[name] + guesses[name][1] * noise[name] for name in guesses}
    return values, {name: jnp.full(x.shape, guesses[name][2], float) for name, x in values.items()}


def design_of(samples: Samples, problem: Problem) -> Array:
    return jnp.hstack([problem.covariates, problem.arms, problem.given_mediators, samples.factors])


def specimen_means(offset: Array, level: Array, outcome: Outcome) -> tuple[Array, Array]:
    """Of the log abundances, with each row's deviation from its specimen's mean."""
    problem = outcome.problem
    rows = _relative(outcome.anchor + offset.T, problem) - level[:, None]
    if problem.specimen is None:
        return rows, rows[:0]
    means = problem.by_specimen(rows) / outcome.replicates
    return means, rows - means.at[problem.specimen].get(mode="promise_in_bounds")


def errors_of(values: Values, outcome: Outcome) -> NestedErrors:
    """Those of the specimens' means about the regression."""
    problem = outcome.problem
    variance = jnp.exp(2 * values["residual_sd"]) * jnp.ones_like(outcome.replicates)
    if problem.specimen is not None:
        variance += jnp.exp(2 * values["technical_sd"]) / outcome.replicates
    if problem.subject is None:
        return NestedErrors(1 / variance)
    loading = jnp.exp(values["subject_sd"])[None]
    if problem.is_follow_up is not None:
        change = problem.prior.carry_over_sd * values["carry_over_score"]
        loading *= 1 + problem.is_follow_up[:, None] * change
    return NestedErrors(1 / variance, loading, problem.subject, problem.shape.subjects)


def log_density(
    offset: Array, values: Values, fitted: Array, level: Array, outcome: Outcome
) -> Array:
    """By taxon: of the offsets and values."""
    problem, prior = outcome.problem, outcome.problem.prior
    means, deviations = specimen_means(offset, level, outcome)
    density = errors_of(values, outcome).log_density(means - fitted)
    if problem.specimen is not None:
        log_sd, freedom = values["technical_sd"], len(deviations) - len(means)
        density -= jnp.sum(deviations**2, axis=0) * jnp.exp(-2 * log_sd) / 2 + freedom * log_sd
    for name in scale_names(problem):
        density -= ((values[name] - jnp.log(getattr(prior, name))) / prior.scale_spread) ** 2 / 2
    return problem.shape.padded(density - values.get("carry_over_score", 0) ** 2 / 2)


def _relative(log_abundance: Array, problem: Problem) -> Array:
    if (place := problem.shape.reference) is None:
        return log_abundance
    return problem.shape.free(log_abundance) - log_abundance[:, place, None]
