"""What the samples hold, and every taxon shares: their levels and their latent factors.

A specimen's level is one more factor, with loadings of 1 and a flat prior.
"""

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float

from biomezoo.inference.mcmc.exact import normal_from_precision
from biomezoo.inference.mcmc.kernel import Values
from biomezoo.models.counts.absences import presence_log_likelihood
from biomezoo.models.counts.latent_counts import Reads
from biomezoo.models.mediation.outcome import Outcome, Samples, design_of, errors_of, specimen_means
from biomezoo.models.regression.nested_errors import NestedErrors, group_sums

_LEVEL_LEAP = 2  # In posterior sds.


def update_samples(
    key: Array, samples: Samples, offset: Array, values: Values, weights: Array, outcome: Outcome
) -> Samples:
    """Conjugate draws for each subject, then each specimen, then each row."""
    problem, factors = outcome.problem, samples.factors.shape[1]
    levels = int(problem.shape.reference is None)
    if not levels + factors:
        return samples
    score_key, subject_key, specimen_key, row_key = jax.random.split(key, 4)
    means, deviations = specimen_means(offset, samples.level, outcome)
    residuals, errors = means - design_of(samples, problem) @ weights, errors_of(values, outcome)
    loadings = jnp.vstack([jnp.ones_like(weights[:levels]), weights[len(weights) - factors :]])
    scores = jnp.pad(samples.factors, ((0, 0), (levels, 0)))  # Levels are changes from now.
    has_prior = jnp.arange(levels + factors) >= levels
    if problem.subject is not None:
        residuals, subject_scores = errors.without_subjects(score_key, residuals)
        trade = loadings * jnp.exp(-values["subject_sd"])
        change, residuals = _trade_with_subjects(
            subject_key, scores, has_prior, loadings, trade, subject_scores, residuals, errors
        )
        scores += change
    precision = jnp.einsum("ak,bk,ik->iab", loadings, loadings, errors.precision)
    pull = (residuals * errors.precision) @ loadings.T - has_prior * scores
    scores += normal_from_precision(specimen_key, precision + jnp.diag(has_prior), pull)
    if not levels:
        return samples._replace(factors=scores)
    level = samples.level + problem.by_row(scores[:, 0])
    if problem.specimen is not None:
        technical = jnp.exp(-2 * values["technical_sd"])
        noise = jax.random.normal(row_key, level.shape)
        noise -= problem.by_row(problem.by_specimen(noise) / outcome.replicates[:, 0])
        level += deviations @ technical / technical.sum() + noise / jnp.sqrt(technical.sum())
    return Samples(level, scores[:, 1:])


def move_levels(
    key: Array,
    weights: Float[Array, "term taxon"],
    variances: Float[Array, "term taxon"],
    offset: Float[Array, "taxon row"],
    odds: Float[Array, "taxon specimen"] | None,
    samples: Samples,
    reads: Reads,
    outcome: Outcome,
) -> tuple[Array, Array, Samples]:
    """Move the rows' levels with what they are tied to, which changes no composition.

    That is each term's mean weight, which only its prior sees, and the level of the Poisson means,
    which only the depth does.
    """
    weight_key, leap_key, accept_key = jax.random.split(key, 3)
    problem, precision = outcome.problem, jnp.sum(1 / variances, axis=1)
    shift = jax.random.normal(weight_key, precision.shape) * jnp.sqrt(precision)
    shift = (shift - jnp.sum(weights / variances, axis=1)) / precision

    depths, expected = reads.counts.sum(axis=0), jnp.sum(reads.rates * jnp.exp(offset), axis=0)
    leap = _LEVEL_LEAP * jax.random.normal(leap_key, depths.shape)
    leap /= jnp.sqrt(depths * problem.by_row(outcome.replicates[:, 0]))
    gain = problem.by_specimen(depths * leap - expected * jnp.expm1(leap))
    if reads.absences is not None and odds is not None:
        before, after = (
            presence_log_likelihood(x, odds, reads.absences) for x in (offset, offset + leap)
        )
        gain += jnp.sum(after - before, axis=0)
    leap *= problem.by_row(jnp.log(jax.random.uniform(accept_key, gain.shape)) < gain)
    level = samples.level + leap - problem.by_row(design_of(samples, problem) @ shift)
    return weights + shift[:, None], offset + leap, samples._replace(level=level)


def _trade_with_subjects(
    key: Array,
    scores: Float[Array, "specimen score"],
    has_prior: Bool[Array, " score"],
    loadings: Float[Array, "score free_taxon"],
    trade: Float[Array, "score free_taxon"],
    subject_scores: Float[Array, "subject free_taxon"],
    residuals: Float[Array, "specimen free_taxon"],
    errors: NestedErrors,
) -> tuple[Array, Array]:
    """Add to all of a subject's specimens' scores what is taken from the subject's own.

    Returns the change of the scores, and the new residuals. These change only after a baseline.
    """
    assert errors.subject is not None
    leftover = loadings - jnp.asarray(errors.loading)[:, None] * trade
    weighted = leftover * errors.precision[:, None]
    precision, pull = (
        jnp.asarray(group_sums(x, errors.subject, errors.subjects))
        for x in (
            jnp.sum(weighted[:, :, None] * leftover[:, None], axis=-1) + jnp.diag(has_prior),
            jnp.sum(weighted * residuals[:, None], axis=-1) - has_prior * scores,
        )
    )
    drawn = normal_from_precision(key, precision + trade @ trade.T, pull + subject_scores @ trade.T)
    change = drawn[errors.subject]
    return change, residuals - jnp.sum(change[..., None] * leftover, axis=1)
