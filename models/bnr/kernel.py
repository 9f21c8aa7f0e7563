"""The collapsed Gibbs sampler: one factorisation, then sweeps over nodes and dimensions."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import solve_triangular
from jaxtyping import Float, Int

from biomezoo.inference.mcmc.kernel import Kernel, Values
from biomezoo.inference.mcmc.tuning import adapted
from biomezoo.models.bnr import dimension_updates, edge_updates, node_updates, triangular
from biomezoo.models.bnr.edge_updates import Scales
from biomezoo.models.bnr.prior import Prior
from biomezoo.models.bnr.problem import Layout, Nodes, Problem, Regression, Units

_ROWS_PER_SWEEP = 80
_MOST_SWEEPS = 8
_TARGET_ACCEPTANCE = 0.65


class Data(NamedTuple):
    regression: Regression
    weights_by_row: Float[Array, "row column+1"]
    """The transpose, with which the largest product is a third faster."""
    layout: Layout
    prior: Prior
    covariate_fits: Float[Array, "column+2 term"]
    """The columns, then the response, regressed on the covariates."""
    covariate_root: Float[Array, "term term"]
    whole_freedom: Float[Array, " freedom"]
    """Zeros, one per degree of freedom of M's prior: a length is known when compiling."""
    units: Units


class State(NamedTuple):
    nodes: Nodes
    scales: Scales
    effects: Float[Array, " column+1"]
    noise_variance: Float[Array, ""]
    node_probability: Float[Array, " node"]
    rescale_step: Float[Array, ""]


class Info(NamedTuple):
    acceptance_rate: Float[Array, ""]
    """Of the move that rescales the edges."""
    live_dimensions: Int[Array, ""]


def prepare(problem: Problem, layout: Layout, units: Units) -> Data:
    """Integrate the covariates out and drop redundant rows, from NumPy or JAX arrays."""
    assert problem.response is not None
    xp = problem.response.__array_namespace__()
    covariates, prior = problem.covariates, problem.prior
    samples, terms = covariates.shape
    table = xp.concat([problem.weights, xp.zeros((samples, 1)), problem.response[:, None]], axis=1)
    if prior.covariate_precision is not None:  # A proper prior is one more sample per term.
        covariates = xp.concat([covariates, prior.covariate_precision**0.5 * xp.eye(terms)])
        table = xp.concat([table, xp.zeros((terms, table.shape[1]))])
    basis, triangle = xp.linalg.qr(covariates)
    root, projected = xp.linalg.inv(triangle), basis.T @ table
    freedom = xp.asarray(len(table) - terms, float)
    table = table - basis @ projected
    if len(table) >= table.shape[1]:
        table = triangular.to_triangle(table)
    regression = Regression(table[:, :-1].T, table[:, -1], freedom)
    whole_freedom = xp.zeros(int(prior.latent_freedom))
    fits = (root @ projected).T
    return Data(regression, table[:, :-1], layout, prior, fits, root, whole_freedom, units)


def init(key: Array, data: Data, tied: bool) -> State:
    """Chains start with different nodes, signs and scales, on the rich side.

    Switching an idle node off is easy. From no active nodes, finding a group that matters only
    together can take a thousand iterations.
    """
    latent_key, uniform_key = jax.random.split(key)
    layout, prior = data.layout, data.prior
    count, rank = len(layout.columns), len(prior.sign_weights)
    uniforms = jax.random.uniform(uniform_key, (count + rank + 3,))
    active = jnp.float64(uniforms[:count] < 0.8 + 0.2 * uniforms[-1])
    nodes = Nodes(
        latents=0.5 * active[:, None] * jax.random.normal(latent_key, (count, rank)),
        main_effects=jnp.zeros(count),
        active=active,
        signs=jnp.where(uniforms[count:-3] < 0.5, 1.0, -1.0),
    )
    nodes = nodes.with_tied_main_effects() if tied else nodes
    rate = prior.edge_rate[0] / prior.edge_rate[1] * 10 ** uniforms[-2]
    shrunk = len(layout.edges) + tied * len(layout.valued_nodes)
    scales = Scales(jnp.full(shrunk, 2 / rate), rate)
    rescale_step = jnp.where(uniforms[-3] < 0.5, 0.5, -0.5)
    effects = nodes.expected_effects(layout)
    return State(nodes, scales, effects, jnp.float64(1), active, rescale_step)


def step(key: Array, state: State, data: Data, tied: bool) -> tuple[State, Info]:
    rescale_key, sweep_key, effect_key, scale_key = jax.random.split(key, 4)
    regression, layout, prior = data.regression, data.layout, data.prior
    residuals = regression.response - data.weights_by_row @ state.nodes.expected_effects(layout)
    padding = 0, len(regression.weights) - len(state.scales.edge_scales)
    all_scales = jnp.pad(state.scales.edge_scales, padding)
    spread = triangular.weighted_gram(data.weights_by_row, regression.weights, all_scales)
    scales, root, rescale_step, acceptance = edge_updates.rescale_edges(
        rescale_key, state.scales, state.rescale_step, spread, residuals, regression.freedom, prior
    )
    whitened = edge_updates.whiten(regression, root)

    # The larger the factorisation, the more sweeps it pays to get out of it.
    sweeps = min(1 + len(root) // _ROWS_PER_SWEEP, _MOST_SWEEPS)
    (nodes, residuals), (noises, probabilities) = jax.lax.scan(
        lambda carry, key: _sweep(key, *carry, whitened, data, tied),
        (state.nodes, solve_triangular(root, residuals, lower=True)),
        jax.random.split(sweep_key, sweeps),
    )

    expected, noise = nodes.expected_effects(layout), noises[-1]
    deviations = edge_updates.draw_deviations(
        effect_key, residuals, scales.edge_scales, noise, whitened, root
    )
    scales = edge_updates.draw_scales(scale_key, deviations, noise, scales.edge_rate, prior)
    effects = expected.at[: len(deviations)].add(deviations)
    state = State(nodes, scales, effects, noise, probabilities.mean(axis=0), rescale_step)
    return state, Info(acceptance, jnp.count_nonzero(nodes.signs))


def tune(state: State, info: Info, iteration: Array, warmup: Array) -> State:
    excess, gain = info.acceptance_rate - _TARGET_ACCEPTANCE, jax.lax.rsqrt(1.0 + iteration)
    return state._replace(rescale_step=adapted(state.rescale_step, excess, gain))


def record(key: Array, state: State, data: Data, tied: bool) -> Values:
    """Effects in the user's units, and what prediction for an unseen edge needs."""
    units, nodes, edges = data.units, state.nodes, len(data.layout.edges)
    noise_sd = jnp.sqrt(state.noise_variance)
    normal = jax.random.normal(key, (len(data.covariate_root),))
    estimate = data.covariate_fits[-1] - state.effects @ data.covariate_fits[:-1]
    effects = state.effects * units.response
    neighbours_active = nodes.active[data.layout.neighbours]
    matters = node_updates.can_matter(neighbours_active, nodes.signs, data.layout, tied)
    return {
        "edge_effects": (effects[:edges] / units.edges).astype(jnp.float32),
        "main_effects": effects[edges:-1] / units.node_values,
        "covariate_effects": units.response * (estimate + noise_sd * data.covariate_root @ normal),
        "noise_sd": units.response * noise_sd,
        "node_probability": state.node_probability,
        "node_is_influential": (nodes.active * matters).astype(jnp.int8),
        "latents": nodes.latents.astype(jnp.float32),
        "signs": nodes.signs.astype(jnp.int8),
        "edge_spread": noise_sd / jnp.sqrt(state.scales.edge_rate),
    }


def _kernel(tied: bool) -> Kernel[State, Data, Info]:
    return Kernel(
        partial(init, tied=tied), partial(step, tied=tied), partial(record, tied=tied), tune
    )


KERNELS = {"free": _kernel(tied=False), "tied": _kernel(tied=True)}


def _sweep(
    key: Array, nodes: Nodes, residuals: Array, whitened: Regression, data: Data, tied: bool
) -> tuple[tuple[Nodes, Array], tuple[Array, Array]]:
    gamma_key, wishart_key, node_key, sign_key, turn_key = jax.random.split(key, 5)
    layout, prior = data.layout, data.prior
    noise_shape, noise_rate = edge_updates.noise_conditional(residuals, whitened.freedom, prior)
    main_shape, _ = node_updates.main_conditional(nodes, prior)
    noise_gamma, main_gamma = jax.random.gamma(gamma_key, jnp.array([noise_shape, main_shape]))
    noise = noise_rate / noise_gamma

    # With whole degrees of freedom a Wishart is a sum of squares, which is cheaper than gammas.
    counted = jnp.concatenate([data.whole_freedom + 1, nodes.active])
    wishart = counted * jax.random.normal(wishart_key, (len(nodes.signs), len(counted)))
    precision = node_updates.slab_precision(nodes, prior, wishart, main_gamma, tied)
    nodes, residuals, probabilities = node_updates.update_nodes(
        node_key, nodes, residuals, precision, noise, whitened, layout, prior, tied
    )

    fits = dimension_updates.dimension_fits(nodes, whitened, layout, tied)
    nodes, residuals = dimension_updates.update_signs(
        sign_key, nodes, fits, residuals, noise, prior
    )
    if len(nodes.signs) > 1:
        nodes = dimension_updates.turn_dimensions(turn_key, nodes, prior)
    nodes = nodes.with_tied_main_effects() if tied else nodes
    return (nodes, residuals), (noise, probabilities)
