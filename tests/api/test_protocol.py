"""What every registered model must do, whichever it is."""

import inspect
import io
import pickle
import pydoc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import biomezoo as bz
from biomezoo.models.registry import MODELS
from biomezoo.sim.examples import _SIMULATORS as SIMULATORS

pytestmark = [
    pytest.mark.filterwarnings("ignore::biomezoo.ConvergenceWarning"),
    pytest.mark.filterwarnings("ignore::UserWarning:arviz_stats", "ignore:::arviz_plots"),
]
SHORT = {"chains": 2, "warmup": 60, "draws": 40}


@pytest.fixture(scope="module", params=list(MODELS))
def name(request):
    return request.param


@pytest.fixture(scope="module")
def fit(name):
    simulation = bz.sim.example(name)
    return MODELS[name].load()(**simulation.inputs, **simulation.options).fit(**SHORT)


def test_each_option_is_a_keyword_in_help_and_a_flag(name, run):
    entry, (status, usage) = MODELS[name], run("fit", name, "--help")
    keywords, page = (
        inspect.signature(entry.load()).parameters,
        pydoc.plaintext.document(entry.load()),
    )
    assert status == 0
    assert list(keywords) == [option.name for option in entry.options]
    assert {"prior", "formula", "subset"} < set(keywords)
    for option in entry.options:
        words = "".join(option.help.split())
        assert f"{option.name}:{words}" in "".join(page.replace("|", "").split())
        assert f"--{option.name.replace('_', '-')} " in usage
        assert words in "".join(usage.split())
    with pytest.raises(bz.InputError, match=f"option of {name}. Did you mean 'formula'"):
        entry.load()(fromula="~ 1")


@pytest.mark.parametrize("by_arviz", [False, True])
def test_it_is_saved_and_loaded_whole(name, fit, tmp_path, by_arviz):
    (fit.to_arviz(draws=8).to_netcdf if by_arviz else fit.save)(tmp_path / "fit.nc")
    loaded, given = bz.load(tmp_path / "fit.nc"), bz.sim.example(name)
    assert (type(loaded), type(loaded.model)) == (type(fit), type(fit.model))
    assert loaded.model.inputs().digest() == fit.model.inputs().digest()
    assert loaded.model.options == dict.fromkeys(given.inputs, "<DataFrame>") | given.options
    for ours, theirs in zip(fit.results(), loaded.results(), strict=True):
        pd.testing.assert_frame_equal(ours.table, theirs.table)


def test_arviz_scores_compares_and_plots_it(fit):
    tree = fit.to_arviz()
    (densities,) = tree["log_likelihood"].values()
    loo = az.loo(tree, pointwise=True)
    assert densities.shape == (2, 40, loo.pareto_k.size)
    assert np.isfinite(loo.elpd)
    assert loo.p > 0
    np.testing.assert_array_equal(densities, fit.model.log_predictive(fit))

    worse = tree.copy()
    worse["log_likelihood"] = tree["log_likelihood"].to_dataset() - 1
    assert list(az.compare({"worse": worse, "better": tree}).index) == ["better", "worse"]
    for table, replicates in tree["posterior_predictive"].items():
        assert replicates.dims == ("chain", "draw", *tree["observed_data"][table].dims)
        assert replicates.std(["chain", "draw"]).median() > 0
    az.plot_ppc_dist(tree, num_samples=3)
    plt.close("all")
    assert pickle.loads(pickle.dumps(tree)).identical(tree)


def test_arvizs_groups_cost_nothing_until_they_are_read(fit, monkeypatch, tmp_path):
    for method in ("log_predictive", "simulate"):
        monkeypatch.setattr(type(fit.model.validation()), method, lambda *_: 1 / 0)
    tree = fit.to_arviz()
    fit.save(tmp_path / "fit.nc")
    assert "log_likelihood" in repr(tree)
    assert len(az.summary(tree, kind="stats"))
    with pytest.raises(ZeroDivisionError):
        tree["log_likelihood"].load()


def test_both_predictive_checks_compare_the_data_with_simulations(fit):
    model = fit.model
    posterior, prior = fit.predictive_check(draws=80), model.prior_predictive_check(draws=20)
    keys = ["statistic", "feature", "observed"]
    pd.testing.assert_frame_equal(posterior[keys], prior[keys])
    assert np.isfinite(pd.concat([posterior, prior])[["observed", "lower", "upper"]]).all(axis=None)
    assert posterior["observed"].between(posterior["lower"], posterior["upper"]).mean() > 0.85
    assert (prior["sd"] / posterior["sd"]).replace(np.inf, 0).max() > 1.3
    assert model.simulate(draws=8).sizes["draw"] == 8
    for figure in (fit.plot.predictive_check(draws=8), model.plot_prior_predictive_check(draws=8)):
        figure.savefig(io.BytesIO(), format="png")

    # The same draws cannot reproduce data in which one sample is far from the rest.
    inputs = model.inputs()
    observed, table = inputs.groups["observed_data"], model.validation().simulated[0]
    values = observed[table].copy()
    values[::3, 0] = 1000 * (1 + abs(values).max())
    other = model.from_inputs(inputs.including({"observed_data": observed.assign({table: values})}))
    assert replace(fit, model=other).predictive_check(draws=80)["p_value"].min() == 0
    for method in (other.simulate, other.log_predictive):
        with pytest.raises(bz.InputError, match="of another model"):
            method(fit)


def test_it_is_compared(fit):
    method = "psis" if fit.model.validation().allows_reweighting else "kfold"
    fits = {"a": fit, "b": fit.model.fit(seed=1, **SHORT)}
    result = bz.compare(fits, method=method, folds=2, draws=80)
    table = result.table
    assert -table["se"].max() < table["difference"].min() < 0
    assert (table["parameters"] > 0).all()
    assert result.choice in ("a", "b")


def test_it_is_a_cell_of_a_study(name, tmp_path):
    simulator = SIMULATORS[name]
    size = {key: x for key, x in simulator.keywords.items() if key != "seed"}
    plan = {"simulators": [{"name": name, **size}], "models": [{"name": name}], "fit": SHORT}
    with ThreadPoolExecutor(1) as here:  # This process has compiled the sampler already.
        study = bz.study(plan | {"replicates": 1}, tmp_path, executor=here, plots=False)
    assert study.cells["status"].isin(["converged", "not converged"]).all(), study.cells["reason"][
        0
    ]
    assert "coverage" in set(study.summary()["metric"])
