"""Mean proportions in a simulated population, under counterfactual shifts of its log abundances.

Each posterior draw has one population, which all its counterfactuals share.
"""

from typing import TYPE_CHECKING

import numpy as np
from scipy.special import expit, ndtri

from biomezoo.inference.resources import map_on_cores

if TYPE_CHECKING:
    from biomezoo.models.mediation.results import MediationFit

_MEMBERS = 512
_POPULATIONS = 48  # Many, so that their errors do not all push one way.
_LOG_RANGE = 60  # Below the largest abundance, which float32 can still hold.


def mean_proportions(
    fit: "MediationFit", terms: np.ndarray, shifts: np.ndarray, *, mediators_vary: bool = True
) -> np.ndarray:
    """Shaped like `shifts`: (chain, draw, ..., taxon).

    Members take their covariates and arms from the rows of `terms`, and have new errors of every
    kind but the technical. Unless `mediators_vary`, `terms` holds the mediators too.
    """
    draws = {name: x.reshape(-1, *x.shape[2:]) for name, x in fit.draws.items()}
    coefficients, taxa = draws["coefficients"], shifts.shape[-1]
    slopes = [coefficients]
    if mediators_vary:
        spread = draws["mediator_covariance"] + draws.get("mediator_subject_covariance", 0)
        root = fit.model.problem.units.mediator_sds[:, None] * np.linalg.cholesky(spread)
        own, of_mediators = np.split(coefficients, [terms.shape[1]], axis=1)
        slopes = [own + draws["mediator_coefficients"] @ of_mediators, root.mT @ of_mediators]
    # Centred, so that float32 holds covariates of any origin.
    centre = terms.mean(axis=0)
    slopes = [(centre @ slopes[0])[:, None], *slopes, draws.get("loadings", coefficients[:, :0])]
    weights, sds = np.hstack(slopes).astype(np.float32), own_sds(fit).reshape(-1, 1, taxa)
    absence = expit(draws["absence_logit"])[:, None] if "absence_logit" in draws else None
    factors = np.exp(shifts.reshape(len(weights), -1, taxa), dtype=np.float32)
    means = np.empty_like(factors)

    def simulate(population: int) -> None:
        generator = np.random.default_rng([fit.settings.seed, 2, population])
        rows = np.resize(generator.permutation(len(terms)), _MEMBERS)
        shared = ndtri(_stratified(generator, weights.shape[1] - 1 - len(centre)))
        members = np.c_[np.ones(_MEMBERS), terms[rows] - centre, shared].astype(np.float32)
        errors = ndtri(_stratified(generator, taxa)).astype(np.float32)
        chances = _stratified(generator, taxa)
        for draw in range(population, len(weights), _POPULATIONS):
            logs = members @ weights[draw]
            logs += errors * sds[draw].astype(np.float32)
            logs -= logs.max()
            abundance = np.exp(np.maximum(logs, -_LOG_RANGE, out=logs), out=logs)
            if absence is not None:
                abundance *= chances >= absence[draw]
                abundance = abundance[abundance.any(axis=1)]
            # A shift multiplies each taxon by one factor, so its softmax is two products.
            totals = abundance @ factors[draw].T
            means[draw] = factors[draw] * ((1 / totals).T @ abundance) / len(abundance)

    map_on_cores(simulate, range(min(_POPULATIONS, len(weights))))
    return means.reshape(shifts.shape)


def own_sds(fit: "MediationFit") -> np.ndarray:
    """Each taxon's sd between follow-up samples of new subjects, apart from shared factors."""
    draws, model = fit.draws, fit.model
    carry_over = 1 + model.prior.carry_over_sd * draws.get("carry_over_score", 0)
    sds = np.hypot(draws["residual_sd"], carry_over * draws.get("subject_sd", 0))
    return model.problem.shape.padded(sds)


def _stratified(generator: np.random.Generator, columns: int) -> np.ndarray:
    """A Latin hypercube: rare taxa's means hang on the far tail, which this always reaches."""
    strata = generator.permuted(np.tile(np.arange(_MEMBERS)[:, None], columns), axis=0)
    return (strata + generator.uniform(1e-9, 1, strata.shape)) / _MEMBERS
