"""BNR's scores on the paper's four scenarios, and on responses unrelated to the networks.

Usage: python benchmarks/bnr_scenarios.py [SCENARIO[:FORM] ...]
"""

import sys
import warnings

import numpy as np
import pandas as pd

import biomezoo as bz

SCENARIOS = "theoretical", "additive", "interaction", "redundancy", "unrelated", "additive:tied"
REPLICATES = 10


def score(scenario: str, form: str, seed: int) -> pd.Series:
    unrelated = scenario == "unrelated"
    study = bz.sim.bnr(
        "interaction" if unrelated else scenario, influential=0.3 * (not unrelated), seed=seed
    )
    fit = bz.BNR(**study.inputs, main_effects=form or "free").fit(seed=seed, max_draws=1000)
    edges, nodes = study.compare("edges", fit.edges(fdr=0.1)), study.compare("nodes", fit.nodes())
    extras = {
        "null_node_probability": nodes["probability"][~nodes["influential"]].mean(),
        "edge_coverage": edges["covered"].mean(),
        "true_edge_coverage": edges["covered"][edges["truth"] != 0].mean(),
        "edges_selected": edges["selected"].sum(),
        "falsely": np.sum(edges["selected"] & (edges["truth"] * edges["mean"] <= 0)),
        "noise_sd": fit.draws["noise_sd"].mean(),
        "converged": float(fit.converged),
        "draws": fit.run.draws,
    }
    return pd.concat([bz.sim.score_bnr(fit, study), pd.Series(extras)])


if __name__ == "__main__":
    warnings.simplefilter("ignore", bz.ConvergenceWarning)
    for name in sys.argv[1:] or SCENARIOS:
        scenario, _, form = name.partition(":")
        scores = pd.DataFrame(score(scenario, form, seed) for seed in range(REPLICATES))
        print(name, scores.agg(["mean", "min", "max"]).T.round(3), sep="\n", flush=True)
