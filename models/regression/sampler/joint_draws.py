"""What the joint sampler keeps of each state: the coefficients, and what a covariance needs."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import cho_solve

from biomezoo.inference.diagnostics.convergence import spread
from biomezoo.inference.mcmc.exact import cholesky
from biomezoo.inference.mcmc.hmc import HMCInfo
from biomezoo.inference.mcmc.kernel import Kernel, Values
from biomezoo.models.counts.latent_counts import LatentState, tune_latents
from biomezoo.models.counts.log_ratios import centred
from biomezoo.models.regression.covariance.shrinkage import (
    Learned,
    learned_at,
    recorded_shrinkage,
    taxon_whitener,
)
from biomezoo.models.regression.sampler.conjugate import (
    Regression,
    compressed,
    draw_coefficient_noise,
)
from biomezoo.models.regression.sampler.joint import (
    Data,
    equation_at,
    exponents,
    init,
    residuals_at,
    step,
)
from biomezoo.models.regression.term import Effects

WATCHED_TAXA, WATCHED_FEATURES = 50, 10


def joint_kernel(
    finish: Callable[[Array, Values, Data], Values] = lambda key, draw, data: draw,
) -> Kernel[LatentState, Data, HMCInfo]:
    """`finish` turns what `record` keeps into what the model wants kept."""

    def record(key: Array, state: LatentState, data: Data) -> Values:
        draw_key, finish_key = jax.random.split(key)
        return finish(finish_key, _record(draw_key, state, data), data)

    return Kernel(init, step, record, tune_latents, thinned=("clr",))


def taxon_prior(draw: Values, data: Data) -> tuple[Array, Array]:
    """A root of Ξ in CLR, and υ + N. Under the learned prior they are for the taxa alone."""
    if data.joint.shrinkage is None:
        return data.prior_root, data.joint.exponent
    taxa = len(data.reads.counts)
    root = data.prior_root[:taxa, :taxa] * jnp.sqrt(draw["prior_scales"][:taxa])
    return root, exponents(draw["prior_worth"][None], data.joint, taxa)[0]


def _record(key: Array, state: LatentState, data: Data) -> Values:
    joint, (values,), clr = data.joint, state.position.others, state.clr(data.reads)
    (taxa, samples), kept, learned = clr.shape, state.recorded_presence(data.reads), None
    (design, root), errors, _, _ = equation = equation_at(values, joint, taxa)[0]
    residuals = joint.sds[:, None] * residuals_at(clr - data.reads.anchor, equation, joint)
    if joint.shrinkage is not None:
        learned = learned_at(values, joint.shrinkage, taxa)
        kept |= recorded_shrinkage(learned)

    # Empty samples change nothing, and give a design of more terms than samples its full rank.
    padding = (0, max(len(design) - samples, 0)), (0, 0)
    regression = Regression.of(jnp.pad(errors.whiten(design.T), padding), root)
    whitened = jnp.pad(errors.whiten(residuals.T), padding).T
    scatter_root, (taxon_key, feature_key) = regression.whiten(whitened), jax.random.split(key)
    prior_root, freedom = taxon_prior(kept, data)
    rows, scatter = len(design) + errors.subjects, scatter_root[: len(prior_root)]
    noise = draw_coefficient_noise(taxon_key, rows, prior_root, scatter, freedom)
    if learned is not None and learned.slope_sds is not None:
        of_features, watched = _given_taxa(feature_key, scatter_root, noise, learned, data)
        noise, kept = jnp.hstack([noise, of_features]), kept | watched
        if samples <= len(residuals):  # The features' rows would be most of it, and can be rebuilt.
            scatter_root = scatter_root[:taxa]
    estimates = (whitened @ regression.estimator).T
    effects = estimates + regression.coefficient_root @ noise[: len(design)]
    in_basis = (data.coefficient_mean.T + effects).reshape(-1, len(data.basis), len(residuals))
    blocks = data.basis @ in_basis
    of_subjects = noise[len(design) :]
    if errors.subject is not None:
        unexplained = residuals.T - design.T @ effects
        of_subjects = jnp.asarray(errors.loading * errors.subject_scores(unexplained, of_subjects))
    kept |= equation.record(Effects(blocks[1:], of_subjects))
    if len(scatter_root) == len(residuals):
        scatter_root = compressed(scatter_root)
    return kept | {
        "coefficients": blocks[0],
        "coefficient_noise": noise.astype(jnp.float32),
        "scatter_root": scatter_root.astype(jnp.float32),
        "clr": centred(clr).T.astype(jnp.float32),
    }


def _given_taxa(
    key: Array, scatter_root: Array, taxon_noise: Array, learned: Learned, data: Data
) -> tuple[Array, Values]:
    """The features' coefficient noise, and draws from W and Ω by which to judge convergence.

    The noise's rows are further draws from Normal(0, Σ), so given the taxa's they are predictions.
    """
    noise_key, variance_key, slope_key = jax.random.split(key, 3)
    (terms, taxa), prior = taxon_noise.shape, data.joint.shrinkage
    assert prior is not None
    assert learned.slope_sds is not None
    scales, exponent = learned.scales * prior.variances, exponents(learned.worths, data.joint, taxa)
    whiten, rows = taxon_whitener(scales[:taxa]), scatter_root[taxa:]
    known, new = (
        learned.slope_sds[:, None] * whiten(x) for x in (scatter_root[:taxa], taxon_noise.T)
    )
    is_wide, chosen = taxa <= known.shape[1], spread(taxa, WATCHED_TAXA)
    gram = known @ known.T if is_wide else known.T @ known
    root = cholesky(jnp.eye(len(gram)) + gram), True
    estimator = cho_solve(root, known) if is_wide else cho_solve(root, known.T).T
    slopes = rows @ estimator.T
    leftover = jnp.hstack([rows - slopes @ known, slopes])

    # The first of these has a dimension to spare, which the function expects of CLR values.
    noise = draw_coefficient_noise(
        noise_key, terms, jnp.sqrt(scales[taxa:]), leftover, exponent[1] - 1
    )
    uncertainty = jnp.eye(terms) + new.T @ new - (new.T @ estimator) @ (known.T @ new)
    chi_squares = jax.random.chisquare(variance_key, exponent[1] - len(rows) + 1, (len(rows),))
    variances = (scales[taxa:] + jnp.sum(leftover**2, axis=1)) / chi_squares
    features = np.ix_(spread(len(rows), WATCHED_FEATURES), chosen)
    sds = jnp.sqrt(variances[features[0]] * (1 - jnp.sum(estimator * known, axis=1))[chosen])
    drawn = slopes[features] + sds * jax.random.normal(slope_key, sds.shape)
    return (slopes @ new).T + cholesky(uncertainty) @ noise, {
        "unexplained_variances": variances.astype(jnp.float32),
        "watched_slopes": (drawn * (learned.slope_sds * scales[:taxa] ** -0.5)[chosen]).T,
    }
