"""The joint sampler against the programs: MiCoRe, subjects, and missing measurements."""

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
from biomezoo.models.micore.program import micore
from biomezoo.models.orthus.kernel import JOINT_KERNEL
from biomezoo.models.orthus.program import orthus
from biomezoo.models.regression.sampler import joint
from biomezoo.models.regression.sampler.matrix_t import half_log_det
from helpers.conditionals import assert_same_up_to_a_constant, joint_log_density
from helpers.invariance import invariance_test, repeat_steps
from helpers.regression import conjugate_posterior, make_problem, offset_of, with_loadings

pytestmark = pytest.mark.usefixtures("float64")

TAXA = 3
GAPS = np.array([0, 2, 2]), np.array([1, 0, 1])


def with_subjects(problem):
    subjects = np.arange(len(problem.design)) // 2
    return problem._replace(
        membership=np.eye(subjects[-1] + 1)[:, subjects], group_scale=np.float64(0.8)
    )


CASES = {
    "subjects and gaps": (orthus, with_subjects(make_problem(8, TAXA, 2))._replace(missing=GAPS)),
    "learned Γ": (
        micore,
        with_loadings(make_problem(7, TAXA, 0), 1)._replace(term_freedom=np.float64(8)),
    ),
    "more terms than samples": (micore, with_subjects(with_loadings(make_problem(4, TAXA, 0), 2))),
}


def drawn(key, program, problem):
    """All sites, the problem with its observations, and the kernel's other values."""
    sites = draw_sites(key, program, problem._replace(missing=None), TAXA)
    gaussian = sites.get("gaussian", jnp.zeros((len(problem.design), 0)))
    observed = problem._replace(
        design=jnp.asarray(problem.design), counts=sites["counts"], gaussian=gaussian
    )
    if problem.missing is not None:
        sites["imputed"] = gaussian[GAPS]
        observed = observed._replace(gaussian=gaussian.at[GAPS].set(jnp.nan))
    return sites, observed


def values_of(key, sites, data):
    values, gaps = {}, data.joint.gaps
    if "group_scale" in sites:
        values["log_group_scale"] = jnp.log(sites["group_scale"])
    if gaps is not None:
        origin = data.responses[gaps.responses, gaps.samples]
        values["gaps"] = (sites["imputed"] - origin) / data.joint.sds[gaps.responses]
    if "factors" in sites:
        values["factors"] = sites["factors"]
    if "whitened_term_covariance" in sites:
        root = jnp.linalg.cholesky(jnp.linalg.inv(sites["whitened_term_covariance"]))
        idle = jnp.triu(jax.random.normal(key, root.shape), 1)
        values["bartlett"] = jnp.tril(root, -1) + jnp.diag(jnp.log(jnp.diag(root))) + idle
    return values


@pytest.mark.parametrize("case", CASES)
def test_the_collapsed_density_is_the_programs_marginal(case):
    program, problem = CASES[case]
    draw = jax.jit(lambda key: drawn(key, program, problem)[0])
    first, *others = (draw(jax.random.key(seed)) for seed in range(4))
    complete = first.get("gaussian", np.zeros((len(problem.design), 0)))
    observed = problem._replace(counts=np.asarray(first["counts"]), gaussian=np.asarray(complete))
    data = joint.prepare(observed)
    own = micore_kernel.OWN_TERMS if program is micore else joint.OwnTerms()
    density = jax.jit(lambda sites: joint_log_density(program, (observed, TAXA), sites))
    candidates = [
        {name: x for name, x in sites.items() if name not in ("counts", "gaussian")}
        for sites in others
    ]

    def collapsed(sites):
        offset = offset_of(sites["log_ratios"], 1.3, data)
        values = values_of(jax.random.key(0), sites, data)
        jacobian = values.get("log_group_scale", 0)
        if "bartlett" in values:  # From the logs of T's diagonal and its other entries to (T T′)⁻¹.
            logs = np.diag(values["bartlett"])
            jacobian += (
                logs @ (len(logs) - np.arange(len(logs)) + 1) - 2 * (len(logs) + 1) * logs.sum()
            )
        return (
            latent_counts.log_likelihood(offset, data.reads)
            + joint.log_prior(own, offset, data.joint, values)
            - jacobian
        )

    def marginal(sites):
        mean, root, scale, freedom = problem.prior
        design = np.hstack(
            [problem.design, *(x[:, None] * problem.design for x in sites.get("factors", []))]
        )
        root = root @ np.linalg.cholesky(sites.get("whitened_term_covariance", np.eye(len(root))))
        responses, whitened = np.c_[sites["log_ratios"], complete], sites["whitened_coefficients"]
        if problem.missing is not None:
            responses[GAPS[0], TAXA - 1 + GAPS[1]] = sites["imputed"]
        responses, design = responses - design @ mean, design @ root
        if problem.membership is not None:
            design = np.c_[design, sites["group_scale"] * problem.membership.T]
            whitened = np.vstack([whitened, sites["whitened_subject_effects"]])
        standard = 0 * whitened, np.eye(len(whitened)), scale, freedom
        centre, spread, scale, freedom = conjugate_posterior(design, standard, responses)
        covariance = np.asarray(sites["covariance"])
        return (
            density(sites)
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
        for name in ("clr", "coefficients", "group_scale", "imputed", "subject_effects")
        if name in draw
    }
    if "subject_effects" in draw:
        fitted += problem.membership.T @ draw["subject_effects"]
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
    program, problem = CASES[case]
    kernel = micore_kernel.KERNEL if program is micore else JOINT_KERNEL

    def replicate(key, errors):
        site_key, level_key, idle_key, step_key, record_key = jax.random.split(key, 5)
        sites, observed = drawn(site_key, program, problem)
        data = joint.prepare(observed)
        log_total = jax.random.loggamma(level_key, jnp.maximum(problem.depths, 1.0))
        state = kernel.init(key, data)
        position = state.position._replace(
            offset=offset_of(sites["log_ratios"], log_total, data),
            others=(values_of(idle_key, sites, data),),
        )
        state = state._replace(
            position=position, tuning=state.tuning._replace(step_size=jnp.float64(0.3))
        )
        wrong = {
            name: x * errors[name]
            for name in errors
            if (x := getattr(data.joint, name)) is not None
        }
        state = repeat_steps(
            step_key, kernel.step, state, data._replace(joint=data.joint._replace(**wrong)), 3
        )

        def in_clr(name):
            return to_clr(sites[name].T, TAXA).T

        coefficients, size = in_clr("coefficients"), len(data.responses)
        before = sites | {
            "clr": in_clr("log_ratios"),
            "coefficients": coefficients[:2],
            "covariance": to_clr(in_clr("covariance"), TAXA),
        }
        before |= {"loadings": coefficients[2:].reshape(-1, 2, size)} if program is micore else {}
        before |= (
            {"subject_effects": in_clr("subject_effects")} if "subject_effects" in sites else {}
        )
        return statistics(before, problem), statistics(
            kernel.record(record_key, state, data), problem
        )

    return invariance_test(replicate, replicates=4000)


NO_ERRORS = dict.fromkeys(["exponent", "group_scale", "term_freedom", "added_mean"], 1.0)


@pytest.mark.parametrize("case", CASES)
def test_the_kernel_leaves_the_joint_distribution_invariant(case):
    kernel_test(case)(NO_ERRORS).assert_holds()


@pytest.mark.parametrize(
    ("case", "error"),
    [
        ("subjects and gaps", {"group_scale": 2**0.5}),
        ("subjects and gaps", {"exponent": 1.2}),
        ("learned Γ", {"term_freedom": 0.7}),
        ("more terms than samples", {"added_mean": 0.0}),
    ],
)
def test_planted_errors_are_caught(case, error):
    assert kernel_test(case)(NO_ERRORS | error).rejected
