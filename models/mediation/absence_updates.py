"""Jumps between absent and too rare to be read: for whole subjects, and then for specimens."""

import jax
import jax.numpy as jnp
from jax import Array

from biomezoo.inference.mcmc.kernel import Numbers
from biomezoo.models.counts.absence_jumps import jump, prepare_jumps
from biomezoo.models.counts.absences import presence_log_likelihood
from biomezoo.models.counts.latent_counts import LatentState, Reads
from biomezoo.models.mediation import outcome as outcomes
from biomezoo.models.mediation.outcome import Outcome, Samples
from biomezoo.models.mediation.problem import Problem
from biomezoo.models.regression.nested_errors import group_sums


def jump_zeros(
    key: Array, latents: LatentState, weights: Array, samples: Samples, data: tuple[Reads, Outcome]
) -> LatentState:
    """A specimen's replicates move together."""
    (reads, outcome), problem, values = data, data[1].problem, latents.position.others[0]
    assert reads.absences is not None
    score_key, subject_key, jump_key = jax.random.split(key, 3)
    errors = outcomes.errors_of(values, outcome)
    means, _ = outcomes.specimen_means(latents.position.offset, samples.level, outcome)
    residuals = means - outcomes.design_of(samples, problem) @ weights
    if problem.subject is not None:
        residuals, scores = errors.without_subjects(score_key, residuals)
        latents = _renew_unseen_subjects(subject_key, latents, scores, errors.loading, data)
    offset, odds = latents.position.offset, latents.odds_of_presence(reads.absences)
    zeros = prepare_jumps(jump_key, offset, odds, reads.absences)
    # Not the count that pins the level of an empty replicate, which has a read of its own.
    zeros = zeros._replace(may_jump=zeros.may_jump & (problem.by_specimen(reads.counts.T).T == 0))
    of_free = jax.tree.map(lambda x: problem.shape.free(x.T), zeros)
    return latents.moved_by(_as_offset(jump(of_free, -residuals, errors.precision**-0.5), problem))


def _renew_unseen_subjects(
    key: Array,
    latents: LatentState,
    scores: Array,
    loading: Numbers | float,
    data: tuple[Reads, Outcome],
) -> LatentState:
    """Offer a subject with no read of a taxon new effects on its abundance and its presence.

    They come from the prior, so the likelihood alone decides.
    """
    reads, problem, shape = data[0], data[1].problem, data[1].problem.shape
    proposal_key, accept_key = jax.random.split(key)
    absences, subject, held = reads.absences, problem.subject, latents.position.presence
    assert absences is not None
    assert subject is not None
    assert held is not None
    first = absences.presence.fixed_terms
    offered, of_presence = jax.random.normal(proposal_key, (2, *scores.shape))

    def by_subject(values: Array) -> Array:
        return jnp.asarray(group_sums(shape.free(values.T), subject, shape.subjects))

    def renewed(is_new: Array) -> LatentState:
        change = (is_new * (offered - scores))[subject] * loading
        moved = latents.moved_by(_as_offset(change, problem))
        if held.shape[1] == first + 1:
            return moved
        own = jnp.where(shape.padded(is_new).T, shape.padded(of_presence).T, held[:, first:-1])
        position = moved.position._replace(presence=held.at[:, first:-1].set(own))
        return moved._replace(position=position)

    def log_likelihood(state: LatentState) -> Array:
        odds = state.odds_of_presence(absences)
        return by_subject(presence_log_likelihood(state.position.offset, odds, absences))

    is_unseen = by_subject(problem.by_specimen(reads.counts.T).T) == 0
    gain = log_likelihood(renewed(is_unseen)) - log_likelihood(latents)
    return renewed(is_unseen & (jnp.log(jax.random.uniform(accept_key, gain.shape)) < gain))


def _as_offset(of_specimens: Array, problem: Problem) -> Array:
    return problem.shape.padded(problem.by_row(of_specimens)).T
