"""Related graphs and their data, as in the RGM paper's simulation."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from scipy.optimize import brentq

from biomezoo.data.errors import InputError
from biomezoo.inference.mcmc.kernel import full_precision
from biomezoo.inference.run.compilation import compiled
from biomezoo.models.rgm.draws import partial_correlations
from biomezoo.models.rgm.g_wishart import GWishart
from biomezoo.models.rgm.latent_network import EdgeCovariates, Network, RelatedGraphs
from biomezoo.models.rgm.program import adjacency
from biomezoo.models.rgm.weibull import DiscreteWeibull
from biomezoo.sim.simulation import Simulation, numbered


def rgm(
    *,
    environments: int = 5,
    samples: int = 200,
    taxa: int = 30,
    zeros: float | None = None,
    sparsity: float = -2.0,
    sparsity_sd: float = 1.0,
    location_sd: float = 0.3,
    relatedness: float = 0.0,
    effect: float = 2.5,
    seed: int = 0,
) -> Simulation:
    """Draw from the probit model. The paper has 13 environments, 346 samples and 87 taxa.

    Args:
        samples: In each environment.
        zeros: Draw counts with about this share of zeros. By default the data are Gaussian.
        sparsity: The mean of α, whose sd between environments is `sparsity_sd`.
        location_sd: The larger it is, the more environments share or avoid each other's edges.
        relatedness: The locations' distance from the origin. At 0.8 graphs share most edges.
        effect: That of the edge covariate `w`, which is uniform between -½ and ½.
    """
    if min(environments, samples, taxa - 1) < 1 or min(sparsity_sd, location_sd) < 0:
        raise InputError(
            "Simulate at least one environment and sample and two taxa, with sds not below 0."
        )
    if zeros is not None and not 0 < zeros < 1:
        raise InputError(f"zeros is a share between 0 and 1, not {zeros}.")
    generator = np.random.default_rng(seed)
    first, second = np.triu_indices(taxa, 1)
    covariate = generator.uniform(-0.5, 0.5, len(first))
    network = Network(
        generator.normal(sparsity, sparsity_sd, environments),  # type: ignore[arg-type]
        np.array([effect]),  # type: ignore[arg-type]
        generator.normal([relatedness, 0], location_sd, (environments, 2)),  # type: ignore[arg-type]
    )
    with full_precision():
        key_seed = generator.integers(2**62)
        precisions = np.asarray(
            _precisions(key_seed, network, EdgeCovariates.of(covariate[None]), np.ones(taxa))
        )
    covariances = np.linalg.inv(precisions)
    roots = np.linalg.cholesky(covariances) / np.sqrt(np.einsum("kjj->kj", covariances))[..., None]
    scores = generator.normal(size=(environments, samples, taxa)) @ roots.mT
    values = scores if zeros is None else weibull_counts(generator, scores, zeros)[0]

    names, nodes = numbered("env", environments), numbered("taxon", taxa)
    ids = numbered("sample", environments * samples, "sample_id")
    pairs = pd.DataFrame({"node_a": nodes[first], "node_b": nodes[second]})
    edges = pd.DataFrame({"environment": names}).merge(pairs, how="cross")
    return Simulation(
        {
            "gaussian" if zeros is None else "counts": pd.DataFrame(
                values.reshape(-1, taxa), ids, nodes
            ),
            "metadata": pd.DataFrame({"environment": names.repeat(samples)}, ids),
            "edge_covariates": pairs.assign(w=covariate),
        },
        {"environment": "environment"},
        {
            "edges": edges.assign(
                truth=partial_correlations(precisions)[:, first, second].ravel() + 0.0
            )
        },
    )


@compiled
def _precisions(
    seed: jax.Array, network: Network, covariates: EdgeCovariates, rates: jax.Array
) -> jax.Array:
    graph_key, precision_key = jax.random.split(jax.random.key(seed))
    graphs = RelatedGraphs("probit", network, covariates).sample(graph_key)
    return GWishart(adjacency(graphs, len(rates)), rates).sample(precision_key)


def weibull_counts(
    generator: np.random.Generator, scores: np.ndarray, zeros: float
) -> tuple[np.ndarray, np.ndarray]:
    """Counts for environments × samples × taxa, and the library sizes that scale them."""
    environments, samples, taxa = scores.shape
    shapes = generator.uniform(0.35, 0.7, taxa)
    log_sizes = generator.normal(0, 0.5, (environments, samples, 1))
    log_scales = (
        generator.normal(0, 1.5, taxa)
        + generator.normal(0, 0.7, (environments, 1, taxa))
        + log_sizes
    )

    def hazards(level: float) -> np.ndarray:
        return np.exp(-shapes * (log_scales + level))

    level = brentq(lambda level: -np.expm1(-hazards(level)).mean() - zeros, -100, 100)
    logits = -hazards(level) - np.log(-np.expm1(-hazards(level)))
    with full_precision():
        counts = DiscreteWeibull(logits, jnp.asarray(shapes)).at_normal_score(jnp.asarray(scores))
    return np.asarray(counts, np.int64), np.exp(log_sizes)
