"""The Gibbs sampler: normal scores, then each graph with its precision, then the latent network.

Graphs are coupled through their prior, so they take turns. Nodes that never vary in an environment
stay isolated in its precision matrix, and their edges there are drawn from the prior alone.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Bool, Float, Int, Shaped, UInt

from biomezoo.inference.mcmc.indexing import at, put
from biomezoo.inference.mcmc.kernel import Kernel, Numbers, Values
from biomezoo.inference.mcmc.tuning import adapted
from biomezoo.models.rgm.copula import Intervals, Scores, start_scores, update_depths, update_scores
from biomezoo.models.rgm.draws import partial_correlations
from biomezoo.models.rgm.latent_network import LINKS, EdgeCovariates, Network, edge_log_odds
from biomezoo.models.rgm.network_update import update_network
from biomezoo.models.rgm.node_update import DEGREES_OF_FREEDOM, Graph, Target, sweep
from biomezoo.models.rgm.prior import RATE_MEAN, Prior
from biomezoo.models.rgm.schedule import Schedule, schedule_for

_TARGET_ACCEPTANCE = 0.8


class Data(NamedTuple):
    scatters: Float[Numbers, "environment node node"]
    """Each environment's sums of squares and products, apart from those of latent scores."""
    samples: Float[Numbers, " environment"]
    is_informed: Bool[Numbers, "environment node node"]
    """Do both nodes vary there?"""
    has_unseen: Bool[Numbers, " environment"]
    edge_places: UInt[Numbers, " edge"]
    """Where each edge lies in a flattened matrix."""
    edge_numbers: UInt[Numbers, "node node"]
    intervals: Intervals | None
    covariates: EdgeCovariates
    prior: Prior
    rounds: Int[Array, ""] | np.int32
    """Per draw. In a round, each environment gets the sweeps of its schedule."""


class State(NamedTuple):
    network: Network
    graphs: Float[Array, "environment edge"]
    precisions: Float[Array, "environment node node"]
    scores: Scores | None
    chance_totals: Float[Array, "environment edge"]
    """Each edge's conditional probability, summed over the draws so far."""
    draws_summed: Float[Array, ""]
    schedules: Schedule
    step_size: Float[Array, ""]


class Info(NamedTuple):
    acceptance_rate: Float[Array, ""]


class _Work(NamedTuple):
    state: State
    covariances: Float[Array, "environment node node"]
    acceptances: Float[Array, ""]


def prepare(
    scatters: Float[np.ndarray, "environment node node"],
    samples: Shaped[np.ndarray, " environment"],
    varies: Bool[np.ndarray, "environment node"],
    bounds: tuple[np.ndarray, np.ndarray, np.ndarray] | None,
    covariates: Float[np.ndarray, "covariate edge"],
    prior: Prior,
    rounds: int,
) -> Data:
    """`bounds` holds the lower and upper ends of the scores, and the samples' environments."""
    nodes = varies.shape[1]
    spare = (0, -nodes % 8 if nodes > 16 else 0)  # Whole vector registers are a tenth faster.
    varies, scatters = np.pad(varies, [(0, 0), spare]), np.pad(scatters, [(0, 0), spare, spare])
    is_informed = varies[:, :, None] & varies[:, None, :]
    idle = (samples[:, None] * ~varies)[:, :, None] * np.eye(varies.shape[1])
    ends = np.array(np.triu_indices(nodes, 1), np.int32)
    edge_numbers = np.zeros(is_informed.shape[1:], np.uint32)
    edge_numbers[*ends] = edge_numbers[*ends[::-1]] = np.arange(ends.shape[1])
    intervals = None
    if bounds is not None:
        *limits, environment = bounds
        used = varies[environment]
        lower, upper = (np.where(used, np.pad(x, [(0, 0), spare]), 0) for x in limits)
        intervals = Intervals.of(lower, upper, environment)
    return Data(
        np.where(is_informed, scatters, idle),
        samples.astype(float),
        is_informed,
        ~varies[:, :nodes].all(axis=1),
        np.ravel_multi_index(tuple(ends), edge_numbers.shape).astype(np.uint32),
        edge_numbers,
        intervals,
        EdgeCovariates.of(covariates),
        prior,
        np.int32(rounds),
    )


def init(key: Array, data: Data) -> State:
    environments, nodes, _ = data.scatters.shape
    effects, edges = data.covariates.values.shape
    keys = jax.random.split(key, 4)
    network = Network(
        jax.random.uniform(keys[0], (environments,), minval=-4, maxval=-1),
        0.3 * jax.random.normal(keys[1], (effects,)),
        0.3 * jax.random.normal(keys[2], (environments, 2)),
    )
    return State(
        network,
        jnp.zeros((environments, edges)),
        jnp.tile(jnp.eye(nodes), (environments, 1, 1)),
        None if data.intervals is None else start_scores(keys[3], data.intervals, environments),
        jnp.zeros((environments, edges)),
        jnp.zeros((), jnp.float32),
        jax.vmap(schedule_for)(jnp.ones((environments, nodes))),
        jnp.float64(0.2),
    )


def step(link: str, key: Array, state: State, data: Data) -> tuple[State, Info]:
    def one_round(count: Array, work: _Work) -> _Work:
        state, scatters = work.state, data.scatters
        depth_key, score_key, round_key = jax.random.split(jax.random.fold_in(key, count), 3)
        if state.scores is not None and data.intervals is not None:
            given = state.precisions, data.intervals
            scores = update_depths(depth_key, state.scores, *given, data.prior.depth_sd)
            scores, latent = update_scores(score_key, scores, *given)
            work, scatters = work._replace(state=state._replace(scores=scores)), scatters + latent

        def visit(own: Array, work: _Work) -> _Work:
            graph_key, network_key = jax.random.split(jax.random.fold_in(round_key, own))
            current = data._replace(scatters=scatters)
            state, covariances = _update_environment(link, graph_key, work, own, current)
            rest = state.graphs, data.covariates, data.prior, state.step_size
            network, acceptance = update_network(network_key, link, state.network, own, *rest)
            state = state._replace(network=network)
            return _Work(state, covariances, work.acceptances + acceptance)

        return lax.fori_loop(0, len(scatters), visit, work)

    # Inverted afresh for each draw, so that rounding errors cannot build up.
    start = _Work(state, jax.vmap(Graph.of)(state.precisions).covariance, jnp.zeros(()))
    state, _, acceptances = lax.fori_loop(0, data.rounds, one_round, start)
    info = Info(acceptances / (len(data.scatters) * data.rounds))
    return state._replace(draws_summed=state.draws_summed + 1), info


def draw_rates(key: Array, precision: Array, prior: Prior) -> Array:
    if prior.precision_rate is not None:
        return jnp.full(len(precision), prior.precision_rate)
    shape, rate = rate_conditional(precision, prior)
    return jax.random.gamma(key, shape) / rate


def rate_conditional(precision: Array, prior: Prior) -> tuple[Array, Array]:
    shape, degrees = prior.precision_rate_shape, jnp.sum(precision != 0, axis=1) - 1
    rate = shape / RATE_MEAN + jnp.diagonal(precision) / 2
    return shape + (DEGREES_OF_FREEDOM + degrees) / 2, rate


def _update_environment(
    link: str, key: Array, work: _Work, own: Array, data: Data
) -> tuple[State, Array]:
    """Also returns the covariances."""
    state, (sweeps_key, unseen_key) = work.state, jax.random.split(key)
    is_informed = at(data.is_informed, own)
    schedule = Schedule(*(at(x, own) for x in state.schedules))
    log_odds = edge_log_odds(link, state.network, data.covariates, state.graphs, own)
    by_pair = jnp.where(is_informed, log_odds[data.edge_numbers], -jnp.inf)

    def one_sweep(count: Array, carry: tuple[Graph, Array]) -> tuple[Graph, Array]:
        rate_key, sweep_key = jax.random.split(jax.random.fold_in(sweeps_key, count))
        rates = draw_rates(rate_key, carry[0].precision, data.prior)
        scaling = jnp.log(rates) / 2
        scatter = at(data.scatters, own) + jnp.diag(rates)
        target = Target(scatter, at(data.samples, own), by_pair + scaling + scaling[:, None])
        graph, chances = sweep(sweep_key, carry[0], target, at(schedule.order, count))
        return graph, carry[1] + chances

    start = Graph(at(state.precisions, own), at(work.covariances, own)), jnp.zeros_like(by_pair)
    graph, chances = lax.fori_loop(jnp.int32(0), schedule.sweeps, one_sweep, start)

    def by_edge(matrix: Array) -> Array:
        return matrix.ravel()[data.edge_places]

    def with_unseen() -> Array:
        unseen = jax.random.bernoulli(unseen_key, jax.nn.sigmoid(log_odds))
        return jnp.where(by_edge(is_informed), edges, unseen)

    edges = by_edge(graph.precision) != 0
    drawn = lax.cond(at(data.has_unseen, own), with_unseen, lambda: edges)
    visits = schedule.visits * data.rounds
    chances = by_edge((chances + chances.T) / (visits + visits[:, None]))
    state = state._replace(
        graphs=put(state.graphs, own, drawn.astype(float)),
        precisions=put(state.precisions, own, graph.precision),
        chance_totals=put(state.chance_totals, own, at(state.chance_totals, own) + chances),
    )
    return state, put(work.covariances, own, graph.covariance)


def tune(state: State, info: Info, iteration: Array, warmup: Array) -> State:
    covariances = jax.vmap(Graph.of)(state.precisions).covariance
    inflations = jnp.diagonal(state.precisions * covariances, axis1=1, axis2=2)
    gain = 1 / (1 + 0.1 * iteration)
    return state._replace(
        schedules=jax.vmap(schedule_for)(inflations),
        step_size=adapted(state.step_size, info.acceptance_rate - _TARGET_ACCEPTANCE, gain),
        chance_totals=jnp.zeros_like(state.chance_totals),
        draws_summed=jnp.zeros_like(state.draws_summed),
    )


def record(_: Array, state: State, data: Data) -> Values:
    flat = partial_correlations(state.precisions).reshape(len(state.precisions), -1)
    kept = state.network._asdict()
    if state.scores is not None:
        kept["depth_effect"] = jnp.abs(state.scores.depth_loadings)
    return kept | {
        "partial_correlations": flat[:, data.edge_places].astype(jnp.float32),
        "chance_totals": state.chance_totals.astype(jnp.float32),
        "draws_summed": state.draws_summed,
    }


_THINNED = "chance_totals", "draws_summed"
KERNELS = {
    link: Kernel(init, partial(step, link), record, tune, _THINNED, suits_accelerators=False)
    for link in LINKS
}
