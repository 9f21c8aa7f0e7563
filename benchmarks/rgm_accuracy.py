"""RGM's accuracy: the error of its G-Wishart constant, and its findings on sparse counts.

Usage: python benchmarks/rgm_accuracy.py [constant] [counts]
"""

import sys
import warnings
from pathlib import Path
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from scipy.special import logit, softmax

import biomezoo as bz
from biomezoo.inference.mcmc.kernel import full_precision
from biomezoo.models.rgm import node_update

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from helpers.graphs import all_graphs, log_evidences

EVEN_PRIOR = {"sparsity_sd": 1e-6, "precision_rate": 1}
REPLICATES = 6
SCENARIOS = {
    "barely related": {"sparsity": -1.5},
    "related": {"sparsity": -2.2, "relatedness": 0.8},
}


def constant() -> None:
    ring = np.roll(np.eye(5), 1, axis=0)
    covariance = np.linalg.inv(np.eye(5) - 0.35 * (ring + ring.T))
    tables = np.random.default_rng(0).multivariate_normal(np.zeros(5), covariance, (2, 25))
    exact = np.concatenate([softmax(log_evidences(x)) @ all_graphs(5)[0] for x in tables])
    print("With the allowance for cycles")
    print_errors(tables, exact)
    print("Without it")
    with mock.patch.object(node_update, "cycle_allowance", lambda x, _: jnp.zeros(len(x))):
        print_errors(tables, exact)


def print_errors(tables: np.ndarray, exact: np.ndarray) -> None:
    edges = pd.concat(
        bz.RGM(gaussian=x, prior=EVEN_PRIOR).fit(draws=10_000).edges() for x in tables
    )
    largest, by_chance = (edges["probability"] - exact).abs().max(), edges["probability_mcse"].max()
    print(f"  5 nodes: error at most {largest:.4f}, Monte Carlo error at most {by_chance:.4f}")
    for nodes, density in ((5, 0.5), (40, 0.5), (70, 0.2), (87, 0.1)):
        print(f"  {nodes} nodes, no data: {prior_density(nodes, density):.3f} for {density}")
    jax.clear_caches()  # The compiled code holds the allowance.


def prior_density(nodes: int, density: float) -> float:
    def advance(precision: jax.Array, key: jax.Array) -> tuple[jax.Array, jax.Array]:
        target = node_update.Target(
            jnp.eye(nodes), jnp.zeros(()), jnp.full((nodes, nodes), logit(density))
        )
        graph, chances = node_update.sweep(key, node_update.Graph.of(precision), target)
        return graph.precision, chances.sum() / (nodes * (nodes - 1))

    with full_precision():
        keys = jax.random.split(jax.random.key(0), 400 + 500_000 // nodes**2)
        return float(jax.lax.scan(advance, jnp.eye(nodes), keys)[1][200:].mean())


def counts() -> None:
    for name in SCENARIOS:
        scores = pd.DataFrame(score(name, seed) for seed in range(REPLICATES))
        print(name, scores.agg(["mean", "min", "max"]).T.round(3), sep="\n")
        print("Joint AUC is higher in", (scores["auc"] > scores["separate_auc"]).sum(), flush=True)


def score(scenario: str, seed: int) -> pd.Series:
    study = bz.sim.rgm(zeros=0.6, sparsity_sd=0.3, **SCENARIOS[scenario], seed=seed)

    def fitted(samples: pd.Index, **options: object) -> pd.Series:
        inputs = study.inputs | {"counts": study.inputs["counts"].loc[samples]}
        model = bz.RGM(**inputs, **study.options, **options)
        return bz.sim.score_rgm(model.fit(seed=seed, chains=2, warmup=30, draws=120), study)

    metadata = study.inputs["metadata"]
    separate = pd.DataFrame(fitted(own.index) for _, own in metadata.groupby("environment"))
    exact_sizes = fitted(metadata.index, prior={"depth_sd": 0})[["false_discovery_rate"]]
    others = (
        separate[["auc", "power"]].mean().add_prefix("separate_"),
        exact_sizes.add_prefix("no_depth_"),
    )
    return pd.concat([fitted(metadata.index), *others])


if __name__ == "__main__":
    warnings.simplefilter("ignore", bz.ConvergenceWarning)
    for part in sys.argv[1:] or ("constant", "counts"):
        {"constant": constant, "counts": counts}[part]()
