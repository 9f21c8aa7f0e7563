"""The prior that ties the environments' graphs together. Graphs are environments × edges."""

from collections.abc import Callable
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro  # noqa: F401  # First, or its submodules load twice if ArviZ has deferred it.
from jax import Array, lax
from jax.scipy.special import log_ndtr
from jaxtyping import Float
from numpyro.distributions import Distribution, constraints

LINKS = "logit", "probit"
MOST_EXACT_ENVIRONMENTS = 16
_GIBBS_SWEEPS = 100


class Network(NamedTuple):
    sparsity: Float[Array, " environment"]
    edge_effects: Float[Array, " covariate"]
    locations: Float[Array, "environment 2"]

    @property
    def similarities(self) -> Array:
        return (self.locations @ self.locations.T) * (1 - jnp.eye(len(self.locations)))


class EdgeCovariates(NamedTuple):
    values: Float[Array, "covariate edge"]
    kinds: Float[Array, "covariate kind"]
    """The distinct columns of `values`."""
    repeats: Float[Array, " kind"]

    @classmethod
    def of(cls, values: np.ndarray) -> "EdgeCovariates":
        kinds, repeats = np.unique(values, axis=1, return_counts=True)
        return cls(values, kinds, repeats.astype(float))  # type: ignore[arg-type]


def is_exact(link: str, environments: int) -> bool:
    """Do the conditionals make a joint distribution whose constant we can afford?"""
    return environments == 1 or (link == "logit" and environments <= MOST_EXACT_ENVIRONMENTS)


def edge_log_odds(
    link: str, network: Network, covariates: EdgeCovariates, graphs: Array, environment: Array
) -> Array:
    """Of each edge in one environment, given the other graphs."""
    field = (
        network.sparsity[environment]
        + jnp.sum(network.edge_effects[:, None] * covariates.values, axis=0)
        + jnp.sum(network.similarities[environment][:, None] * graphs, axis=0)
    )
    return field if link == "logit" else log_ndtr(field) - log_ndtr(-field)


def likelihood_of(
    link: str, covariates: EdgeCovariates, graphs: Array
) -> Callable[[Network], Array]:
    """The graphs' log probability where `is_exact`, and otherwise their pseudo-likelihood."""

    def pseudo(network: Network) -> Array:
        fields = network.sparsity[:, None] + network.edge_effects @ covariates.values
        signed = (2 * graphs - 1) * (fields + network.similarities @ graphs)
        return jnp.sum(jax.nn.log_sigmoid(signed) if link == "logit" else log_ndtr(signed))

    if link != "logit" or not is_exact(link, len(graphs)):
        return pseudo
    single = graphs.astype(jnp.float32)  # Exact for these counts, and several times faster.
    overlaps, totals = single @ single.T, covariates.values @ graphs.sum(axis=0)

    def ising(network: Network) -> Array:
        energy = jnp.sum(_couplings(network) * overlaps) + network.edge_effects @ totals
        return energy - covariates.repeats @ _log_constants(network, covariates.kinds)

    return ising


class RelatedGraphs(Distribution):
    """Independent edges, each with the conditionals of `edge_log_odds` across environments.

    Where those make a joint distribution, draws and densities are exact. Otherwise a draw is the
    end of a long Gibbs run, and the density is the pseudo-likelihood.
    """

    arg_constraints: ClassVar[dict[str, constraints.Constraint]] = {}
    support = constraints.independent(constraints.boolean, 2)
    pytree_data_fields = "network", "covariates"
    pytree_aux_fields = ("link",)

    def __init__(
        self,
        link: str,
        network: Network,
        covariates: EdgeCovariates,
        *,
        validate_args: bool | None = None,
    ) -> None:
        self.link, self.network, self.covariates = link, network, covariates
        shape = len(network.sparsity), covariates.values.shape[1]
        super().__init__((), shape, validate_args=validate_args)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        is_ising = self.link == "logit" and is_exact(self.link, self.event_shape[0])
        keys = jax.random.split(key, sample_shape or 1).ravel()
        draws = lax.map(self._enumerated if is_ising else self._by_gibbs, keys)
        return draws.reshape(self.shape(sample_shape))

    def log_prob(self, value: Array) -> Array:
        def one(graphs: Array) -> Array:
            return likelihood_of(self.link, self.covariates, graphs)(self.network)

        return jnp.vectorize(one, signature="(b,e)->()")(value)

    def _enumerated(self, key: Array) -> Array:
        patterns = _patterns(self.event_shape[0])
        energies = _energies(patterns, _couplings(self.network))

        def draw(edge: tuple[Array, Array]) -> Array:
            return jax.random.categorical(edge[0], energies + edge[1] * patterns.sum(axis=1))

        shifts = self.network.edge_effects @ self.covariates.values
        return patterns[lax.map(draw, (jax.random.split(key, len(shifts)), shifts))].T

    def _by_gibbs(self, key: Array) -> Array:
        environments = self.event_shape[0]

        def update(turn: Array, graphs: Array) -> Array:
            own = turn % environments
            log_odds = edge_log_odds(self.link, self.network, self.covariates, graphs, own)
            drawn = jax.random.bernoulli(jax.random.fold_in(key, turn), jax.nn.sigmoid(log_odds))
            return graphs.at[own].set(drawn)

        return lax.fori_loop(0, _GIBBS_SWEEPS * environments, update, jnp.zeros(self.event_shape))


def _couplings(network: Network) -> Array:
    return jnp.diag(network.sparsity) + network.similarities / 2


def _patterns(environments: int) -> Array:
    return ((jnp.arange(2**environments)[:, None] >> jnp.arange(environments)) & 1).astype(float)


def _energies(patterns: Array, couplings: Array) -> Array:
    return jnp.sum((patterns @ couplings) * patterns, axis=1)


def _log_constants(network: Network, kinds: Array) -> Array:
    """log Σ_m Z_m exp(m w′β), where Z_m sums over the patterns with m ones."""
    couplings = _couplings(network)
    # A pattern is a pair of half patterns, so that the sums become matrix products.
    half = len(couplings) // 2
    first, second = _patterns(half), _patterns(len(couplings) - half)
    energies = (
        _energies(first, couplings[:half, :half])[:, None]
        + _energies(second, couplings[half:, half:])
        + 2 * (first @ couplings[:half, half:]) @ second.T
    )
    highest = lax.stop_gradient(energies.max())
    ones = [jax.nn.one_hot(x.sum(axis=1).astype(int), x.shape[1] + 1) for x in (first, second)]
    by_ones = ones[0].T @ jnp.exp(energies - highest) @ ones[1]
    in_all = np.add.outer(*map(np.arange, by_ones.shape)).ravel()
    sums = by_ones.ravel() @ np.eye(len(couplings) + 1)[in_all]
    odds = jnp.exp(jnp.sum(network.edge_effects[:, None] * kinds, axis=0))
    return highest + jnp.log(jnp.polyval(sums[::-1], odds, unroll=len(sums)))
