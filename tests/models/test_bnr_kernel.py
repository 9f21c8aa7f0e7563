"""BNR's Gibbs sampler against the numpyro program."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from biomezoo.inference.mcmc.exact import inverse_gaussian
from biomezoo.inference.mcmc.forwards import draw_sites
from biomezoo.models.bnr import dimension_updates, edge_updates, kernel, node_updates, triangular
from biomezoo.models.bnr.prior import Prior
from biomezoo.models.bnr.problem import Layout, Nodes, Problem, low_rank_effects
from biomezoo.models.bnr.program import bnr
from helpers.conditionals import assert_same_up_to_a_constant, joint_log_density
from helpers.invariance import invariance_test, repeat_steps

pytestmark = pytest.mark.usefixtures("float64")

NODES, RANK = 4, 3
EDGES, VALUED = np.array([[0, 1], [0, 2], [1, 2], [1, 3], [2, 3]]), np.array([0, 1, 3])
LAYOUT = Layout.of(EDGES, VALUED, NODES)
PRIOR = Prior(
    sign_weights=np.array([[0.5, 1, 1], [1, 1, 1], [3, 1, 1]]),
    latent_freedom=np.float64(5),
    active_share=np.array([3.0, 1.5]),
    noise_variance=np.array([3.0, 2.0]),
    main_variance=np.array([2.5, 1.5]),
    edge_rate=np.array([4.0, 0.5]),
    covariate_precision=np.float64(0.7),
)
# Free main effects get more samples than columns, and tied ones fewer.
SAMPLES = {False: 12, True: 6}
BOTH_FORMS = pytest.mark.parametrize("tied", [False, True], ids=["free", "tied"])


def make_problem(tied):
    generator = np.random.default_rng(0)
    weights = generator.normal(0.3, 1, size=(SAMPLES[tied], len(EDGES) + len(VALUED)))
    covariates = np.c_[np.ones(len(weights)), generator.normal(size=len(weights))]
    return Problem(weights, EDGES, VALUED, covariates, PRIOR)


def prepare(problem, sites):
    return kernel.prepare(problem._replace(response=sites["response"]), LAYOUT, kernel.Units())


def nodes_of(sites, tied):
    active = sites["node_is_active"].astype(float)
    mains = active * sites.get("main_slabs", 0)
    nodes = Nodes(active[:, None] * sites["latents"], mains, active, sites["signs"])
    return nodes.with_tied_main_effects() if tied else nodes


class Example:
    """One draw from the program, with the joint density and the marginal likelihood around it."""

    def __init__(self, tied):
        self.tied, self.problem = tied, make_problem(tied)
        draw = jax.jit(lambda key: draw_sites(key, bnr, self.problem, NODES, tied))
        fixed = {"node_is_active": jnp.ones(NODES, int), "sign_index": jnp.array([1, 2, 0])}
        self.sites = draw(jax.random.key(0)) | fixed | {"signs": jnp.array([1.0, -1, 0])}
        self.data, self.nodes = prepare(self.problem, self.sites), nodes_of(self.sites, tied)
        self.shrunk = len(self.sites["edge_scales"])
        self._joint = jax.jit(lambda x: joint_log_density(bnr, (self.problem, NODES, tied), x))

    def joint(self, **changed):
        sites = {k: v for k, v in (self.sites | changed).items() if k not in ("signs", "effects")}
        return self._joint(sites)

    def collapsed(self, **changed):
        """The joint with γ and δ integrated out: Gaussian, so the Laplace formula is exact."""

        def given(flat):
            effects = {
                "shrunk_effects": flat[: self.shrunk],
                "covariate_effects": flat[self.shrunk :],
            }
            return self.joint(**changed | effects)

        return gaussian_log_integral(given, self.shrunk + 2)

    def whitened(self, scales):
        weights = self.data.regression.weights[: self.shrunk]
        root = jnp.linalg.cholesky(jnp.eye(weights.shape[1]) + (weights.T * scales) @ weights)
        return edge_updates.whiten(self.data.regression, root), root

    def residuals(self, regression, nodes):
        return regression.response - nodes.expected_effects(LAYOUT) @ regression.weights


def gaussian_log_integral(log_density, size):
    """The log integral of exp(a quadratic), read off its values at a few points."""
    steps = np.eye(size)
    origin, singles = log_density(np.zeros(size)), np.array([log_density(x) for x in steps])
    doubles = np.array([[log_density(x + y) for x in steps] for y in steps])
    precision = singles + singles[:, None] - doubles - origin
    slope = singles - origin + np.diag(precision) / 2
    peak = origin + slope @ np.linalg.solve(precision, slope) / 2
    return peak - np.linalg.slogdet(precision / (2 * np.pi))[1] / 2


@pytest.fixture(scope="module", params=[False, True], ids=["free", "tied"])
def example(request):
    with jax.enable_x64(True):
        return Example(request.param)


def test_uncollapsed_conditionals(example):
    sites, nodes, generator = example.sites, example.nodes, np.random.default_rng(1)
    deviations = sites["shrunk_effects"] - nodes.expected_effects(LAYOUT)[: example.shrunk]
    mean, shape = edge_updates.precision_conditional(
        deviations, sites["noise_variance"], sites["edge_rate"]
    )
    assert_same_up_to_a_constant(
        lambda s: np.sum(stats.invgauss(mean / shape, scale=shape).logpdf(1 / s) - 2 * np.log(s)),
        lambda s: example.joint(edge_scales=s),
        generator.exponential(size=(3, example.shrunk)),
    )
    shape, rate = edge_updates.rate_conditional(sites["edge_scales"], PRIOR)
    assert_same_up_to_a_constant(
        stats.gamma(shape, scale=1 / rate).logpdf,
        lambda x: example.joint(edge_rate=x),
        [1.0, 3.0, 9.0],
    )
    freedom, scale = node_updates.latent_conditional(nodes, PRIOR)
    assert_same_up_to_a_constant(
        stats.invwishart(float(freedom), np.asarray(scale)).logpdf,
        lambda x: example.joint(latent_covariance=x),
        stats.invwishart(6, np.eye(RANK)).rvs(3, random_state=0),
    )
    if not example.tied:
        shape, rate = node_updates.main_conditional(nodes, PRIOR)
        assert_same_up_to_a_constant(
            stats.invgamma(shape, scale=rate).logpdf,
            lambda x: example.joint(main_variance=x),
            [0.5, 1.0, 4.0],
        )


def test_collapsed_noise_and_rescaling(example):
    sites, regression = example.sites, example.data.regression

    def noise_conditional(scales):
        whitened, _ = example.whitened(scales)
        residuals = example.residuals(whitened, example.nodes)
        shape, rate = edge_updates.noise_conditional(residuals, regression.freedom, PRIOR)
        return stats.invgamma(shape, scale=rate).logpdf

    assert_same_up_to_a_constant(
        noise_conditional(sites["edge_scales"]),
        lambda x: example.collapsed(noise_variance=x),
        [0.5, 1.0, 4.0],
    )

    def rescaled(factor):
        _, root = example.whitened(sites["edge_scales"] * factor)
        residuals = example.residuals(regression, example.nodes)
        rate = sites["edge_rate"] / factor
        return edge_updates.scale_log_density(root, rate, residuals, regression.freedom, PRIOR)

    def marginal(factor):
        scales, jacobian = sites["edge_scales"] * factor, (example.shrunk - 1) * np.log(factor)
        joint = example.collapsed(edge_scales=scales, edge_rate=sites["edge_rate"] / factor)
        return joint + jacobian - noise_conditional(scales)(sites["noise_variance"])

    assert_same_up_to_a_constant(rescaled, marginal, [0.3, 1.0, 2.5])


def test_node_conditional_and_its_odds(example):
    sites, node, noise = example.sites, 1, example.sites["noise_variance"]
    whitened, _ = example.whitened(sites["edge_scales"])
    off = sites["node_is_active"].at[node].set(0)
    without = nodes_of(sites | {"node_is_active": off}, example.tied)
    design = node_updates.node_design(node, without, whitened, LAYOUT)
    both = jnp.vstack([design, example.residuals(whitened, without)])
    precision = jax.scipy.linalg.block_diag(
        jnp.linalg.inv(sites["latent_covariance"]), 1 / sites.get("main_variance", 0.6)
    )
    half_log_det = jnp.linalg.slogdet(precision)[1] / 2
    root, centre, log_odds = node_updates.node_conditional(
        both @ both.T, precision, half_log_det, noise
    )
    inverse = np.sqrt(noise) * np.linalg.inv(root).T
    size = RANK + (not example.tied)
    proposal = stats.multivariate_normal(
        (inverse @ centre)[:size], (inverse @ inverse.T)[:size, :size]
    )

    # When the node is off, its unused slab integrates to one.
    slab = stats.multivariate_normal(cov=np.linalg.inv(precision)[:size, :size])
    unused = np.r_[sites["latents"][node], sites.get("main_slabs", np.zeros(NODES))[node]][:size]
    inactive = example.collapsed(node_is_active=off) - slab.logpdf(unused)
    for unknowns in np.random.default_rng(0).normal(size=(2, size)):
        changed = {"latents": sites["latents"].at[node].set(unknowns[:RANK])}
        ours = log_odds + stats.logistic.ppf(sites["active_share"]) + proposal.logpdf(unknowns)
        if example.tied:
            whole = np.r_[unknowns, unknowns**2 @ sites["signs"]]
            ours += node_updates.tied_log_weight(whole, both @ both.T, precision[-1, -1], noise)
        else:
            changed["main_slabs"] = sites["main_slabs"].at[node].set(unknowns[-1])
        np.testing.assert_allclose(ours, example.collapsed(**changed) - inactive, atol=1e-6)


@pytest.mark.parametrize("shape", [(500, 380), (380, 380), (379, 380), (40, 380)])
def test_blockwise_products_equal_whole_ones(shape):
    generator = np.random.default_rng(0)
    table = generator.normal(size=shape)
    reduced = triangular.to_triangle(table) if shape[0] >= shape[1] else table
    np.testing.assert_allclose(reduced.T @ reduced, table.T @ table, atol=1e-9)

    weights, scales = reduced[:, :-1], generator.exponential(size=shape[1] - 1)
    gram = (weights * scales) @ weights.T
    ours = triangular.weighted_gram(weights, weights.T, scales)
    np.testing.assert_allclose(np.triu(ours), np.triu(gram), atol=1e-9)
    root = np.linalg.cholesky(gram + np.eye(len(gram)))
    np.testing.assert_allclose(
        triangular.solve_columns(root, weights.T).T, np.linalg.solve(root, weights), atol=1e-9
    )


@pytest.mark.parametrize("mean", [1e-3, 1.0, 1e12])
def test_inverse_gaussian_draws(mean):
    draws = inverse_gaussian(jax.random.key(0), jnp.full(20_000, mean), 2.0)
    truth = stats.levy(scale=2) if mean > 1e9 else stats.invgauss(mean / 2, scale=2)
    assert stats.kstest(draws, truth.cdf).pvalue > 0.001


def statistics(nodes, scales, effects, slopes, noise, problem, response):
    low_rank = low_rank_effects(nodes.latents, nodes.signs, EDGES)
    residuals = response - problem.covariates @ slopes - problem.weights @ effects
    deviations = effects[: len(EDGES)] - low_rank
    return {
        "active": nodes.active,
        "signs": nodes.signs,
        "latent_sizes": jnp.sum(nodes.latents**2, axis=0),
        "low_rank": low_rank,
        "effects": effects,
        "slopes": slopes,
        "scales": jnp.r_[scales.edge_scales, scales.edge_rate, noise],
        "standardised": jnp.r_[
            residuals @ residuals, jnp.sum(deviations**2 / scales.edge_scales[: len(EDGES)])
        ]
        / noise,
    }


def kernel_test(tied):
    problem, sampler = make_problem(tied), kernel._kernel(tied)

    def replicate(key, extra_freedom):
        site_key, step_key, record_key = jax.random.split(key, 3)
        sites = draw_sites(site_key, bnr, problem, NODES, tied)
        data = jax.tree.map(jnp.asarray, prepare(problem, sites))
        data = data._replace(
            regression=data.regression._replace(freedom=data.regression.freedom + extra_freedom)
        )
        nodes = nodes_of(sites, tied)
        scales = edge_updates.Scales(sites["edge_scales"], sites["edge_rate"])
        state = sampler.init(key, data)._replace(nodes=nodes, scales=scales)
        state = repeat_steps(step_key, sampler.step, state, data, 4)
        slopes = sampler.record(record_key, state, data)["covariate_effects"]
        before = (
            nodes,
            scales,
            sites["effects"],
            sites["covariate_effects"],
            sites["noise_variance"],
        )
        after = state.nodes, state.scales, state.effects[:-1], slopes, state.noise_variance
        return (statistics(*x, problem, sites["response"]) for x in (before, after))

    return invariance_test(lambda *arguments: tuple(replicate(*arguments)), replicates=10_000)


@BOTH_FORMS
def test_kernel_leaves_the_joint_invariant_but_not_with_a_miscounted_sample(tied):
    test = kernel_test(tied)
    test(0.0).assert_holds()
    assert test(-1.0).rejected


@pytest.mark.slow
@pytest.mark.parametrize(
    ("tied", "module", "function"),
    [(False, dimension_updates, "stretch_log_jacobian"), (True, node_updates, "tied_log_weight")],
)
def test_a_skipped_correction_is_caught(monkeypatch, tied, module, function):
    original = getattr(module, function)
    monkeypatch.setattr(module, function, lambda *arguments: 0 * original(*arguments))
    assert kernel_test(tied)(0.0).rejected
