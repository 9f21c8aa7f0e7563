"""From the user's units to those in which the prior is stated."""

import numpy as np
from scipy.linalg import solve_triangular

from biomezoo.models.counts.absences import AbsencePrior, Presence, orthogonal_from_constant
from biomezoo.models.mediation.dataset import MediationDataset
from biomezoo.models.mediation.prior import Components, Prior
from biomezoo.models.mediation.problem import Problem, Shape, Units


def standardise(
    dataset: MediationDataset,
    components: Components,
    prior: Prior,
    absences: AbsencePrior | None,
    units: Units | None,
) -> Problem:
    community, first = dataset.community, dataset.first_rows
    terms, subjects = dataset.terms.to_numpy(float), community.subjects
    ends = np.cumsum([dataset.covariates.shape[1], dataset.arms.shape[1]])
    covariates, arms, mediators = np.split(terms, ends, axis=1)
    means, sds = units[1:] if units else (mediators.mean(axis=0), mediators.std(axis=0))
    standardised = (
        orthogonal_from_constant(covariates),
        arms - arms.mean(axis=0),
        (mediators - means) / sds,
    )
    basis, triangle = np.linalg.qr(terms)
    counts = np.ascontiguousarray(community.counts, np.int64)
    follow_up = dataset.is_follow_up
    subject = None if subjects is None else subjects.cat.codes.to_numpy(np.int32)[first]
    return Problem(
        Shape(
            counts.shape[1],
            len(means),
            0 if subjects is None else subjects.nunique(),
            components["factors"],
            components["reference"],
            learns_slabs=bool(components["factors"]) or not prior.is_plain,
        ),
        prior,
        *standardised[:2],
        depths=counts.sum(axis=1),
        units=Units(solve_triangular(triangle, basis.T @ np.hstack(standardised)), means, sds),
        specimen=None if dataset.specimens is None else dataset.specimens.to_numpy(np.int32),
        subject=subject,
        is_follow_up=None if follow_up is None else follow_up.to_numpy(float)[first],
        mediators=standardised[2],
        counts=counts,
        presence=absences and Presence.of(terms, absences, subject),
    )
