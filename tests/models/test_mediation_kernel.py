"""The mediation sampler against its program."""

import itertools
from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree
from scipy import integrate, special, stats

from biomezoo.inference.mcmc.forwards import draw_sites
from biomezoo.models.counts.absence_program import scores_of
from biomezoo.models.counts.absences import odds_of_presence
from biomezoo.models.counts.latent_counts import log_likelihood
from biomezoo.models.mediation import (
    kernel,
    mediator_updates,
    outcome,
    program,
    quiet_taxa,
    weight_updates,
)
from biomezoo.models.mediation.problem import covariate_sds, recorded, scale_names, slab_of
from helpers.conditionals import assert_same_up_to_a_constant, joint_log_density
from helpers.invariance import invariance_test, repeat_steps
from helpers.mediation import CASES, make_metadata, make_model
from helpers.regression import all_rates

pytestmark = pytest.mark.usefixtures("float64")

TAXA = 4


@cache
def unobserved(case):
    metadata = make_metadata(4)
    problem = make_model(case, metadata, np.ones((len(metadata), TAXA))).problem
    depths = np.resize([12, 5, 0, 30, 9], len(metadata))
    return problem._replace(depths=depths, counts=None, mediators=None)


def observed(problem, sites):
    return problem._replace(counts=sites["counts"], mediators=sites["mediators"])


def rows_of(sites, problem):
    return problem.shape.padded(sites.get("measured", sites["log_abundance"]))


def log_totals(log_rates, sites, problem):
    """Of the Poisson means. A row with no reads is pinned by its first taxon."""
    present = problem.by_row(sites["present"]) > 0 if "present" in sites else True
    counted = jnp.where(sites["counts"].any(axis=1)[:, None], present, jnp.arange(TAXA) == 0)
    return jax.nn.logsumexp(log_rates, axis=1, where=counted)


def state_parts(sites, level, problem, reads):
    """The offset, values, samples and weights, if the rows' Poisson means have this `level`."""
    origin = jnp.log(jnp.where(sites["counts"].any(axis=1), all_rates(reads), 1))
    offset = rows_of(sites, problem).T + level - origin
    values = {name: jnp.log(sites[name]) for name in scale_names(problem)}
    values |= {x: sites[x] for x in ("carry_over_score",) if x in sites}
    own_level = (reads.anchor + offset - rows_of(sites, problem).T)[0]
    samples = outcome.Samples(
        own_level * (problem.shape.reference is None),
        sites.get("factors", jnp.zeros((len(problem.arms), 0))),
    )
    weights = jnp.vstack([sites["covariate_weights"], sites["learned_weights"]])
    return offset, values, samples, weights


@cache
def examples(case):
    """Draws of every site that share the first one's data, and the program's two densities."""
    problem = unobserved(case)
    draw = jax.jit(lambda key: draw_sites(key, program.mediation, problem))
    first, *others = (jax.device_get(draw(jax.random.key(seed))) for seed in range(4))
    shared = {name: first[name] for name in ("counts", "mediators", "present") if name in first}
    problem = observed(problem, first)._replace(depths=first["counts"].sum(axis=1))

    def density(sites):
        return joint_log_density(program.mediation, (problem,), sites)

    hidden = ["subject_scores", "mediator_subject_scores"] + ["log_abundance"] * (
        "measured" in first
    )

    def marginal(sites):
        """The hidden sites are Gaussian given the rest, so Laplace's integral is exact."""
        flat, unravel = ravel_pytree({name: sites[name] for name in hidden if name in sites})
        if not len(flat):
            return density(sites)
        slope = jax.grad(lambda x: density(sites | unravel(x)))
        gradient, curvature = slope(flat), -jax.jacfwd(slope)(flat)
        peak = gradient @ jnp.linalg.solve(curvature, gradient)
        return density(sites) + (peak - jnp.linalg.slogdet(curvature)[1]) / 2

    return problem, [sites | shared for sites in others], jax.jit(density), jax.jit(marginal)


def varying(candidates, names):
    return [candidates[0] | {x: sites[x] for x in names if x in sites} for sites in candidates]


@pytest.mark.parametrize("case", CASES)
def test_the_trajectorys_density_is_the_programs_marginal(case):
    problem, candidates, density, marginal = examples(case)
    reads, data = outcome.prepare_outcome(problem)
    level = np.log(problem.depths + 1.0) - 2
    moving = [*scale_names(problem), "carry_over_score", "absence_logit", "learned_weights"]
    moving += [
        "covariate_weights",
        "log_abundance",
        "measured",
        "presence_scores",
        "presence_subject_scores",
        "presence_factor_scores",
    ]

    def ours(sites):
        offset, values, samples, weights = state_parts(sites, level, problem, reads)
        fitted = outcome.design_of(samples, problem) @ weights
        share, slab = (x[:, None] for x in slab_of(sites["slab_scores"], problem))
        spike, in_slab = (
            stats.norm(0, sd).pdf(sites["learned_weights"]) for sd in (problem.prior.spike_sd, slab)
        )
        odds, of_presence = None, 0
        if problem.presence is not None:
            scores = scores_of(sites, problem.presence)
            odds = odds_of_presence(scores, sites["presence_spreads"], problem.presence)
            of_presence = -np.sum(scores**2) / 2
        return (
            log_likelihood(offset, reads, None, odds)
            + of_presence
            + outcome.log_density(offset, values, fitted, samples.level, data).sum()
            + np.log(special.expit(-share) * spike + special.expit(share) * in_slab).sum()
            + stats.norm(0, covariate_sds(problem)).logpdf(sites["covariate_weights"]).sum()
            - sum(values[name].sum() for name in scale_names(problem))
        )

    def with_level(sites):
        totals = log_totals(rows_of(sites, problem) + level[:, None], sites, problem)
        return density(sites) + np.sum(np.maximum(problem.depths, 1) * totals - np.exp(totals))

    def programs(sites):
        total = with_level(sites)
        if (
            "present" in sites
        ):  # Specimens are independent, so each one's patterns are summed alone.
            now = total
            for place, is_seen in enumerate(reads.absences.is_seen.T):
                patterns = [
                    x for x in itertools.product([0, 1], repeat=TAXA) if (x >= is_seen).all()
                ]
                tables = (
                    np.where(np.arange(len(problem.arms))[:, None] == place, x, sites["present"])
                    for x in patterns
                )
                total += special.logsumexp(
                    [with_level(sites | {"present": x}) - now for x in tables]
                )
        return total + marginal(sites) - density(sites)

    assert_same_up_to_a_constant(ours, programs, varying(candidates, moving), 1e-6)


def gaussian(precision, pull, value):
    return pull @ value - value @ precision @ value / 2


@pytest.mark.parametrize("case", CASES)
def test_the_conjugate_conditionals_are_the_programs(case):
    problem, candidates, density, marginal = examples(case)
    (reads, data), first = outcome.prepare_outcome(problem), candidates[0]
    offset, values, samples, _ = state_parts(first, 0.0, problem, reads)
    of_design, of_response = kernel.regression_products(offset, values, samples, data)

    def weights(sites):
        stacked = np.vstack([sites["covariate_weights"], sites["learned_weights"]])
        prior = np.sum((sites["covariate_weights"] / covariate_sds(problem)) ** 2) / 2
        return sum(map(gaussian, of_design.T, of_response.T, stacked.T)) - prior

    assert_same_up_to_a_constant(
        weights, marginal, varying(candidates, ["covariate_weights"]), 1e-6
    )
    conditional = mediator_updates.weight_conditional(first, problem)
    assert_same_up_to_a_constant(
        lambda sites: gaussian(*conditional, sites["mediator_weights"].ravel()),
        marginal,
        varying(candidates, ["mediator_weights"]),
        1e-6,
    )
    errors = problem.mediators - np.c_[problem.covariates, problem.arms] @ first["mediator_weights"]
    if problem.subject is not None:
        root = np.linalg.cholesky(first["mediator_subject_covariance"])
        errors -= (first["mediator_subject_scores"] @ root.T)[problem.subject]
    freedom, scale = mediator_updates.covariance_conditional(errors, problem)
    assert_same_up_to_a_constant(
        lambda sites: stats.invwishart(float(freedom), scale).logpdf(sites["mediator_covariance"]),
        density,
        varying(candidates, ["mediator_covariance"]),
        1e-6,
    )


def test_a_weights_evidence_matches_quadrature():
    exact = integrate.quad(lambda w: stats.norm(0, 0.7).pdf(w) * np.exp(2.5 * w - 3 * w**2), -9, 9)
    assert weight_updates.log_evidence(0.49, 6.0, 2.5) == pytest.approx(np.log(exact[0]))


def statistics(state, data, key):
    problem, (offset, _, _, (values, _), _) = data[1].problem, state.latents.position
    means, deviations = outcome.specimen_means(offset, state.samples.level, data[1])
    residuals = means - outcome.design_of(state.samples, problem) @ state.weights
    slab = slab_of(state.slab_scores, problem)[1][:, None]
    draw = kernel.record(key, state, data)
    if not problem.shape.learns_slabs:
        del draw["slab_scores"]
    if "presence_slopes" in draw:  # The intercept's is always zero.
        draw["presence_slopes"] = draw["presence_slopes"][1:]
    errors = (
        problem.mediators
        - jnp.hstack([problem.covariates, problem.arms]) @ draw["mediator_weights"]
    )
    found = draw | {
        "offset": offset,
        "means": means,
        "factors": state.samples.factors,
        "misfit": outcome.errors_of(values, data[1]).log_density(residuals),
        "residual_levels": residuals.mean(axis=1),
        "replicate_misfit": jnp.sum(deviations**2) + jnp.sum(residuals**2),
        "slab_misfit": jnp.sum((draw["learned_weights"] / slab) ** 2, axis=1),
        "mediator_misfit": jnp.sum(errors**2, axis=0) / jnp.diag(draw["mediator_covariance"]),
    }
    return {name: x for name, x in found.items() if x.size}


@cache
def kernel_test(case):
    def replicate(key, errors):
        site_key, level_key, step_key = jax.random.split(key, 3)
        sites = draw_sites(site_key, program.mediation, unobserved(case))
        problem = observed(unobserved(case), sites)
        reads, outcomes = data = outcome.prepare_outcome(problem)
        level = jax.random.loggamma(level_key, jnp.maximum(sites["counts"].sum(axis=1), 1.0))
        level -= log_totals(rows_of(sites, problem), sites, problem)
        offset, values, samples, weights = state_parts(sites, level, problem, reads)
        state = kernel.init(key, data)
        position = state.latents.position._replace(offset=offset, others=(values, 0 * weights.T))
        tuning, spreads = state.latents.tuning, sites.get("presence_spreads")
        if problem.presence is not None:
            position = position._replace(presence=scores_of(sites, problem.presence))
        before = state._replace(
            latents=state.latents._replace(
                position=position,
                presence_spreads=spreads,
                tuning=tuning._replace(step_size=0 * tuning.step_size + 0.4),
            ),
            samples=samples,
            weights=weights,
            slab_scores=sites["slab_scores"],
            mediators={name: sites[name] for name in state.mediators},
        )
        prior = problem.prior._replace(**{x: getattr(problem.prior, x) * errors[x] for x in errors})
        if (presence := problem.presence) is not None:
            presence = presence._replace(prior=presence.prior._replace(absence=prior.absence))
            reads = reads._replace(absences=reads.absences._replace(presence=presence))
        wrong = reads, outcomes._replace(problem=outcomes.problem._replace(prior=prior))
        after = repeat_steps(step_key, kernel.step, before, wrong, 3)
        return statistics(before, data, key), statistics(after, data, key)

    return invariance_test(replicate, replicates=4000)


NO_ERRORS = dict.fromkeys(["spike_sd", "scale_spread", "mediator_variance", "absence"], 1.0)


@pytest.mark.parametrize("case", CASES)
def test_the_kernel_leaves_the_joint_invariant_but_not_with_a_planted_error(case):
    kernel_test(case)(NO_ERRORS).assert_holds()
    problem = unobserved(case)
    for name in list(NO_ERRORS)[problem.prior.is_plain : 3 + (problem.presence is not None)]:
        assert kernel_test(case)(NO_ERRORS | {name: 2**0.5}).rejected, name


@pytest.mark.slow
def test_the_invariance_test_rejects_a_skipped_jacobian(monkeypatch):
    monkeypatch.setattr(quiet_taxa, "_log_jacobian", lambda ratios, freedom: 0)
    assert kernel_test.__wrapped__("base")(NO_ERRORS).rejected


def test_coefficients_are_in_the_users_units():
    metadata = make_metadata(4).eval("x = 1e6 + 50 * x").eval("m1 = 3 - 10 * m1")
    model = make_model("base", metadata, np.ones((len(metadata), TAXA)))
    problem, sites = model.problem, examples("base")[1][0]
    draw, terms = (
        recorded(jax.tree.map(jnp.asarray, sites), problem),
        model.dataset.terms.to_numpy(),
    )
    design = np.c_[problem.covariates, problem.arms, problem.mediators]
    logs = design @ np.vstack([sites["covariate_weights"], sites["learned_weights"]])
    clr = logs - logs.mean(axis=1, keepdims=True)
    np.testing.assert_allclose(terms @ draw["coefficients"], clr, atol=1e-7)
    mediators = design[:, :-2] @ sites["mediator_weights"] * terms[:, -2:].std(axis=0)
    expected = mediators + terms[:, -2:].mean(axis=0)
    np.testing.assert_allclose(terms[:, :-2] @ draw["mediator_coefficients"], expected, atol=1e-7)
