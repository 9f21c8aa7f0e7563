"""The G-Wishart distribution with 3 degrees of freedom and a diagonal scale."""

import math
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import numpyro  # noqa: F401  # First, or its submodules load twice if ArviZ has deferred it.
from jax import Array, lax
from numpyro.distributions import Distribution, constraints

from biomezoo.models.rgm.edge_constant import as_bits, cycle_allowance, edge_variance, only
from biomezoo.models.rgm.node_update import DEGREES_OF_FREEDOM, Graph, Target, sweep

_SWEEPS = 200


class GWishart(Distribution):
    """|Ω|^(1/2) exp(-Σ_j rates_j Ω_jj / 2) / I_G, on matrices that are zero off one graph.

    A draw is the end of a long Markov chain, since the published direct sampler is not exact.
    """

    arg_constraints: ClassVar = {"rates": constraints.independent(constraints.positive, 1)}
    support = constraints.positive_definite
    pytree_data_fields = "adjacency", "rates"

    def __init__(
        self, adjacency: Array, rates: Array, *, validate_args: bool | None = None
    ) -> None:
        self.adjacency, self.rates = jnp.asarray(adjacency, bool), rates
        shape = self.adjacency.shape
        super().__init__(shape[:-2], shape[-2:], validate_args=validate_args)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        shape = self.shape(sample_shape)
        graphs = jnp.broadcast_to(self.adjacency, shape).reshape(-1, *self.event_shape)
        unit = lax.map(lambda pair: _draw(*pair), (jax.random.split(key, len(graphs)), graphs))
        return unit.reshape(shape) / jnp.sqrt(self.rates[..., None] * self.rates[..., None, :])

    def log_prob(self, value: Array) -> Array:
        constant = jnp.vectorize(log_constant, signature="(p,p)->()")(self.adjacency)
        diagonal = jnp.diagonal(value, axis1=-2, axis2=-1)
        powers = DEGREES_OF_FREEDOM + self.adjacency.sum(axis=-1)
        scaling = jnp.sum(powers * jnp.log(self.rates) - self.rates * diagonal, axis=-1)
        return ((DEGREES_OF_FREEDOM - 2) * jnp.linalg.slogdet(value)[1] + scaling) / 2 - constant


def log_constant(adjacency: Array) -> Array:
    """log I_G for unit rates, built up edge by edge. Exact if the graph is decomposable."""
    nodes = len(adjacency)
    order = _maximum_cardinality_order(adjacency)
    later, earlier = np.tril_indices(nodes, -1)
    is_edge = adjacency[order[later], order[earlier]]

    def join(neighbours: Array, edge: tuple[Array, Array, Array]) -> tuple[Array, Array]:
        first, second, present = edge
        allowance = cycle_allowance(neighbours, first)[second]
        variance = edge_variance(neighbours[first], neighbours[second], allowance)
        ends = jnp.stack([only(end, neighbours.shape[1]) for end in (second, first)])
        joined = neighbours.at[jnp.stack([first, second])].add(jnp.where(present, ends, 0))
        return joined, present * jnp.log(2 * jnp.pi * variance) / 2

    edges = jnp.int32(later), jnp.int32(earlier), is_edge
    _, steps = lax.scan(join, as_bits(jnp.zeros_like(adjacency)), edges)
    half = DEGREES_OF_FREEDOM / 2
    return nodes * (half * math.log(2) + math.lgamma(half)) + steps.sum()


def _maximum_cardinality_order(adjacency: Array) -> Array:
    """In this order a decomposable graph stays decomposable as its edges are added."""

    def take(links: Array, _: None) -> tuple[Array, Array]:
        node = links.argmax()
        return (links + adjacency[node]).at[node].set(-jnp.inf), node

    return lax.scan(take, jnp.zeros(len(adjacency)), length=len(adjacency))[1]


def _draw(key: Array, adjacency: Array) -> Array:
    target = Target(jnp.eye(len(adjacency)), jnp.zeros(()), jnp.where(adjacency, jnp.inf, -jnp.inf))

    def advance(precision: Array, key: Array) -> tuple[Array, None]:
        return sweep(key, Graph.of(precision), target)[0].precision, None

    start = jnp.diag(DEGREES_OF_FREEDOM + adjacency.sum(axis=1, dtype=float))
    return lax.scan(advance, start, jax.random.split(key, _SWEEPS))[0]
