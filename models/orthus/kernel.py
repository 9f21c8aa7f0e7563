"""The collapsed sampler: HMC on the log abundances alone, then exact draws of the rest.

It serves the published model, with a fixed prior and no terms; `sampler.joint` serves otherwise.
Recorded responses are the taxa in CLR, followed by the Gaussian features.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from biomezoo.inference.mcmc.hmc import HMCInfo
from biomezoo.inference.mcmc.kernel import Kernel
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
    coefficient_mean: Array
    """Responses × terms, as are all arrays here that have responses."""
    prior_root: Array
    expected_clr: Array
    gaussian_residuals: Array
    gaussian_span: Array
    """Samples × at most features: orthonormal columns that span the features' scatter."""
    gaussian_root: Array
    """The features' part of the scatter's root, in the basis that `record` uses."""


def prepare(counts: Any, gaussian: Any, design: Any, prior: Prior) -> Data:
    """Everything that stays fixed along the chain, from NumPy or JAX arrays."""
    xp = design.__array_namespace__()
    (samples, taxa), features = counts.shape, gaussian.shape[1]
    reads = with_principal_patterns(prepare_reads(counts, design))
    mean = to_clr(prior.coefficient_mean.T, taxa)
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
    span, gaussian_root = _rotate_scatter(regression.whiten(gaussian_residuals), taxa)
    return Data(
        reads, collapsed, regression, mean, prior_root, expected[:taxa], gaussian_residuals, span,
        gaussian_root,
    )  # fmt: skip


def init(key: Array, data: Data) -> LatentState:
    return start_latents(key, data.reads)


def step(key: Array, state: LatentState, data: Data) -> tuple[LatentState, HMCInfo]:
    return update_latents(key, state, data.reads, collapsed_log_density, data.collapsed)


def record(key: Array, state: LatentState, data: Data) -> dict[str, Array]:
    return record_at(key, state.clr(data.reads), data)


def record_at(key: Array, clr: Array, data: Data) -> dict[str, Array]:
    """Draw the coefficients, and keep what a draw of the covariance needs."""
    regression = data.regression
    residuals = jnp.vstack([clr - data.expected_clr, data.gaussian_residuals])
    scatter_root = regression.whiten(residuals)
    terms = data.coefficient_mean.shape[1]
    noise = draw_coefficient_noise(
        key, terms, data.prior_root, scatter_root, data.collapsed.exponent
    )
    estimate = data.coefficient_mean + residuals @ regression.estimator
    return {
        "coefficients": estimate.T + regression.coefficient_root @ noise,
        "coefficient_noise": noise.astype(jnp.float32),
        "scatter_root": _taxon_root(scatter_root[: len(clr)], data).astype(jnp.float32),
        "clr": clr.T.astype(jnp.float32),
    }


KERNEL = Kernel(init, step, record, tune_latents, thinned=("clr",))
JOINT_KERNEL = joint_kernel()


def _rotate_scatter(scatter_root: Any, taxa: int) -> tuple[Any, Any]:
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
