"""Held-out densities against brute force, which integrates the latents by plain Monte Carlo."""

from dataclasses import replace
from functools import partial

import jax
import numpy as np
import pytest
from numpyro import handlers
from scipy import integrate, special, stats

import biomezoo as bz
from biomezoo.inference.compare.propagation import Propagation, interval_tilt, poisson_tilt
from biomezoo.models.counts.absence_program import present_taxa
from biomezoo.models.counts.count_evidence import CountEvidence
from biomezoo.models.mediation import program
from biomezoo.models.mediation.problem import PARAMETERS
from biomezoo.models.micore.loadings import Loadings
from biomezoo.models.regression.prediction import JointDraw
from biomezoo.models.regression.term import Rows
from biomezoo.models.regression.terms.depth_noise import DepthNoise
from biomezoo.models.regression.terms.sample_scales import SampleScales
from helpers.mediation import make_metadata, make_model


@pytest.mark.parametrize("count", [0, 1, 7, 10**7])
@pytest.mark.parametrize(("mean", "variance"), [(0, 1), (-12, 30), (6, 0.05), (16, 4), (-40, 1)])
def test_a_counts_moments_match_quadrature(count, mean, variance):
    found = poisson_tilt(*(np.array([float(x)]) for x in (count, mean, variance)))
    centre, sd = found.mean.item(), found.variance.item() ** 0.5
    grid = np.linspace(centre - 25 * sd, centre + 25 * sd, 20001)
    logs = count * grid - np.exp(grid) - special.gammaln(count + 1)
    weights = np.exp(logs + stats.norm(mean, variance**0.5).logpdf(grid) - found.log_mass)
    moments = [integrate.trapezoid(weights * ((grid - centre) / sd) ** k, grid) for k in range(3)]
    np.testing.assert_allclose(moments, [1, 0, 1], atol=0.01)


def test_a_box_has_its_normal_probability():
    correlation = 0.5 * np.eye(5) + 0.5
    lower, upper = np.array([[-np.inf, -np.inf, 0.3, 1.2, -np.inf], [0.1, -0.5, 0.9, 1.2001, 8]])
    tilt = partial(interval_tilt, lower[None], upper[None])
    found = Propagation(tilt, np.zeros((1, 5)), np.ones((1, 5))).log_integrals(0, correlation[None])

    def given(shared):
        chances = np.diff(special.ndtr(np.array([lower, upper]) * 2**0.5 - shared), axis=0)
        return stats.norm.pdf(shared) * chances.prod()

    assert found.item() == pytest.approx(
        np.log(integrate.quad(given, -8, 8, epsabs=0)[0]), abs=0.02
    )


def multinomial_log_chances(counts, logits):
    constant = special.gammaln(counts.sum(axis=-1) + 1) - special.gammaln(counts + 1).sum(axis=-1)
    return constant + np.sum(counts * special.log_softmax(logits, axis=-1), axis=-1)


def log_mean(logs):
    return special.logsumexp(logs, axis=0) - np.log(len(logs))


def test_deep_counts_have_the_density_of_their_log_ratios():
    counts, mean = np.array([3e6, 1e7, 5e5]), np.array([0.3, 0.1, -0.4])
    found = CountEvidence(counts[None, None])(mean[None, None], np.eye(3)[None])
    ratios = stats.multivariate_normal(mean[:2] - mean[2], np.eye(2) + 1)
    jacobian = np.log(counts.sum()) - np.log(counts).sum()
    assert found.item() == pytest.approx(
        ratios.logpdf(np.log(counts[:2] / counts[2])) + jacobian, abs=0.01
    )


def test_a_subject_with_gaps_loadings_and_an_empty_sample():
    generator = np.random.default_rng(0)
    counts, gaussian = generator.poisson(1.5, (6, 3)), generator.normal(size=(6, 2))
    counts[3], counts[4:], gaussian[0, 1] = 0, 0, np.nan
    metadata = make_metadata(4)[:6].assign(subject=np.arange(6) // 2)
    model = bz.Orthus(counts, gaussian, metadata=metadata, formula="~ x", group="subject")
    centring = np.eye(5) - np.pad(np.full((3, 3), 1 / 3), (0, 2))
    parts = (
        0.5 * generator.normal(size=shape) @ centring for shape in [(2, 5), (12, 5), (1, 2, 5)]
    )
    values = {"coefficients": next(parts), "group_scale": 0.8, "depth_exponent": 0.3}
    values["subject_effects"], scales = np.ones((3, 5)), np.exp(generator.normal(0, 0.3, 6))
    terms = *model.problem.terms, Loadings(None, 1, 2, 6), DepthNoise(np.linspace(0.5, 2, 6), None)
    model.problem = model.problem._replace(terms=terms)
    root, values = next(parts).T, values | {"loadings": next(parts), "sample_scales": scales}
    units, draw = list(np.arange(6).reshape(3, 2)), JointDraw(values, root, model.problem)
    found = model.validation()._densities([draw], units)[0]

    copies, places = 150_000, np.tile(np.arange(6), 150_000)
    many = Rows(model.problem.design[places], 3 + np.arange(6 * copies) // 2, places)
    # Each copy keeps its own scale, as a term of fixed factors does.
    fixed = DepthNoise(scales ** (-1 / 0.3), None)
    terms = tuple(fixed if isinstance(x, SampleScales) else x for x in terms)
    draw = draw._replace(problem=model.problem._replace(terms=terms))
    made = draw.simulate(many, generator).reshape(copies, 3, 2, 5)
    for unit, places in enumerate(units):
        # Given the measurements, a Gaussian's log abundances are its regression's residuals.
        values, known = gaussian[places].ravel(), ~np.isnan(gaussian[places].ravel())
        measured, logs = made[:, unit, :, 3:].reshape(copies, -1)[:, known], made[:, unit, :, :3]
        slopes = np.linalg.lstsq(measured - measured.mean(axis=0), logs.reshape(copies, -1))[0]
        logs = logs + ((values[known] - measured) @ slopes).reshape(logs.shape)
        expected = log_mean(multinomial_log_chances(counts[places], logs).sum(axis=1))
        expected += stats.multivariate_normal(measured.mean(axis=0), np.cov(measured.T)).logpdf(
            values[known]
        )
        assert found[unit] == pytest.approx(expected, abs=0.06)


def test_weights_turn_a_samples_own_scale_into_its_integral():
    """One over the weighted density must average to one over the density with the scale unknown."""
    generator, grid, design = np.random.default_rng(0), np.linspace(-3, 3, 601), np.ones((200, 1))
    values = generator.normal(size=(200, 6)) * np.exp(generator.normal(0, 0.4, (200, 1)))

    def log_density(logs):
        return -np.sum(values**2, axis=1) * np.exp(-2 * logs) / 2 - 6 * logs

    joint = log_density(grid[:, None]) + stats.norm(0, 0.4).logpdf(grid)[:, None]
    logs = np.transpose([generator.choice(grid, 2000, p=x) for x in special.softmax(joint, 0).T])
    draws = {"sample_scales": np.exp(logs), "scale_slopes": np.zeros((2000, 1))}
    weights = SampleScales(design, *[None] * 6).log_weights(draws)
    exact = special.logsumexp(joint, axis=0) + np.log(0.01)
    weighted, plain = (log_density(logs) + x for x in (weights, 0))
    assert np.abs(-log_mean(-weighted) - exact).mean() < 0.04
    assert np.abs(np.median(weighted, axis=0) - exact).mean() < 0.05
    assert np.abs(np.median(plain, axis=0) - exact).mean() > 0.2


@pytest.mark.parametrize(
    "case", [pytest.param("zero inflation", marks=pytest.mark.slow), "all, with a reference"]
)
@pytest.mark.usefixtures("float64")
def test_mediation_integrates_what_its_program_draws(case):
    metadata = make_metadata(4)
    empty = make_model(case, metadata, np.full((len(metadata), 4), 2))
    model, truth = empty.validation().prior_draw(1)
    problem, units = model.problem, list(metadata.groupby("subject").indices.values())
    fit = replace(
        bz.LNMMediation.fit_class(model, *[None] * 6),
        draws={k: x[None, None] for k, x in truth.items()},
    )
    found = model.validation().log_predictive(fit, units, 1)[0]

    def logits():
        return jax.numpy.asarray(
            present_taxa(
                program.log_abundances(problem, problem.mediators),
                problem.presence,
                problem.specimen,
            )[0]
        )

    given = handlers.substitute(logits, {name: truth[name] for name in PARAMETERS if name in truth})
    keys = jax.random.split(jax.random.key(0), 300_000)
    made = np.asarray(jax.jit(jax.vmap(lambda key: handlers.seed(given, key)()))(keys))
    chances = np.where(
        made.max(axis=2) > -1e8, multinomial_log_chances(problem.counts, made), -np.inf
    )
    expected = [log_mean(chances[:, rows].sum(axis=1)) for rows in units]
    np.testing.assert_allclose(found, expected, atol=0.15)
