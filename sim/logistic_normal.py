"""Data sets with known truth for pibble and orthus."""

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from scipy.optimize import brentq

from biomezoo.data.errors import InputError
from biomezoo.data.taxa.coordinates import proportions
from biomezoo.sim.simulation import Simulation, numbered, tidy_truth

_TERMS = ["Intercept", "group[T.treated]", "age"]
_AGE_MEAN, _AGE_SD = 45, 12
_FACTORS = 3
_ABUNDANCE_SD = 2.2
_LOG_DEPTH_SD = 0.4


def orthus(
    samples: int = 80,
    taxa: int = 30,
    features: int = 10,
    *,
    zeros: float = 0.3,
    effect: float = 2.0,
    affected: float = 0.15,
    visits: int = 1,
    seed: int = 0,
) -> Simulation:
    """Simulate a two-arm trial of counts and Gaussian features that share three latent factors.

    Args:
        samples: Number of samples.
        taxa: Number of taxa.
        zeros: Expected share of zero counts. The sequencing depth is set to give it.
        effect: Size of the effects, in log abundance. It is the treatment's effect, and that of two
            sds of age. Effects come in opposite pairs, so that they are sparse in centred
            log-ratios too.
        affected: Share of taxa that each covariate affects. The same share of the features is
            affected.
        visits: Samples per subject. Subjects keep their arm and age, and differ as much as one
            subject's samples do.
        features: Number of Gaussian features.
        seed: The same seed gives the same data.

    Returns:
        The tables `counts`, `gaussian` and `metadata`, with the true coefficients, variances,
        covariances and correlations.

    Example:
        >>> bz.sim.orthus(samples=20, taxa=8, features=3).inputs["gaussian"].shape
        (20, 3)
    """
    are_shares = 0 < zeros < 1 and 0 <= affected <= 1
    if not (are_shares and taxa >= 2 and features >= 0 and 1 <= visits <= samples / 4):
        raise InputError(
            "A simulation needs at least 4 subjects and 2 taxa, and shares between 0 and 1."
        )
    generator = np.random.default_rng(seed)
    ids = numbered("sample_", samples, "sample_id")
    taxon_ids, feature_ids = numbered("taxon_", taxa), numbered("metabolite_", features)
    subject = np.arange(samples) // visits
    treated = subject % 2
    age = generator.normal(_AGE_MEAN, _AGE_SD, samples).round(1)[subject]

    def effects(size: float) -> np.ndarray:
        parts = (_paired_effects(generator, count, affected) for count in (taxa, features))
        return size * np.concatenate(list(parts))

    treatment, ageing = effects(effect), effects(effect / (2 * _AGE_SD))
    typical = np.r_[generator.normal(0, _ABUNDANCE_SD, taxa), generator.normal(10, 2, features)]
    coefficients = np.vstack([typical - treatment / 2 - _AGE_MEAN * ageing, treatment, ageing])
    size = taxa + features
    loadings = generator.normal(size=(size, _FACTORS)) * (generator.random((size, _FACTORS)) < 0.35)
    root = np.hstack([loadings, np.diag(generator.uniform(0.6, 1.5, size))])
    responses = np.c_[np.ones(samples), treated, age] @ coefficients
    responses += generator.normal(size=(samples, root.shape[1])) @ root.T
    options = {"formula": "~ group + age"}
    columns = {"group": np.where(treated, "treated", "control"), "age": age}
    if visits > 1:
        responses += generator.normal(size=(samples, root.shape[1]))[subject] @ root.T
        options["group"] = "subject"
        columns["subject"] = numbered("subject_", int(subject[-1]) + 1)[subject]

    inputs = {
        "counts": pd.DataFrame(sequence(generator, responses[:, :taxa], zeros), ids, taxon_ids),
        "metadata": pd.DataFrame(columns, ids),
    }
    names = taxon_ids.append(feature_ids)
    coefficients[:, :taxa] -= coefficients[:, :taxa].mean(axis=1, keepdims=True)
    root[:taxa] -= root[:taxa].mean(axis=0)
    covariance = pd.DataFrame(root @ root.T, names, names)
    sds = np.sqrt(np.diag(covariance))
    correlation = covariance / np.outer(sds, sds)
    truth = {
        "coefficients": tidy_truth(pd.DataFrame(coefficients, _TERMS, names), "term", "feature"),
        "variances": pd.DataFrame({"feature": names, "truth": sds**2}),
        "covariances": tidy_truth(covariance.iloc[:taxa, :taxa], "taxon_a", "taxon_b"),
        "correlations": tidy_truth(correlation.iloc[:taxa, :taxa], "taxon_a", "taxon_b"),
    }
    if features:
        inputs["gaussian"] = pd.DataFrame(responses[:, taxa:], ids, feature_ids)
        truth["cross_covariances"] = tidy_truth(covariance.iloc[:taxa, taxa:], "taxon", "feature")
        truth["cross_correlations"] = tidy_truth(correlation.iloc[:taxa, taxa:], "taxon", "feature")
    return Simulation(inputs, options, truth)


def pibble(
    samples: int = 80,
    taxa: int = 30,
    *,
    zeros: float = 0.3,
    effect: float = 2.0,
    affected: float = 0.15,
    visits: int = 1,
    seed: int = 0,
) -> Simulation:
    """Simulate a two-arm trial of counts: that of `orthus`, without its Gaussian features.

    Args:
        samples: Number of samples.
        taxa: Number of taxa.
        zeros: Expected share of zero counts. The sequencing depth is set to give it.
        effect: Size of the effects, in log abundance. It is the treatment's effect, and that of two
            sds of age. Effects come in opposite pairs, so that they are sparse in centred
            log-ratios too.
        affected: Share of taxa that each covariate affects.
        visits: Samples per subject. Subjects keep their arm and age, and differ as much as one
            subject's samples do.
        seed: The same seed gives the same data.

    Returns:
        The tables `counts` and `metadata`, with the true coefficients, variances, covariances and
        correlations.

    Example:
        >>> bz.sim.pibble(samples=20, taxa=8).inputs["counts"].shape
        (20, 8)
    """
    return orthus(
        samples, taxa, 0, zeros=zeros, effect=effect, affected=affected, visits=visits, seed=seed
    )


def sequence(
    generator: np.random.Generator, log_abundance: Float[np.ndarray, "sample taxon"], zeros: float
) -> Int[np.ndarray, "sample taxon"]:
    """Multinomial counts, at uneven depths that leave about a share `zeros` of them at zero."""
    composition = proportions(log_abundance)
    relative_depth = generator.lognormal(0, _LOG_DEPTH_SD, len(composition))

    def excess_zeros(log_depth: float) -> float:
        return np.exp(-np.exp(log_depth) * relative_depth[:, None] * composition).mean() - zeros

    depth = np.exp(brentq(excess_zeros, -20, 40))
    return generator.multinomial(np.ceil(depth * relative_depth).astype(np.int64), composition)


def _paired_effects(generator: np.random.Generator, count: int, affected: float) -> np.ndarray:
    pairs = min(int(np.ceil(affected * count / 2)), count // 2)
    return generator.permutation(np.repeat([1.0, -1.0, 0.0], [pairs, pairs, count - 2 * pairs]))
