"""Terms compose, and reach all three regressions alike."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import biomezoo as bz
from biomezoo.models.regression.nested_errors import NestedErrors
from helpers.agreement import assert_tables_agree
from helpers.manual import ROOT

DEPTH_NOISE = {"depth_noise_sd": 0.5}


@given(st.integers(0, 2**32), st.integers(1, 9), st.integers(1, 4))
def test_whitening_by_subject_is_a_root_of_the_dense_inverse(seed, samples, subjects):
    generator = np.random.default_rng(seed)
    precision, loading = np.exp(generator.normal(size=(2, samples, 1)))
    subject = generator.integers(subjects, size=samples)
    errors = NestedErrors(precision, loading, subject, subjects)
    dense = np.diag(1 / precision[:, 0]) + loading * loading.T * np.equal.outer(subject, subject)
    whitening = errors.whiten(np.eye(samples))
    np.testing.assert_allclose(whitening @ dense @ whitening.T, np.eye(samples), atol=1e-9)
    np.testing.assert_allclose(errors.unwhiten(whitening), np.eye(samples), atol=1e-9)
    assert errors.log_determinant().item() == pytest.approx(np.linalg.slogdet(dense)[1], abs=1e-4)


@pytest.mark.parametrize("model", [bz.Pibble, bz.Orthus, bz.MiCoRe])
def test_every_combination_of_terms_gets_the_same_moves_of_the_counts(model):
    simulation = bz.sim.orthus(24, 5, 2, zeros=0.3, visits=2)
    tables, gaussian = dict(simulation.inputs), simulation.inputs["gaussian"]
    del tables["gaussian"]
    for subjects, gaps, is_learned, depths, absences in product([False, True], repeat=5):
        options = {"gaussian": gaussian.mask(gaps & (gaussian == gaussian.max()))}
        built = model(
            **tables | (options if model is bz.Orthus else {}),
            formula="~ group",
            group="subject" if subjects else None,
            zero_inflation=absences,
            prior=({} if is_learned else {"prior_samples": 3}) | (DEPTH_NOISE if depths else {}),
        )
        expected = {
            "Loadings": model is bz.MiCoRe,
            "Subjects": subjects,
            "Gaps": gaps and model is bz.Orthus,
            "SampleScales": is_learned,
            "DepthNoise": depths,
        }
        assert [type(x).__name__ for x in built.problem.terms] == [
            x for x in expected if expected[x]
        ]
        # Zeros shift along the two terms, and along the four main axes of the table.
        assert len(built.data.reads.shift_patterns) == 6
        assert (built.data.reads.absences is not None) == absences


def test_the_guide_shows_the_term_as_it_is():
    source = (ROOT / "models/regression/terms/depth_noise.py").read_text()
    assert (
        source[source.index("class DepthNoise") :] in (ROOT / "docs/adding-a-model.md").read_text()
    )


@pytest.fixture(scope="module")
def noisy_when_shallow():
    generator = np.random.default_rng(0)
    depths = np.geomspace(500, 50_000, 60).astype(int)
    logs = (depths[:, None] / 5000) ** -0.3 * generator.normal(0, 0.5, (60, 5))
    counts = generator.multinomial(depths, np.exp(logs) / np.exp(logs).sum(axis=1, keepdims=True))
    model = bz.Pibble(counts, zero_inflation=False, prior=DEPTH_NOISE | {"prior_samples": 3})
    return model.fit()


def test_noise_that_falls_with_depth_is_found_stored_and_predicted(noisy_when_shallow, tmp_path):
    noisy_when_shallow.save(tmp_path / "fit.nc")
    fit = bz.load(tmp_path / "fit.nc")
    exponent = fit.to_arviz()["posterior"]["depth_exponent"]
    assert fit.converged
    assert "depth_exponent" in set(fit.diagnostics().iloc[:, 0])
    assert abs(exponent.mean() - 0.3) < 3 * exponent.std() < 0.15
    sds = fit.predict(noise=True).groupby("sample_id", sort=False)["sd"].mean()
    assert sds.iloc[0] / sds.iloc[-1] == pytest.approx(100 ** exponent.mean().item(), rel=0.15)


@pytest.mark.slow
def test_noise_that_falls_with_depth_matches_nuts_and_is_calibrated(noisy_when_shallow):
    nuts = noisy_when_shallow.model.fit(sampler="nuts", draws=700)
    for name in ("coefficients", "variances"):
        assert_tables_agree(getattr(noisy_when_shallow, name)(), getattr(nuts, name)())
    prior = DEPTH_NOISE | {"prior_samples": 10, "coefficient_covariance": 1, "depth_noise_sd": 0.2}
    model = bz.Pibble(noisy_when_shallow.model.community.counts, zero_inflation=False, prior=prior)
    summary = bz.calibrate(model, 200, chains=2, draws=150).summary().set_index("kind")
    print(f"\n{summary}")
    assert summary.at["depth_exponent", "quantities"] == 1
    assert summary["p_value"].min() > 0.001
    assert summary["coverage"].between(0.91, 0.985).all()
