"""The regression's sampler when more than the log abundances is unknown.

Coefficients and covariance are integrated out, which leaves a matrix t. The log abundances then
move in one trajectory with whatever else a fit has: the covariance prior's parameters, the samples'
scales, a subject scale, gaps in the measurements, and a model's own parameters. Under the learned
prior the taxa have one matrix t, and the features another in which the taxa are known.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from biomezoo.inference.hmc import HMCInfo
from biomezoo.models.counts.absence_jumps import jump_in_turn, prepare_jumps
from biomezoo.models.counts.latent_counts import (
    Cells,
    LatentState,
    prepare_cells,
    start_latents,
    update_latents,
    with_absences,
    with_principal_patterns,
)
from biomezoo.models.counts.log_ratios import to_alr, to_clr
from biomezoo.models.shared.conjugate import orthonormal_terms
from biomezoo.models.shared.gaps import Gaps, opened
from biomezoo.models.shared.matrix_t import MatrixT
from biomezoo.models.shared.problem import Problem
from biomezoo.models.shared.shrinkage import (
    Shrinkage,
    learned_at,
    log_normaliser,
    start_shrinkage,
    taxon_whitener,
)

_TRANSITIONS_PER_JUMP = 2

type Values = dict[str, Array]


class Joint(NamedTuple):
    """Terms are in an orthonormal basis, so that float32 holds covariates of any origin."""

    design: Array
    """Terms × samples."""
    coefficient_root: Array
    added_mean: Array
    """The prior's mean for a model's own terms."""
    residuals: Array
    """At offset zero, before the model's own terms."""
    sds: Array
    """The responses' units here."""
    whitening: Array | None
    """By a Ξ that is given."""
    exponent: Array
    """υ + N, for a υ that is given."""
    membership: Array | None
    group_scale: Any
    gaps: Gaps | None
    term_freedom: Array | None
    shrinkage: Shrinkage | None


class Data(NamedTuple):
    cells: Cells
    joint: Joint
    basis: Array
    coefficient_mean: Array
    prior_root: Array
    """Of Ξ in CLR; if that is learned, of its median variances."""
    responses: Array
    """In CLR at offset zero, with gaps at their origins."""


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
    design, prior = problem.design, problem.prior
    xp, taxa = design.__array_namespace__(), problem.counts.shape[1]
    (samples, terms), (rows, triangle) = design.shape, orthonormal_terms(design)
    to_basis = xp.kron(xp.eye(len(prior.coefficient_mean) // terms), triangle)
    cells = with_absences(prepare_cells(problem.counts, design), problem.presence)
    cells = with_principal_patterns(cells)
    mean = to_clr((to_basis @ prior.coefficient_mean).T, taxa)
    expected, responses = mean[:, :terms] @ rows, xp.concat([cells.anchor, problem.gaussian.T])
    is_feature, whitening, gaps = xp.arange(len(responses)) >= taxa, None, None
    if problem.shrinkage is None:
        root = to_clr(xp.linalg.cholesky(prior.covariance_scale), taxa)
        sds = xp.where(is_feature, xp.linalg.vector_norm(root, axis=1), 1)
        # An upper root, so that the features' whitened residuals do not depend on the taxa.
        upper = xp.linalg.cholesky(prior.covariance_scale[::-1, ::-1])[::-1, ::-1]
        whitening = xp.linalg.solve(upper, to_alr(xp.diag(sds), taxa))
    else:
        root = to_clr(to_alr(xp.diag(xp.sqrt(problem.shrinkage.variances)), taxa), taxa)
        sds = xp.where(is_feature, xp.sqrt(problem.shrinkage.variances), 1)
    if problem.missing is not None:
        places = taxa + problem.missing[1], problem.missing[0]
        responses, gaps = opened(responses, expected, places, problem.limits)
    joint = Joint(
        rows,
        to_basis @ prior.coefficient_root,
        mean[:, terms:] / sds[:, None],
        (responses - expected) / sds[:, None],
        sds,
        whitening,
        prior.degrees_of_freedom + samples,
        problem.membership,
        problem.group_scale,
        gaps,
        problem.term_freedom,
        problem.shrinkage,
    )
    return Data(cells, joint, xp.linalg.inv(triangle), mean, root, responses)


def init(own: OwnTerms, key: Array, data: Data) -> LatentState:
    latent_key, own_key, group_key, gap_key, prior_key, scale_key = jax.random.split(key, 6)
    joint, taxa = data.joint, len(data.cells.counts)
    (responses, samples), (values, scales) = joint.residuals.shape, own.start(own_key, joint)
    if joint.membership is not None:
        values["log_group_scale"] = jax.random.uniform(group_key, minval=-1)
        scales["log_group_scale"] = jnp.float64(len(joint.membership) * responses) ** -0.5
    if joint.gaps is not None:
        scales["gaps"] = jnp.full(len(joint.gaps.samples), 0.5)
        values["gaps"] = 0.5 * jax.random.normal(gap_key, scales["gaps"].shape)
    if joint.shrinkage is not None:
        learned = start_shrinkage(prior_key, joint.shrinkage, taxa, samples)
        of_samples = joint.shrinkage.sample_scales.start(scale_key, responses)
        values, scales = values | learned[0] | of_samples[0], scales | learned[1] | of_samples[1]
    return start_latents(latent_key, data.cells, (values,), (scales,))


def update(
    own: OwnTerms, key: Array, state: LatentState, cells: Cells, joint: Joint
) -> tuple[LatentState, HMCInfo]:
    """A trajectory, after any jumps between absent and present."""

    def jumped(key: Array, state: LatentState) -> LatentState:
        prior_key, jump_key = jax.random.split(key)
        offset, (values,) = state.position.offset, state.position.others
        zeros = prepare_jumps(jump_key, offset, state.odds_of_presence(cells), cells.absences)
        prior = _drawn_prior(prior_key, _collapsed(own, offset, joint, values), len(offset))
        return state.moved_by(jump_in_turn(zeros, *prior))

    if cells.absences is not None:
        key, jump_key = jax.random.split(key)
        is_due = state.transitions % _TRANSITIONS_PER_JUMP == 0
        state = jax.lax.cond(is_due, jumped, lambda _, same: same, jump_key, state)
    return update_latents(key, state, cells, partial(log_prior, own), joint)


def log_prior(own: OwnTerms, offset: Array, joint: Joint, values: Values) -> Array:
    collapsed = _collapsed(own, offset, joint, values)
    return collapsed.density + sum(block.log_density() for block in collapsed.blocks)


def exponents(worths: Array, joint: Joint, taxa: int) -> tuple[Array, Array]:
    """υ + N under the learned prior, for the taxa and for the features."""
    assert joint.shrinkage is not None
    responses, samples = joint.residuals.shape
    freedom = samples - joint.shrinkage.spent_samples
    return worths[0] + taxa + freedom, worths[-1] + (responses - taxa + 1) + freedom


class _Collapsed(NamedTuple):
    blocks: tuple[MatrixT, ...]
    density: Array
    """The terms that no block holds."""
    whiten: Callable[[Array], Array]
    """Turns a change in the offset into one in the first block's leading rows."""
    slope_sds: Array | None = None
    sample_scales: Any = 1


def _collapsed(own: OwnTerms, offset: Array, joint: Joint, values: Values) -> _Collapsed:
    (taxa, samples), (added, root, density) = offset.shape, own.expand(values, joint)
    known = root.T @ jnp.vstack([joint.design, added])
    residuals = joint.residuals - joint.added_mean @ added
    if joint.membership is not None:
        scale = jnp.exp(values["log_group_scale"])
        known = jnp.vstack([known, scale * joint.membership])
        density += values["log_group_scale"] - (scale / joint.group_scale) ** 2 / 2
    if joint.gaps is not None:
        residuals = joint.gaps.added_to(residuals, values["gaps"])
        density += joint.gaps.log_jacobian(values["gaps"])
    of_taxa, of_features = residuals[:taxa] + offset, residuals[taxa:]
    if (prior := joint.shrinkage) is None:
        assert joint.whitening is not None
        to_taxa, rest = jnp.split(joint.whitening, [taxa], axis=1)
        rows = to_taxa @ of_taxa + rest @ of_features
        block = MatrixT(known, rows, len(rows), joint.exponent)
        return _Collapsed((block,), density, partial(jnp.matmul, to_taxa[: taxa - 1]))

    worths, scales, slope_sds = learned_at(values, prior, taxa)
    logs = prior.sample_scales.log_scales(values, len(residuals))
    density += log_normaliser(values, prior, taxa, samples)
    density += prior.sample_scales.log_density(values, len(residuals))
    density -= (len(residuals) - 1) * logs.sum()
    weights, (taxon_exponent, feature_exponent) = jnp.exp(-logs), exponents(worths, joint, taxa)
    whiten = taxon_whitener((scales * prior.variances)[:taxa])
    known, rows = known * weights, whiten(of_taxa) * weights
    blocks = [MatrixT(known, rows, taxa - 1, taxon_exponent)]
    if slope_sds is not None:
        of_features *= scales[taxa:, None] ** -0.5 * weights
        known = jnp.vstack([known, slope_sds[:, None] * rows])
        blocks.append(MatrixT(known, of_features, len(of_features), feature_exponent))
    return _Collapsed(tuple(blocks), density, whiten, slope_sds, 1 / weights)


def _drawn_prior(key: Array, collapsed: _Collapsed, taxa: int) -> tuple[Array, Array, Any]:
    """Given a draw of all that was integrated out, the arguments of `jump_in_turn`."""
    (taxon_key, feature_key), first = jax.random.split(key), collapsed.blocks[0]
    whitening = collapsed.whiten(jnp.eye(taxa))
    of_taxa, of_features = jnp.split(first.rows, [len(whitening)])
    given_features = first._replace(known=jnp.vstack([first.known, of_features]), rows=of_taxa)
    root, _, errors = given_features.draw(taxon_key)
    if collapsed.slope_sds is not None:
        _, weights, feature_errors = collapsed.blocks[1].draw(feature_key)
        root = jnp.hstack([root, -(weights[:, -taxa:] * collapsed.slope_sds).T])
        errors = jnp.vstack([errors, feature_errors])
    root = whitening.T @ root
    return root @ root.T, root @ errors * collapsed.sample_scales, collapsed.sample_scales
