"""The population's mean composition under a chosen treatment and chosen mediators."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from biomezoo.data.columns import level_name, numeric_column
from biomezoo.data.errors import InputError, listing, require_known
from biomezoo.data.mediation_study import MediationStudy
from biomezoo.data.tables import TableLike, as_metadata
from biomezoo.inference.kernel import Draws
from biomezoo.models.shared.prediction import as_new_metadata


def counterfactual_terms(
    draws: Draws,
    study: MediationStudy,
    treatment: object,
    mediators: object,
    metadata: TableLike | None,
) -> tuple[np.ndarray, np.ndarray]:
    """The mean of each term, shaped (chain, draw, term), and which terms everyone shares."""
    treated = population_terms(study, metadata, treatment)
    shape = draws["mediator_coefficients"][:, :, 0].shape
    if isinstance(mediators, Mapping):
        means = np.broadcast_to(_values(mediators, study), shape)
    else:
        followed = population_terms(study, metadata, treatment if mediators is None else mediators)
        means = followed.mean(axis=0) @ draws["mediator_coefficients"]
    own = np.broadcast_to(treated.mean(axis=0), (*shape[:2], treated.shape[1]))
    is_set = np.r_[np.ptp(treated, axis=0) == 0, [isinstance(mediators, Mapping)] * shape[2]]
    return np.concatenate([own, means], axis=2), is_set


def scenario_terms(draws: Draws, study: MediationStudy) -> tuple[np.ndarray, np.ndarray]:
    """Likewise for all that `effects_between` needs, shaped (chain, draw, arm, scenario, term).

    They are Y(0, 0), Y(1, 0), Y(0, 1) and Y(1, 1); then Y(0, 0) with one mediator changed, for each
    in turn; then Y(1, 1) likewise.
    """
    control, *arms = study.treatment.cat.categories
    neither, is_set = counterfactual_terms(draws, study, control, None, None)
    count = study.community.gaussian.shape[1]
    each = np.eye(len(is_set))[-count:]
    together = each.sum(axis=0)
    is_treated = np.vstack([0 * together, 1 - together, together, 1 + 0 * together, each, 1 - each])
    both = np.stack(
        [counterfactual_terms(draws, study, arm, None, None)[0] for arm in arms], axis=2
    )
    return np.where(is_treated, both[:, :, :, None], neither[:, :, None, None]), is_set


def population_terms(
    study: MediationStudy, metadata: TableLike | None, level: object
) -> np.ndarray:
    """The covariates and arms of samples that are all at this level, and after any baseline."""
    levels = study.treatment.cat.categories
    require_known(level_name(level), levels, f"a level of {study.treatment.name!r}")
    if metadata is not None:
        covariates = study.community.design.at(as_new_metadata(metadata))
        covariates = covariates.reindex(columns=study.covariates.columns, fill_value=1.0)
    else:
        covariates = study.covariates.iloc[study.first_rows]
        if study.is_follow_up is not None:
            covariates = covariates[study.is_follow_up.iloc[study.first_rows]]
    return np.hstack([covariates, np.tile(levels[1:] == level_name(level), (len(covariates), 1))])


def _values(given: Mapping[str, float], study: MediationStudy) -> list[float]:
    names = study.community.gaussian.columns
    if set(given) != set(names):
        raise InputError(f"Give a value for each mediator and nothing else: {listing(names, 20)}.")
    table = as_metadata(pd.DataFrame([given]), "mediators")
    return [numeric_column(table, name).item() for name in names]
