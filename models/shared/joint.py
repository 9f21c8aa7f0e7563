"""The regression's sampler when more than the log abundances is unknown.

Coefficients and covariance are still integrated out. A subject scale, missing measurements and a
model's own parameters then move with the log abundances in one trajectory, under

    p(V) ∝ |I + F F′|^(−M/2) |I + E (I + F′F)⁻¹ E′|^(−n/2) = |I + F F′|^((n−M)/2) |I + W W′|^(−n/2),

where E holds the M responses' residuals whitened by Ξ, F is the design times a root of Γ (terms ×
samples), W stacks F on E, and n = υ + N.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import block_diag, cho_solve

from biomezoo.inference.exact import cholesky
from biomezoo.inference.hmc import HMCInfo
from biomezoo.inference.kernel import Kernel
from biomezoo.models.shared.conjugate import Regression, compressed, draw_coefficient_noise
from biomezoo.models.shared.latent_counts import (
    Cells,
    LatentState,
    prepare_cells,
    start_latents,
    tune_latents,
    update_latents,
)
from biomezoo.models.shared.log_ratios import centred, to_alr, to_clr
from biomezoo.models.shared.problem import Problem

type Values = dict[str, Array]


class Missing(NamedTuple):
    features: Array
    """Those with gaps, numbered among the responses."""
    rows: Array
    """Each gap's place in `features`."""
    samples: Array
    units: Array
    whitening: Array


class Joint(NamedTuple):
    """Terms are in an orthonormal basis, so that float32 holds covariates of any origin."""

    design: Array
    """Terms × samples."""
    coefficient_root: Array
    whitened_mean: Array
    residuals: Array
    """E at offset zero, before the model's own terms."""
    taxon_whitening: Array
    exponent: Array
    membership: Array | None
    group_scale: Any
    missing: Missing | None
    term_freedom: Array | None


class Data(NamedTuple):
    cells: Cells
    joint: Joint
    basis: Array
    coefficient_mean: Array
    prior_root: Array
    responses: Array
    """In CLR at offset zero, with gaps at the prior's mean."""


class OwnTerms(NamedTuple):
    """What a model adds to the design. The default is nothing."""

    start: Callable[[Array, Joint], tuple[Values, Values]] = lambda key, joint: ({}, {})
    """-> dispersed values, and their rough posterior sds."""
    expand: Callable[[Values, Joint], tuple[Array, Array, Any]] = lambda values, joint: (
        joint.design[:0],
        joint.coefficient_root,
        0,
    )
    """-> the added rows of the design, a root of Γ for all rows, and the values' log prior."""


def prepare(problem: Problem) -> Data:
    """From NumPy or JAX arrays. Gaps in the Gaussian table may hold anything."""
    design, prior, gaps = problem.design, problem.prior, problem.missing
    xp, taxa = design.__array_namespace__(), problem.counts.shape[1]
    samples, terms = design.shape
    orthonormal, triangle = xp.linalg.qr(design / samples**0.5)
    rows = orthonormal.T * samples**0.5
    to_basis = xp.kron(xp.eye(len(prior.coefficient_mean) // terms), triangle)
    cells = prepare_cells(problem.counts, design)
    mean = to_clr((to_basis @ prior.coefficient_mean).T, taxa)
    expected, root = mean[:, :terms] @ rows, xp.linalg.cholesky(prior.covariance_scale)
    responses = xp.concat([cells.anchor, problem.gaussian.T])
    whitening, missing = xp.linalg.solve(root, to_alr(xp.eye(len(responses)), taxa)), None
    if gaps is not None:
        features, places = np.unique(taxa + gaps[1], return_inverse=True)
        is_gap = np.zeros(responses.shape, bool)
        is_gap[taxa + gaps[1], gaps[0]] = True
        responses = xp.where(is_gap, expected, responses)
        units = xp.sqrt(xp.diagonal(prior.covariance_scale)[features - 1])
        missing = Missing(features, places, gaps[0], units, whitening[:, features] * units)
    joint = Joint(
        rows,
        to_basis @ prior.coefficient_root,
        whitening @ mean[:, terms:],
        whitening @ (responses - expected),
        whitening[:, :taxa],
        prior.degrees_of_freedom + samples,
        problem.membership,
        problem.group_scale,
        missing,
        problem.term_freedom,
    )
    return Data(cells, joint, xp.linalg.inv(triangle), mean, to_clr(root, taxa), responses)


def joint_kernel(
    own: OwnTerms, finish: Callable[[Array, Values, Data], Values] = lambda key, draw, data: draw
) -> Kernel:
    """`finish` turns what `record` keeps into what the model wants kept."""

    def step(key: Array, state: LatentState, data: Data) -> tuple[LatentState, HMCInfo]:
        return update_latents(key, state, data.cells, partial(log_prior, own), data.joint)

    def record(key: Array, state: LatentState, data: Data) -> Values:
        draw_key, finish_key = jax.random.split(key)
        return finish(finish_key, _record(own, draw_key, state, data), data)

    return Kernel(partial(_init, own), step, record, tune_latents, thinned=("clr",))


def log_prior(own: OwnTerms, offset: Array, joint: Joint, values: Values) -> Array:
    added, root, density = own.expand(values, joint)
    factor = root.T @ jnp.vstack([joint.design, added])
    residuals = joint.residuals + joint.taxon_whitening @ offset - joint.whitened_mean @ added
    if joint.membership is not None:
        scale = jnp.exp(values["log_group_scale"])
        factor = jnp.vstack([factor, scale * joint.membership])
        density += values["log_group_scale"] - (scale / joint.group_scale) ** 2 / 2
    if joint.missing is not None:
        residuals += joint.missing.whitening @ _fillings(values, joint.missing, offset.shape[1])
    stacked, spare = jnp.vstack([factor, residuals]), joint.exponent - len(residuals)
    return density + spare * _half_log_det(factor) - joint.exponent * _half_log_det(stacked)


def _init(own: OwnTerms, key: Array, data: Data) -> LatentState:
    latent_key, own_key, group_key, missing_key = jax.random.split(key, 4)
    joint = data.joint
    values, scales = own.start(own_key, joint)
    if joint.membership is not None:
        values["log_group_scale"] = jax.random.uniform(group_key, minval=-1)
        scales["log_group_scale"] = (
            jnp.float64(len(joint.membership) * len(joint.residuals)) ** -0.5
        )
    if joint.missing is not None:
        scales["missing"] = jnp.full(len(joint.missing.rows), 0.3)
        values["missing"] = 0.5 * jax.random.normal(missing_key, scales["missing"].shape)
    return start_latents(latent_key, data.cells, (values,), (scales,))


def _record(own: OwnTerms, key: Array, state: LatentState, data: Data) -> Values:
    """Draw all coefficients, and keep what a draw of the covariance needs."""
    joint, (values,), clr = data.joint, state.position.others, state.clr(data.cells)
    added, root, _ = own.expand(values, joint)
    design = jnp.vstack([joint.design, added])
    responses = data.responses.at[: len(clr)].set(clr)
    kept = {}
    if (missing := joint.missing) is not None:
        fillings = missing.units[:, None] * _fillings(values, missing, clr.shape[1])
        responses = responses.at[missing.features].add(fillings)
        kept["imputed"] = responses[missing.features[missing.rows], missing.samples]
    residuals, fixed = responses - data.coefficient_mean @ design, len(design)
    if joint.membership is not None:
        kept["group_scale"] = jnp.exp(values["log_group_scale"])
        design = jnp.vstack([design, joint.membership])
        root = block_diag(root, kept["group_scale"] * jnp.eye(len(joint.membership)))

    # Empty samples change nothing, and give a design of more terms than samples its full rank.
    padding = (0, 0), (0, max(len(design) - design.shape[1], 0))
    regression, residuals = (
        Regression.of(jnp.pad(design, padding).T, root),
        jnp.pad(residuals, padding),
    )
    scatter_root = regression.whiten(residuals)
    noise = draw_coefficient_noise(key, len(design), data.prior_root, scatter_root, joint.exponent)
    effects = (residuals @ regression.estimator).T + regression.coefficient_root @ noise
    blocks = (data.coefficient_mean.T + effects[:fixed]).reshape(
        -1, len(data.basis), len(responses)
    )
    coefficients = data.basis @ blocks
    if len(added):
        kept["loadings"] = coefficients[1:]
    if joint.membership is not None:
        kept["subject_effects"] = effects[fixed:].astype(jnp.float32)
    return kept | {
        "coefficients": coefficients[0],
        "coefficient_noise": noise.astype(jnp.float32),
        "scatter_root": compressed(scatter_root).astype(jnp.float32),
        "clr": centred(clr).T.astype(jnp.float32),
    }


def _fillings(values: Values, missing: Missing, samples: int) -> Array:
    empty = jnp.zeros((len(missing.features), samples), values["missing"].dtype)
    return empty.at[missing.rows, missing.samples].set(values["missing"], unique_indices=True)


@jax.custom_vjp
def _half_log_det(rows: Array) -> Array:
    """½ log |I + rows rows′|."""
    return _half_log_det_and_gradient(rows)[0]


def _half_log_det_and_gradient(rows: Array) -> tuple[Array, Array]:
    is_wide, identity = len(rows) <= rows.shape[1], jnp.eye(min(rows.shape), dtype=rows.dtype)
    root = cholesky(identity + (rows @ rows.T if is_wide else rows.T @ rows))
    inverse = cho_solve((root, True), identity)
    return jnp.sum(jnp.log(jnp.diag(root))), inverse @ rows if is_wide else rows @ inverse


_half_log_det.defvjp(_half_log_det_and_gradient, lambda gradient, weight: (weight * gradient,))
