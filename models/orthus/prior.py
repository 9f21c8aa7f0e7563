"""The prior in the user's units: their settings, and defaults for the rest.

The defaults are fido's, applied to centred and scaled responses and a whitened design, so that
no result depends on units, origins or the order of the taxa.
"""

import numpy as np

from biomezoo.data.community import Community
from biomezoo.data.prior_file import PriorLike, PriorSettings, read_prior
from biomezoo.models.shared.conjugate import ConjugatePrior

SETTINGS = "coefficient_mean", "coefficient_covariance", "covariance_scale", "degrees_of_freedom"
_PRIOR_SAMPLES = 3  # How many samples the default covariance prior is worth.
_INTERCEPT_SD = 10  # In residual sds.
_SMALLEST_VARIANCE = 1e-4


def resolve_prior(community: Community, given: PriorLike) -> ConjugatePrior:
    settings = read_prior(given, SETTINGS)
    design, taxa = community.design.matrix.to_numpy(), community.counts.shape[1]
    centres, variances = _rough_moments(community)
    root, constant = _unit_information(design)
    freedom = _degrees_of_freedom(settings, len(centres))
    mean = np.outer(constant, _to_alr(centres, taxa))
    return ConjugatePrior(
        coefficient_mean=_coefficient_mean(settings, mean),
        coefficient_root=_coefficient_root(settings, root),
        covariance_scale=_covariance_scale(settings, (freedom - len(centres)) * variances, taxa),
        degrees_of_freedom=np.float64(freedom),
    )


def _rough_moments(community: Community) -> tuple[np.ndarray, np.ndarray]:
    """The mean and variance of each taxon's log abundance and of each Gaussian feature."""
    counts, gaussian = community.counts.to_numpy(), community.gaussian.to_numpy()
    logs = np.log(counts[counts.any(axis=1)] + 0.5)
    clr = logs - logs.mean(axis=1, keepdims=True)
    squares = len(clr) * clr.var(axis=0)
    # One sample's worth of the average keeps a taxon that happens not to vary from being pinned.
    moderated = (squares + squares.mean() / (len(clr) - 1)) / len(clr)
    return (
        np.concatenate([clr.mean(axis=0), gaussian.mean(axis=0)]),
        np.concatenate([moderated + _SMALLEST_VARIANCE, gaussian.var(axis=0, ddof=1)]),
    )


def _unit_information(design: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A root of N (X′X)⁻¹ widened for the overall mean, and the coefficients that fit a constant."""
    orthonormal, triangle = np.linalg.qr(design / np.sqrt(len(design)))
    root = np.linalg.inv(triangle)
    constant = orthonormal.sum(axis=0) / np.sqrt(len(design))
    widened = root + (_INTERCEPT_SD - 1) * np.outer(root @ constant, constant)
    return widened, root @ constant


def _to_alr(responses: np.ndarray, taxa: int) -> np.ndarray:
    return np.concatenate([responses[: taxa - 1] - responses[taxa - 1], responses[taxa:]])


def _degrees_of_freedom(settings: PriorSettings, taxa_and_features: int) -> float:
    given = settings.array("degrees_of_freedom", {(): "a number"})
    if given is None:
        return taxa_and_features + _PRIOR_SAMPLES
    # The default scale is set through the prior's mean, which needs two more to exist.
    least = taxa_and_features - 2 * ("covariance_scale" in settings.values)
    if given <= least:
        raise settings.error("degrees_of_freedom", f"must exceed {least} for these data")
    return float(given)


def _coefficient_mean(settings: PriorSettings, default: np.ndarray) -> np.ndarray:
    shapes = {(): "a number", default.shape: "a matrix of terms by log-ratios and features"}
    given = settings.array("coefficient_mean", shapes)
    return default if given is None else np.broadcast_to(given, default.shape).copy()


def _coefficient_root(settings: PriorSettings, default: np.ndarray) -> np.ndarray:
    name, terms = "coefficient_covariance", len(default)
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
    independent = np.diag(default if given is None else np.broadcast_to(given, size))
    return _to_alr(_to_alr(independent, taxa).T, taxa)


def _root(settings: PriorSettings, name: str, matrix: np.ndarray) -> np.ndarray:
    try:
        root = np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError as error:
        raise settings.error(name, "must be positive definite") from error
    sds = np.sqrt(np.diag(matrix))
    if np.abs((matrix - matrix.T) / np.outer(sds, sds)).max() > 1e-8:
        raise settings.error(name, "must be symmetric")
    return root
