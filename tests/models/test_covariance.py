"""Covariance draws made on demand, against SciPy's inverse Wishart."""

import numpy as np
import pytest
from scipy import stats

from biomezoo.models.regression.covariance.posterior import (
    InverseWishartCovariance,
    StoredCovariance,
)

DRAWS, FREEDOM = 3000, 9.0


@pytest.fixture(scope="module")
def roots():
    """Four features that span three dimensions, as CLR coordinates do."""
    generator = np.random.default_rng(0)
    mapping = np.array([[1, 0, 0], [0, 1, 0], [-1, -1, 0], [0, 0, 50.0]])
    return (
        mapping,
        generator.normal(size=(3, 3)),
        generator.normal(size=(3, 2)),
        generator.normal(size=(3, 1)),
    )


@pytest.fixture(scope="module", params=[False, True], ids=["given", "learned"])
def posterior(roots, request):
    mapping, prior, scatter, noise = roots
    scales = np.float32([0.2, 3, 9] if request.param else 1)
    learned = np.tile(scales, (2, DRAWS, 1))
    learned[0, 0] *= 5  # One odd draw must not touch the others.
    varying = 4 if request.param else 3  # Only the fixed prior's sampler has fixed rows.
    return InverseWishartCovariance(
        prior_root=mapping @ prior / np.sqrt(scales),
        varying_root=np.tile((mapping @ scatter)[:varying].astype(np.float32), (2, DRAWS, 1, 1)),
        fixed_root=(mapping @ scatter)[varying:],
        coefficient_noise=np.tile((mapping @ noise).T, (2, DRAWS, 1, 1)),
        degrees_of_freedom=np.full((2, DRAWS), FREEDOM),
        dimension=3,
        seed=0,
        prior_scales=learned if request.param else None,
    )


def oracle(mapping, root, freedom):
    draws = stats.invwishart(freedom, root @ root.T).rvs(20_000, random_state=1)
    return StoredCovariance((mapping @ draws @ mapping.T)[None])


def assert_same_distributions(ours, theirs):
    p_values = stats.ks_2samp(ours.reshape(len(ours), -1), theirs[:, 0], axis=1).pvalue
    assert p_values.min() > 1e-4


@pytest.mark.parametrize("correlation", [False, True])
def test_each_entry_has_its_exact_distribution(roots, posterior, correlation):
    mapping, prior, scatter, _ = roots
    truth = oracle(mapping, np.hstack([prior, scatter]), FREEDOM)
    first, second = np.nonzero(~np.eye(4, dtype=bool) | (not correlation))
    assert_same_distributions(
        posterior.entries(first, second, correlation)[:], truth.entries(first, second, correlation)
    )
    assert_same_distributions(posterior.variances(), truth.variances())


def test_whole_matrices_have_the_joint_distribution_given_the_coefficients(roots, posterior):
    mapping, *parts = roots
    truth = oracle(mapping, np.hstack(parts), FREEDOM + 1).matrices

    def functions(matrices):
        joint = np.linalg.slogdet(matrices[..., 1:, 1:])[1], np.trace(matrices, 0, 2, 3)
        return np.stack([*joint, matrices[..., 0, 3], matrices[..., 0, 0] / matrices[..., 1, 1]])

    assert_same_distributions(functions(posterior.joint_draws()), functions(truth))


def test_an_entry_does_not_depend_on_which_others_are_asked_for(posterior):
    first, second = np.triu_indices(4)
    together = posterior.entries(first, second, False)
    for row in range(len(first)):
        np.testing.assert_allclose(
            together[row : row + 1][0], together[:][row], rtol=2e-3, atol=1e-3
        )
