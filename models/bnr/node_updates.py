"""Each node's indicator, latents and main effect, drawn together and one node after another.

Given the other nodes this is a Gaussian regression in rank + 1 unknowns. The edges' effects and
the share of active nodes are integrated out.
"""

from functools import reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import block_diag, solve_triangular
from jaxtyping import Float

from biomezoo.inference.mcmc.exact import cholesky
from biomezoo.models.bnr.prior import Prior
from biomezoo.models.bnr.problem import Layout, Nodes, Regression

_NEVER_ZERO = 1e100  # Keeps the last pivot of the bordered Cholesky factor positive.


class Conditional(NamedTuple):
    """Given that it is active, a node's unknowns are τ root′⁻¹ (centre + standard normals)."""

    root: Float[Array, "rank+1 rank+1"]
    centre: Float[Array, " rank+1"]
    log_bayes_factor: Float[Array, ""]


def latent_conditional(nodes: Nodes, prior: Prior) -> tuple[Array, Array]:
    """The degrees of freedom and scale of M's inverse Wishart."""
    scale = jnp.eye(len(nodes.signs)) + nodes.latents.T @ nodes.latents
    return prior.latent_freedom + nodes.active.sum(), scale


def main_conditional(nodes: Nodes, prior: Prior) -> tuple[Array, Array]:
    """The shape and rate of σ_b²'s inverse gamma."""
    shape, rate = prior.main_variance
    return shape + nodes.active.sum() / 2, rate + nodes.main_effects @ nodes.main_effects / 2


def slab_precision(nodes: Nodes, prior: Prior, wishart: Array, gamma: Array, tied: bool) -> Array:
    """The precision of an active node's latents and main effect.

    `wishart` is a root of a standard Wishart draw and `gamma` a standard gamma draw, with the
    shapes that `latent_conditional` and `main_conditional` give.
    """
    root = solve_triangular(cholesky(latent_conditional(nodes, prior)[1]).T, wishart, lower=False)
    precision = root @ root.T
    if not tied:
        return block_diag(precision, gamma / main_conditional(nodes, prior)[1])
    # A tied main effect is proposed as if free, with about the spread of u′Λu.
    variances = jnp.diag(jnp.linalg.inv(precision))
    return block_diag(precision, 1 / (1e-9 + 4 * jnp.sum((nodes.signs * variances) ** 2)))


def node_design(
    node: Array, nodes: Nodes, whitened: Regression, layout: Layout
) -> Float[Array, "rank+1 row"]:
    """How the fitted values depend on this node's latents and main effect."""
    loadings = nodes.latents[layout.neighbours[node]] * nodes.signs
    return block_diag(loadings.T, jnp.ones(1)) @ whitened.weights[layout.columns[node]]


def node_conditional(
    gram: Array, precision: Array, log_root_precision: Array, noise: Array
) -> Conditional:
    """From the Gram matrix of the node's design and, last, the residuals without the node."""
    # One factorisation of the bordered matrix also solves for the centre.
    bordered = cholesky(gram + block_diag(noise * precision, _NEVER_ZERO))
    root, centre = bordered[:-1, :-1], bordered[-1, :-1] / jnp.sqrt(noise)
    log_root = jnp.sum(jnp.log(jnp.diag(root) / jnp.sqrt(noise)))
    return Conditional(root, centre, log_root_precision - log_root + centre @ centre / 2)


def prior_log_odds(others_active: Array, nodes: int, prior: Prior) -> Array:
    first, second = prior.active_share
    return jnp.log((first + others_active) / (second + nodes - 1 - others_active))


def tied_log_weight(unknowns: Array, gram: Array, pseudo_precision: Array, noise: Array) -> Array:
    """The likelihood at a tied main effect, over the likelihood with a free one integrated out."""
    main, size, ridge = unknowns[-1], gram[-2, -2], noise * pseudo_precision
    signal = gram[-2, -1] - gram[-2, :-2] @ unknowns[:-1]
    squares = main * (2 * signal - main * size) - signal**2 / (size + ridge)
    return squares / (2 * noise) + jnp.log1p(size / ridge) / 2


def can_matter(neighbours_active: Array, signs: Array, layout: Layout, tied: bool) -> Array:
    """Would each node, if active, change the response?

    With no main effect it does nothing unless a dimension is live and a neighbour is active, and
    its indicator would then only echo the prior.
    """
    present = layout.columns < len(layout.edges) + len(layout.valued_nodes)
    live = jnp.any(signs != 0)
    has_partner = jnp.any(present[:, :-1] & (neighbours_active > 0), axis=1)
    return (live & has_partner) | (present[:, -1] & (live | (not tied)))


def update_nodes(
    key: Array,
    nodes: Nodes,
    residuals: Array,
    precision: Array,
    noise: Array,
    whitened: Regression,
    layout: Layout,
    prior: Prior,
    tied: bool,
) -> tuple[Nodes, Array, Array]:
    """One sweep. Returns the nodes, the residuals, and each node's chance of being influential."""
    count, rank = nodes.latents.shape
    normal_key, uniform_key = jax.random.split(key)
    normals = jax.random.normal(normal_key, (count, rank + 1))
    uniforms = jax.random.uniform(uniform_key, (count, 2))
    log_root_precision = jnp.sum(jnp.log(jnp.diag(cholesky(precision))))

    def unpacked(table: Array) -> Nodes:
        return Nodes(table[:, :rank], table[:, rank], table[:, rank + 1], nodes.signs)

    def update(node: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        table, residuals = carry
        old, was_active = table[node, : rank + 1], table[node, rank + 1]
        design = node_design(node, unpacked(table), whitened, layout)
        both = jnp.vstack([design, residuals + _combined(old, design)])
        gram = both @ both.T
        root, centre, log_factor = node_conditional(gram, precision, log_root_precision, noise)
        others = table[:, rank + 1].sum() - was_active
        chance = jax.nn.sigmoid(log_factor + prior_log_odds(others, count, prior))
        active = jnp.float64(uniforms[node, 0] < chance)
        standard = solve_triangular(root, centre + normals[node], lower=True, trans=1)
        new = active * jnp.sqrt(noise) * standard
        if tied:
            new = new.at[-1].set(new[:-1] ** 2 @ nodes.signs)
            gain, loss = (tied_log_weight(x, gram, precision[-1, -1], noise) for x in (new, old))
            accepted = jnp.log(uniforms[node, 1]) < active * gain - was_active * loss
            new = jnp.where(accepted, new, old)
            chance = active = jnp.where(accepted, active, was_active)
        return table.at[node].set(jnp.r_[new, active, chance]), both[-1] - _combined(new, design)

    # One table, because each array that the loop updates costs a call per node.
    table = jnp.c_[nodes.latents, nodes.main_effects, nodes.active, nodes.active]
    table, residuals = jax.lax.fori_loop(0, count, update, (table, residuals))
    updated, neighbours = unpacked(table), layout.neighbours
    went_first = neighbours < jnp.arange(count)[:, None]
    at_the_time = jnp.where(went_first, updated.active[neighbours], nodes.active[neighbours])
    return updated, residuals, table[:, -1] * can_matter(at_the_time, nodes.signs, layout, tied)


def _combined(weights: Array, rows: Array) -> Array:
    """`weights @ rows`, written out so that it fuses with its neighbours."""
    return reduce(jnp.add, map(jnp.multiply, weights, rows))
