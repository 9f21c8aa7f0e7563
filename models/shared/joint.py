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
from jax.scipy.linalg import block_diag, cho_solve, solve_triangular

from biomezoo.inference.exact import cholesky, wishart_root
from biomezoo.inference.hmc import HMCInfo
from biomezoo.inference.kernel import Kernel
from biomezoo.models.counts.absence_jumps import jump_in_turn, prepare_jumps
from biomezoo.models.counts.latent_counts import (
    Cells,
    LatentState,
    prepare_cells,
    start_latents,
    tune_latents,
    update_latents,
    with_absences,
    with_principal_patterns,
)
from biomezoo.models.counts.log_ratios import centred, to_alr, to_clr
from biomezoo.models.shared.conjugate import Regression, compressed, draw_coefficient_noise
from biomezoo.models.shared.problem import Problem
from biomezoo.models.shared.shrinkage import (
    Shrinkage,
    learned_prior,
    recorded_shrinkage,
    start_shrinkage,
)

_TRANSITIONS_PER_JUMP = 2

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
    shrinkage: Shrinkage | None
    """If there is one, Ξ here is diagonal, and holds its median variances."""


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
    cells = with_absences(prepare_cells(problem.counts, design), problem.presence)
    if problem.presence is not None:
        cells = with_principal_patterns(cells)
    mean = to_clr((to_basis @ prior.coefficient_mean).T, taxa)
    expected, root = mean[:, :terms] @ rows, xp.linalg.cholesky(prior.covariance_scale)
    responses = xp.concat([cells.anchor, problem.gaussian.T])
    # An upper root, so that the features' whitened residuals do not depend on the taxa.
    upper = xp.linalg.cholesky(prior.covariance_scale[::-1, ::-1])[::-1, ::-1]
    whitening, missing = xp.linalg.solve(upper, to_alr(xp.eye(len(responses)), taxa)), None
    if problem.shrinkage is not None:
        sds = xp.sqrt(problem.shrinkage.variances)
        whitening, root = xp.diag(1 / sds), to_alr(xp.diag(sds), taxa)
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
        problem.shrinkage,
    )
    return Data(cells, joint, xp.linalg.inv(triangle), mean, to_clr(root, taxa), responses)


def joint_kernel(
    own: OwnTerms, finish: Callable[[Array, Values, Data], Values] = lambda key, draw, data: draw
) -> Kernel:
    """`finish` turns what `record` keeps into what the model wants kept."""

    def step(key: Array, state: LatentState, data: Data) -> tuple[LatentState, HMCInfo]:
        return update(own, key, state, data.cells, data.joint)

    def record(key: Array, state: LatentState, data: Data) -> Values:
        draw_key, finish_key = jax.random.split(key)
        return finish(finish_key, _record(own, draw_key, state, data), data)

    return Kernel(partial(_init, own), step, record, tune_latents, thinned=("clr",))


def update(
    own: OwnTerms, key: Array, state: LatentState, cells: Cells, joint: Joint
) -> tuple[LatentState, HMCInfo]:
    """A trajectory, after any jumps between absent and present."""

    def jumped(key: Array, state: LatentState) -> LatentState:
        prior_key, jump_key = jax.random.split(key)
        offset, (values,) = state.position.offset, state.position.others
        zeros = prepare_jumps(jump_key, offset, state.odds_of_presence(cells), cells.absences)
        prior = _drawn_prior(prior_key, _matrix_t(own, offset, joint, values))
        return state.moved_by(jump_in_turn(zeros, *prior))

    if cells.absences is not None:
        key, jump_key = jax.random.split(key)
        is_due = state.transitions % _TRANSITIONS_PER_JUMP == 0
        state = jax.lax.cond(is_due, jumped, lambda _, same: same, jump_key, state)
    return update_latents(key, state, cells, partial(log_prior, own), joint)


def log_prior(own: OwnTerms, offset: Array, joint: Joint, values: Values) -> Array:
    factor, residuals, _, exponent, density = _matrix_t(own, offset, joint, values)
    dimension = len(residuals) - (joint.shrinkage is not None)
    stacked, spare = jnp.vstack([factor, residuals]), exponent - dimension
    return density + spare * _half_log_det(factor) - exponent * _half_log_det(stacked)


class _MatrixT(NamedTuple):
    factor: Array
    residuals: Array
    taxon_whitening: Array
    """Turns a change in the offset into one in the taxa's rows of the residuals."""
    exponent: Array
    density: Array
    """The terms that hold neither determinant."""


def _drawn_prior(key: Array, prior: _MatrixT) -> tuple[Array, Array]:
    """Given a draw of Λ and Σ: the taxa's precision, and that times their residuals."""
    wishart_key, weight_key, error_key = jax.random.split(key, 3)
    of_taxa, of_features = jnp.split(prior.residuals, [len(prior.taxon_whitening)])
    known, (taxa, samples) = jnp.vstack([prior.factor, of_features]), of_taxa.shape
    inverse = _inverse_gram(known)[1]

    def unexplained(rows: Array) -> Array:
        is_wide = len(known) <= samples
        return rows - (rows @ known.T) @ (inverse @ known) if is_wide else rows @ inverse

    scatter = jnp.eye(taxa) + unexplained(of_taxa) @ of_taxa.T
    mixing = wishart_root(wishart_key, prior.exponent, taxa)
    root = solve_triangular(cholesky(scatter), mixing, lower=True, trans=1)
    # A draw from the prior, moved by the regression on what it gets wrong, is a posterior draw.
    errors = jax.random.normal(error_key, of_taxa.shape)
    made_up = jax.random.normal(weight_key, (taxa, len(known))) @ known + errors
    errors += unexplained(root.T @ of_taxa - made_up)
    root = prior.taxon_whitening.T @ root
    return root @ root.T, root @ errors


def _matrix_t(own: OwnTerms, offset: Array, joint: Joint, values: Values) -> _MatrixT:
    added, root, density = own.expand(values, joint)
    factor = root.T @ jnp.vstack([joint.design, added])
    residuals = joint.residuals - joint.whitened_mean @ added
    if joint.membership is not None:
        scale = jnp.exp(values["log_group_scale"])
        factor = jnp.vstack([factor, scale * joint.membership])
        density += values["log_group_scale"] - (scale / joint.group_scale) ** 2 / 2
    if joint.missing is not None:
        residuals += joint.missing.whitening @ _fillings(values, joint.missing, offset.shape[1])
    taxa, shrinkage = len(offset), joint.shrinkage
    if shrinkage is None:
        residuals += joint.taxon_whitening @ offset
        return _MatrixT(
            factor, residuals, joint.taxon_whitening[: taxa - 1], joint.exponent, density
        )
    residuals = residuals.at[:taxa].add(offset * shrinkage.variances[:taxa, None] ** -0.5)
    whiten, exponent, rest = learned_prior(values, shrinkage, taxa, offset.shape[1])
    whitening = whiten(joint.taxon_whitening)[:taxa]
    return _MatrixT(factor, whiten(residuals), whitening, exponent, density + rest)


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
    if joint.shrinkage is not None:
        learned = start_shrinkage(jax.random.fold_in(key, 1), *joint.residuals.shape)
        values, scales = values | learned[0], scales | learned[1]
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
    kept |= recorded_shrinkage(values, joint.shrinkage) | state.recorded_presence(data.cells)
    prior_root, freedom = covariance_prior(kept, joint, data.prior_root)
    noise = draw_coefficient_noise(key, len(design), prior_root, scatter_root, freedom)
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


def covariance_prior(draw: Values, joint: Joint, root: Array) -> tuple[Array, Array]:
    """A root of Ξ in CLR, and υ + N, for a draw that holds what `recorded_shrinkage` gives."""
    if joint.shrinkage is None:
        return root, joint.exponent
    return root * jnp.sqrt(draw["prior_scales"]), draw["prior_worth"] + sum(joint.residuals.shape)


def _fillings(values: Values, missing: Missing, samples: int) -> Array:
    empty = jnp.zeros((len(missing.features), samples), values["missing"].dtype)
    return empty.at[missing.rows, missing.samples].set(values["missing"], unique_indices=True)


@jax.custom_vjp
def _half_log_det(rows: Array) -> Array:
    """½ log |I + rows rows′|."""
    return _half_log_det_and_gradient(rows)[0]


def _half_log_det_and_gradient(rows: Array) -> tuple[Array, Array]:
    value, inverse = _inverse_gram(rows)
    return value, inverse @ rows if len(rows) <= rows.shape[1] else rows @ inverse


def _inverse_gram(rows: Array) -> tuple[Array, Array]:
    """Half the log determinant and the inverse of I + the smaller of rows rows′ and rows′ rows."""
    is_wide, identity = len(rows) <= rows.shape[1], jnp.eye(min(rows.shape), dtype=rows.dtype)
    root = cholesky(identity + (rows @ rows.T if is_wide else rows.T @ rows))
    return jnp.sum(jnp.log(jnp.diag(root))), cho_solve((root, True), identity)


_half_log_det.defvjp(_half_log_det_and_gradient, lambda gradient, weight: (weight * gradient,))
