"""From the user's units to those in which the prior is stated."""

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.linalg import solve_triangular

from biomezoo.data.mediation_study import MediationStudy
from biomezoo.models.mediation.prior import Prior
from biomezoo.models.mediation.problem import Problem, Shape, Units

if TYPE_CHECKING:
    pass


def standardise(
    study: MediationStudy, components: dict[str, Any], prior: Prior, units: Units | None
) -> Problem:
    community, first = study.community, study.first_rows
    terms, subjects = study.terms.to_numpy(float), community.subjects
    covariates, arms, mediators = np.split(
        terms, np.cumsum([study.covariates.shape[1], study.arms.shape[1]]), axis=1
    )
    means, sds = units[1:] if units else (mediators.mean(axis=0), mediators.std(axis=0))
    standardised = (
        _orthogonal_from_constant(covariates),
        arms - arms.mean(axis=0),
        (mediators - means) / sds,
    )
    basis, triangle = np.linalg.qr(terms)
    counts = np.ascontiguousarray(community.counts, np.int64)
    follow_up = study.is_follow_up
    return Problem(
        Shape(
            counts.shape[1], len(means), 0 if subjects is None else subjects.nunique(), **components
        ),
        prior,
        *standardised[:2],
        depths=counts.sum(axis=1),
        units=Units(solve_triangular(triangle, basis.T @ np.hstack(standardised)), means, sds),
        specimen=None if study.specimens is None else study.specimens.to_numpy(np.int32),
        subject=None if subjects is None else subjects.cat.codes.to_numpy(np.int32)[first],
        is_follow_up=None if follow_up is None else follow_up.to_numpy(float)[first],
        mediators=standardised[2],
        counts=counts,
    )


def _orthogonal_from_constant(covariates: np.ndarray) -> np.ndarray:
    """Columns of mean square 1 with the same span, which holds the constant that comes first."""
    basis = np.linalg.qr(covariates)[0]
    rest = basis @ np.linalg.svd(basis.sum(axis=0)[None])[2][1:].T
    return np.c_[np.ones(len(basis)), rest * len(basis) ** 0.5]
