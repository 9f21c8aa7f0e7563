"""Related graphs and their data, as in the RGM paper's simulation."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, Float, Int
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
    """Simulate related graphs in several environments, and data from each graph.

    The graphs come from the probit model of the RGM paper, which has 13 environments, 346 samples
    and 87 taxa.

    Args:
        environments: Number of environments.
        samples: Number of samples in each.
        taxa: Number of taxa.
        zeros: Draw counts with this share of zeros, not Gaussian data.
        sparsity: The mean probit of an edge. This is the mean of the paper's α.
        sparsity_sd: Its sd between environments.
        location_sd: The sd of the environments' latent locations. The larger it is, the more they
            share or avoid each other's edges.
        relatedness: Their distance from the origin: how much graphs share. At 0.8 they share most
            edges.
        effect: The effect of the edge covariate. That covariate, `w`, is uniform between -½ and ½.
        seed: The same seed gives the same data.

    Returns:
        The tables `gaussian` or `counts`, `metadata` and `edge_covariates`, with each pair's true
        partial correlation in each environment.

    Example:
        >>> bz.sim.rgm(environments=2, samples=20, taxa=4).inputs["gaussian"].shape
        (40, 4)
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
    sparsities = generator.normal(sparsity, sparsity_sd, environments)
    locations = generator.normal([relatedness, 0], location_sd, (environments, 2))
    network = Network(sparsities, np.array([effect]), locations)  # type: ignore[arg-type]
    with full_precision():
        key_seed, covariates = generator.integers(2**62), EdgeCovariates.of(covariate[None])
        precisions = np.asarray(_precisions(key_seed, network, covariates, np.ones(taxa)))
    covariances = np.linalg.inv(precisions)
    roots = np.linalg.cholesky(covariances) / np.sqrt(np.einsum("kjj->kj", covariances))[..., None]
    scores = generator.normal(size=(environments, samples, taxa)) @ roots.mT
    values = scores if zeros is None else weibull_counts(generator, scores, zeros)[0]

    names, nodes = numbered("env", environments), numbered("taxon", taxa)
    ids = numbered("sample", environments * samples, "sample_id")
    pairs = pd.DataFrame({"node_a": nodes[first], "node_b": nodes[second]})
    edges = pd.DataFrame({"environment": names}).merge(pairs, how="cross")
    table = pd.DataFrame(values.reshape(-1, taxa), ids, nodes)
    inputs = {
        "gaussian" if zeros is None else "counts": table,
        "metadata": pd.DataFrame({"environment": names.repeat(samples)}, ids),
        "edge_covariates": pairs.assign(w=covariate),
    }
    truth = partial_correlations(precisions)[:, first, second].ravel() + 0.0
    return Simulation(inputs, {"environment": "environment"}, {"edges": edges.assign(truth=truth)})


@compiled
def _precisions(
    seed: Array, network: Network, covariates: EdgeCovariates, rates: Float[Array, " taxon"]
) -> Float[Array, "environment taxon taxon"]:
    graph_key, precision_key = jax.random.split(jax.random.key(seed))
    graphs = RelatedGraphs("probit", network, covariates).sample(graph_key)
    return GWishart(adjacency(graphs, len(rates)), rates).sample(precision_key)


def weibull_counts(
    generator: np.random.Generator,
    scores: Float[np.ndarray, "environment sample taxon"],
    zeros: float,
) -> tuple[Int[np.ndarray, "environment sample taxon"], Float[np.ndarray, "environment sample 1"]]:
    """Counts, and the library sizes that scale them."""
    environments, samples, taxa = scores.shape
    shapes = generator.uniform(0.35, 0.7, taxa)
    log_sizes = generator.normal(0, 0.5, (environments, samples, 1))
    typical = generator.normal(0, 1.5, taxa) + generator.normal(0, 0.7, (environments, 1, taxa))
    log_scales = typical + log_sizes

    def hazards(level: float) -> np.ndarray:
        return np.exp(-shapes * (log_scales + level))

    level = brentq(lambda level: -np.expm1(-hazards(level)).mean() - zeros, -100, 100)
    logits = -hazards(level) - np.log(-np.expm1(-hazards(level)))
    with full_precision():
        counts = DiscreteWeibull(logits, jnp.asarray(shapes)).at_normal_score(jnp.asarray(scores))
    return np.asarray(counts, np.int64), np.exp(log_sizes)
