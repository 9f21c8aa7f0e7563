"""Small invented versions of the ways in which covariances went wrong on real tables."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import biomezoo as bz
from biomezoo.data.taxa.coordinates import proportions
from biomezoo.inference.mcmc.kernel import full_precision
from biomezoo.models.counts.bend import bent, straightened
from biomezoo.models.regression.covariance.pair_evidence import correlation_evidence
from biomezoo.models.regression.covariance.rank_scores import RankScores, normal_scores
from biomezoo.models.regression.responses import Responses

SAMPLES, TAXA, FEATURES = 50, 20, 40


def tables(values, seed=0):
    generator, ids = np.random.default_rng(seed), [f"s{x}" for x in range(len(values))]
    counts = generator.multinomial(2000, proportions(values[:, :TAXA] + np.linspace(0, 4, TAXA)))
    features = pd.DataFrame(values[:, TAXA:], ids)
    return pd.DataFrame(counts, ids).add_prefix("t"), features.add_prefix("m")


def noise(samples=SAMPLES):
    return np.random.default_rng(1).normal(size=(samples, TAXA + FEATURES))


def test_unrelated_wide_tables_predict_the_mean_and_give_no_findings():
    counts, features = tables(noise(2 * SAMPLES))
    fit = bz.Orthus(counts[:SAMPLES], features[:SAMPLES]).fit()
    predicted, truth = fit.predict_gaussian(counts[SAMPLES:], draws=200), features[SAMPLES:]
    errors = truth.to_numpy().ravel() - predicted["mean"]
    assert np.mean(errors**2) < 1.02 * np.mean((truth - features[:SAMPLES].mean()) ** 2)
    is_covered = pd.Series(truth.to_numpy().ravel()).between(predicted["lower"], predicted["upper"])
    assert 0.92 < is_covered.mean() < 0.98
    assert not fit.cross_correlations(fdr=0.1)["selected"].any()
    assert not fit.canonical_correlations(draws=20)["selected"].any()


def test_a_lone_pair_is_found_at_its_size_beside_an_extreme_sample():
    values = noise()
    values[:, TAXA] = 0.87 * values[:, 15] + 0.5 * values[:, TAXA]
    in_sample = np.corrcoef(values[1:, 15] - values[1:, :TAXA].mean(axis=1), values[1:, TAXA])[0, 1]
    values[0] *= 6
    fit = bz.Orthus(*tables(values)).fit()
    (found,) = fit.cross_correlations(fdr=0.1).query("selected").to_dict("records")
    assert (found["taxon"], found["feature"]) == ("t15", "m0")
    assert found["mean"] == pytest.approx(in_sample, abs=0.08)
    assert found["lower"] > 0.3
    assert fit.draws["sample_scales"].mean(axis=(0, 1)).argmax() == 0
    assert not fit.correlations(fdr=0.1)["selected"].any()


def test_features_that_are_missing_together_are_judged_by_the_samples_they_have():
    values = noise(400)[:, : TAXA + 8]
    values[:, -1] = 0.5 * values[:, -2] + 0.75**0.5 * values[:, -1]
    values[100:, TAXA:] = np.nan
    model = bz.Orthus(*tables(values))
    draws = {"clr": values[None, None, :, :TAXA], "coefficients": np.zeros((1, 1, 1, TAXA + 8))}
    draws["sample_scales"] = np.ones((1, 1, len(values)))
    scores = RankScores.of(model.problem, draws, Responses.in_clr(model.community))
    evidence = correlation_evidence(scores, tuple(np.add(np.triu_indices(8, 1), TAXA)))
    in_sample = np.corrcoef(values[:100, -2:].T)[0, 1]
    assert np.tanh(evidence.estimates[-1]) == pytest.approx(in_sample, abs=0.05)
    np.testing.assert_allclose(evidence.sds, 0.1, rtol=0.05)
    assert evidence.scores[:-1].std() < 1.3


def test_a_more_variable_group_has_no_effects_and_wider_predictions():
    is_case = np.arange(SAMPLES) < 10
    counts, features = tables(noise() * np.where(is_case, 2.5, 1)[:, None])
    metadata = pd.DataFrame({"case": 1 * is_case}, counts.index)
    fit = bz.Orthus(counts, features, metadata=metadata, formula="~ case").fit()
    effects = fit.coefficients("clr").query("term == 'case'")
    assert np.mean(effects["lower"] * effects["upper"] > 0) <= 0.1
    sds = fit.predict({"case": [0, 1]}, noise=True, draws=200).groupby("sample_id")["sd"].median()
    assert sds.iloc[1] / sds.iloc[0] == pytest.approx(2.5, rel=0.2)


def test_a_very_wide_table_keeps_its_scales_and_finds_no_component():
    values = np.random.default_rng(2).normal(size=(10, TAXA + 600))
    fit = bz.Orthus(*tables(values)).fit()
    assert fit.converged
    assert 0.7 < np.median(fit.draws["unexplained_variances"]) < 1.3
    assert not fit.canonical_correlations(draws=8)["selected"].any()


def test_scores_are_normal_ranks_and_ignore_how_deep_a_sample_was_read():
    generator = np.random.default_rng(0)
    values, limits = generator.gamma(2, size=4000), generator.choice([0.5, 2.5], 4000)
    whole = normal_scores(values, np.zeros(4000, bool))
    assert np.corrcoef(whole, stats.norm.ppf(stats.gamma(2).cdf(values)))[0, 1] > 0.999
    scores = normal_scores(np.maximum(values, limits), values < limits)
    np.testing.assert_allclose(pd.Series(scores - whole).groupby(limits).mean(), 0, atol=0.04)
    with_ties = normal_scores(np.array([1, np.nan, 1, 3, 3]), np.zeros(5, bool))
    np.testing.assert_allclose(with_ties, np.array([-1, 0, -1, 1, 1]) * (2 / np.pi) ** 0.5)


@given(st.floats(-60, 8))
def test_the_bent_coordinate_has_its_inverse_and_slope(offset):
    with full_precision():
        coordinate = straightened(np.float64(offset))
        (back, log_slope), further = bent(coordinate), bent(coordinate + 1e-6)[0]
        assert float(back) == pytest.approx(offset, abs=1e-9)
        assert float(further - back) == pytest.approx(1e-6 * np.exp(log_slope), rel=1e-4)
