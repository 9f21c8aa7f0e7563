"""The regression's prior in the user's units: their settings, and defaults for the rest.

The defaults apply to centred and scaled responses and a whitened design, so that no result depends
on units, origins or the order of the taxa. The covariance prior is learned, unless it is given.
"""

import numpy as np
from scipy.linalg import block_diag

from biomezoo.data.prior_file import PriorSettings
from biomezoo.data.samples.community import Community
from biomezoo.data.tables.measurements import normal_moments, variance_above
from biomezoo.data.taxa.coordinates import rough_clr
from biomezoo.models.counts.absences import AbsencePrior, resolve_absences
from biomezoo.models.counts.detected import detected_variances
from biomezoo.models.counts.log_ratios import to_alr
from biomezoo.models.regression.term import Extras, Prior
from biomezoo.models.regression.terms import TERMS

SETTINGS = (
    "coefficient_mean",
    "coefficient_covariance",
    "covariance_scale",
    "degrees_of_freedom",
    "prior_samples",
    *(name for term in TERMS for name in term.settings),
    *AbsencePrior._fields,
)
_LOADING_SD = 0.5  # In residual sds, over all terms and ranks together.
_FIXING = {"covariance_scale", "degrees_of_freedom", "prior_samples"}
_PRIOR_SAMPLES = 3  # How many samples a covariance prior that is not learned is worth.
_MOST_ZEROS = 0.9
_INTERCEPT_SD = 10  # In residual sds.
_SMALLEST_VARIANCE = 1e-4


def resolve_prior(
    community: Community,
    settings: PriorSettings,
    zero_inflation: bool,
    rank: int = 0,
    root_name: str = "coefficient_covariance",
    *,
    may_learn: bool = True,
) -> tuple[Prior, Extras]:
    """Also returns the settings that only some fits have.

    `rank` adds that many blocks of loadings to the terms.
    """
    counts, gaussian = community.counts.to_numpy(), community.gaussian.to_numpy()
    counts = counts[counts.any(axis=1)]
    taxa, size = counts.shape[1], counts.shape[1] + gaussian.shape[1]
    clr = rough_clr(counts)

    root, constant = _unit_information(community.design.matrix.to_numpy(), rank)
    means, of_features, _ = normal_moments(gaussian)
    centres = np.concatenate([clr.mean(axis=0), means])
    freedom = _degrees_of_freedom(settings, size)
    worth = freedom - size
    scales = np.concatenate([_taxon_scales(counts, clr, worth), worth * of_features])
    extras = {k: x for term in TERMS for k, x in term.resolve(settings, community).items()}
    of_taxa = detected_variances(counts.T.astype(float))
    if absences := resolve_absences(settings, zero_inflation):
        extras |= absences._asdict()
        scales[:taxa] = (worth + 2) * of_taxa
    elif given := settings.values.keys() & set(AbsencePrior._fields):
        raise settings.error(min(given), "needs zero_inflation")
    else:
        of_taxa /= variance_above(np.minimum((counts == 0).mean(axis=0), _MOST_ZEROS))
    if may_learn and not settings.values.keys() & _FIXING:
        extras["median_variances"] = np.concatenate([of_taxa, of_features])
        extras["spent_samples"] = float("coefficient_mean" not in settings.values)
    prior = Prior(
        coefficient_mean=_coefficient_mean(settings, np.outer(constant, to_alr(centres, taxa))),
        coefficient_root=_coefficient_root(settings, root_name, root),
        covariance_scale=_covariance_scale(settings, scales, taxa),
        degrees_of_freedom=np.float64(freedom),
    )
    return prior, extras


def _taxon_scales(counts: np.ndarray, clr: np.ndarray, worth: float) -> np.ndarray:
    """The inverse Wishart's scale for each taxon's log abundance."""
    rough = clr.var(axis=0, ddof=1) + _SMALLEST_VARIANCE
    # Zeros hide variation, so a taxon borrows from the well-detected ones for its share of them.
    detected = (counts > 0).mean(axis=0)
    typical = np.exp(np.average(np.log(rough), weights=detected**2))
    variances = np.maximum(rough, detected * rough + (1 - detected) * typical)
    # The inverse Wishart expects each taxon to be nearly a function of the others, and pulls
    # down the variance of those with low counts. The last term offsets that; it is under one
    # posterior sd of a variance, and vanishes for high counts.
    unresolved = np.mean(1 / (1 + counts * variances), axis=0)
    return variances * (worth + 2 + unresolved * np.sqrt(len(counts)))


def _unit_information(design: np.ndarray, rank: int) -> tuple[np.ndarray, np.ndarray]:
    """A root of N (X′X)⁻¹, widened for the overall mean, and the coefficients of a constant."""
    orthonormal, triangle = np.linalg.qr(design / np.sqrt(len(design)))
    root = np.linalg.inv(triangle)
    constant = orthonormal.sum(axis=0) / np.sqrt(len(design))
    widened = root + (_INTERCEPT_SD - 1) * np.outer(root @ constant, constant)
    loadings = [_LOADING_SD * root / np.sqrt(rank * len(root)) for _ in range(rank)]
    return block_diag(widened, *loadings), np.pad(root @ constant, (0, rank * len(root)))


def _degrees_of_freedom(settings: PriorSettings, taxa_and_features: int) -> float:
    given = settings.array("degrees_of_freedom", {(): "a number"})
    if given is None:
        return taxa_and_features + settings.positive("prior_samples", _PRIOR_SAMPLES)
    if "prior_samples" in settings.values:
        raise settings.error("prior_samples", "sets degrees_of_freedom, so give only one of them")
    # The default scale is set through the prior's mean, which needs two more to exist.
    least = taxa_and_features - 2 * ("covariance_scale" in settings.values)
    if given <= least:
        raise settings.error("degrees_of_freedom", f"must exceed {least} for these data")
    return float(given)


def _coefficient_mean(settings: PriorSettings, default: np.ndarray) -> np.ndarray:
    shapes = {(): "a number", default.shape: "a matrix of terms by log-ratios and features"}
    given = settings.array("coefficient_mean", shapes)
    return default if given is None else np.broadcast_to(given, default.shape).copy()


def _coefficient_root(settings: PriorSettings, name: str, default: np.ndarray) -> np.ndarray:
    terms = len(default)
    shapes = {(): "a number", (terms,): "one number per term", default.shape: "a matrix"}
    given = settings.array(name, shapes)
    if given is None:
        return default
    return _root(settings, name, given if given.ndim == 2 else given * np.eye(terms))


def _covariance_scale(settings: PriorSettings, default: np.ndarray, taxa: int) -> np.ndarray:
    name, size = "covariance_scale", len(default)
    shapes = {
        (): "a number",
        (size,): "one number per taxon and feature",
        (size - 1, size - 1): "a matrix over log-ratios and features",
    }
    given = settings.array(name, shapes)
    if given is not None and given.ndim == 2:
        _root(settings, name, given)
        return given
    if given is not None and (given <= 0).any():
        raise settings.error(name, "must be positive")
    variances = default if given is None else np.broadcast_to(given, size)
    scale = np.diag(np.delete(variances, taxa - 1))  # In place, since it can be gigabytes.
    scale[: taxa - 1, : taxa - 1] += variances[taxa - 1]
    return scale


def _root(settings: PriorSettings, name: str, matrix: np.ndarray) -> np.ndarray:
    try:
        root = np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError as error:
        raise settings.error(name, "must be positive definite") from error
    sds = np.sqrt(np.diag(matrix))
    if np.abs((matrix - matrix.T) / np.outer(sds, sds)).max() > 1e-8:
        raise settings.error(name, "must be symmetric")
    return root
