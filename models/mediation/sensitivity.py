"""Effects under unmeasured confounding of a mediator and a taxon (Imai, Keele and Tingley).

If their errors correlate by r, the fitted slope exceeds the causal one by r / √(1 − r²) times the
ratio of the taxon's residual sd to the mediator's, each given the other mediators.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from biomezoo.data.errors import InputError, require_known
from biomezoo.inference.fit import Fit
from biomezoo.inference.summary.posterior import by_quantity, labelled
from biomezoo.models.mediation.definition import MediationModel
from biomezoo.models.mediation.effects import causal_slopes, paths
from biomezoo.models.regression.responses import Responses

_CORRELATIONS = np.arange(-8, 9) / 10


def sensitivity_table(
    fit: Fit[MediationModel],
    responses: Responses,
    mediator: str | None,
    correlations: Sequence[float] | None,
    taxa: str | Sequence[str] | None,
) -> pd.DataFrame:
    dataset, mediators = fit.model.dataset, fit.model.coords["mediator"]
    grid = _CORRELATIONS if correlations is None else np.atleast_1d(np.asarray(correlations, float))
    if not (np.abs(grid) < 1).all():
        raise InputError("Correlations must lie strictly between -1 and 1.")
    chosen = _places(mediator, mediators, "a mediator")
    shown = _places(taxa, responses.names, "a taxon")
    slopes, moved = causal_slopes(fit.draws, dataset)
    direct, by_mediator = paths(slopes[..., shown], moved)
    moved_in_sds = moved / _mediator_sds(fit)[:, :, None]
    unit_bias = moved_in_sds[..., None] * _clr_sds(fit)[:, :, None, None, shown]
    tables = []
    for arm, level in enumerate(dataset.treatment.cat.categories[1:]):
        for place in chosen:
            bias = (grid / np.sqrt(1 - grid**2))[:, None] * unit_bias[:, :, arm, place, None]
            fitted = {"direct": direct[:, :, arm], "indirect": by_mediator[:, :, arm, place]}
            for (effect, values), sign in zip(fitted.items(), (1, -1), strict=True):
                keys = {"effect": effect, "mediator": mediators[place], "treatment": level}
                keys |= {"scale": "clr"} | responses.keys("taxon", np.tile(shown, len(grid)))
                keys["correlation"] = np.repeat(grid, len(shown))
                tables.append(labelled(keys, by_quantity(values[:, :, None] + sign * bias)))
    return pd.concat(tables, ignore_index=True)


def _places(given: str | Sequence[str] | None, known: list[str], what: str) -> np.ndarray:
    names = known if given is None else [given] if isinstance(given, str) else list(given)
    for name in set(names) - set(known):
        require_known(name, known, what)
    return pd.Index(known).get_indexer(names)


def _mediator_sds(fit: Fit[MediationModel]) -> np.ndarray:
    spread = fit.draws["mediator_covariance"] + fit.draws.get("mediator_subject_covariance", 0)
    precisions = np.diagonal(np.linalg.inv(spread), axis1=-2, axis2=-1)
    return fit.model.problem.units.mediator_sds / np.sqrt(precisions)


def _clr_sds(fit: Fit[MediationModel]) -> np.ndarray:
    """Between follow-up samples of new subjects."""
    draws, model = fit.draws, fit.model
    carry_over = 1 + model.prior.carry_over_sd * draws.get("carry_over_score", 0)
    of_subjects = carry_over * draws.get("subject_sd", 0)
    own = model.problem.shape.padded(draws["residual_sd"] ** 2 + of_subjects**2)
    taxa = own.shape[-1]
    centred = own * (1 - 2 / taxa) + own.mean(axis=-1, keepdims=True) / taxa
    shared = np.sum(fit.draws["loadings"] ** 2, axis=2) if "loadings" in fit.draws else 0
    return np.sqrt(centred + shared)
