"""How well a fit recovers a simulation's truth."""

import inspect

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from biomezoo.data.errors import InputError, listing
from biomezoo.inference.fit import Fit
from biomezoo.inference.model import Model
from biomezoo.inference.summary.selection import DEFAULT_FDR
from biomezoo.models.bnr.figures import BNRFit
from biomezoo.models.mediation.figures import MediationFit
from biomezoo.models.rgm.figures import RGMFit
from biomezoo.sim.simulation import Simulation

THRESHOLDS = np.arange(41) / 20
"""In log abundance: how far an interval must lie from zero for its taxon to be selected."""


def auc(is_true: ArrayLike, score: ArrayLike) -> float:
    """The area under the ROC curve: the chance that a true item outscores a false one.

    Args:
        is_true: Whether each item is true.
        score: Each item's score. A tie counts as half.

    Returns:
        The area, or NaN unless there are both true and false items.

    Example:
        >>> bz.sim.auc([True, True, False, False], [0.9, 0.4, 0.5, 0.1])
        0.75
    """
    is_true, ranks = np.asarray(is_true, bool), pd.Series(np.asarray(score)).rank().to_numpy()
    true, false = is_true.sum(), (~is_true).sum()
    if not (true and false):
        return np.nan
    return float((ranks[is_true].mean() - (true + 1) / 2) / false)


def _detection(kind: str, is_true: pd.Series, found: pd.Series, by: pd.Series) -> dict[str, float]:
    return {
        f"{kind}_auc": auc(is_true, by),
        f"{kind}_false_positive_rate": found[~is_true].mean(),
        f"{kind}_false_negative_rate": (~found[is_true]).mean(),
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
    """Trace power and the false sign rate as intervals must lie further from zero to be selected.

    Args:
        table: A result table to which `Simulation.compare` has added the truth.
        thresholds: The distances by which an interval must clear zero. By default, 0 to 2 in steps
            of 0.05.

    Returns:
        A row per `threshold`, with `false_sign_rate`, `power` and the number `selected`. A selected
        true zero counts as a wrong sign.

    Example:
        >>> table = bz.sim.example_fit("pibble").coefficients()
        >>> table = bz.sim.example("pibble").compare("coefficients", table)
        >>> list(bz.sim.sign_curve(table, [0, 0.5]))
        ['threshold', 'false_sign_rate', 'power', 'selected']
    """
    clear = clearance(table)
    rows = [{"threshold": x, **sign_rates(table, clear > x)} for x in np.asarray(thresholds)]
    return pd.DataFrame(rows)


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


def score(fit: Fit[Model], simulation: Simulation, fdr: float = DEFAULT_FDR) -> pd.DataFrame:
    """Measure how well a fit recovers a simulation's truth, by every score that applies.

    Each table that both have is scored by coverage, root mean squared error and interval width, and
    by power and the false sign rate if it selects rows by their signs. BNR and RGM also get the
    scores of `score_bnr` and `score_rgm`, and mediation those of `sign_curve`.

    Args:
        fit: A fit of the simulated data.
        simulation: The simulation, which holds the truth.
        fdr: The false discovery rate at which rows are selected.

    Returns:
        A row per score, with `quantity`, `metric`, `threshold` and `value`. Only the points of a
        curve have a threshold.

    Example:
        >>> scores = bz.sim.score(bz.sim.example_fit("pibble"), bz.sim.example("pibble"))
        >>> list(scores)
        ['quantity', 'metric', 'threshold', 'value']
    """
    name, rows = fit.model.name, []
    if isinstance(fit, MediationFit):
        rows = _mediation_scores(fit, simulation, fdr)
    else:
        for table in (table for table in simulation.truth if hasattr(fit, table)):
            method = getattr(fit, table)
            result = method(fdr=fdr) if "fdr" in inspect.signature(method).parameters else method()
            rows.append({"quantity": table, **score_table(simulation.compare(table, result))})
    if isinstance(fit, BNRFit):
        rows.append({"quantity": "network", **score_bnr(fit, simulation)})
    if isinstance(fit, RGMFit):
        rows.append({"quantity": "graphs", **score_rgm(fit, simulation, fdr)})
    if not rows:
        raise InputError(f"A {name} fit has no table of {listing(simulation.truth)} to score.")
    wide = pd.DataFrame([{"threshold": np.nan} | row for row in rows])
    tidy = wide.melt(["quantity", "threshold"], var_name="metric").dropna(subset="value")
    return tidy[["quantity", "metric", "threshold", "value"]].reset_index(drop=True)


def _mediation_scores(
    fit: MediationFit, simulation: Simulation, fdr: float
) -> list[dict[str, object]]:
    """Through all mediators. Signs mean most in abundance, where the truth is sparse."""
    table = fit.effects(("abundance", "clr", "proportion"), fdr=fdr).query("mediator == 'all'")
    rows: list[dict[str, object]] = []
    for (effect, scale), part in simulation.compare("effects", table).groupby(["effect", "scale"]):
        quantity = effect if scale == "abundance" else f"{effect} ({scale})"
        rows.append({"quantity": quantity, **score_table(part)})
        if scale == "abundance":
            rows += sign_curve(part).assign(quantity=quantity).to_dict("records")
    return rows


def score_bnr(fit: BNRFit, simulation: Simulation) -> pd.Series:
    """Score a BNR fit as its paper does.

    A node is found if its probability is above ½, and an edge if its interval excludes 0. A node or
    edge that never varied is not scored.

    Args:
        fit: A fit of the simulated data.
        simulation: The simulation, which holds the truth.

    Returns:
        The AUC and the false positive and false negative rates, for nodes and for edges.
        `coefficient_mse` is over the effects of both, and `response_mse` over the fitted samples.

    Example:
        >>> scores = bz.sim.score_bnr(bz.sim.example_fit("bnr"), bz.sim.example("bnr"))
        >>> area = scores["node_auc"]
    """
    nodes = simulation.compare("nodes", fit.nodes()).query("informed")
    edges = simulation.compare("edges", fit.edges())
    effects = pd.concat([edges, nodes])
    is_edge, edge_found = edges["truth"] != 0, edges["lower"] * edges["upper"] > 0
    chances = nodes["probability"]
    residuals = fit.predict()["mean"].to_numpy() - fit.model.dataset.response.to_numpy()
    scores = {
        **_detection("node", nodes["influential"], chances > 0.5, chances),
        **_detection("edge", is_edge, edge_found, (edges["mean"] / edges["sd"]).abs()),
        "coefficient_mse": ((effects["mean"] - effects["truth"]) ** 2).mean(),
        "response_mse": np.mean(residuals**2),
    }
    return pd.Series(scores)


def score_rgm(fit: RGMFit, simulation: Simulation, fdr: float = DEFAULT_FDR) -> pd.Series:
    """Score the graphs of an RGM fit.

    Args:
        fit: A fit of the simulated data.
        simulation: The simulation, which holds the truth.
        fdr: The false discovery rate at which edges are selected.

    Returns:
        `auc` is the mean over environments. `selected`, `false_discovery_rate`, `power` and
        `partial_correlation_mse` pool their edges.

    Example:
        >>> scores = bz.sim.score_rgm(bz.sim.example_fit("rgm"), bz.sim.example("rgm"))
        >>> area = scores["auc"]
    """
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
