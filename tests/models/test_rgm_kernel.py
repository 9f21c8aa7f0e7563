"""The RGM sampler against its numpyro program, on three nodes, where every constant is exact."""

from functools import cache, partial
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.special import ndtri
from numpyro import handlers
from scipy import stats
from scipy.special import logsumexp

from biomezoo.inference.mcmc.forwards import draw_sites
from biomezoo.models.rgm import g_wishart, kernel, node_update
from biomezoo.models.rgm.copula import Intervals, Scores
from biomezoo.models.rgm.latent_network import EdgeCovariates, Network, edge_log_odds, likelihood_of
from biomezoo.models.rgm.network_update import network_log_prior
from biomezoo.models.rgm.prior import resolve_prior
from biomezoo.models.rgm.program import Problem, rgm
from biomezoo.models.rgm.weibull import regression
from helpers.conditionals import assert_same_up_to_a_constant, joint_log_density
from helpers.graphs import log_wishart_constant
from helpers.invariance import invariance_test, repeat_steps

pytestmark = pytest.mark.usefixtures("float64")

NODES, SAMPLES = 3, 4
ENVIRONMENT = np.repeat([0, 1, 2], SAMPLES)
COVARIATES = np.array([[-1.0, 0.3, 1.2]])
PRIOR = resolve_prior(
    {"sparsity_sd": 1, "edge_effect_sd": 0.8, "depth_sd": 0.6, "precision_rate_shape": 1.5}
)
PROBLEM = Problem("logit", NODES, ENVIRONMENT, EdgeCovariates.of(COVARIATES), PRIOR)
DESIGN = np.c_[np.ones(len(ENVIRONMENT)), np.linspace(-1, 1, len(ENVIRONMENT))]
MARGINALS = np.array([[[-0.5, 0.5], [-0.3, 0]], [[0.3, 0], [0, 0.2]], [[2, -1], [-0.5, 0]]])


@pytest.fixture(scope="module", autouse=True)
def _short_prior_chains():
    with mock.patch.object(g_wishart, "_SWEEPS", 20):  # Three nodes forget their start by then.
        yield


@cache
def prior_draws():
    draw = jax.jit(jax.vmap(lambda key: draw_sites(key, rgm, PROBLEM)))
    draws = draw(jax.random.split(jax.random.key(1), 4))
    return [jax.tree.map(lambda x, i=i: x[i], draws) for i in range(4)]


_joint = jax.jit(lambda sites: joint_log_density(rgm, (PROBLEM,), sites))


def joint_with(**changed):
    return _joint(prior_draws()[0] | changed)


def network_of(sites):
    return Network(*(sites[name] for name in Network._fields))


def test_rate_conditional_matches_the_program():
    shape, rate = jax.vmap(partial(kernel.rate_conditional, prior=PRIOR))(
        prior_draws()[0]["precisions"]
    )
    assert_same_up_to_a_constant(
        lambda rates: stats.gamma.logpdf(rates, shape, scale=1 / rate).sum(),
        lambda rates: joint_with(rates=rates),
        [sites["rates"] for sites in prior_draws()],
    )


def test_network_conditional_matches_the_program():
    likelihood = likelihood_of("logit", PROBLEM.covariates, prior_draws()[0]["graphs"])
    logs = np.linspace(-8, 12, 150)

    def over_variances(network):
        heights = [joint_with(**network._asdict(), location_variance=np.exp(x)) for x in logs]
        return logsumexp(np.array(heights) + logs)

    assert_same_up_to_a_constant(
        lambda network: likelihood(network) + network_log_prior(network, PRIOR),
        over_variances,
        [network_of(sites) for sites in prior_draws()],
        tolerance=1e-6,
    )


def test_the_target_of_a_sweep_matches_the_program():
    sites, own = prior_draws()[0], 1
    rates, scores = sites["rates"][own], sites["scores"][own == ENVIRONMENT]
    log_odds = edge_log_odds("logit", network_of(sites), PROBLEM.covariates, sites["graphs"], own)
    scatter, (first, second) = scores.T @ scores + jnp.diag(rates), np.triu_indices(NODES, 1)

    def target(precision):
        edges = np.asarray(precision[first, second] != 0)
        return (
            edges @ (log_odds + np.log(rates[first] * rates[second]) / 2)
            + (1 + SAMPLES) / 2 * np.linalg.slogdet(precision)[1]
            - np.sum(precision * scatter) / 2
            - log_wishart_constant(np.asarray(precision != 0), 3, np.eye(NODES))
        )

    def joint(precision):
        return joint_with(
            precisions=sites["precisions"].at[own].set(precision),
            graphs=sites["graphs"].at[own].set(precision[first, second] != 0),
        )

    values = [x for other in prior_draws() for x in other["precisions"]]
    assert len({np.count_nonzero(x) for x in values}) >= 3
    assert_same_up_to_a_constant(target, joint, values, tolerance=1e-5)


@pytest.mark.parametrize("was_present", [False, True])
def test_an_edges_chance_is_its_collapsed_conditional(was_present):
    """For the first edge visited, against Gaussian integrals over the first column."""
    precision = np.array(
        [[2, 0.4 * was_present, -0.5], [0.4 * was_present, 1.5, 0.6], [-0.5, 0.6, 3]]
    )
    scatter = np.array([[5.0, 2, -1], [2, 4, 1], [-1, 1, 6]])
    target = node_update.Target(scatter, np.float64(SAMPLES), np.full((3, 3), -0.3))
    _, chances = jax.jit(node_update.sweep)(
        jax.random.key(0), node_update.Graph.of(precision), target
    )

    def log_integral(members):
        curvature = scatter[0, 0] * np.linalg.inv(precision[1:, 1:])[np.ix_(members, members)]
        linear, graph = scatter[0, 1:][members], np.ones((3, 3), bool)
        graph[0, 1] = graph[1, 0] = 0 in members
        fit = (
            linear @ np.linalg.solve(curvature, linear)
            - np.linalg.slogdet(curvature / (2 * np.pi))[1]
        )
        return fit / 2 - log_wishart_constant(graph, 3, np.eye(3))

    log_odds = -0.3 + log_integral([0, 1]) - log_integral([1])
    assert chances[0, 1] == pytest.approx(1 / (1 + np.exp(-log_odds)), rel=1e-5)


def statistics(state, scores, data_scatter):
    precisions = state.precisions
    diagonals = jnp.diagonal(precisions, axis1=1, axis2=2)
    return {
        "sparsity": state.network.sparsity,
        "effect": state.network.edge_effects,
        "similarities": state.network.similarities[np.triu_indices(3, 1)],
        "edges": state.graphs.sum(axis=1),
        "prior_fit": jnp.sum(state.graphs * (state.network.similarities @ state.graphs)),
        "entries": precisions[:, *np.triu_indices(NODES)].ravel(),
        "dependence": jnp.linalg.slogdet(precisions)[1] - jnp.log(diagonals).sum(axis=1),
        "data_fit": jnp.sum(precisions * data_scatter, axis=(1, 2)),
    } | ({} if scores is None else score_statistics(scores))


def score_statistics(scores):
    return {
        "scores": jnp.sum(scores.values**2, axis=(0, 2)),
        "loadings": scores.depth_loadings,
        "depth_errors": jnp.sum(scores.depth_errors**2),
        "depth_fit": jnp.sum(depth_shifts(scores) * scores.values),
    }


def depth_shifts(scores):
    return (scores.depth_loadings[:, None] * scores.depth_errors)[:, None]


def scatters_of(scores):
    return jnp.einsum("kjs,kls->kjl", scores, scores).astype(float)


def replicate(of_counts, key, data):
    draw_key, init_key, step_key = jax.random.split(key, 3)
    if of_counts:
        program = handlers.condition(rgm, {"marginal_coefficients": MARGINALS})
        sites = draw_sites(draw_key, program, PROBLEM._replace(design=DESIGN))
    else:
        sites = draw_sites(draw_key, rgm, PROBLEM)

    def blocks(values):
        return values.reshape(3, SAMPLES, NODES).mT

    scores = blocks(sites["scores"])
    latent = None
    if of_counts:
        latent = Scores(
            None,
            sites["depth_errors"].reshape(3, SAMPLES),
            PRIOR.depth_sd * sites["depth_loadings"],
        )
        scores += depth_shifts(latent)
        latent = latent._replace(values=scores.astype(jnp.float32))
        marginal, counts = regression(DESIGN, MARGINALS), sites["counts"].T
        ends = (-ndtri(jnp.exp(marginal.log_survival(y))).T for y in (counts - 1, counts))
        # Far out the test's own intervals lose their digits, so there they close on the score.
        lower, upper = (jnp.where(scores < 8, blocks(x), scores).astype(jnp.float32) for x in ends)
        data = data._replace(intervals=Intervals(lower, upper, np.arange(3)))
    else:
        data = data._replace(scatters=scatters_of(scores))
    before = kernel.init(init_key, data)._replace(
        network=network_of(sites),
        graphs=sites["graphs"],
        precisions=sites["precisions"],
        scores=latent,
        step_size=jnp.float64(0.5),
    )
    after = repeat_steps(step_key, kernel.KERNELS["logit"].step, before, data, 1)
    return tuple(
        statistics(
            x,
            x.scores,
            scatters_of(x.scores.values - depth_shifts(x.scores) if of_counts else scores),
        )
        for x in (before, after)
    )


@cache
def invariance(of_counts):
    return invariance_test(partial(replicate, of_counts), replicates=4000)


DATA = kernel.prepare(
    np.zeros((3, NODES, NODES)),
    np.full(3, SAMPLES),
    np.ones((3, NODES), bool),
    None,
    COVARIATES,
    PRIOR,
    3,
)


@pytest.mark.parametrize("of_counts", [False, True])
def test_the_kernel_leaves_the_joint_distribution_invariant(of_counts):
    invariance(of_counts)(DATA).assert_holds()


@pytest.mark.parametrize(
    ("of_counts", "error"),
    [
        (False, {"samples": DATA.samples - 1}),
        (False, {"prior": PRIOR._replace(sparsity_sd=PRIOR.sparsity_sd * 2**0.5)}),
        (False, {"covariates": EdgeCovariates.of(COVARIATES)._replace(repeats=np.full(3, 0.5))}),
        (True, {"prior": PRIOR._replace(depth_sd=2 * PRIOR.depth_sd)}),
        (True, {"samples": DATA.samples + 1}),
    ],
)
def test_planted_errors_are_caught(of_counts, error):
    assert invariance(of_counts)(DATA._replace(**error)).rejected
