"""Tables that a model of counts makes up, and the statistics by which they are checked."""

import numpy as np
import pandas as pd
from jaxtyping import Float

from biomezoo.data.samples.community import Community
from biomezoo.data.tables.measurements import detection_limits
from biomezoo.data.taxa.coordinates import proportions, rough_clr
from biomezoo.inference.validation import Tables


def table_names(community: Community) -> tuple[str, ...]:
    return ("counts", "gaussian") if community.gaussian.shape[1] else ("counts",)


def measured(
    community: Community,
    responses: Float[np.ndarray, "sample response"],
    generator: np.random.Generator,
) -> Tables:
    """Log abundances sequenced at the real depths, and features with the real gaps and limits."""
    counts, gaussian = community.counts.to_numpy(), community.gaussian.to_numpy()
    logs, features = np.split(responses.astype(float), [counts.shape[1]], axis=1)
    is_missing = np.isnan(gaussian)
    is_low = (features < _floors(gaussian)) & ~is_missing
    return {
        "counts": generator.multinomial(counts.sum(axis=1), proportions(logs)),
        "gaussian": np.where(is_missing | is_low, np.nan, features),
        "undetected": is_low,
    }


def statistics(community: Community, tables: Tables) -> dict[str, pd.Series]:
    counts, taxa = tables["counts"][tables["counts"].any(axis=1)], community.counts.columns
    clr, richness = rough_clr(counts), np.count_nonzero(counts, axis=1)
    found = {
        "share of zeros": pd.Series((counts == 0).mean(axis=0), taxa),
        "mean CLR": pd.Series(clr.mean(axis=0), taxa),
        "sd of CLR": pd.Series(clr.std(axis=0), taxa),
        "mean richness": pd.Series({"all taxa": richness.mean()}),
        "sd of richness": pd.Series({"all taxa": richness.std()}),
    }
    if features := list(community.gaussian):
        floors = _floors(community.gaussian.to_numpy())
        values = np.where(tables.get("undetected", False), floors, tables["gaussian"])
        found["mean"] = pd.Series(np.nanmean(values, axis=0), features)
        found["sd"] = pd.Series(np.nanstd(values, axis=0), features)
    return found


def _floors(gaussian: np.ndarray) -> np.ndarray:
    return np.where(np.isneginf(gaussian).any(axis=0), detection_limits(gaussian), -np.inf)
