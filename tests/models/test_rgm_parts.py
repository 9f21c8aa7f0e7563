"""The distributions and small samplers that RGM is made of, each against its own oracle."""

import itertools

import jax
import jax.numpy as jnp
import networkx as nx
import numpy as np
import pytest
from scipy import optimize, stats
from scipy.special import expit, ndtr, softmax

from biomezoo.models.rgm import node_update
from biomezoo.models.rgm.copula import Intervals, truncated_normal_step
from biomezoo.models.rgm.draws import aligned_locations
from biomezoo.models.rgm.g_wishart import GWishart, log_constant
from biomezoo.models.rgm.latent_network import EdgeCovariates, Network, RelatedGraphs, edge_log_odds
from biomezoo.models.rgm.marginals import (
    coefficient_sds,
    fit_marginals,
    left_out_predictors,
    mode_of,
    score_intervals,
)
from biomezoo.models.rgm.network_update import update_network
from biomezoo.models.rgm.prior import Prior, resolve_prior
from biomezoo.models.rgm.weibull import DiscreteWeibull
from helpers.graphs import log_wishart_constant

pytestmark = pytest.mark.usefixtures("float64")


@pytest.mark.parametrize(
    ("lower", "upper"),
    [(30, np.inf), (-np.inf, -30), (30, 30.02), (-np.inf, 0.5), (-np.inf, np.inf)],
)
def test_truncated_normal_steps_are_right_far_into_the_tails(lower, upper):
    generator, mean, sd, size = np.random.default_rng(0), 1.5, 2.0, 20_000
    bounds = np.float32([mean + sd * lower, mean + sd * upper])
    values = jnp.full(size, np.clip(0, *bounds), jnp.float32)
    for _ in range(150):
        noise = generator.standard_exponential(size, np.float32), generator.random(size, np.float32)
        values = jax.jit(truncated_normal_step)(mean, values, sd**2, *bounds, *noise)
    assert (
        stats.kstest(np.asarray(values, float), stats.truncnorm(lower, upper, mean, sd).cdf).pvalue
        > 0.001
    )


def test_blocks_hold_each_sample_once_in_its_own_environment():
    environment = np.random.default_rng(0).permutation(np.repeat([0, 1, 2], [9, 700, 33]))
    marks = np.arange(1.0, len(environment) + 1)[:, None] * [1, 1]
    intervals = Intervals.of(-marks, marks, environment)
    for own in range(3):
        held = intervals.upper[intervals.environment == own, 1].ravel()
        np.testing.assert_array_equal(held[held > 0], marks[environment == own, 0])


@pytest.mark.parametrize(("logits", "shape"), [(-2.0, 0.5), (1.0, 1.0), (6.0, 2.5)])
def test_discrete_weibull_follows_its_definition(logits, shape):
    counts, distribution = np.arange(12.0), DiscreteWeibull(logits, shape)
    masses = expit(logits) ** counts**shape - expit(logits) ** (counts + 1) ** shape
    np.testing.assert_allclose(np.exp(distribution.log_prob(counts)), masses, rtol=1e-9)
    np.testing.assert_allclose(distribution.cdf(counts), np.cumsum(masses), rtol=1e-9)
    drawn = np.asarray(distribution.sample(jax.random.key(0), (40_000,)))
    np.testing.assert_allclose((drawn[:, None] == counts).mean(axis=0), masses, atol=0.01)


def test_a_count_far_in_the_tail_keeps_an_interval():
    lower, upper = score_intervals(np.array([[0.0], [700]]), np.zeros((1, 2, 2)))
    assert (lower[0, 0], upper[0, 0]) == (-np.inf, pytest.approx(0))
    np.testing.assert_allclose(
        stats.norm.logsf([lower[1, 0], upper[1, 0]]), np.log(0.5) * np.array([700, 701])
    )


def test_marginal_means_match_quadrature_even_for_a_rare_taxon():
    generator = np.random.default_rng(0)
    counts = np.c_[np.floor(300 * generator.weibull(0.6, 60)), np.r_[np.zeros(57), 1, 1, 4]]
    fitted = fit_marginals(counts, np.ones((60, 1)), resolve_prior(None)).coefficients[..., 0]
    grid = np.stack(np.meshgrid(np.linspace(-8, 8, 200), np.linspace(-3, 3, 200))).reshape(2, -1)
    for taxon, ours in zip(counts.T, fitted, strict=True):
        likelihood = DiscreteWeibull(grid[0], np.exp(grid[1])).log_prob(taxon[:, None]).sum(axis=0)
        weights = softmax(likelihood - (grid[0] / 10) ** 2 / 2 - grid[1] ** 2 / 2)
        mean = grid @ weights
        assert (np.abs(ours - mean) < 0.3 * np.sqrt(grid**2 @ weights - mean**2)).all()


def test_left_out_predictors_are_near_those_of_refits():
    counts, design = np.random.default_rng(0).negative_binomial(1, 0.1, 60), np.ones((60, 1))
    prior, mode = resolve_prior(None), jax.jit(mode_of)
    sds = coefficient_sds(1, prior)
    whole = mode(counts, design, sds)[0]
    exact = np.hstack([mode(np.delete(counts, i), design[1:], sds)[0] for i in range(60)])
    found = left_out_predictors(counts[:, None], design, whole[None], prior)[0]
    assert np.linalg.norm(found - exact) < 0.25 * np.linalg.norm(whole - exact)


def test_the_constant_is_exact_if_decomposable_and_close_otherwise():
    errors = {True: [], False: []}
    for seed in range(24):
        graph = nx.gnp_random_graph(7, 0.5, seed)
        graph = nx.complete_to_chordal_graph(graph)[0] if seed % 2 else graph
        adjacency = nx.to_numpy_array(graph, range(7)) > 0
        error = jax.jit(log_constant)(adjacency) - log_wishart_constant(adjacency, 3, np.eye(7))
        errors[nx.is_chordal(graph)].append(abs(error))
    assert max(errors[True]) < 1e-5
    assert len(errors[False]) > 5
    assert max(errors[False]) < 0.1


def test_without_data_a_large_graph_keeps_its_prior_density():
    """Without the allowance for cycles it is 0.24. The nodes span two words of bits."""
    nodes, density = 70, 0.2
    target = node_update.Target(
        jnp.eye(nodes), jnp.zeros(()), jnp.full((nodes, nodes), np.log(density / (1 - density)))
    )

    def advance(precision, key):
        graph, _ = node_update.sweep(key, node_update.Graph.of(precision), target)
        return graph.precision, (graph.precision != 0).sum() - nodes

    _, ends = jax.lax.scan(advance, jnp.eye(nodes), jax.random.split(jax.random.key(0), 500))
    assert ends[100:].mean() / (nodes * (nodes - 1)) == pytest.approx(density, abs=0.012)


def test_g_wishart_draws_have_the_known_diagonal_on_a_cycle():
    adjacency, rates = nx.to_numpy_array(nx.cycle_graph(4)) > 0, np.array([1, 2, 0.5, 1])
    drawn = np.asarray(GWishart(adjacency, rates).sample(jax.random.key(0), (200,)))
    assert not drawn[:, 0, 2].any()
    scaled = np.diagonal(drawn, axis1=1, axis2=2) * rates
    assert scaled.mean() == pytest.approx(3 + 2, abs=0.45)


def random_network(environments):
    generator = np.random.default_rng(environments)
    sizes = environments, 2, (environments, 2)
    return Network(*(jnp.asarray(generator.normal(0, 0.7, size)) for size in sizes))


@pytest.mark.parametrize("environments", [1, 2, 5])
def test_the_ising_density_sums_to_one_and_has_the_stated_conditionals(environments):
    network, covariates = random_network(environments), EdgeCovariates.of(np.array([[0.5], [-1.0]]))
    patterns = np.array(list(itertools.product([0.0, 1.0], repeat=environments)))[:, :, None]
    densities = np.asarray(jax.jit(RelatedGraphs("logit", network, covariates).log_prob)(patterns))
    assert np.exp(densities).sum() == pytest.approx(1)
    last = environments - 1
    assert densities[-1] - densities[-2] == pytest.approx(
        edge_log_odds("logit", network, covariates, patterns[-1], last)[0]
    )


@pytest.mark.parametrize(("link", "environments"), [("probit", 3), ("logit", 17)])
def test_pseudo_likelihood_steps_centre_on_its_maximum(link, environments):
    covariates = EdgeCovariates.of(np.random.default_rng(0).normal(size=(2, 1500)))
    truth = jax.tree.map(lambda x: x / 2, random_network(environments))
    graphs = RelatedGraphs(link, truth, covariates).sample(jax.random.key(0))
    prior = Prior(3.0, 3.0, 3.0)

    def advance(network, key):
        own = jax.random.randint(key, (), 0, environments)
        network, _ = update_network(
            jax.random.fold_in(key, 1), link, network, own, graphs, covariates, prior, 0.1
        )
        return network, network.edge_effects

    last, effects = jax.lax.scan(advance, truth, jax.random.split(jax.random.key(1), 1500))
    cdf, graphs = ndtr if link == "probit" else expit, np.asarray(graphs)
    offsets = np.asarray(last.sparsity[:, None] + last.similarities @ graphs)

    def loss(values):
        return -np.log(cdf((2 * graphs - 1) * (offsets + values @ covariates.values))).sum()

    best = optimize.minimize(loss, np.zeros(2), method="Nelder-Mead").x
    effects = np.asarray(effects[300:])
    assert (np.abs(effects.mean(axis=0) - best) < 2 * effects.std(axis=0)).all()
    np.testing.assert_allclose(effects.mean(axis=0), truth.edge_effects, atol=0.08)
    assert (effects.std(axis=0) < 0.05).all()


def test_alignment_undoes_turns_and_mirrors():
    generator = np.random.default_rng(0)
    shape, turns = generator.normal(size=(5, 2)), stats.ortho_group.rvs(2, 40, random_state=1)
    aligned = aligned_locations((shape @ turns).reshape(2, 20, 5, 2))
    np.testing.assert_allclose(aligned, np.broadcast_to(aligned[0, 0], aligned.shape), atol=1e-9)
    np.testing.assert_allclose(aligned[0, 0] @ aligned[0, 0].T, shape @ shape.T, atol=1e-9)
