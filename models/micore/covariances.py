"""The covariance at a profile of covariates, and the profiles that show each covariate's effect."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float

from biomezoo.data.design.formula import Design
from biomezoo.inference.mcmc.kernel import Draws
from biomezoo.inference.summary.posterior import Quantities
from biomezoo.models.regression.covariance.posterior import StoredCovariance
from biomezoo.models.regression.prediction import Profile, profile_row
from biomezoo.models.regression.responses import Responses
from biomezoo.models.regression.terms.sample_scales import mean_square_scale

PERCENTILES = 0.1, 0.9


class Change(NamedTuple):
    term: str
    low: Profile
    high: Profile
    rows: Float[np.ndarray, "2 term"]
    """The design's rows at `low` and at `high`."""


def changes_of(design: Design) -> list[Change]:
    """From a number's 10th percentile to its 90th, and from a factor's reference to each level."""
    changes = []
    for name, values in design.covariates.items():
        if isinstance(values.dtype, pd.CategoricalDtype):
            reference, *levels = values.cat.categories
            spans = {f"{name}[T.{level}]": (reference, level) for level in levels}
        else:
            low, high = values.quantile(PERCENTILES)
            is_spread = low < high and values.nunique() > 2
            spans = {str(name): (low, high) if is_spread else (values.min(), values.max())}
        for term, ends in spans.items():
            profiles = [{str(name): end} for end in ends]
            rows = np.array([profile_row(design, profile) for profile in profiles])
            moved = design.matrix.columns[rows[0] != rows[1]]
            shown = moved[0] if len(moved) == 1 else term
            changes.append(Change(shown, profiles[0], profiles[1], rows))
    return changes


def covariance_at(draws: Draws, row: np.ndarray, responses: Responses) -> StoredCovariance:
    baseline = responses.of(responses.of(draws["covariance"]), axis=-2)
    baseline = baseline * mean_square_scale(draws, row)[..., None, None].astype(baseline.dtype)
    loadings = responses.of(row @ draws["loadings"]).astype(baseline.dtype)
    return StoredCovariance(baseline + loadings.mT @ loadings)


def correlation_change(
    draws: Draws, rows: np.ndarray, responses: Responses, pairs: tuple[np.ndarray, np.ndarray]
) -> Quantities:
    low, high = (covariance_at(draws, row, responses).entries(*pairs, True)[:] for row in rows)
    return high - low


def inverted(covariance: StoredCovariance, responses: Responses) -> StoredCovariance:
    """The pseudo-inverse, since coordinates such as CLR repeat a dimension."""
    centring = np.eye(responses.taxa if responses.weights is None else responses.weights.shape[1])
    spanning = responses.of(centring - 1 / len(centring), axis=0)
    left, sizes, _ = np.linalg.svd(spanning, full_matrices=False)
    basis = left[:, sizes > 1e-9 * sizes[0]]
    chains = (basis @ np.linalg.solve(basis.T @ x @ basis, basis.T) for x in covariance.matrices)
    return StoredCovariance(np.array([x.astype(np.float32) for x in chains]))
