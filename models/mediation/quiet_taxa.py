"""Moves for taxa that vary less between samples than counting alone would make them.

Their log abundances cling to the regression, so neither can move without the other. Here they move
together, and only the counts resist.
"""

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import solve_triangular

from biomezoo.inference.exact import cholesky
from biomezoo.inference.hmc import hmc_step
from biomezoo.inference.tuning import start_tuning
from biomezoo.models.mediation import outcome as outcomes
from biomezoo.models.mediation.nested import NestedErrors
from biomezoo.models.mediation.outcome import Outcome, Samples, Values
from biomezoo.models.mediation.problem import scale_names
from biomezoo.models.mediation.weight_updates import weight_precisions
from biomezoo.models.shared.latent_counts import Cells, log_likelihood

_QUIET = 3  # A variance, over that of counting.
_STEP_SIZE, _LENGTH = 1.0, 1.5
_STRETCH_LEAP = 1.5


def has_quiet_taxa(values: Values, reads: Array) -> Array:
    """`reads` is each free taxon's mean count."""
    own = values.get("technical_sd", values["residual_sd"])
    return jnp.any(reads * jnp.exp(2 * own) < _QUIET)


def shift_with_weights(
    key: Array,
    offset: Array,
    weights: Array,
    variances: Array,
    values: Values,
    samples: Samples,
    data: tuple[Cells, Outcome],
) -> tuple[Array, Array]:
    """The weights, with every residual held: a Poisson regression for each taxon."""
    cells, problem, shape = data[0], data[1].problem, data[1].problem.shape
    design = outcomes.design_of(samples, problem)
    reads = NestedErrors(shape.free(problem.by_specimen(cells.counts.T)))
    root = cholesky(weight_precisions(reads.products(design, reads.precision), variances))
    unwhiten = solve_triangular(
        root, jnp.broadcast_to(jnp.eye(len(weights)), root.shape), lower=True
    )

    def moved(step: Array, fixed: tuple) -> tuple[Array, Array]:
        offset, weights, unwhiten, design = fixed
        change = jnp.sum(shape.free(step.T).T[..., None] * unwhiten, axis=1).T
        return offset + shape.padded(design @ change).T, weights + change

    def log_density(step: Array, given: tuple) -> Array:
        fixed, variances, values, (cells, outcome) = given
        offset, weights = moved(step, fixed)
        density = (
            log_likelihood(offset, cells, 1) - shape.padded(jnp.sum(weights**2 / variances, 0)) / 2
        )
        if outcome.absences is None:
            return density
        return density + outcomes.unseen_log_likelihood(
            offset, values["absence_logit"], outcome
        ).sum(0)

    fixed, start = (
        (offset, weights, unwhiten, problem.by_row(design)),
        jnp.zeros((shape.taxa, len(weights))),
    )
    tuning = start_tuning(start + 1, 0, _LENGTH)._replace(
        step_size=jnp.full(shape.taxa, _STEP_SIZE)
    )
    given = fixed, variances, values, data
    return moved(hmc_step(key, start, log_density, given, tuning, jnp.int64(1))[0], fixed)


def stretch_with_sds(
    key: Array,
    offset: Array,
    weights: Array,
    values: Values,
    samples: Samples,
    data: tuple[Cells, Outcome],
) -> tuple[Array, Values]:
    """All of a taxon's residuals with all its sds, then any replicates' errors with theirs."""
    (cells, outcome), problem, shape = data, data[1].problem, data[1].problem.shape
    fitted, rows = outcomes.design_of(samples, problem) @ weights, len(outcome.anchor)

    @jax.jit
    def log_density(offset: Array, values: Values) -> Array:
        density = outcomes.log_density(offset, values, fitted, samples.level, outcome)
        return shape.free(density + log_likelihood(offset, cells, 1))

    def stretch(carry: tuple[Array, Values], turn: tuple[Array, Array]) -> tuple:
        (offset, values), (key, is_whole) = carry, turn
        leap_key, accept_key = jax.random.split(key)
        means, deviations = outcomes.specimen_means(offset, samples.level, outcome)
        errors = is_whole * problem.by_row(means - fitted) + (deviations if len(deviations) else 0)
        information = jnp.sum(shape.free(cells.counts.T) * errors**2, axis=0)

        def scaled(log_factor: Array) -> tuple[Array, Values]:
            sds = {
                x: values[x] + log_factor * (is_whole | (x == "technical_sd"))
                for x in scale_names(problem)
            }
            return offset + shape.padded(jnp.expm1(log_factor) * errors).T, values | sds

        normal = jax.random.normal(leap_key, information.shape)
        log_factor = _STRETCH_LEAP * normal / jnp.sqrt(1 + information)
        back = (1 + information * jnp.exp(2 * log_factor)) / (1 + information)
        gain = log_density(*scaled(log_factor)) - log_density(offset, values)
        gain += jnp.where(is_whole, rows, rows - len(means)) * log_factor
        gain += (jnp.log(back) + normal**2 * (1 - back)) / 2
        return scaled(
            log_factor * (jnp.log(jax.random.uniform(accept_key, gain.shape)) < gain)
        ), None

    kinds = jnp.array([True] if problem.specimen is None else [True, False])
    return jax.lax.scan(stretch, (offset, values), (jax.random.split(key, len(kinds)), kinds))[0]
