"""Statistics of the data, beside those of tables that the model makes up."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from biomezoo.data.community import Community
from biomezoo.data.coordinates import proportions, rough_clr
from biomezoo.data.measurements import detection_limits
from biomezoo.data.taxonomy import labelled_keys
from biomezoo.inference.summary import INTERVAL

_ALL_TAXA = "all taxa"


def check_table(
    community: Community, responses: Iterable[np.ndarray], generator: np.random.Generator
) -> pd.DataFrame:
    """From made-up responses for the fitted samples, sequenced at those samples' depths."""
    counts, gaussian = community.counts.to_numpy(), community.gaussian.to_numpy()
    taxa, depths = counts.shape[1], counts.sum(axis=1)
    floors = np.where(np.isneginf(gaussian).any(axis=0), detection_limits(gaussian), -np.inf)
    gaussian = np.maximum(gaussian, floors)

    def replicate(values: np.ndarray) -> np.ndarray:
        made_up = generator.multinomial(depths, proportions(values[:, :taxa].astype(float)))
        measured = np.where(np.isnan(gaussian), np.nan, np.maximum(values[:, taxa:], floors))
        return np.concatenate(list(_statistics(made_up, measured).values()))

    statistics = _statistics(counts, gaussian)
    observed = np.concatenate(list(statistics.values()))
    draws = np.array(list(map(replicate, responses)))
    names = [*community.counts.columns] * 3 + [_ALL_TAXA] * 2 + [*community.gaussian.columns] * 2
    kinds = np.repeat(list(statistics), list(map(len, statistics.values())))
    table = pd.DataFrame({"statistic": kinds} | labelled_keys("feature", names, community.labels))
    lower, upper = np.quantile(draws, INTERVAL, axis=0)
    tail = np.minimum((draws <= observed).mean(axis=0), (draws >= observed).mean(axis=0))
    return table.assign(
        observed=observed,
        mean=draws.mean(axis=0),
        sd=draws.std(axis=0),
        lower=lower,
        upper=upper,
        p_value=np.minimum(2 * tail, 1),
    )


def _statistics(counts: np.ndarray, gaussian: np.ndarray) -> dict[str, np.ndarray]:
    counts = counts[counts.any(axis=1)]
    clr, richness = rough_clr(counts), np.count_nonzero(counts, axis=1)
    return {
        "share of zeros": (counts == 0).mean(axis=0),
        "mean CLR": clr.mean(axis=0),
        "sd of CLR": clr.std(axis=0),
        "mean richness": richness.mean(keepdims=True),
        "sd of richness": richness.std(keepdims=True),
        "mean": np.nanmean(gaussian, axis=0),
        "sd": np.nanstd(gaussian, axis=0),
    }
