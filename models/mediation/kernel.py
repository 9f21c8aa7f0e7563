"""The sampler: conjugate draws of both regressions, and a trajectory for what each taxon has."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float

from biomezoo.inference.mcmc.hmc import HMCInfo
from biomezoo.inference.mcmc.kernel import Kernel, Values
from biomezoo.models.counts.latent_counts import (
    LatentState,
    Reads,
    start_latents,
    tune_latents,
    update_latents,
)
from biomezoo.models.mediation import outcome as outcomes
from biomezoo.models.mediation.absence_updates import jump_zeros
from biomezoo.models.mediation.mediator_updates import start_mediators, update_mediators
from biomezoo.models.mediation.outcome import Outcome, Samples
from biomezoo.models.mediation.problem import recorded, scale_names
from biomezoo.models.mediation.quiet_taxa import (
    has_quiet_taxa,
    shift_with_weights,
    stretch_with_sds,
)
from biomezoo.models.mediation.sample_updates import move_levels, update_samples
from biomezoo.models.mediation.weight_updates import (
    draw_prior_variances,
    draw_weights,
    update_slabs,
)
from biomezoo.models.regression.nested_errors import Products

type Data = tuple[Reads, Outcome]


class State(NamedTuple):
    latents: LatentState
    """Its other arguments are the values, and a step of the weights that is zero between uses."""
    samples: Samples
    weights: Float[Array, "term free_taxon"]
    slab_scores: Float[Array, "learned 2"]
    mediators: Values
    information: Float[Array, "term free_taxon"]
    """The data's precision for each weight, as it is now."""
    tuned_information: Float[Array, "term free_taxon"]
    """As it was at the end of warm-up. It sets the weights' metric."""
    acceptance: Float[Array, "*taxon"]
    """Each taxon's in the last trajectory, for tuning."""
    reads: Float[Array, " free_taxon"]
    """Each taxon's mean count, likewise."""
    has_quiet_taxa: Bool[Array, ""]
    """Settled in warm-up. If so, each step has the moves for them."""


class _Fixed(NamedTuple):
    """What stays as it is along a trajectory."""

    outcome: Outcome
    samples: Samples
    weights: Float[Array, "term free_taxon"]
    variances: Float[Array, "term free_taxon"]
    strides: Float[Array, "term free_taxon"]


def init(key: Array, data: Data) -> State:
    (reads, outcome), problem, shape = data, data[1].problem, data[1].problem.shape
    latent_key, value_key, factor_key, mediator_key = jax.random.split(key, 4)
    values, scales = outcomes.start_values(value_key, outcome)
    learned = problem.sparse_terms + shape.factors
    ones = jnp.ones((problem.covariates.shape[1] + learned, shape.free_taxa))
    latents = start_latents(latent_key, reads, (values, 0 * ones.T), (scales, ones.T))
    if shape.reference is None:  # A reference taxon would tie the others together.
        step_sizes = jnp.full(shape.taxa, latents.tuning.step_size)
        latents = latents._replace(tuning=latents.tuning._replace(step_size=step_sizes))
    factors = jax.random.normal(factor_key, (len(problem.arms), shape.factors))
    return State(
        latents,
        Samples(jnp.zeros(len(outcome.anchor)), factors),
        ones,
        jnp.zeros((learned, 2)),
        start_mediators(mediator_key, problem),
        information=len(problem.arms) * ones,
        tuned_information=len(problem.arms) * ones,
        acceptance=0 * latents.tuning.step_size,
        reads=shape.free(reads.counts.mean(axis=1)),
        has_quiet_taxa=jnp.bool(True),
    )


def step(key: Array, state: State, data: Data) -> tuple[State, HMCInfo]:
    (reads, outcome), problem = data, data[1].problem
    member_key, slab_key, weight_key, sample_key, *keys = jax.random.split(key, 9)
    depth_key, shift_key, stretch_key, latent_key, mediator_key = keys
    position, samples = state.latents.position, state.samples
    offset, values = position.offset, position.others[0]
    products = regression_products(offset, values, samples, outcome)
    slab_scores = state.slab_scores
    odds = reads.absences and state.latents.odds_of_presence(reads.absences)
    variances = draw_prior_variances(member_key, state.weights, slab_scores, problem)
    if problem.shape.learns_slabs:
        variances, slab_scores = update_slabs(slab_key, products, variances, slab_scores, problem)
    weights = draw_weights(weight_key, products, variances)
    samples = update_samples(sample_key, samples, offset, values, weights, outcome)
    if problem.shape.reference is None:
        weights, offset, samples = move_levels(
            depth_key, weights, variances, offset, odds, samples, reads, outcome
        )

    def loosen(offset: Array, weights: Array, values: Values) -> tuple[Array, Array, Values]:
        offset, weights = shift_with_weights(
            shift_key, offset, weights, variances, odds, samples, data
        )
        offset, values = stretch_with_sds(stretch_key, offset, weights, values, odds, samples, data)
        return offset, weights, values

    offset, weights, values = jax.lax.cond(
        state.has_quiet_taxa, loosen, lambda *same: same, offset, weights, values
    )
    position = position._replace(offset=offset, others=(values, position.others[1]))
    latents = state.latents._replace(position=position)
    if reads.absences is not None:
        latents = jump_zeros(jax.random.fold_in(depth_key, 1), latents, weights, samples, data)

    # The weights of a rare taxon can only follow its zeros by moving with them.
    strides = (state.tuned_information + 1 / variances) ** -0.5
    fixed = _Fixed(outcome, samples, weights, variances, strides)
    latents, info = update_latents(latent_key, latents, reads, _log_prior, fixed)
    values, weight_step = latents.position.others
    position = latents.position._replace(others=(values, 0 * weight_step))
    return state._replace(
        latents=latents._replace(position=position),
        samples=samples,
        weights=weights + strides * weight_step.T,
        slab_scores=slab_scores,
        mediators=update_mediators(mediator_key, state.mediators, problem),
        information=jnp.diagonal(products[0]).T,
        acceptance=info.acceptance_rate,
    ), HMCInfo(
        info.acceptance_rate.mean(), info.n_steps, info.step_size.mean(), info.diverging.any()
    )


def regression_products(
    offset: Array, values: Values, samples: Samples, outcome: Outcome
) -> Products:
    means, _ = outcomes.specimen_means(offset, samples.level, outcome)
    design = outcomes.design_of(samples, outcome.problem)
    return outcomes.errors_of(values, outcome).products(design, means)


def _log_prior(offset: Array, fixed: _Fixed, values: Values, weight_step: Array) -> Array:
    weights, problem = fixed.weights + fixed.strides * weight_step.T, fixed.outcome.problem
    fitted = outcomes.design_of(fixed.samples, problem) @ weights
    density = outcomes.log_density(offset, values, fitted, fixed.samples.level, fixed.outcome)
    density -= problem.shape.padded(jnp.sum(weights**2 / fixed.variances, axis=0)) / 2
    return density if problem.shape.reference is None else density.sum()


def record(_: Array, state: State, data: Data) -> Values:
    problem, values = data[1].problem, state.latents.position.others[0]
    covariates = problem.covariates.shape[1]
    sites = {
        **state.mediators,
        "covariate_weights": state.weights[:covariates],
        "learned_weights": state.weights[covariates:],
        "slab_scores": state.slab_scores,
        **{name: jnp.exp(values[name]) for name in scale_names(problem)},
        **{name: values[name] for name in values.keys() & {"carry_over_score"}},
    }
    clr = state.latents.clr(data[0]).T.astype(jnp.float32)
    return recorded(sites, problem) | state.latents.recorded_presence(data[0]) | {"clr": clr}


def tune(state: State, info: HMCInfo, iteration: Array, warmup: Array) -> State:
    by_taxon = info._replace(acceptance_rate=state.acceptance)
    return state._replace(
        latents=tune_latents(state.latents, by_taxon, iteration, warmup),
        tuned_information=0.8 * state.tuned_information + 0.2 * state.information,
        has_quiet_taxa=has_quiet_taxa(state.latents.position.others[0], state.reads),
    )


KERNEL = Kernel(init, step, record, tune, thinned=("clr",))
