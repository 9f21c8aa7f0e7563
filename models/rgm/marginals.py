"""Each taxon's discrete Weibull regression, whose posterior mean fixes the copula's intervals."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.linalg import cho_solve, solve_triangular
from jaxtyping import Float
from scipy.special import ndtri_exp

from biomezoo.inference.mcmc.exact import cholesky
from biomezoo.inference.mcmc.kernel import full_precision
from biomezoo.inference.mcmc.tuning import adapted
from biomezoo.inference.run.compilation import compiled
from biomezoo.inference.run.resources import map_on_cores
from biomezoo.models.rgm.prior import Prior
from biomezoo.models.rgm.weibull import regression, with_predictors

_MOST_NEWTON_STEPS = 200
_NEGLIGIBLE_GAIN = 1e-4
_WARMUP, _DRAWS, _LEAPS = 50, 200, 5
_TARGET_ACCEPTANCE = 0.75
_LARGEST_HAZARD = 1e6


class Marginals(NamedTuple):
    coefficients: np.ndarray
    """Posterior means, taxa × (logit q, log b) × terms."""
    acceptance: np.ndarray


def coefficient_sds(terms: int, prior: Prior) -> Array:
    """The design's first column is the intercept."""
    return jnp.full((2, terms), prior.marginal_sd).at[0, 0].set(prior.abundance_sd)


def fit_marginals(counts: np.ndarray, design: np.ndarray, prior: Prior) -> Marginals:
    """`counts` is samples × taxa. The result depends on no seed, like the data it transforms."""

    def fit(taxon: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        with full_precision():
            return jax.device_get(_posterior_mean(taxon, design, prior))

    first, *rest = np.ascontiguousarray(counts.T, float)
    fits = [fit(first), *map_on_cores(fit, rest)]  # The first one compiles for all.
    return Marginals(*map(np.array, zip(*fits, strict=True)))


def score_intervals(
    counts: np.ndarray, predictors: Float[np.ndarray, "taxon 2 sample"]
) -> tuple[np.ndarray, np.ndarray]:
    """Φ⁻¹F(y - 1) and Φ⁻¹F(y), samples × taxa, from log survival so that no tail rounds away."""
    with full_precision():
        at_least, beyond = jax.device_get(_log_survivals(counts.T, predictors))
    lower, upper = (-ndtri_exp(np.maximum(x.T, -_LARGEST_HAZARD)) for x in (at_least, beyond))
    return lower, upper


@compiled
def _log_survivals(counts: Array, predictors: Array) -> tuple[Array, Array]:
    marginal = with_predictors(predictors)
    return marginal.log_survival(counts - 1), marginal.log_survival(counts)


@jax.jit
@partial(jax.vmap, in_axes=(1, None, 0, None))
def left_out_predictors(counts: Array, design: Array, coefficients: Array, prior: Prior) -> Array:
    """Each count's predictors had its sample been left out, to first order in its weight.

    A full Newton step, with that count's curvature taken out too, runs wild in small samples.
    """
    predictors = coefficients @ design.T
    slopes = jax.grad(lambda x: with_predictors(x).log_prob(counts).sum())(predictors)
    root = _curvature_root(coefficients, counts, design, coefficient_sds(design.shape[1], prior))
    rows = solve_triangular(root, jnp.kron(jnp.eye(2), design.T), lower=True)
    rows = rows.reshape(len(root), 2, -1)
    return predictors - jnp.einsum("kai,kbi,bi->ai", rows, rows, slopes)


def log_density(
    coefficients: Float[Array, "2 term"], counts: Array, design: Array, sds: Array
) -> Array:
    fit = regression(design, coefficients).log_prob(counts).sum()
    return fit - jnp.sum((coefficients / sds) ** 2) / 2


def mode_of(counts: Array, design: Array, sds: Array) -> tuple[Float[Array, "2 term"], Array]:
    """By Newton's method, with a root of the curvature there.

    optax's L-BFGS takes twice as long, and gives no curvature (`benchmarks/libraries.py`).
    """
    height_at = jax.jit(partial(log_density, counts=counts, design=design, sds=sds))

    def newton(carry: tuple) -> tuple:
        point, _, _, count = carry
        height, gradient = jax.value_and_grad(height_at)(point)
        root = _curvature_root(point, counts, design, sds)
        direction = cho_solve((root, True), gradient.ravel()).reshape(sds.shape)
        overshoots = lambda size: ~(height_at(point + size * direction) >= height) & (size > 0)  # noqa: E731
        size = lax.while_loop(overshoots, lambda size: size / 2, 1.0)
        return point + size * direction, root, size * jnp.vdot(gradient, direction), count + 1

    # The start is a geometric distribution with the taxon's mean.
    start = jnp.zeros(sds.shape).at[0, 0].set(jnp.log(counts.mean() + 0.01))
    return lax.while_loop(
        lambda carry: (carry[2] > _NEGLIGIBLE_GAIN) & (carry[3] < _MOST_NEWTON_STEPS),
        newton,
        (start, jnp.eye(sds.size), jnp.inf, 0),
    )[:2]


@compiled
def _posterior_mean(counts: Array, design: Array, prior: Prior) -> tuple[Array, Array]:
    import blackjax

    sds = coefficient_sds(design.shape[1], prior)
    mode, root = mode_of(counts, design, sds)
    whiten = solve_triangular(root, jnp.eye(sds.size), lower=True).T

    @jax.jit
    def whitened(shift: Array) -> Array:
        return log_density(mode + (whiten @ shift).reshape(sds.shape), counts, design, sds)

    def transition(carry: tuple, turn: tuple[Array, Array]) -> tuple:
        (point, step_size), (key, count) = carry, turn
        jitter_key, key = jax.random.split(key)
        jittered = step_size * jax.random.uniform(jitter_key, minval=0.5, maxval=1.5)
        point, info = blackjax.hmc(whitened, jittered, jnp.ones(sds.size), _LEAPS).step(key, point)
        gain = (count < _WARMUP) / (1 + 0.25 * count)
        step_size = adapted(step_size, info.acceptance_rate - _TARGET_ACCEPTANCE, gain)
        return (point, step_size), (point.position, info.acceptance_rate)

    turns = jax.random.split(jax.random.key(0), _WARMUP + _DRAWS), jnp.arange(_WARMUP + _DRAWS)
    first = blackjax.hmc.init(jnp.zeros(sds.size), whitened), jnp.float64(0.3)
    path: tuple[Array, Array] = lax.scan(transition, first, turns)[1]
    shifts, acceptances = path
    return mode + (whiten @ shifts[_WARMUP:].mean(axis=0)).reshape(sds.shape), acceptances[
        _WARMUP:
    ].mean()


def _curvature_root(coefficients: Array, counts: Array, design: Array, sds: Array) -> Array:
    weights = _count_curvatures(coefficients @ design.T, counts)
    blocks = [[(design.T * weight) @ design for weight in row] for row in weights]
    values, axes = jnp.linalg.eigh(jnp.block(blocks))  # The likelihood is not log-concave.
    return cholesky((axes * jnp.abs(values)) @ axes.T + jnp.diag(sds.ravel() ** -2))


def _count_curvatures(predictors: Array, counts: Array) -> Array:
    """Each count's 2 × 2 curvature in its two predictors."""

    def total(predictors: Array) -> Array:
        return with_predictors(predictors).log_prob(counts).sum()

    def along(axis: Array) -> Array:
        tangent = jnp.broadcast_to(axis[:, None], predictors.shape)
        return -jax.jvp(jax.grad(total), (predictors,), (tangent,))[1]

    return jax.vmap(along)(jnp.eye(2))
