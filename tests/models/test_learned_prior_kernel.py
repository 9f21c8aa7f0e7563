"""The sampler under the learned prior, with sample scales, subjects and undetected values."""

from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from biomezoo.inference.mcmc.forwards import draw_sites
from biomezoo.models.counts.log_ratios import to_alr, to_clr
from biomezoo.models.orthus.kernel import JOINT_KERNEL
from biomezoo.models.regression.covariance.two_tables import TwoTableCovariance
from biomezoo.models.regression.program import regression
from biomezoo.models.regression.responses import Responses
from biomezoo.models.regression.sampler import joint
from helpers.conditionals import assert_same_up_to_a_constant, joint_log_density
from helpers.invariance import invariance_test, repeat_steps
from helpers.regression import (
    conjugate_posterior,
    make_problem,
    observed_in,
    offset_of,
    scales_at,
    values_of,
    with_errors,
    with_gaps,
    with_learned_prior,
    with_subjects,
)

pytestmark = pytest.mark.usefixtures("float64")

TAXA, FEATURES, SAMPLES = 3, 3, 6
GAPS, LIMITS = (np.array([1, 4]), np.array([2, 0])), np.array([np.inf, 1.0])
PLAIN = with_learned_prior(make_problem(SAMPLES, TAXA, FEATURES))
PROBLEM = with_gaps(with_subjects(PLAIN), GAPS, LIMITS)


def test_the_collapsed_density_is_the_programs_marginal():
    draw = jax.jit(lambda key: draw_sites(key, regression, PLAIN, False))
    first, *others = (jax.device_get(draw(jax.random.key(seed))) for seed in range(4))
    prior = PLAIN.shrinkage._replace(spent_samples=np.float64(2))
    problem = PLAIN._replace(counts=first["counts"], gaussian=first["gaussian"], shrinkage=prior)
    data, unread = joint.prepare(problem), problem._replace(counts=0 * first["counts"], depths=0)
    unobserved = ("counts", "gaussian", "spent_samples")
    candidates = [{x: y for x, y in s.items() if x not in unobserved} for s in others]

    def collapsed(sites):
        offset, values = offset_of(sites["log_ratios"], 1.3, data), values_of(sites, PLAIN)
        return joint.log_prior(offset, data.joint, values)

    def conditional(design, responses, scale, freedom, covariance, weights):
        standard = 0 * weights, np.eye(len(weights)), scale, freedom - prior.spent_samples
        centre, spread, scale, freedom = conjugate_posterior(design, standard, responses)
        of_weights = stats.matrix_normal(centre, spread, covariance).logpdf(weights)
        return stats.invwishart(freedom, scale).logpdf(covariance) + of_weights

    def marginal(sites):
        worths = prior.worth * np.exp(sites["log_worths"])
        variances = np.split(prior.variances * np.exp(sites["log_variances"]), [TAXA])
        relevances = np.exp(sites["log_relevances"] - sites["log_relevances"].mean())
        sds = np.sqrt(prior.explained * np.exp(sites["log_explained"]) * relevances / TAXA)
        levelled = np.eye(TAXA) - 1 / variances[0] / np.sum(1 / variances[0])
        contrasts = (sds / np.sqrt(variances[0]) * levelled.T)[:-1]
        scales = scales_at(sites, PLAIN)
        mean, root = problem.prior[:2]
        design = problem.design @ root / scales
        residuals = (np.c_[sites["log_ratios"], problem.gaussian] - problem.design @ mean) / scales
        (ratios, features), (of_ratios, of_features) = (
            np.hsplit(x, [TAXA - 1]) for x in (residuals, sites["whitened_coefficients"])
        )
        slopes = sites["whitened_slopes"]
        taxon_scale = to_alr(to_alr(np.diag(worths[0] * variances[0]), TAXA).T, TAXA)
        return (
            joint_log_density(regression, (unread,), sites)
            - conditional(
                design, ratios, taxon_scale, TAXA + worths[0], sites["taxon_covariance"], of_ratios
            )
            - conditional(
                np.c_[design, ratios @ contrasts],
                features,
                np.diag(worths[1] * variances[1]),
                FEATURES + 1 + worths[1],
                sites["error_covariance"],
                np.vstack([of_features - of_ratios @ contrasts @ slopes, slopes]),
            )
        )

    assert_same_up_to_a_constant(collapsed, marginal, candidates, 1e-6)


def statistics(draw, values):
    names = "clr", "coefficients", "subject_effects", "imputed", "unexplained_variances"
    taxa, features = draw["coefficients"][:, :TAXA], draw["coefficients"][:, TAXA:]
    both = {"across": taxa.T @ features, "among": features.T @ features}
    return {name: draw[name] for name in names} | values | both


@cache
def kernel_test():
    def replicate(key, errors):
        site_key, level_key, step_key, record_key = jax.random.split(key, 4)
        sites = draw_sites(site_key, regression, PROBLEM, False)
        data, hidden = joint.prepare(observed_in(PROBLEM, sites)), sites["gaussian"][GAPS]
        values = values_of(sites, PROBLEM)
        log_total = jax.random.loggamma(level_key, jnp.maximum(PROBLEM.depths, 1.0))
        state = JOINT_KERNEL.init(key, data)
        position = state.position._replace(
            offset=offset_of(sites["log_ratios"], log_total, data), others=(values,)
        )
        tuning = state.tuning._replace(step_size=jnp.float64(0.3))
        prior = PROBLEM.shrinkage
        wrong = prior._replace(**{x: getattr(prior, x) * errors[x] for x in ("explained", "worth")})
        state = repeat_steps(
            step_key,
            JOINT_KERNEL.step,
            state._replace(position=position, tuning=tuning),
            data._replace(
                joint=data.joint._replace(shrinkage=wrong, terms=with_errors(PROBLEM.terms, errors))
            ),
            3,
        )
        drawn = {x: to_clr(sites[x].T, TAXA).T for x in ("coefficients", "subject_effects")} | {
            "clr": to_clr(sites["log_ratios"].T, TAXA).T,
            "imputed": hidden,
            "unexplained_variances": jnp.diag(sites["error_covariance"]),
        }
        before = statistics(drawn, values)
        after = statistics(JOINT_KERNEL.record(record_key, state, data), state.position.others[0])
        # A value above the limit would have been measured, which is other data.
        return before, jax.tree.map(
            lambda x, y: jnp.where(hidden[1] < LIMITS[1], x, y), after, before
        )

    return invariance_test(replicate)


NO_ERRORS = {"explained": 1.0, "spread": 1.0, "worth": 1.0}


def test_the_kernel_leaves_the_joint_distribution_invariant():
    kernel_test()(NO_ERRORS).assert_holds()


@pytest.mark.parametrize("name", NO_ERRORS)
def test_planted_errors_are_caught(name):
    assert kernel_test()(NO_ERRORS | {name: 2.0}).rejected


@pytest.fixture
def one_state():
    """A posterior that repeats one recorded draw, which leaves out the features' rows."""
    generator = np.random.default_rng(0)
    problem = PROBLEM._replace(
        counts=generator.poisson(4, (SAMPLES, TAXA)),
        gaussian=generator.normal(size=(SAMPLES, FEATURES)),
    )
    problem.gaussian[GAPS] = np.nan, -np.inf
    key, data = jax.random.key(0), joint.prepare(problem)
    draw = jax.jit(lambda x: JOINT_KERNEL.record(key, JOINT_KERNEL.init(key, x), x))(data)
    draws = {name: np.broadcast_to(x, (2, 1500, *x.shape)) for name, x in draw.items()}
    responses = Responses(list("abcxyz"), TAXA, {})
    return problem, jax.device_get(draw), TwoTableCovariance.of(draws, problem, 0, responses)


def test_a_wide_tables_scatter_is_rebuilt_and_its_entries_match_whole_matrices(one_state):
    problem, draw, posterior = one_state
    assert len(draw["scatter_root"]) == TAXA
    values = np.c_[draw["clr"], problem.gaussian]
    values[GAPS[0], TAXA + GAPS[1]] = draw["imputed"]
    residuals = values - problem.design @ to_clr(problem.prior.coefficient_mean.T, TAXA).T
    factor = np.c_[
        problem.design @ problem.prior.coefficient_root,
        draw["group_scale"] * np.eye(SAMPLES // 2).repeat(2, axis=0),
    ]
    across = np.diag(draw["sample_scales"] ** 2) + factor @ factor.T
    root = np.vstack([draw["scatter_root"], posterior.feature_scatter((0, 0))])
    np.testing.assert_allclose(
        root @ root.T, residuals.T @ np.linalg.solve(across, residuals), atol=1e-4
    )

    whole = posterior.joint_draws().reshape(3000, 6, 6)
    variances = np.diagonal(whole, axis1=1, axis2=2)
    first, second = np.indices((TAXA, FEATURES)).reshape(2, -1) + np.array([[0], [TAXA]])
    covariances = whole[:, first, second]
    for ours, theirs in (
        (posterior.variances()[TAXA:], variances[:, TAXA:]),
        (posterior.entries(first, second, False)[:], covariances),
        (
            posterior.entries(first, second, True)[:],
            covariances / np.sqrt(variances[:, first] * variances[:, second]),
        ),
    ):
        assert stats.ks_2samp(ours.reshape(len(ours), -1), theirs.T, axis=1).pvalue.min() > 1e-4
