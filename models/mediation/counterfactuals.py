"""The population's mean composition under a chosen treatment and chosen mediators."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from biomezoo.data.columns import level_name, numeric_column
from biomezoo.data.errors import InputError, listing, require_known
from biomezoo.data.mediation_study import MediationStudy
from biomezoo.data.tables import TableLike, as_metadata
from biomezoo.models.mediation.population import mean_proportions
from biomezoo.models.shared.prediction import as_new_metadata

if TYPE_CHECKING:
    from biomezoo.models.mediation.results import MediationFit


def population_mean(
    fit: "MediationFit",
    treatment: object,
    mediators: object,
    metadata: TableLike | None,
    scale: str,
) -> np.ndarray:
    require_known(scale, ("proportion", "clr"), "a scale of counterfactuals")
    study, coefficients = fit.model.study, fit.draws["coefficients"]
    treated = population_terms(study, metadata, treatment)
    own, of_mediators = np.split(coefficients, [treated.shape[1]], axis=2)
    if isinstance(mediators, Mapping):
        terms = np.hstack([treated, np.tile(_values(mediators, study), (len(treated), 1))])
        shift = np.zeros_like(own[:, :, 0])
        clr = terms.mean(axis=0) @ coefficients
    else:
        terms = population_terms(study, metadata, treatment if mediators is None else mediators)
        shift = (treated - terms).mean(axis=0) @ own
        clr = terms.mean(axis=0) @ (own + fit.draws["mediator_coefficients"] @ of_mediators) + shift
    if scale == "clr":
        return clr
    return mean_proportions(fit, terms, shift, mediators_vary=not isinstance(mediators, Mapping))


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
