"""The regressions' samplers with true absences and a learned covariance prior."""

import itertools
from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

from biomezoo.inference.mcmc.forwards import draw_sites
from biomezoo.models.counts import absence_jumps, absence_program, latent_counts
from biomezoo.models.counts.absences import AbsencePrior, Presence, odds_of_presence
from biomezoo.models.counts.log_ratios import to_clr
from biomezoo.models.micore import kernel as micore_kernel
from biomezoo.models.micore.loadings import Loadings
from biomezoo.models.orthus import kernel as orthus_kernel
from biomezoo.models.regression.program import regression
from biomezoo.models.regression.sampler import joint
from biomezoo.models.regression.terms.subjects import Subjects
from helpers.conditionals import assert_same_up_to_a_constant, joint_log_density
from helpers.invariance import invariance_test, repeat_steps
from helpers.regression import (
    make_problem,
    observed_in,
    offset_of,
    term_of,
    values_of,
    with_depth_noise,
    with_learned_prior,
    with_loadings,
    with_subjects,
)

pytestmark = pytest.mark.usefixtures("float64")

TAXA = 3
ABSENCES = AbsencePrior(*np.array([0.2, 1, 1, 0.6, 0.6, 1, 0.4]))


def with_presence(problem):
    subjects = term_of(problem, Subjects)
    return problem._replace(
        presence=Presence.of(problem.design, ABSENCES, subjects and subjects.subject)
    )


CASES = {
    "orthus": with_presence(with_learned_prior(make_problem(7, TAXA, 1))),
    "given prior, subjects, wide": with_presence(with_subjects(make_problem(4, TAXA, 2))),
    "micore": with_presence(with_learned_prior(with_loadings(make_problem(6, TAXA, 0), 1))),
    "every term": with_presence(
        with_depth_noise(
            with_subjects(with_learned_prior(with_loadings(make_problem(6, TAXA, 0), 1)))
        )
    ),
}
# Each case compiles anew, so all but the first wait for `make test-slow`.
SOME = ["orthus", *(pytest.param(case, marks=pytest.mark.slow) for case in list(CASES)[1:])]


@cache
def examples():
    """Draws of every site, and the problem with the first one's data."""
    problem = CASES["orthus"]
    draw = jax.jit(lambda key: draw_sites(key, regression, problem, False))
    first, *others = (jax.device_get(draw(jax.random.key(seed))) for seed in range(4))
    assert (first["counts"][1:] == 0).any()
    problem = observed_in(problem, first)._replace(depths=first["counts"].sum(axis=1))
    return problem, [
        {x: y for x, y in s.items() if x not in ("counts", "gaussian")} for s in others
    ]


def test_the_likelihood_with_presence_summed_out_is_the_programs_by_enumeration():
    problem, candidates = examples()
    data, presence, counts = joint.prepare(problem), problem.presence, np.asarray(problem.counts)
    with_reads = problem.depths > 0

    def logits(sites):
        return jnp.pad(sites["log_ratios"], ((0, 0), (0, 1)))

    def observation(sites, **options):
        def program():
            absence_program.observe(logits(sites), problem.depths, counts, presence, **options)

        return joint_log_density(program, (), sites)

    def enumerated(sites):
        """Over each sample's patterns in turn, with the Gamma that makes its counts Poisson."""

        def density(present):
            totals = special.logsumexp(logits(sites), axis=1, b=present)[with_reads]
            level = np.sum(problem.depths[with_reads] * totals - np.exp(totals))
            return observation(sites | {"present": present}) + level

        everyone = np.ones(counts.shape, int)
        total = now = density(everyone)
        for row, is_seen in enumerate(counts > 0):
            patterns = [x for x in itertools.product([0, 1], repeat=TAXA) if (x >= is_seen).all()]
            tables = (
                np.where(np.arange(len(counts))[:, None] == row, x, everyone) for x in patterns
            )
            total += special.logsumexp([density(x) - now for x in tables])
        return total

    def ours(sites):
        scores, spreads = absence_program.scores_of(sites, presence), sites["presence_spreads"]
        offset = offset_of(
            sites["log_ratios"], special.logsumexp(logits(sites), axis=1) * with_reads, data
        )
        odds = odds_of_presence(scores, spreads, presence)
        prior = -np.sum(scores**2) / 2 - spreads @ spreads / 2
        prior -= TAXA * ABSENCES.absence_scale_spread * spreads[1]  # From scores to logits.
        return latent_counts.log_likelihood(offset, data.reads, None, odds) + prior

    def for_nuts(sites):
        seen = special.logsumexp(logits(sites), axis=1, b=(counts > 0) | ~with_reads[:, None])
        log_rate = (seen - np.log(np.maximum(problem.depths, 1))) * with_reads
        return observation(sites | {"log_rate": log_rate}, sum_out=True)

    assert_same_up_to_a_constant(ours, enumerated, candidates, 1e-6)
    assert_same_up_to_a_constant(for_nuts, enumerated, candidates, 1e-6)


def test_jumps_alone_reach_a_zeros_posterior_across_its_valley():
    reads = latent_counts.with_absences(
        latent_counts.prepare_reads(np.tile([[9, 0]], (20_000, 1)), np.ones((20_000, 1))),
        Presence.of(np.ones((20_000, 1)), ABSENCES),
    )
    odds, mean, rate = jnp.full((2, 20_000), 300.0), 3.5, reads.absences.rates[1, 0]

    def jumped(offset, key):
        zeros = absence_jumps.prepare_jumps(key, offset, odds, reads.absences)
        return offset + absence_jumps.jump(zeros, mean - offset, 1.0), None

    offset = jax.lax.scan(jumped, jnp.zeros((2, 20_000)), jax.random.split(jax.random.key(0), 60))[
        0
    ]
    grid = np.linspace(-4, 11, 3000)
    density = stats.norm(mean).pdf(grid) * (1 + 300 * np.exp(-rate * np.exp(grid)))
    assert 0.3 < density[grid < 2].sum() / density.sum() < 0.9
    assert (
        stats.kstest(
            offset[1], lambda x: np.interp(x, grid, density.cumsum() / density.sum())
        ).pvalue
        > 0.01
    )
    assert not offset[0].any()


def statistics(draw, position, problem):
    names = (
        "clr",
        "coefficients",
        "absence_logit",
        "presence_scores",
        "presence_factor_scores",
        "presence_spreads",
        "loadings",
    )
    residuals = draw["clr"] - (problem.design @ draw["coefficients"])[:, :TAXA]
    found = {name: draw[name] for name in names if name in draw} | position.others[0]
    is_zero = problem.counts == 0
    return found | {
        "residuals": jnp.sum(residuals**2, axis=0),
        "zeros": jnp.array(
            [jnp.sum(is_zero * x) for x in (residuals, residuals**2, position.offset.T)]
        ),
        "zeros and absence": jnp.sum(is_zero * residuals * draw["absence_logit"]),
        "weights": jnp.sum(position.presence**2, axis=0),
    }


@cache
def kernel_test(case):
    problem = CASES[case]
    has_loadings = bool(term_of(problem, Loadings))
    kernel = micore_kernel.KERNEL if has_loadings else orthus_kernel.JOINT_KERNEL

    def replicate(key, errors):
        site_key, level_key, step_key, record_key = jax.random.split(key, 4)
        sites = draw_sites(site_key, regression, problem, False)
        observed = observed_in(problem, sites)
        data = joint.prepare(observed)
        depths = sites["counts"].sum(axis=1)
        log_total = jax.random.loggamma(level_key, jnp.maximum(depths, 1.0))
        state = kernel.init(key, data)
        start = state.position._replace(
            offset=offset_of(sites["log_ratios"], log_total, data, sites["present"]),
            others=(values_of(sites, problem),),
            presence=absence_program.scores_of(sites, problem.presence),
        )
        tuning = state.tuning._replace(step_size=jnp.float64(0.3))
        state = state._replace(
            position=start, tuning=tuning, presence_spreads=sites["presence_spreads"]
        )
        absences = ABSENCES._replace(absence=ABSENCES.absence * errors["absence"])
        wrong = observed._replace(presence=problem.presence._replace(prior=absences))
        if (learned := problem.shrinkage) is not None:
            wrong = wrong._replace(
                shrinkage=learned._replace(worth_spread=learned.worth_spread * errors["worth"])
            )
        state = repeat_steps(step_key, kernel.step, state, joint.prepare(wrong), 4)

        coefficients = to_clr(sites["coefficients"].T, TAXA).T
        drawn = sites | {
            "clr": to_clr(sites["log_ratios"].T, TAXA).T,
            "coefficients": coefficients[:2],
        }
        drawn |= {"loadings": coefficients[None, 2:]} if has_loadings else {}
        before = statistics(drawn, start, observed)
        after = statistics(kernel.record(record_key, state, data), state.position, observed)
        # Depths are given. A sample that lost its reads because no taxon was there is other data.
        is_as_given = jnp.all(depths == problem.depths)
        return before, jax.tree.map(
            lambda new, old: jnp.where(is_as_given, new, old), after, before
        )

    return invariance_test(replicate, replicates=6000)


NO_ERRORS = {"absence": 1.0, "worth": 1.0}


@pytest.mark.parametrize("case", SOME)
def test_the_kernel_leaves_the_joint_invariant_but_not_with_a_planted_error(case):
    kernel_test(case)(NO_ERRORS).assert_holds()
    for name in list(NO_ERRORS)[: 1 + (CASES[case].shrinkage is not None)]:
        assert kernel_test(case)(NO_ERRORS | {name: 2**0.5}).rejected, name


@pytest.mark.slow
def test_the_invariance_test_rejects_jumps_that_ignore_the_coefficients(monkeypatch):
    drawn_prior = joint._drawn_prior

    def without_terms(key, collapsed, taxa):
        blocks = tuple(x._replace(known=0 * x.known) for x in collapsed.blocks)
        return drawn_prior(key, collapsed._replace(blocks=blocks), taxa)

    monkeypatch.setattr(joint, "_drawn_prior", without_terms)
    assert kernel_test.__wrapped__("orthus")(NO_ERRORS).rejected
