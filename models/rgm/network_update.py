"""The latent network's parameters, given the graphs.

With the other locations fixed, one location, the sparsities and the edge effects form an
exponential family. The spread of its statistics over the edges estimates its curvature, so a
short trajectory in that metric needs almost no tuning, however the locations have turned.
"""

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import solve_triangular

from biomezoo.inference.mcmc.exact import cholesky
from biomezoo.models.rgm.latent_network import EdgeCovariates, Network, likelihood_of
from biomezoo.models.rgm.prior import Prior, location_log_density

_LEAPS = 3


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
    import blackjax

    is_own = jnp.arange(len(graphs))[:, None] == own
    others = jnp.where(is_own, 0, network.locations)
    of_sparsity = jnp.full(len(graphs), prior.sparsity_sd**-2)
    of_effects = jnp.full(len(network.edge_effects), prior.edge_effect_sd**-2)
    slope = jax.grad(location_log_density)(jnp.sum(others**2), others.size - 2, prior)
    precisions = jnp.concatenate([of_sparsity, of_effects, jnp.full(2, -2 * slope)])
    root = cholesky(_curvature(graphs, covariates, own, others) + jnp.diag(precisions))
    whiten = solve_triangular(root, jnp.eye(len(root)), lower=True).T
    start = jnp.concatenate([network.sparsity, network.edge_effects, network.locations[own]])
    likelihood = likelihood_of(link, covariates, graphs)

    def placed(values: Array) -> Network:
        sparsity, edge_effects, location = jnp.split(values, [len(graphs), len(values) - 2])
        return Network(sparsity, edge_effects, others + is_own * location)

    @jax.jit
    def log_density(shift: Array) -> Array:
        moved = placed(start + whiten @ shift)
        return likelihood(moved) + network_log_prior(moved, prior)

    jitter_key, step_key = jax.random.split(key)
    jittered = step_size * jax.random.uniform(jitter_key, minval=0.5, maxval=1.5)
    hmc = blackjax.hmc(log_density, jittered, jnp.ones_like(start), _LEAPS)
    moved, info = hmc.step(step_key, hmc.init(jnp.zeros_like(start)))
    return placed(start + whiten @ moved.position), info.acceptance_rate


def network_log_prior(network: Network, prior: Prior) -> Array:
    sparsity, effects, locations = (jnp.sum(values**2) for values in network)
    normal = sparsity / prior.sparsity_sd**2 + effects / prior.edge_effect_sd**2
    return location_log_density(locations, network.locations.size, prior) - normal / 2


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
