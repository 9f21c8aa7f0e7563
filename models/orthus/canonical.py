"""Canonical correlations between the taxa and the Gaussian features."""

from dataclasses import replace

import numpy as np

from biomezoo.models.counts.log_ratios import to_alr
from biomezoo.models.shared.covariance import InverseWishartCovariance


def canonical(root: np.ndarray, taxa: int, components: int) -> tuple[np.ndarray, np.ndarray]:
    """For one covariance: the correlations, and each response's with its own table's variates."""
    unit = root / np.linalg.norm(root, axis=1, keepdims=True)
    of_taxa = np.linalg.qr(to_alr(root[:taxa], taxa).T)[0]
    of_features = np.linalg.qr(unit[taxa:].T)[0]
    left, correlations, right = np.linalg.svd(of_taxa.T @ of_features, full_matrices=False)
    loadings = np.hstack([(unit[:taxa] @ of_taxa @ left).T, right @ (unit[taxa:] @ of_features).T])
    return correlations[:components], loadings[:components]


def by_chance(
    posterior: InverseWishartCovariance,
    root: np.ndarray,
    taxa: int,
    samples: int,
    generator: np.random.Generator,
) -> np.ndarray:
    """A posterior draw of the root, had the two tables been independent in a study of this size."""
    blocks = root[:taxa], root[taxa:]
    scatter = np.vstack([x @ generator.normal(size=(root.shape[1], samples)) for x in blocks])
    unrelated = replace(
        posterior,
        varying_root=scatter[None, None],
        fixed_root=scatter[:0],
        coefficient_noise=np.zeros((1, 1, 0, len(root))),
        seed=int(generator.integers(2**62)),
    )
    return unrelated.root((0, 0))
