"""One environment's graph and precision matrix, updated together a node at a time.

With the rest of the matrix fixed, a node's column is a Gaussian regression with variable
selection, and its Schur complement has a gamma distribution. The column is overrelaxed, since the
other columns hold it much more tightly than the data do.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.linalg import cho_solve
from jaxtyping import Float, UInt

from biomezoo.inference.mcmc.exact import cholesky, uniform_pair
from biomezoo.inference.mcmc.indexing import at, fold_where, put
from biomezoo.models.rgm.edge_constant import as_bits, cycle_allowance, edge_variance, only
from biomezoo.models.rgm.tableau import Tableau, empty_tableau, evidence, flip, scratch_for

DEGREES_OF_FREEDOM = 3
_REFLECTION = 0.9
_INNOVATION = (1 - _REFLECTION**2) ** 0.5


class Graph(NamedTuple):
    precision: Float[Array, "node node"]
    """Its zeros are the absent edges."""
    covariance: Float[Array, "node node"]

    @classmethod
    def of(cls, precision: Array) -> "Graph":
        inverse = cho_solve((cholesky(precision), True), jnp.eye(len(precision)))
        return cls(precision, (inverse + inverse.T) / 2)


class Target(NamedTuple):
    """The density exp(Σ_edges log_odds) |Ω|^((1 + samples)/2) exp(-tr(Ω scatter)/2) / I_G."""

    scatter: Float[Array, "node node"]
    samples: Float[Array, ""]
    log_odds: Float[Array, "node node"]
    """Infinite for an edge that is not to change. The diagonal is not read."""


class _Noise(NamedTuple):
    uniform: Float[Array, "*visit node"]
    normal: Float[Array, "*visit node"]
    gamma: Float[Array, "*visit"]


class _Sweep(NamedTuple):
    graph: Graph
    neighbours: UInt[Array, "node word"]
    scratch: Float[Array, "flip node"]
    chances: Float[Array, "node node"]


def sweep(
    key: Array, graph: Graph, target: Target, order: Array | None = None
) -> tuple[Graph, Array]:
    """Update each node, or as many in the given `order`.

    Also returns, in a node's row, its edges' conditional probabilities summed over its visits.
    """
    nodes = len(target.scatter)
    edge_key, gamma_key = jax.random.split(key)
    for_flips, for_entries = uniform_pair(edge_key, (nodes, nodes))
    gamma = jax.random.gamma(gamma_key, (DEGREES_OF_FREEDOM + target.samples) / 2, (nodes,))
    noise = _Noise(for_flips, 2**0.5 * lax.erf_inv(2 * for_entries - 1), gamma)
    zeros = jnp.zeros((nodes, nodes))
    neighbours = as_bits((graph.precision != 0) & ~jnp.eye(nodes, dtype=bool))
    start = _Sweep(graph, neighbours, scratch_for(nodes), zeros)

    def visit(slot: Array, state: _Sweep) -> _Sweep:
        own = _Noise(*(at(numbers, slot).astype(float) for numbers in noise))
        return _update_node(slot if order is None else at(order, slot), state, target, own)

    end = lax.fori_loop(jnp.int32(0), jnp.int32(nodes), visit, start)
    return end.graph, end.chances


def _update_node(node: Array, state: _Sweep, target: Target, noise: _Noise) -> _Sweep:
    (precision, covariance), neighbours = state.graph, state.neighbours
    places, words = jnp.arange(len(precision), dtype=jnp.int32), neighbours.shape[1]
    is_node, column, scatter = places == node, at(precision, node), at(target.scatter, node)
    old, rate = at(covariance, node), at(scatter, node)
    regression, root = old / at(old, node), jnp.sqrt(rate)

    # The tableau's matrix is the inverse of the precision without this node; w = root × column.
    @jax.jit
    def flipped(index: Array, tableau: Tableau) -> Tableau:
        row = at(covariance, index) - at(old, index) * regression
        return flip(tableau, index, row, at(noise.normal, index))

    diagonal = jnp.diagonal(covariance) - old * regression
    empty = empty_tableau(state.scratch, diagonal, -scatter / root)
    tableau = fold_where((column != 0) & ~is_node, flipped, empty)
    reflected = _INNOVATION * tableau.noise - _REFLECTION * (root * column - tableau.solution)
    tableau = tableau._replace(noise=jnp.where(tableau.is_member, reflected, 0))

    log_odds, others = at(target.log_odds, node), ~only(node, words)
    allowance = cycle_allowance(neighbours, node)

    @jax.jit
    def scan(tableau: Tableau, chosen: Array, index: Array, chances: Array) -> tuple:
        """Go on from `index` to the next edge whose Gibbs draw differs from its state."""

        def judge(carry: tuple) -> tuple:
            index = carry[0] + 1
            fit, curvature = evidence(tableau, index)
            variance = edge_variance(chosen, at(neighbours, index), at(allowance, index))
            against = jnp.sqrt(curvature * rate * variance) * jnp.exp(-fit - at(log_odds, index))
            chance = jnp.where(index == node, 0, 1 / (1 + against))
            differs = (at(noise.uniform, index) < chance) != at(tableau.is_member, index)
            return index, put(carry[1], index, chance), differs

        goes_on = lambda carry: (carry[0] < len(places) - 1) & ~carry[2]  # noqa: E731
        return lax.while_loop(goes_on, judge, (index, chances, False))

    def flip_and_scan(carry: tuple) -> tuple:
        tableau, chosen, (index, chances, _) = carry
        tableau, chosen = flipped(index, tableau), chosen ^ only(index, words)
        return tableau, chosen, scan(tableau, chosen, index, chances)

    chosen = at(neighbours, node)
    start = tableau, chosen, scan(tableau, chosen, jnp.int32(-1), jnp.zeros(len(places)))
    tableau, chosen, (_, chances, _) = lax.while_loop(lambda x: x[2][2], flip_and_scan, start)

    column = jnp.where(tableau.is_member, (tableau.solution + tableau.noise) / root, 0)
    image = fold_where(
        tableau.is_member,
        lambda i, total: total + at(column, i) * at(covariance, i),
        jnp.zeros(len(places)),
    )
    image = jnp.where(is_node, -1, image - at(image, node) * regression)
    schur = 2 * noise.gamma / rate
    column = jnp.where(is_node, schur + jnp.sum(column * image), column)
    scaled = image / schur

    def renew_row(i: Array, matrix: Array) -> Array:
        return put(matrix, i, at(matrix, i) + at(image, i) * scaled - at(old, i) * regression)

    covariance = lax.fori_loop(jnp.int32(0), jnp.int32(len(places)), renew_row, covariance)
    precision = put(put(precision, node, column), node, column, axis=1)
    neighbours = jnp.where(tableau.is_member[:, None], neighbours | ~others, neighbours & others)
    neighbours = put(neighbours, node, chosen)
    chances = put(state.chances, node, at(state.chances, node) + chances)
    return _Sweep(Graph(precision, covariance), neighbours, tableau.vectors, chances)
