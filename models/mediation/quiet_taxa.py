"""Moves for taxa that vary less between samples than counting alone would make them.

Their log abundances cling to the regression, so neither can move without the other. Here they move
together, and only the counts resist.
"""

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import solve_triangular
from jaxtyping import Bool, Float

from biomezoo.inference.mcmc.exact import cholesky
from biomezoo.inference.mcmc.hmc import hmc_step
from biomezoo.inference.mcmc.kernel import Values
from biomezoo.inference.mcmc.tuning import start_tuning
from biomezoo.models.counts.latent_counts import Reads, log_likelihood
from biomezoo.models.mediation import outcome as outcomes
from biomezoo.models.mediation.outcome import Outcome, Samples
from biomezoo.models.mediation.problem import scale_names
from biomezoo.models.mediation.weight_updates import weight_precisions
from biomezoo.models.regression.nested_errors import NestedErrors

_QUIET = 3  # A variance, over that of counting.
_STEP_SIZE, _LENGTH = 1.0, 1.5
_STRETCH_LEAP = 2.2


def has_quiet_taxa(values: Values, mean_counts: Float[Array, " free_taxon"]) -> Bool[Array, ""]:
    own = values.get("technical_sd", values["residual_sd"])
    return jnp.any(mean_counts * jnp.exp(2 * own) < _QUIET)


def shift_with_weights(
    key: Array,
    offset: Float[Array, "taxon row"],
    weights: Float[Array, "term free_taxon"],
    variances: Float[Array, "term free_taxon"],
    odds: Float[Array, "taxon specimen"] | None,
    samples: Samples,
    data: tuple[Reads, Outcome],
) -> tuple[Array, Array]:
    """The weights, with every residual held: a Poisson regression for each taxon."""
    reads, problem, shape = data[0], data[1].problem, data[1].problem.shape
    design = outcomes.design_of(samples, problem)
    by_reads = NestedErrors(shape.free(problem.by_specimen(reads.counts.T)))
    products = by_reads.products(design, by_reads.precision)
    root = cholesky(weight_precisions(products, variances))
    identity = jnp.broadcast_to(jnp.eye(len(weights)), root.shape)
    unwhiten = solve_triangular(root, identity, lower=True)

    def moved(step: Array, fixed: tuple) -> tuple[Array, Array]:
        offset, weights, unwhiten, design = fixed
        change = jnp.sum(shape.free(step.T).T[..., None] * unwhiten, axis=1).T
        return offset + shape.padded(design @ change).T, weights + change

    def log_density(step: Array, given: tuple) -> Array:
        fixed, variances, odds, reads = given
        offset, weights = moved(step, fixed)
        prior = shape.padded(jnp.sum(weights**2 / variances, 0)) / 2
        return log_likelihood(offset, reads, 1, odds) - prior

    fixed = offset, weights, unwhiten, problem.by_row(design)
    start = jnp.zeros((shape.taxa, len(weights)))
    tuning = start_tuning(start + 1, 0, _LENGTH)
    tuning = tuning._replace(step_size=jnp.full(shape.taxa, _STEP_SIZE))
    given = fixed, variances, odds, reads
    return moved(hmc_step(key, start, log_density, given, tuning, jnp.int64(1))[0], fixed)


def stretch_with_sds(
    key: Array,
    offset: Float[Array, "taxon row"],
    weights: Float[Array, "term free_taxon"],
    values: Values,
    odds: Float[Array, "taxon specimen"] | None,
    samples: Samples,
    data: tuple[Reads, Outcome],
) -> tuple[Array, Values]:
    """A taxon's residuals with all its sds, twice; or the second time, replicates' with theirs.

    Each error keeps its place in a normal approximation to its conditional distribution. So it
    follows the sd as far as its count allows, and the sd moves almost as if it were integrated out.
    """
    (reads, outcome), problem, shape = data, data[1].problem, data[1].problem.shape
    fitted, counts = outcomes.design_of(samples, problem) @ weights, shape.free(reads.counts.T)
    replicates = problem.by_row(outcome.replicates)

    @jax.jit
    def log_density(offset: Array, values: Values) -> Array:
        density = outcomes.log_density(offset, values, fitted, samples.level, outcome)
        return shape.free(density + log_likelihood(offset, reads, 1, odds))

    def of_specimen(rows: Array) -> Array:
        return problem.by_row(problem.by_specimen(rows)) / replicates

    def stretch(carry: tuple[Array, Values, Array], turn: tuple[Array, Array]) -> tuple:
        (offset, values, density), (key, is_whole) = carry, turn
        leap_key, accept_key = jax.random.split(key)
        means, deviations = outcomes.specimen_means(offset, samples.level, outcome)
        errors = is_whole * problem.by_row(means - fitted) + (deviations if len(deviations) else 0)
        moves = {x: is_whole | (x == "technical_sd") for x in scale_names(problem)}
        variance = sum(moves[x] * jnp.exp(2 * values[x]) for x in moves)
        expected = shape.free(reads.rates.T) * jnp.exp(shape.free(offset.T) - errors)
        pull, curvature = counts - expected, _secant_curvature(counts, expected)
        freedom = jnp.ones(())
        if problem.specimen is not None:  # Replicates' errors must still sum to zero.
            pull = jnp.where(is_whole, pull, pull - of_specimen(pull))
            curvature = jnp.where(is_whole, curvature, of_specimen(curvature))
            freedom = jnp.where(is_whole, 1, 1 - 1 / replicates)

        def conditional(log_factor: Array | float) -> tuple[Array, Array]:
            """Each error's variance, and the information that they all hold on the log sd."""
            spread = 1 / (jnp.exp(-2 * log_factor) / variance + curvature)
            return spread, 1 + 2 * jnp.sum(freedom * (spread * curvature) ** 2, axis=0)

        before, information = conditional(0.0)
        normal = jax.random.normal(leap_key, information.shape)
        log_factor = _STRETCH_LEAP * normal / jnp.sqrt(information)
        after, information_after = conditional(log_factor)
        moved = after * pull + (errors - before * pull) * jnp.sqrt(after / before)
        change, back = shape.padded(moved - errors).T, information_after / information
        sds = {x: values[x] + log_factor * moves[x] for x in moves}
        proposed = log_density(offset + change, values | sds)
        gain = proposed - density + _log_jacobian(after / before, freedom)
        gain += (jnp.log(back) + normal**2 * (1 - back)) / 2
        accepted = jnp.log(jax.random.uniform(accept_key, gain.shape)) < gain
        return (
            jnp.where(shape.padded(accepted)[:, None], offset + change, offset),
            values | {x: jnp.where(accepted, sds[x], values[x]) for x in sds},
            jnp.where(accepted, proposed, density),
        ), None

    kinds = jnp.array([True, problem.specimen is None])
    start = offset, values, log_density(offset, values)
    return jax.lax.scan(stretch, start, (jax.random.split(key, len(kinds)), kinds))[0][:2]


def _secant_curvature(counts: Array, expected: Array) -> Array:
    """With it, a Newton step from `expected` lands on a count that is above zero."""
    log_ratio = jnp.log(counts / expected)
    is_apart = (counts > 0) & (jnp.abs(log_ratio) > 1e-6)
    return jnp.where(is_apart, (counts - expected) / log_ratio, expected)


def _log_jacobian(variance_ratios: Array, freedom: Array) -> Array:
    return jnp.sum(freedom * jnp.log(variance_ratios), axis=0) / 2
