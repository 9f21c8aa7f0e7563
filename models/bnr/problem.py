"""What the program and the parts of the kernel are all given."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Int

from biomezoo.inference.mcmc.kernel import Numbers
from biomezoo.models.bnr.prior import Prior

LATENT_SIGNS = 0, 1, -1


class Problem(NamedTuple):
    weights: Float[Numbers, "sample column"]
    """The columns are the edges, then the nodes that have values."""
    edges: Int[Numbers, "edge 2"]
    """The nodes at their ends."""
    valued_nodes: Int[Numbers, " valued_node"]
    covariates: Float[Numbers, "sample term"]
    prior: Prior
    response: Float[Numbers, " sample"] | None = None


class Layout(NamedTuple):
    """Where each node's weights are. Absent ones point at a last column, of zeros."""

    edges: Int[Numbers, "edge 2"]
    valued_nodes: Int[Numbers, " valued_node"]
    columns: Int[Numbers, "node neighbour+1"]
    """Each node's edges, then its own value."""
    neighbours: Int[Numbers, "node neighbour"]

    @classmethod
    def of(cls, edges: np.ndarray, valued_nodes: np.ndarray, nodes: int) -> "Layout":
        ends, others = edges.ravel(), edges[:, ::-1].ravel()
        order = np.argsort(ends, kind="stable")
        slots = np.arange(len(ends)) - np.searchsorted(ends[order], ends[order])
        neighbours = np.zeros((nodes, slots.max(initial=0) + 1), int)
        neighbours[ends[order], slots] = others[order]
        columns = np.full((nodes, neighbours.shape[1] + 1), len(edges) + len(valued_nodes))
        columns[ends[order], slots] = order // 2
        columns[valued_nodes, -1] = len(edges) + np.arange(len(valued_nodes))
        return cls(edges, valued_nodes, columns, neighbours)


class Regression(NamedTuple):
    """The regression on the networks with the covariates integrated out, perhaps whitened."""

    weights: Float[Array, "column+1 row"]
    """There are no more rows than samples, and at most two more than columns."""
    response: Float[Array, " row"]
    freedom: Float[Array, ""]


class Nodes(NamedTuple):
    """The low-rank part of the model. An inactive node's latents and main effect are zero."""

    latents: Float[Array, "node rank"]
    main_effects: Float[Array, " node"]
    active: Float[Array, " node"]
    signs: Float[Array, " rank"]

    def expected_effects(self, layout: Layout) -> Float[Array, " column+1"]:
        """The prior mean of each column's effect."""
        edges = low_rank_effects(self.latents, self.signs, layout.edges)
        return jnp.concatenate([edges, self.main_effects[layout.valued_nodes], jnp.zeros(1)])

    def with_tied_main_effects(self) -> "Nodes":
        return self._replace(main_effects=self.latents**2 @ self.signs)


def low_rank_effects(latents: Array, signs: Array, pairs: Numbers) -> Array:
    """u_k′ Λ u_l for each pair (k, l)."""
    return jnp.sum(latents[pairs[:, 0]] * latents[pairs[:, 1]] * signs, axis=1)


class Units(NamedTuple):
    """What one unit of the kernel's response and weights is in the user's."""

    response: float = 1.0
    edges: float = 1.0
    node_values: float = 1.0
