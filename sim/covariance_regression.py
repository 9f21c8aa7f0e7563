"""Studies with known truth for MiCoRe."""

import numpy as np
import pandas as pd

from biomezoo.data.errors import InputError
from biomezoo.sim.logistic_normal import sequence
from biomezoo.sim.simulation import Simulation, numbered, tidy_truth


def micore(
    samples: int = 150,
    taxa: int = 10,
    *,
    zeros: float = 0.1,
    change: float = 1.0,
    affected: float = 0.4,
    seed: int = 0,
) -> Simulation:
    """Counts whose correlations depend on a standard normal covariate `x`.

    Args:
        zeros: The expected share of zero counts.
        change: How much a latent factor's loading on an affected taxon grows per unit of `x`,
            in residual sds. At zero, no correlation changes.
        affected: The share of taxa that load on that factor.
    """
    if samples < 4 or taxa < 3 or not (0 < zeros < 1 and 0 <= affected <= 1):
        raise InputError(
            "A simulation needs at least 4 samples and 3 taxa, and shares between 0 and 1."
        )
    generator = np.random.default_rng(seed)
    ids, names = numbered("sample_", samples, "sample_id"), numbered("taxon_", taxa)
    design = np.c_[np.ones(samples), generator.normal(size=samples).round(3)]
    coefficients = np.vstack([generator.normal(0, 1.5, taxa), generator.normal(0, 0.3, taxa)])
    root = np.hstack(
        [np.diag(generator.uniform(0.7, 1.3, taxa)), generator.normal(0, 0.4, (taxa, 2))]
    )
    signs = generator.permutation(
        np.resize([1, -1], taxa) * (np.arange(taxa) < round(affected * taxa))
    )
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
    in_clr = pd.DataFrame(
        coefficients - coefficients.mean(axis=1, keepdims=True), ["Intercept", "x"], names
    )
    return Simulation(
        {
            "counts": pd.DataFrame(sequence(generator, log_abundance, zeros), ids, names),
            "metadata": pd.DataFrame({"x": design[:, 1]}, ids),
        },
        {"formula": "~ x"},
        {
            "correlation_changes": tidy_truth(
                correlation(high) - correlation(low), "taxon_a", "taxon_b"
            ).assign(term="x"),
            "correlations": tidy_truth(correlation(design[:, 1].mean()), "taxon_a", "taxon_b"),
            "coefficients": tidy_truth(in_clr, "term", "feature"),
        },
    )
