"""The collapsed sampler: HMC on the log abundances alone, then exact draws of the rest.

It serves the published model, with a fixed prior and no terms; `sampler.joint` serves otherwise.
Recorded responses are the taxa in CLR, followed by the Gaussian features.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Int

from biomezoo.inference.mcmc.hmc import HMCInfo
from biomezoo.inference.mcmc.kernel import Kernel, Values
from biomezoo.models.counts.latent_counts import (
    LatentState,
    Reads,
    prepare_reads,
    start_latents,
    tune_latents,
    update_latents,
    with_principal_patterns,
)
from biomezoo.models.counts.log_ratios import to_clr
from biomezoo.models.regression.sampler.collapsed import (
    CollapsedPrior,
    collapse,
    collapsed_log_density,
)
from biomezoo.models.regression.sampler.conjugate import (
    Regression,
    compressed,
    draw_coefficient_noise,
)
from biomezoo.models.regression.sampler.joint_draws import joint_kernel
from biomezoo.models.regression.term import Prior


class Data(NamedTuple):
    reads: Reads
    collapsed: CollapsedPrior
    regression: Regression
    coefficient_mean: Float[Array, "response term"]
    prior_root: Float[Array, "response ratio"]
    expected_clr: Float[Array, "taxon sample"]
    gaussian_residuals: Float[Array, "feature sample"]
    gaussian_span: Float[Array, "sample axis"]
    """Orthonormal columns, no more than the features, that span their scatter."""
    gaussian_root: Float[Array, "feature column"]
    """The features' part of the scatter's root, in the basis that `record` uses."""


def prepare(
    counts: Int[np.ndarray, "sample taxon"],
    gaussian: Float[np.ndarray, "sample feature"],
    design: Float[np.ndarray, "sample term"],
    prior: Prior,
) -> Data:
    """Everything that stays fixed along the chain."""
    xp = design.__array_namespace__()
    (samples, taxa), features = counts.shape, gaussian.shape[1]
    reads = with_principal_patterns(prepare_reads(counts, design))
    mean = to_clr(xp.asarray(prior.coefficient_mean).T, taxa)
    expected = mean @ design.T
    gaussian_residuals = gaussian.T - expected[taxa:]

    # With the features first, Cholesky gives their scale, their regression and what is left.
    order = xp.roll(xp.arange(taxa - 1 + features), features)
    root = xp.linalg.cholesky(prior.covariance_scale[order][:, order])
    prior_root = to_clr(xp.roll(root, -features, axis=0), taxa)
    explained, leftover = prior_root[:taxa, :features], prior_root[:taxa, features:]
    standardised = xp.linalg.solve(root[:features, :features], gaussian_residuals)
    collapsed = collapse(
        residuals=reads.anchor - expected[:taxa] - explained @ standardised,
        factor=xp.concat([design @ prior.coefficient_root, standardised.T], axis=1),
        scale=leftover @ leftover.T,
        exponent=prior.degrees_of_freedom + samples,
    )

    regression = Regression.of(design, prior.coefficient_root)
    of_features = gaussian_residuals, *_rotate_scatter(regression.whiten(gaussian_residuals), taxa)
    return Data(reads, collapsed, regression, mean, prior_root, expected[:taxa], *of_features)


def init(key: Array, data: Data) -> LatentState:
    return start_latents(key, data.reads)


def step(key: Array, state: LatentState, data: Data) -> tuple[LatentState, HMCInfo]:
    return update_latents(key, state, data.reads, collapsed_log_density, data.collapsed)


def record(key: Array, state: LatentState, data: Data) -> Values:
    return record_at(key, state.clr(data.reads), data)


def record_at(key: Array, clr: Array, data: Data) -> Values:
    """Draw the coefficients, and keep what a draw of the covariance needs."""
    regression = data.regression
    residuals = jnp.vstack([clr - data.expected_clr, data.gaussian_residuals])
    scatter_root = regression.whiten(residuals)
    terms, freedom = data.coefficient_mean.shape[1], data.collapsed.exponent
    noise = draw_coefficient_noise(key, terms, data.prior_root, scatter_root, freedom)
    estimate = data.coefficient_mean + residuals @ regression.estimator
    return {
        "coefficients": estimate.T + regression.coefficient_root @ noise,
        "coefficient_noise": noise.astype(jnp.float32),
        "scatter_root": _taxon_root(scatter_root[: len(clr)], data).astype(jnp.float32),
        "clr": clr.T.astype(jnp.float32),
    }


KERNEL = Kernel(init, step, record, tune_latents, thinned=("clr",))
JOINT_KERNEL = joint_kernel()


def _rotate_scatter[A: (Array, np.ndarray)](scatter_root: A, taxa: int) -> tuple[A, A]:
    """A basis that lets the taxa's root shrink to taxa + features columns, if that is fewer."""
    xp = scatter_root.__array_namespace__()
    features, samples = scatter_root.shape
    if samples <= taxa + features:
        return xp.zeros((samples, 0)), scatter_root
    # The polar decomposition is the same on every machine, so a saved fit can rebuild its root.
    lengths = xp.linalg.vector_norm(scatter_root, axis=1, keepdims=True) + 1e-300
    left, sizes, right = xp.linalg.svd(scatter_root / lengths, full_matrices=False)
    root = lengths * (left * sizes) @ left.T
    return (left @ right).T, xp.concat([root, xp.zeros((features, taxa))], axis=1)


def _taxon_root(scatter_root: Array, data: Data) -> Array:
    if scatter_root.shape[1] == data.gaussian_root.shape[1]:
        return scatter_root
    shared = scatter_root @ data.gaussian_span
    return jnp.hstack([shared, compressed(scatter_root - shared @ data.gaussian_span.T)])
