"""From the user's units to those in which the prior is stated."""

import numpy as np

from biomezoo.data.errors import InputError
from biomezoo.models.bnr.dataset import NetworkDataset
from biomezoo.models.bnr.prior import EDGE_VARIANCE
from biomezoo.models.bnr.problem import Units

_NO_VARIATION = 1e-9


def standardise(dataset: NetworkDataset, tied: bool) -> tuple[np.ndarray, Units]:
    """The columns that vary beyond what the covariates explain, edges first, and their units."""
    weights, response = dataset.networks.weights, dataset.response
    table = np.c_[weights.toarray(), response, np.ones(len(response))]
    basis, _ = np.linalg.qr(dataset.design.matrix.to_numpy())
    leftover = np.mean((table - basis @ (basis.T @ table)) ** 2, axis=0)
    varies = leftover > _NO_VARIATION**2 * np.mean(table**2, axis=0)
    if varies[-1]:
        raise InputError(f"The formula {dataset.design.formula!r} needs an intercept for BNR.")
    if not varies[-2]:
        raise InputError("The formula's covariates fit the response exactly. Remove some of them.")
    is_value = np.equal(*dataset.networks.pairs.T)
    edges, values = (np.flatnonzero(varies[:-2] & (is_value == kind)) for kind in (False, True))
    if not len(edges):
        raise InputError(
            "No edge's weight differs between the samples, so there is no network effect to "
            "estimate. Check the networks, or any min_prevalence."
        )

    total = leftover[values].sum()
    # A free main effect is per two sds of the values: for presence in half the samples, one.
    value_variance = total / EDGE_VARIANCE if tied else 4 * total / max(len(values), 1)
    variances = leftover[-2], leftover[edges].sum() / EDGE_VARIANCE, value_variance
    return np.concatenate([edges, values]), Units(*(np.sqrt(x or 1.0) for x in variances))
