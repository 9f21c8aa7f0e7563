"""How well a fit recovers a simulation's truth."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from biomezoo.inference.selection import DEFAULT_FDR
from biomezoo.sim.simulation import Simulation

if TYPE_CHECKING:
    from biomezoo.models.bnr.results import BNRFit
    from biomezoo.models.rgm.results import RGMFit


def auc(is_true: ArrayLike, score: ArrayLike) -> float:
    """The chance that a true item outscores a false one; NaN unless there are both."""
    is_true, ranks = np.asarray(is_true, bool), pd.Series(np.asarray(score)).rank().to_numpy()
    true, false = is_true.sum(), (~is_true).sum()
    if not (true and false):
        return np.nan
    return float((ranks[is_true].mean() - (true + 1) / 2) / false)


def error_rates(is_true: pd.Series, found: pd.Series) -> dict[str, float]:
    return {
        "false_positive_rate": found[~is_true].mean(),
        "false_negative_rate": (~found[is_true]).mean(),
    }


def score_bnr(fit: "BNRFit", simulation: Simulation) -> pd.Series:
    """The paper's scores: it calls nodes above probability ½, and edges whose interval excludes 0.

    `coefficient_mse` is over the upper triangle's effects, and `response_mse` over the fitted
    samples. A node or edge that never varied is not scored.
    """
    nodes = simulation.compare("nodes", fit.nodes()).query("informed")
    edges = simulation.compare("edges", fit.edges())
    effects = pd.concat([edges, nodes])
    is_edge, edge_found = edges["truth"] != 0, edges["lower"] * edges["upper"] > 0
    node_rates = error_rates(nodes["influential"], nodes["probability"] > 0.5)
    residuals = fit.predict()["mean"].to_numpy() - fit.model.study.response.to_numpy()
    return pd.Series(
        {
            "node_auc": auc(nodes["influential"], nodes["probability"]),
            **{f"node_{name}": rate for name, rate in node_rates.items()},
            "edge_auc": auc(is_edge, (edges["mean"] / edges["sd"]).abs()),
            **{f"edge_{name}": rate for name, rate in error_rates(is_edge, edge_found).items()},
            "coefficient_mse": ((effects["mean"] - effects["truth"]) ** 2).mean(),
            "response_mse": np.mean(residuals**2),
        }
    )


def score_rgm(fit: "RGMFit", simulation: Simulation, fdr: float = DEFAULT_FDR) -> pd.Series:
    """`auc` is the mean over environments. The rest pool their edges."""
    edges = simulation.compare("edges", fit.edges(fdr=fdr)).query("informed")
    is_edge, selected = edges["truth"] != 0, edges["selected"]
    areas = [auc(own["truth"] != 0, own["probability"]) for _, own in edges.groupby("environment")]
    return pd.Series(
        {
            "auc": pd.Series(areas).mean(),
            "selected": selected.sum(),
            "false_discovery_rate": (selected & ~is_edge).sum() / max(selected.sum(), 1),
            "power": selected[is_edge].mean(),
            "partial_correlation_mse": ((edges["mean"] - edges["truth"]) ** 2).mean(),
        }
    )
