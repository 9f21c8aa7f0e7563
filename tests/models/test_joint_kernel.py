"""The joint sampler against the program under a given prior, with every term in some case."""

from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from biomezoo.inference.mcmc.forwards import draw_sites
from biomezoo.models.counts import latent_counts
from biomezoo.models.counts.log_ratios import to_clr
from biomezoo.models.micore import kernel as micore_kernel
from biomezoo.models.micore.loadings import Loadings
from biomezoo.models.orthus.kernel import JOINT_KERNEL
from biomezoo.models.regression.program import regression
from biomezoo.models.regression.sampler import joint
from biomezoo.models.regression.sampler.matrix_t import half_log_det
from biomezoo.models.regression.terms.gaps import Gaps
from biomezoo.models.regression.terms.subjects import Subjects
from helpers.conditionals import assert_same_up_to_a_constant, joint_log_density
from helpers.invariance import invariance_test, repeat_steps
from helpers.regression import (
    conjugate_posterior,
    make_problem,
    observed_in,
    offset_of,
    scales_at,
    term_of,
    values_of,
    with_depth_noise,
    with_errors,
    with_gaps,
    with_loadings,
    with_scales,
    with_subjects,
)

pytestmark = pytest.mark.usefixtures("float64")

TAXA = 3
GAPS = np.array([0, 2, 2]), np.array([1, 0, 1])


CASES = {
    "subjects, gaps and scales": with_scales(
        with_gaps(with_subjects(make_problem(8, TAXA, 2)), GAPS)
    ),
    "learned Γ and depths": with_depth_noise(
        with_loadings(make_problem(7, TAXA, 0), 1, np.float64(8))
    ),
    "more terms than samples": with_subjects(with_loadings(make_problem(4, TAXA, 0), 2)),
}


def membership_of(problem):
    """Samples × subjects."""
    return np.eye(len(problem.design) // 2)[term_of(problem, Subjects).subject]


@pytest.mark.parametrize("case", CASES)
def test_the_collapsed_density_is_the_programs_marginal(case):
    problem = CASES[case]
    draw = jax.jit(lambda key: draw_sites(key, regression, problem, False))
    first, *others = (jax.device_get(draw(jax.random.key(seed))) for seed in range(4))
    observed = jax.tree.map(np.asarray, observed_in(problem, first))
    data = joint.prepare(observed)
    density = jax.jit(lambda sites: joint_log_density(regression, (observed,), sites))
    ours = jax.jit(joint.log_prior)
    tables = (
        np.where(np.isnan(observed.gaussian), x.get("gaussian", 0), observed.gaussian)
        for x in others
    )
    candidates = [x | {"gaussian": table} for x, table in zip(others, tables, strict=True)]

    def collapsed(sites):
        offset = offset_of(sites["log_ratios"], 1.3, data)
        values = values_of(sites, problem, jax.random.key(0))
        jacobian = values.get("log_group_scale", 0)
        if "bartlett" in values:  # From the logs of T's diagonal and its other entries to (T T′)⁻¹.
            logs = np.diag(values["bartlett"])
            jacobian += (
                logs @ (len(logs) - np.arange(len(logs)) + 1) - 2 * (len(logs) + 1) * logs.sum()
            )
        return (
            latent_counts.log_likelihood(offset, data.reads)
            + ours(offset, data.joint, values)
            - jacobian
        )

    def marginal(sites):
        mean, root, scale, freedom = problem.prior
        design = np.hstack(
            [problem.design, *(x[:, None] * problem.design for x in sites.get("factors", []))]
        )
        root = root @ np.linalg.cholesky(sites.get("whitened_term_covariance", np.eye(len(root))))
        responses, whitened = (
            np.c_[sites["log_ratios"], sites["gaussian"]],
            sites["whitened_coefficients"],
        )
        responses, design = responses - design @ mean, design @ root
        if term_of(problem, Subjects):
            design = np.c_[design, sites["group_scale"] * membership_of(problem)]
            whitened = np.vstack([whitened, sites["whitened_subject_effects"]])
        scales, standard = (
            scales_at(sites, problem),
            (0 * whitened, np.eye(len(whitened)), scale, freedom),
        )
        centre, spread, scale, freedom = conjugate_posterior(
            design / scales, standard, responses / scales
        )
        covariance = np.asarray(sites["covariance"])
        latent = {name: x for name, x in sites.items() if name not in ("counts", "gaussian")}
        return (
            density(values_of(sites, problem, jax.random.key(0)) | latent)
            - stats.invwishart(freedom, scale).logpdf(covariance)
            - stats.matrix_normal(centre, spread, covariance).logpdf(whitened)
        )

    assert_same_up_to_a_constant(collapsed, marginal, candidates)


@pytest.mark.parametrize("shape", [(3, 5), (5, 3)])
def test_the_written_gradient_of_the_determinant_is_right(shape):
    rows = np.random.default_rng(0).normal(size=shape)
    plain = jax.grad(lambda x: jnp.linalg.slogdet(jnp.eye(len(x)) + x @ x.T)[1] / 2)
    np.testing.assert_allclose(jax.grad(half_log_det)(rows), plain(rows), atol=1e-12)


def statistics(draw, problem):
    clr, fitted = draw["clr"], problem.design @ draw["coefficients"]
    found = {
        name: draw[name]
        for name in (
            "clr",
            "coefficients",
            "group_scale",
            "imputed",
            "subject_effects",
            "depth_exponent",
        )
        if name in draw
    }
    if "subject_effects" in draw:
        fitted += membership_of(problem) @ draw["subject_effects"]
        found["subject_spread"] = jnp.sum(draw["subject_effects"] ** 2) / draw["group_scale"] ** 2
    found["residuals"] = jnp.sum((clr - fitted[:, :TAXA]) ** 2, axis=0)
    if "loadings" in draw:
        loadings = problem.design[1] @ draw["loadings"]
        found |= {
            "loadings": draw["loadings"],
            "baseline": draw["covariance"],
            "added": loadings.T @ loadings,
        }
        found["standardised"] = found["residuals"] / jnp.diag(draw["covariance"] + found["added"])
    return found


@cache
def kernel_test(case):
    problem = CASES[case]
    has_loadings = bool(term_of(problem, Loadings))
    kernel = micore_kernel.KERNEL if has_loadings else JOINT_KERNEL

    def replicate(key, errors):
        site_key, level_key, idle_key, step_key, record_key = jax.random.split(key, 5)
        sites = draw_sites(site_key, regression, problem, False)
        observed = observed_in(problem, sites)
        data = joint.prepare(observed)
        log_total = jax.random.loggamma(level_key, jnp.maximum(problem.depths, 1.0))
        state = kernel.init(key, data)
        position = state.position._replace(
            offset=offset_of(sites["log_ratios"], log_total, data),
            others=(values_of(sites, problem, idle_key),),
        )
        state = state._replace(
            position=position, tuning=state.tuning._replace(step_size=jnp.float64(0.3))
        )
        wrong = {
            name: getattr(data.joint, name) * errors[name] for name in ("exponent", "added_mean")
        }
        wrong = data.joint._replace(terms=with_errors(problem.terms, errors), **wrong)
        state = repeat_steps(step_key, kernel.step, state, data._replace(joint=wrong), 3)

        def in_clr(name):
            return to_clr(sites[name].T, TAXA).T

        coefficients, size = in_clr("coefficients"), len(data.joint.residuals)
        before = sites | {
            "clr": in_clr("log_ratios"),
            "coefficients": coefficients[:2],
            "covariance": to_clr(in_clr("covariance"), TAXA),
        }
        before |= {"loadings": coefficients[2:].reshape(-1, 2, size)} if has_loadings else {}
        before |= {"imputed": sites["gaussian"][GAPS]} if term_of(problem, Gaps) else {}
        before |= (
            {"subject_effects": in_clr("subject_effects")} if "subject_effects" in sites else {}
        )
        return statistics(before, problem), statistics(
            kernel.record(record_key, state, data), problem
        )

    return invariance_test(replicate, replicates=4000)


NO_ERRORS = dict.fromkeys(["exponent", "width", "freedom", "added_mean", "sd"], 1.0)


@pytest.mark.parametrize("case", CASES)
def test_the_kernel_leaves_the_joint_distribution_invariant(case):
    kernel_test(case)(NO_ERRORS).assert_holds()


@pytest.mark.parametrize(
    ("case", "error"),
    [
        ("subjects, gaps and scales", {"width": 2**0.5}),
        ("subjects, gaps and scales", {"exponent": 1.2}),
        ("learned Γ and depths", {"freedom": 0.7}),
        ("learned Γ and depths", {"sd": 2**0.5}),
        ("more terms than samples", {"added_mean": 0.0}),
    ],
)
def test_planted_errors_are_caught(case, error):
    assert kernel_test(case)(NO_ERRORS | error).rejected
