"""The population's mean composition under a chosen treatment and chosen mediators."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from biomezoo.data.errors import InputError, listing, require_known
from biomezoo.data.options import TableLike
from biomezoo.data.tables.checked import as_metadata
from biomezoo.data.tables.columns import level_name, numeric_column
from biomezoo.inference.mcmc.kernel import Draws
from biomezoo.models.mediation.dataset import MediationDataset
from biomezoo.models.regression.prediction import as_new_metadata


def counterfactual_terms(
    draws: Draws,
    dataset: MediationDataset,
    treatment: object,
    mediators: object,
    metadata: TableLike | None,
) -> tuple[Float[np.ndarray, "chain draw term"], Bool[np.ndarray, " term"]]:
    """The mean of each term, and which terms everyone shares."""
    treated = population_terms(dataset, metadata, treatment)
    shape = draws["mediator_coefficients"][:, :, 0].shape
    if isinstance(mediators, Mapping):
        means = np.broadcast_to(_values(mediators, dataset), shape)
    else:
        level = treatment if mediators is None else mediators
        followed = population_terms(dataset, metadata, level)
        means = followed.mean(axis=0) @ draws["mediator_coefficients"]
    own = np.broadcast_to(treated.mean(axis=0), (*shape[:2], treated.shape[1]))
    is_set = np.r_[np.ptp(treated, axis=0) == 0, [isinstance(mediators, Mapping)] * shape[2]]
    return np.concatenate([own, means], axis=2), is_set


def scenario_terms(
    draws: Draws, dataset: MediationDataset
) -> tuple[Float[np.ndarray, "chain draw arm scenario term"], Bool[np.ndarray, " term"]]:
    """Likewise for all that `effects_between` needs.

    They are Y(0, 0), Y(1, 0), Y(0, 1) and Y(1, 1); then Y(0, 0) with one mediator changed, for each
    in turn; then Y(1, 1) likewise.
    """
    control, *arms = dataset.treatment.cat.categories
    neither, is_set = counterfactual_terms(draws, dataset, control, None, None)
    count = dataset.mediators.shape[1]
    each = np.eye(len(is_set))[-count:]
    together = each.sum(axis=0)
    is_treated = np.vstack([0 * together, 1 - together, together, 1 + 0 * together, each, 1 - each])
    both = np.stack([counterfactual_terms(draws, dataset, x, None, None)[0] for x in arms], axis=2)
    return np.where(is_treated, both[:, :, :, None], neither[:, :, None, None]), is_set


def population_terms(
    dataset: MediationDataset, metadata: TableLike | None, level: object
) -> np.ndarray:
    """The covariates and arms of samples that are all at this level, and after any baseline."""
    levels = dataset.treatment.cat.categories
    require_known(level_name(level), levels, f"a level of {dataset.treatment.name!r}")
    if metadata is not None:
        covariates = dataset.community.design.at(as_new_metadata(metadata))
        covariates = covariates.reindex(columns=dataset.covariates.columns, fill_value=1.0)
    else:
        covariates = dataset.covariates.iloc[dataset.first_rows]
        if dataset.is_follow_up is not None:
            covariates = covariates[dataset.is_follow_up.iloc[dataset.first_rows]]
    return np.hstack([covariates, np.tile(levels[1:] == level_name(level), (len(covariates), 1))])


def _values(given: Mapping[str, float], dataset: MediationDataset) -> list[float]:
    names = dataset.mediators.columns
    if set(given) != set(names):
        raise InputError(f"Give a value for each mediator and nothing else: {listing(names, 20)}.")
    table = as_metadata(pd.DataFrame([given]), "mediators")
    return [numeric_column(table, name).item() for name in names]
