"""How well a fit recovers a simulation's truth."""

import inspect
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from biomezoo.data.errors import InputError, listing
from biomezoo.inference.summary.selection import DEFAULT_FDR
from biomezoo.sim.simulation import Simulation

if TYPE_CHECKING:
    from biomezoo.inference.fit import Fit
    from biomezoo.models.bnr.figures import BNRFit
    from biomezoo.models.mediation.figures import MediationFit
    from biomezoo.models.rgm.figures import RGMFit


THRESHOLDS = np.arange(41) / 20
"""In log abundance: how far an interval must lie from zero for its taxon to be selected."""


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


def sign_rates(table: pd.DataFrame, selected: pd.Series) -> dict[str, float]:
    """From a table with `mean` and `truth`. A selected true zero counts as a wrong sign."""
    right = (selected & (table["mean"] * table["truth"] > 0)).sum()
    effects = (table["truth"] != 0).sum()
    return {
        "false_sign_rate": (selected.sum() - right) / max(selected.sum(), 1),
        "power": right / effects if effects else np.nan,
        "selected": selected.sum(),
    }


def clearance(table: pd.DataFrame) -> pd.Series:
    """How far each interval lies from zero; negative if it holds zero."""
    return np.maximum(table["lower"], -table["upper"])


def sign_curve(table: pd.DataFrame, thresholds: ArrayLike = THRESHOLDS) -> pd.DataFrame:
    """`sign_rates` when intervals must clear zero by more than each threshold."""
    clear = clearance(table)
    return pd.DataFrame(
        [{"threshold": x, **sign_rates(table, clear > x)} for x in np.asarray(thresholds)]
    )


def score_table(table: pd.DataFrame) -> dict[str, float]:
    """From a result table that `Simulation.compare` has given its truth."""
    table = table[table["mean"].notna()]
    scores = {
        "coverage": table["covered"].mean(),
        "rmse": np.sqrt(np.mean((table["mean"] - table["truth"]) ** 2)),
        "interval_width": (table["upper"] - table["lower"]).mean(),
    }
    if "selected" not in table or "probability" in table:
        return scores
    judged = table[table["error_probability"].notna()]
    return scores | sign_rates(judged, judged["selected"])


def score(fit: "Fit", simulation: Simulation, fdr: float = DEFAULT_FDR) -> pd.DataFrame:
    """Every score that applies, as rows of `quantity`, `metric`, `threshold` and `value`."""
    name, rows = fit.model.name, []
    if name == "mediation":
        rows = _mediation_scores(fit, simulation, fdr)  # type: ignore[arg-type]
    else:
        for table in (table for table in simulation.truth if hasattr(fit, table)):
            method = getattr(fit, table)
            result = method(fdr=fdr) if "fdr" in inspect.signature(method).parameters else method()
            rows.append({"quantity": table, **score_table(simulation.compare(table, result))})
    if name == "bnr":
        rows.append({"quantity": "network", **score_bnr(fit, simulation)})  # type: ignore[arg-type]
    if name == "rgm":
        rows.append({"quantity": "graphs", **score_rgm(fit, simulation, fdr)})  # type: ignore[arg-type]
    if not rows:
        raise InputError(f"A {name} fit has no table of {listing(simulation.truth)} to score.")
    wide = pd.DataFrame([{"threshold": np.nan} | row for row in rows])
    tidy = wide.melt(["quantity", "threshold"], var_name="metric").dropna(subset="value")
    return tidy[["quantity", "metric", "threshold", "value"]].reset_index(drop=True)


def _mediation_scores(
    fit: "MediationFit", simulation: Simulation, fdr: float
) -> list[dict[str, Any]]:
    """Through all mediators. Signs mean most in abundance, where the truth is sparse."""
    table = fit.effects(("abundance", "clr", "proportion"), fdr=fdr).query("mediator == 'all'")
    rows = []
    for (effect, scale), part in simulation.compare("effects", table).groupby(["effect", "scale"]):
        quantity = effect if scale == "abundance" else f"{effect} ({scale})"
        rows.append({"quantity": quantity, **score_table(part)})
        if scale == "abundance":
            rows += sign_curve(part).assign(quantity=quantity).to_dict("records")
    return rows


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
    residuals = fit.predict()["mean"].to_numpy() - fit.model.dataset.response.to_numpy()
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
