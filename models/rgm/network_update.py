"""The latent network's parameters, given the graphs.

With the other locations fixed, one location, the sparsities and the edge effects form an
exponential family. The spread of its statistics over the edges estimates its curvature, so a
Langevin step in that metric needs almost no tuning, however the locations have turned.
"""

import blackjax
import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import solve_triangular

from biomezoo.inference.exact import cholesky
from biomezoo.models.rgm.latent_network import EdgeCovariates, Network, likelihood_of
from biomezoo.models.rgm.prior import Prior


def update_network(
    key: Array,
    link: str,
    network: Network,
    own: Array,
    graphs: Array,
    covariates: EdgeCovariates,
    prior: Prior,
    step_size: Array,
) -> tuple[Network, Array]:
    """Move all but the other environments' locations. Also returns the acceptance probability."""
    sizes = len(graphs), len(network.edge_effects), 2
    sds = prior.sparsity_sd, prior.edge_effect_sd, prior.location_sd
    precisions = jnp.concatenate([jnp.full(n, sd**-2) for n, sd in zip(sizes, sds, strict=True)])
    is_own = jnp.arange(len(graphs))[:, None] == own
    others = jnp.where(is_own, 0, network.locations)
    root = cholesky(_curvature(graphs, covariates, own, others) + jnp.diag(precisions))
    whiten = solve_triangular(root, jnp.eye(len(root)), lower=True).T
    start = jnp.concatenate([network.sparsity, network.edge_effects, network.locations[own]])
    likelihood = likelihood_of(link, covariates, graphs)

    def placed(values: Array) -> Network:
        sparsity, edge_effects, location = jnp.split(values, [len(graphs), len(values) - 2])
        return Network(sparsity, edge_effects, others + is_own * location)

    @jax.jit
    def log_density(shift: Array) -> Array:
        values = start + whiten @ shift
        return likelihood(placed(values)) - precisions @ values**2 / 2

    jitter_key, step_key = jax.random.split(key)
    langevin = blackjax.mala(log_density, 2 * step_size * jax.random.uniform(jitter_key))
    moved, info = langevin.step(step_key, langevin.init(jnp.zeros_like(start)))
    return placed(start + whiten @ moved.position), info.acceptance_rate


def _curvature(graphs: Array, covariates: EdgeCovariates, own: Array, others: Array) -> Array:
    """It must not depend on the values that it is used to move."""
    holders, pull = graphs.sum(axis=0), others.T @ graphs
    shifts = covariates.values * (holders - holders.mean())
    statistics = jnp.vstack([graphs, shifts, pull * graphs[own]]).astype(jnp.float32)
    sums = statistics.sum(axis=1)
    # One imaginary edge keeps the steps in bounds for a graph that has none.
    typical_pull = jnp.sum(pull**2) / jnp.maximum(2 * jnp.sum(holders > 0), 1)
    imaginary = jnp.ones(len(sums)).at[-2:].set(typical_pull)
    return statistics @ statistics.T - jnp.outer(sums, sums) / len(holders) + jnp.diag(imaginary)
