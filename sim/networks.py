"""The simulations of Ozminkowski and Solís-Lemus (2024), appendices A.2 and A.3."""

import numpy as np
import pandas as pd

from biomezoo.data.errors import InputError, require_known
from biomezoo.data.graphs.networks import restricted_networks, tree_network
from biomezoo.data.graphs.trees import tip_distances
from biomezoo.sim.simulation import Simulation, numbered

SCENARIOS = "theoretical", "additive", "interaction", "redundancy"
_PAPERS_LIMITS = {(0.8, 0.3): 3, (1.6, 0.3): 7, (0.8, 0.8): 22, (1.6, 0.8): 30}
_PAIR_EFFECT_MEAN = 0.4
_ROOT = "root"
_CHANCE_OF_FLIP = 0.1


def bnr(
    scenario: str = "interaction",
    samples: int = 500,
    nodes: int = 30,
    *,
    present: int = 8,
    influential: float = 0.3,
    effect: float = 1.6,
    brownian: bool = False,
    limit: float | None = None,
    augmented: int = 0,
    seed: int = 0,
) -> Simulation:
    """Simulate a network for each sample, and a response with noise of sd 1.

    Edges are weighted by inverse distance on a random tree, as in Ozminkowski and Solís-Lemus
    (2024).

    Args:
        scenario: theoretical, additive, interaction or redundancy. The first has edge effects only,
            the second main effects only, the third both, and the last both with the response capped
            at `limit`.
        samples: Number of samples.
        nodes: Number of nodes.
        present: Number of nodes in each sample. This is the paper's k.
        influential: Each node's chance of being influential. This is the paper's π.
        effect: Mean size of the effects. This is the paper's μ: the mean main effect, or in the
            theoretical scenario the mean entry of B.
        brownian: Give related nodes similar main effects. They then evolve along the tree by
            Brownian motion.
        limit: The cap on the response under redundancy. By default it is the paper's, which exists
            for its four pairs of μ and π.
        augmented: Noisy copies to add; only to reproduce the paper. Copies of samples are not new
            evidence, so a fit to them is overconfident.
        seed: The same seed gives the same data.

    Returns:
        The tables `networks` and `response`, with the true effects of the nodes and edges.

    Example:
        >>> bz.sim.bnr(samples=20, nodes=6, present=3).inputs["response"].shape
        (20, 1)
    """
    require_known(scenario, SCENARIOS, "a scenario")
    if not (2 <= present < nodes and samples >= 2 and 0 <= influential <= 1 and augmented >= 0):
        raise InputError("Give 2 <= present < nodes, 2 or more samples, and a chance from 0 to 1.")
    if scenario == "redundancy" and limit is None:
        limit = _PAPERS_LIMITS.get((effect, influential))
        if limit is None:
            raise InputError("The paper has no limit for this effect and chance. Give limit.")
    generator = np.random.default_rng(seed)
    names = numbered("node_", nodes)
    tree = random_tree(list(names), generator)
    meta_network = tree_network(tree, list(names))

    is_influential = generator.random(nodes) < influential
    spread = np.linalg.cholesky(_shared_history(tree, list(names))) if brownian else np.eye(nodes)
    mains = effect + spread @ generator.normal(size=nodes)
    mean = effect if scenario == "theoretical" else _PAIR_EFFECT_MEAN
    pairs = np.triu(generator.normal(mean, 1, (nodes, nodes)), 1) * (scenario != "additive")
    # The Frobenius product counts each edge twice.
    effects = 2 * pairs + np.diag(mains) * (scenario != "theoretical")
    effects *= np.outer(is_influential, is_influential)

    presence = generator.permuted(np.tile(np.arange(nodes) < present, (samples, 1)), axis=1)
    originals = np.arange(augmented) % samples
    flips = generator.random((augmented, nodes)) < _CHANCE_OF_FLIP
    ids = numbered("sample_", samples + augmented, "sample_id")
    table = pd.DataFrame(np.vstack([presence, presence[originals] ^ flips]), ids, names)
    networks = restricted_networks(table, meta_network)
    response = networks.weights[:samples] @ effects[*networks.pairs.T]
    response += generator.normal(size=samples)
    if scenario == "redundancy":
        response = np.minimum(response, limit or 0)
    copies = generator.normal(response[originals], response.std(ddof=1) / 2)

    edges = networks.to_edges()
    if scenario == "theoretical":
        edges = edges[edges["node_a"] != edges["node_b"]].reset_index(drop=True)
    first, second = np.triu_indices(nodes, 1)
    true_nodes = {"node": names, "influential": is_influential, "truth": np.diag(effects)}
    true_edges = {"node_a": names[first], "node_b": names[second], "truth": effects[first, second]}
    truth = {"nodes": pd.DataFrame(true_nodes), "edges": pd.DataFrame(true_edges)}
    inputs = {"networks": edges, "response": pd.DataFrame({"y": np.r_[response, copies]}, ids)}
    return Simulation(inputs, {}, truth)


def random_tree(tips: list[str], generator: np.random.Generator) -> str:
    """Draw a tree that splits its tips at random, with branch lengths uniform from 0 to 1.

    Args:
        tips: The tips' names.
        generator: The source of random numbers.

    Returns:
        The tree as Newick text.

    Example:
        >>> tree = bz.sim.random_tree(["a", "b", "c"], np.random.default_rng(0))
    """

    def subtree(tips: list[str]) -> str:
        if len(tips) == 1:
            return tips[0]
        cut = generator.integers(1, len(tips))
        sides = (f"{subtree(side)}:{generator.uniform():.6f}" for side in (tips[:cut], tips[cut:]))
        return f"({','.join(sides)})"

    return subtree(list(generator.permutation(tips))) + ";"


def _shared_history(tree: str, tips: list[str]) -> np.ndarray:
    """The covariance of Brownian motion at the tips: the depth of each pair's last ancestor."""
    distances = tip_distances(f"({tree[:-1]}:0,{_ROOT}:0);", [*tips, _ROOT]).to_numpy()
    depths = distances[-1, :-1]
    return (depths[:, None] + depths - distances[:-1, :-1]) / 2
