import os
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
pytest.register_assert_rewrite("helpers")

QUICK = (
    "tests/data/",
    "test_diagnostics.py",
    "test_two_groups.py",
    "test_stored_work.py",
    "test_simulators.py",
    "test_reference.py",
    "test_links_lead_somewhere",
    "test_no_modules_import_each_other",
    "test_each_option_is_a_keyword",
    "test_every_combination_of_terms",
)
"""What `make test-quick` runs: nothing that compiles a model's sampler."""
_APART = "slow", "gpu", "examples"


def pytest_configure(config):
    # Workers and subprocesses inherit this, so each kernel compiles once, until it is changed.
    if not hasattr(config, "workerinput"):
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(config.cache.mkdir("compiled"))
        os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.2"
        # As the samplers have it: a quarter off compilation, which is most of the tests' time.
        os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=1")
        os.environ["OPENBLAS_NUM_THREADS"] = "1"


@pytest.hookimpl(tryfirst=True)  # Before -m chooses.
def pytest_collection_modifyitems(items):
    for item in items:
        if any(part in item.nodeid for part in QUICK) and not any(
            map(item.get_closest_marker, _APART)
        ):
            item.add_marker(pytest.mark.quick)


@pytest.fixture
def float64():
    from biomezoo.inference.mcmc.kernel import full_precision

    with full_precision():
        yield


@pytest.fixture
def posterior_only(monkeypatch):
    """Pair tables without their rank estimates, whose error the columns of ESS do not measure."""
    from biomezoo.models.regression.tables.parameters import ParameterTables

    monkeypatch.setattr(ParameterTables, "_rank_scores", lambda *_: None)


@pytest.fixture(scope="session")
def study():
    """The one small study that most tests fit, since each new shape costs a compilation."""
    import biomezoo as bz

    return bz.sim.orthus(24, 5, 2, zeros=0.2, seed=3)


@pytest.fixture(scope="session")
def published_study(study):
    return replace(study, options=study.options | {"prior": {"prior_samples": 3}})


@pytest.fixture(scope="session")
def published_fit(published_study):
    import biomezoo as bz

    return bz.Orthus(**published_study.inputs, **published_study.options).fit(seed=1, draws=1000)


@pytest.fixture(scope="session")
def orthus_fit(study):
    import biomezoo as bz

    return bz.Orthus(**study.inputs, **study.options).fit(seed=1, draws=1000)


@pytest.fixture(scope="session")
def repository():
    return Path(__file__).parent.parent
