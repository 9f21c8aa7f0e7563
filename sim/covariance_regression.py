"""Data sets with known truth for MiCoRe."""

import numpy as np
import pandas as pd

from biomezoo.data.errors import InputError
from biomezoo.sim.logistic_normal import sequence
from biomezoo.sim.simulation import Simulation, numbered, tidy_truth

_TERMS = ["Intercept", "x"]


def micore(
    samples: int = 150,
    taxa: int = 10,
    *,
    zeros: float = 0.1,
    change: float = 1.0,
    affected: float = 0.4,
    seed: int = 0,
) -> Simulation:
    """Simulate counts whose correlations depend on a standard normal covariate `x`.

    Args:
        samples: Number of samples.
        taxa: Number of taxa.
        zeros: Expected share of zero counts. The sequencing depth is set to give it.
        change: How fast the correlations change; 0 for not at all. An affected taxon's loading on a
            latent factor grows by this many residual sds per unit of `x`.
        affected: Share of taxa whose correlations change.
        seed: The same seed gives the same data.

    Returns:
        The tables `counts` and `metadata`, with the true coefficients, the correlations at the mean
        of `x`, and their changes from its 10th to its 90th percentile.

    Example:
        >>> bz.sim.micore(samples=20, taxa=5).inputs["counts"].shape
        (20, 5)
    """
    if samples < 4 or taxa < 3 or not (0 < zeros < 1 and 0 <= affected <= 1):
        raise InputError(
            "A simulation needs at least 4 samples and 3 taxa, and shares between 0 and 1."
        )
    generator = np.random.default_rng(seed)
    ids, names = numbered("sample_", samples, "sample_id"), numbered("taxon_", taxa)
    design = np.c_[np.ones(samples), generator.normal(size=samples).round(3)]
    coefficients = np.vstack([generator.normal(0, 1.5, taxa), generator.normal(0, 0.3, taxa)])
    root = np.c_[np.diag(generator.uniform(0.7, 1.3, taxa)), generator.normal(0, 0.4, (taxa, 2))]
    is_affected = np.arange(taxa) < round(affected * taxa)
    signs = generator.permutation(np.resize([1, -1], taxa) * is_affected)
    loadings = np.outer([1, change], signs)
    log_abundance = (
        design @ coefficients
        + generator.normal(size=(samples, 1)) * (design @ loadings)
        + generator.normal(size=(samples, root.shape[1])) @ root.T
    )

    def correlation(x: float) -> pd.DataFrame:
        both = np.c_[root, np.array([1, x]) @ loadings]
        both -= both.mean(axis=0)
        both /= np.linalg.norm(both, axis=1, keepdims=True)
        return pd.DataFrame(both @ both.T, names, names)

    low, high = np.quantile(design[:, 1], [0.1, 0.9])
    changes = tidy_truth(correlation(high) - correlation(low), "taxon_a", "taxon_b")
    in_clr = coefficients - coefficients.mean(axis=1, keepdims=True)
    inputs = {
        "counts": pd.DataFrame(sequence(generator, log_abundance, zeros), ids, names),
        "metadata": pd.DataFrame({"x": design[:, 1]}, ids),
    }
    truth = {
        "correlation_changes": changes.assign(term="x"),
        "correlations": tidy_truth(correlation(design[:, 1].mean()), "taxon_a", "taxon_b"),
        "coefficients": tidy_truth(pd.DataFrame(in_clr, _TERMS, names), "term", "feature"),
    }
    return Simulation(inputs, {"formula": "~ x"}, truth)
