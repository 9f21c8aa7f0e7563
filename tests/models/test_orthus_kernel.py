"""The collapsed sampler against the numpyro program."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp

from biomezoo.inference.mcmc.exact import wishart_root
from biomezoo.inference.mcmc.forwards import draw_sites
from biomezoo.models.counts import latent_counts
from biomezoo.models.counts.bend import bent
from biomezoo.models.counts.log_ratios import to_clr
from biomezoo.models.orthus import kernel
from biomezoo.models.regression.program import regression
from biomezoo.models.regression.sampler.collapsed import collapsed_log_density
from helpers.conditionals import assert_same_up_to_a_constant, joint_log_density
from helpers.invariance import invariance_test, repeat_steps
from helpers.regression import conjugate_posterior, make_problem, offset_of

pytestmark = pytest.mark.usefixtures("float64")

# (samples, taxa, features): each side of the choice of determinant, and pibble.
TALL, WIDE, PIBBLE = (7, 3, 2), (3, 4, 1), (5, 3, 0)


@jax.jit
def prepare(problem, sites):
    gaussian = sites.get("gaussian", jnp.zeros((len(problem.design), 0)))
    prior = jax.tree.map(jnp.asarray, problem.prior)
    return kernel.prepare(sites["counts"], gaussian, jnp.asarray(problem.design), prior)


@pytest.mark.parametrize("shape", [TALL, WIDE, PIBBLE])
def test_collapsed_density_is_the_programs_marginal(shape):
    problem = make_problem(*shape)
    sites = jax.jit(lambda key: draw_sites(key, regression, problem, False))(jax.random.key(1))
    data = prepare(problem, sites)
    gaussian = np.asarray(sites.get("gaussian", np.zeros((shape[0], 0))))
    joint = jax.jit(lambda values: joint_log_density(regression, (problem, False), values))

    @jax.jit
    def collapsed(log_ratios):
        offset = offset_of(log_ratios, 1.3, data)
        return latent_counts.log_likelihood(offset, data.reads) + collapsed_log_density(
            offset, data.collapsed
        )

    def marginal(log_ratios):
        centre, spread, scale, freedom = conjugate_posterior(
            problem.design, problem.prior, np.c_[log_ratios, gaussian]
        )
        covariance = np.asarray(sites["covariance"])
        return (
            joint(sites | {"log_ratios": log_ratios})
            - stats.invwishart(freedom, scale).logpdf(covariance)
            - stats.matrix_normal(centre, spread, covariance).logpdf(sites["coefficients"])
        )

    values = np.random.default_rng(2).normal(size=(4, *sites["log_ratios"].shape))
    assert_same_up_to_a_constant(collapsed, marginal, values)


@pytest.mark.parametrize("shape", [TALL, WIDE])
def test_written_gradient_matches_finite_differences(shape):
    problem = make_problem(*shape)
    sites = jax.jit(lambda key: draw_sites(key, regression, problem, False))(jax.random.key(1))
    prior = prepare(problem, sites).collapsed
    offset, direction = np.random.default_rng(0).normal(size=(2, shape[1], shape[0]))
    ahead, behind = (collapsed_log_density(offset + h * direction, prior) for h in (1e-6, -1e-6))
    slope = jnp.vdot(jax.grad(collapsed_log_density)(offset, prior), direction)
    np.testing.assert_allclose(slope, (ahead - behind) / 2e-6, rtol=1e-6)


def test_poisson_form_integrates_to_the_multinomial():
    counts = np.array([[3, 0, 7]])
    reads = latent_counts.prepare_reads(counts, np.ones((1, 1)))
    levels = np.linspace(-12, 8, 2001)

    def integrated(logits):
        offsets = (logits[:, None] - np.log(reads.rates))[None] + levels[:, None, None]
        return logsumexp(jax.vmap(latent_counts.log_likelihood, (0, None))(offsets, reads))

    def multinomial(logits):
        return stats.multinomial(10, np.exp(logits - logsumexp(logits))).logpmf(counts[0])

    assert_same_up_to_a_constant(
        integrated, multinomial, np.random.default_rng(0).normal(size=(3, 3))
    )


def statistics(clr, coefficients, covariance, problem, data):
    """Parameters, and functions that tie them to each other and to the data."""
    taxa = len(clr)
    fitted = (problem.design @ coefficients).T
    responses = jnp.vstack(
        [clr, data.gaussian_residuals + data.coefficient_mean[taxa:] @ problem.design.T]
    )
    sds = jnp.sqrt(jnp.diag(covariance))
    return {
        "clr": clr,
        "undetected": jnp.sum(clr * data.reads.undetected),
        "likelihood": jnp.sum(jax.nn.log_softmax(clr, axis=0) * data.reads.counts),
        "coefficients": coefficients,
        "covariance": covariance,
        "standardised_coefficients": (coefficients - data.coefficient_mean.T) / sds,
        "standardised_residuals": jnp.sum((responses - fitted) ** 2, axis=1) / sds**2,
    }


def covariance_given(key, draw, data):
    """Σ from what `record` keeps, by the definition of the inverse Wishart."""
    taxa = len(data.reads.counts)
    scatter = jnp.vstack([draw["scatter_root"], data.gaussian_root])
    root = jnp.hstack([data.prior_root, scatter, draw["coefficient_noise"].T])
    root = jnp.vstack([root[: taxa - 1] - root[taxa - 1], root[taxa:]])
    mixing = wishart_root(key, data.collapsed.exponent + 2, len(root))
    factor = to_clr(jnp.linalg.cholesky(root @ root.T) @ jnp.linalg.inv(mixing).T, taxa)
    return factor @ factor.T


def kernel_test(shape):
    problem, taxa = make_problem(*shape), shape[1]

    def replicate(key, extra_exponent):
        site_key, level_key, step_key, record_key, covariance_key = jax.random.split(key, 5)
        sites = draw_sites(site_key, regression, problem, False)
        data = prepare(problem, sites)
        # Given the composition, a sample's total rate is Gamma(depth).
        log_total = jax.random.loggamma(level_key, jnp.maximum(problem.depths, 1.0))
        state = kernel.init(key, data)
        offset = offset_of(sites["log_ratios"], log_total, data)
        state = state._replace(position=state.position._replace(offset=offset))

        exponent = data.collapsed.exponent + extra_exponent
        stepped = data._replace(collapsed=data.collapsed._replace(exponent=exponent))
        state = repeat_steps(step_key, kernel.step, state, stepped, 4)
        draw = kernel.record(record_key, state, data)
        before = (
            to_clr(sites["log_ratios"].T, taxa),
            to_clr(sites["coefficients"].T, taxa).T,
            to_clr(to_clr(sites["covariance"], taxa).T, taxa),
        )
        after = draw["clr"].T, draw["coefficients"], covariance_given(covariance_key, draw, data)
        return statistics(*before, problem, data), statistics(*after, problem, data)

    return invariance_test(replicate)


@pytest.mark.parametrize("shape", [TALL, WIDE])
def test_kernel_leaves_the_joint_invariant_but_not_with_fidos_exponent(shape):
    test = kernel_test(shape)
    test(0.0).assert_holds()
    assert test(shape[1] - 2.0).rejected


@pytest.mark.parametrize(
    ("name", "wrong"),
    [
        ("bent", lambda x: (bent(x)[0], 0.0)),
        ("_unfolded", lambda position, reads: position),
    ],
)
def test_a_wrong_change_of_coordinates_is_caught(monkeypatch, name, wrong):
    monkeypatch.setattr(latent_counts, name, wrong)
    assert kernel_test(TALL)(0.0).rejected
