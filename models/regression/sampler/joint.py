"""The regression's sampler when more than the log abundances is unknown.

Coefficients and covariance are integrated out, which leaves a matrix t. The log abundances then
move in one trajectory with the parameters of the covariance prior and of every term. Under the
learned prior the taxa have one matrix t, and the features another in which the taxa are known.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from biomezoo.inference.mcmc.hmc import HMCInfo
from biomezoo.inference.mcmc.kernel import Numbers, Values
from biomezoo.models.counts.absence_jumps import jump_in_turn, prepare_jumps
from biomezoo.models.counts.latent_counts import (
    LatentState,
    Reads,
    prepare_reads,
    start_latents,
    update_latents,
    with_absences,
    with_principal_patterns,
)
from biomezoo.models.counts.log_ratios import to_alr, to_clr
from biomezoo.models.regression.covariance.shrinkage import (
    Shrinkage,
    learned_at,
    log_normaliser,
    start_shrinkage,
    taxon_whitener,
)
from biomezoo.models.regression.nested_errors import NestedErrors
from biomezoo.models.regression.problem import Equation, Problem
from biomezoo.models.regression.sampler.conjugate import orthonormal_terms
from biomezoo.models.regression.sampler.matrix_t import MatrixT
from biomezoo.models.regression.term import Design, Term

_TRANSITIONS_PER_JUMP = 2


class Joint(NamedTuple):
    """The design is in an orthonormal basis, so that float32 holds covariates of any origin."""

    design: Float[Array, "term sample"]
    coefficient_root: Float[Array, "row row"]
    added_mean: Float[Array, "response added"]
    """The prior's mean for the rows that terms add."""
    residuals: Float[Array, "response sample"]
    """At offset zero, before those rows."""
    sds: Float[Array, " response"]
    """The responses' units here."""
    whitening: Float[Array, "ratio response"] | None
    """By a Ξ that is given."""
    exponent: Float[Array, ""]
    """υ + N, for a υ that is given."""
    terms: tuple[Term, ...]
    shrinkage: Shrinkage | None


class Data(NamedTuple):
    reads: Reads
    joint: Joint
    basis: Float[Array, "term term"]
    coefficient_mean: Float[Array, "response row"]
    prior_root: Float[Array, "response column"]
    """Of Ξ in CLR; if that is learned, of its median variances."""


def prepare(problem: Problem) -> Data:
    """From NumPy or JAX arrays. Gaps in the Gaussian table may hold anything."""
    design, prior = problem.design, problem.prior
    xp, taxa = design.__array_namespace__(), problem.counts.shape[1]
    (samples, terms), (rows, triangle) = design.shape, orthonormal_terms(design)
    to_basis = xp.kron(xp.eye(len(prior.coefficient_mean) // terms), triangle)
    reads = with_absences(prepare_reads(problem.counts, design), problem.presence)
    reads = with_principal_patterns(reads)
    mean = to_clr((to_basis @ prior.coefficient_mean).T, taxa)
    (_, units, features), whitening = problem.features(), None
    sds = xp.concat([xp.ones(taxa), units])
    if problem.shrinkage is None:
        root = to_clr(xp.linalg.cholesky(prior.covariance_scale), taxa)
        # An upper root, so that the features' whitened residuals do not depend on the taxa.
        upper = xp.linalg.cholesky(prior.covariance_scale[::-1, ::-1])[::-1, ::-1]
        whitening = xp.linalg.solve(upper, to_alr(xp.diag(sds), taxa))
    else:
        root = to_clr(to_alr(xp.diag(xp.sqrt(problem.shrinkage.variances)), taxa), taxa)
    joint = Joint(
        rows,
        to_basis @ prior.coefficient_root,
        mean[:, terms:] / sds[:, None],
        xp.concat([reads.anchor - mean[:taxa, :terms] @ rows, features]),
        sds,
        whitening,
        xp.asarray(prior.degrees_of_freedom + samples),
        problem.terms,
        problem.shrinkage,
    )
    return Data(reads, joint, xp.linalg.inv(triangle), mean, root)


def init(key: Array, data: Data) -> LatentState:
    joint, (responses, samples) = data.joint, data.joint.residuals.shape
    latent_key, prior_key, *keys = jax.random.split(key, 2 + len(joint.terms))
    parts = [term.start(key, responses) for term, key in zip(joint.terms, keys, strict=True)]
    if joint.shrinkage is not None:
        parts.append(start_shrinkage(prior_key, joint.shrinkage, len(data.reads.counts), samples))
    values, sds = ({k: x for part in parts for k, x in part[side].items()} for side in (0, 1))
    return start_latents(latent_key, data.reads, (values,), (sds,))


def step(key: Array, state: LatentState, data: Data) -> tuple[LatentState, HMCInfo]:
    """A trajectory, after any jumps between absent and present."""
    reads, joint, absences = data.reads, data.joint, data.reads.absences

    @jax.jit  # Straight in a branch, jaxlib 0.12 can lose the attributes of a call to LAPACK.
    def jumped(key: Array, state: LatentState) -> LatentState:
        assert absences is not None
        prior_key, jump_key = jax.random.split(key)
        offset, (values,) = state.position.offset, state.position.others
        zeros = prepare_jumps(jump_key, offset, state.odds_of_presence(absences), absences)
        prior = _drawn_prior(prior_key, _collapsed(offset, joint, values), len(offset))
        return state.moved_by(jump_in_turn(zeros, *prior))

    if absences is not None:
        key, jump_key = jax.random.split(key)
        is_due = state.transitions % _TRANSITIONS_PER_JUMP == 0
        state = jax.lax.cond(is_due, jumped, lambda _, same: same, jump_key, state)
    return update_latents(key, state, reads, log_prior, joint)


def log_prior(offset: Array, joint: Joint, values: Values) -> Array:
    collapsed = _collapsed(offset, joint, values)
    return collapsed.density + sum(block.log_density() for block in collapsed.blocks)


def exponents(worths: Array, joint: Joint, taxa: int) -> tuple[Array, Array]:
    """υ + N under the learned prior, for the taxa and for the features."""
    assert joint.shrinkage is not None
    responses, samples = joint.residuals.shape
    freedom = samples - joint.shrinkage.spent_samples
    return worths[0] + taxa + freedom, worths[-1] + (responses - taxa + 1) + freedom


def equation_at(values: Values, joint: Joint, taxa: int) -> tuple[Equation, Array | float]:
    """With the log prior of the terms' values."""
    constrained = [(term, *term.constrain(values)) for term in joint.terms]
    design, terms = Design(joint.design, joint.coefficient_root), [x[:2] for x in constrained]
    return Equation.of(design, joint.residuals[taxa:], terms), sum(x[2] for x in constrained)


def residuals_at(offset: Array, equation: Equation, joint: Joint) -> Array:
    """From the prior's mean, in the units of `joint.sds`."""
    residuals = jnp.vstack([joint.residuals[: len(offset)] + offset, equation.features])
    return residuals - joint.added_mean @ equation.design.rows[len(joint.design) :]


class _Collapsed(NamedTuple):
    blocks: tuple[MatrixT, ...]
    """With their columns whitened by `errors`."""
    density: Array
    """The terms that no block holds."""
    errors: NestedErrors
    whiten: Callable[[Array], Array]
    """Turns a change in the offset into one in the first block's leading rows."""
    slope_sds: Array | None = None


def _collapsed(offset: Array, joint: Joint, values: Values) -> _Collapsed:
    (taxa, samples), (equation, density) = offset.shape, equation_at(values, joint, len(offset))
    (design, root), errors = equation.design, equation.errors
    residuals = jnp.asarray(errors.whiten(residuals_at(offset, equation, joint).T).T)
    known = root.T @ errors.whiten(design.T).T
    of_taxa, of_features = residuals[:taxa], residuals[taxa:]
    density -= (len(residuals) - 1) * errors.log_determinant().sum() / 2
    if (prior := joint.shrinkage) is None:
        assert joint.whitening is not None
        block = MatrixT(known, joint.whitening @ residuals, len(joint.whitening), joint.exponent)
        to_taxa = partial(jnp.matmul, joint.whitening[: taxa - 1, :taxa])
        return _Collapsed((block,), density, errors, to_taxa)

    worths, scales, slope_sds = learned_at(values, prior, taxa)
    density += log_normaliser(values, prior, taxa, samples)
    taxon_exponent, feature_exponent = exponents(worths, joint, taxa)
    whiten = taxon_whitener((scales * prior.variances)[:taxa])
    blocks = [MatrixT(known, rows := whiten(of_taxa), taxa - 1, taxon_exponent)]
    if slope_sds is not None:
        known = jnp.vstack([known, slope_sds[:, None] * rows])
        of_features *= scales[taxa:, None] ** -0.5
        blocks.append(MatrixT(known, of_features, len(of_features), feature_exponent))
    return _Collapsed(tuple(blocks), density, errors, whiten, slope_sds)


def _drawn_prior(key: Array, collapsed: _Collapsed, taxa: int) -> tuple[Array, Array, Numbers]:
    """Given a draw of all that was integrated out, the arguments of `jump_in_turn`."""
    taxon_key, feature_key, subject_key = jax.random.split(key, 3)
    first, errors = collapsed.blocks[0], collapsed.errors
    whitening = collapsed.whiten(jnp.eye(taxa))
    of_taxa, of_features = jnp.split(first.rows, [len(whitening)])
    given_features = first._replace(known=jnp.vstack([first.known, of_features]), rows=of_taxa)
    root, _, scores = given_features.draw(taxon_key)
    if collapsed.slope_sds is not None:
        _, weights, feature_scores = collapsed.blocks[1].draw(feature_key)
        root = jnp.hstack([root, -(weights[:, -taxa:] * collapsed.slope_sds).T])
        scores = jnp.vstack([scores, feature_scores])
    root = whitening.T @ root
    own, _ = errors.without_subjects(subject_key, jnp.asarray(errors.unwhiten(scores.T)))
    return root @ root.T, root @ own.T, errors.precision[:, 0] ** -0.5
