"""What is removed from each node before its dependence on the others is modelled."""

import numpy as np
import pandas as pd
from scipy.linalg import orth

from biomezoo.data.errors import InputError, listing
from biomezoo.models.rgm.dataset import GraphDataset

_NO_VARIATION = 1e-9
_ROUNDING = 1e-13
_SINGULAR = 1e-6  # A correlation matrix's smallest eigenvalue, allowing for rounded data.


def whitened_design(dataset: GraphDataset) -> np.ndarray:
    """An intercept, then orthogonal columns of unit variance that span the other covariates."""
    indicators = pd.get_dummies(dataset.environment).to_numpy(float)
    columns = [indicators, dataset.design.matrix.to_numpy()]
    if dataset.sizes is not None:
        columns.append(indicators * np.log(dataset.sizes.to_numpy(float))[:, None])
    stacked = np.hstack(columns)
    centred = stacked - stacked.mean(axis=0)
    lengths = np.linalg.norm(centred, axis=0)
    varies = lengths > _ROUNDING * np.linalg.norm(stacked, axis=0)
    basis = orth(centred[:, varies] / lengths[varies], _NO_VARIATION)
    return np.c_[np.ones(len(basis)), np.sqrt(len(basis)) * basis]


def gaussian_scatters(
    dataset: GraphDataset, design: np.ndarray, varies: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Of each environment's standardised residuals, with the degrees of freedom left to them."""
    table, environment = dataset.table, dataset.environment.cat.codes.to_numpy(int)
    basis = design / np.sqrt(len(design))
    centred = (table - table.groupby(environment).transform("mean")).to_numpy()
    residuals = centred - basis @ (basis.T @ centred)
    samples = np.bincount(environment, 1 - np.sum(basis**2, axis=1))
    scatters = []
    for own, name in enumerate(dataset.environment.cat.categories):
        rows, used = environment == own, varies[own]
        lengths, before = (np.linalg.norm(x[rows], axis=0) for x in (residuals, centred))
        if len(spent := table.columns[used & (lengths <= _NO_VARIATION * before)]):
            raise InputError(
                f"The formula's covariates fit {listing(spent)} exactly in {name!r}. Remove that "
                "column or some covariates."
            )
        unit = residuals[rows] / np.where(used, lengths, 1)
        _refuse_exact_dependence(unit[:, used], table.columns[used], samples[own], name)
        scatters.append(samples[own] * unit.T @ unit)
    return np.array(scatters), samples


def _refuse_exact_dependence(unit: np.ndarray, nodes: pd.Index, samples: float, where: str) -> None:
    """Its partial correlations are ±1, and the posterior would be improper."""
    correlations = unit.T @ unit
    is_tied = np.sum(np.abs(correlations) > 1 - _SINGULAR, axis=0) > 1
    # With about as many nodes as samples, a tiny eigenvalue is no sign of anything.
    if not is_tied.any() and samples > 1.2 * len(nodes) + 2:
        values, vectors = np.linalg.eigh(correlations)
        is_tied = (values[0] < _SINGULAR) & (np.abs(vectors[:, 0]) > 1e-3)
    if is_tied.any():
        raise InputError(
            f"In the environment {where!r}, {listing(nodes[is_tied])} determine each other "
            "exactly, as copies, proportions and centred log-ratios do. Remove one, or give counts."
        )
