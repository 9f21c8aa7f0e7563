"""Every public name has a whole docstring, whose example runs, and the reference has them all."""

import pytest

from api_reference import PAGE, Item, page, public_items
from biomezoo.models import registry
from helpers.docstrings import failures_of

ITEMS = {item.name: item for group in public_items().values() for item in group}


def test_every_public_name_has_its_arguments_its_result_and_an_example():
    assert {"Pibble", "Fit.to_arviz", "OrthusPlots.biplot", "Comparison.choice"} <= {*ITEMS}
    assert not {name: item.lacks for name, item in ITEMS.items() if item.lacks}


def test_a_short_docstring_or_a_wrong_example_is_noticed():
    def double(value, times=2) -> int:
        return value * times

    item = Item("double", double, "Twice.\n\nArgs:\n    value: A number.\n")
    assert item.lacks == ["the argument times", "Returns", "an Example"]
    assert "Expected" in failures_of(Item("double", double, ">>> 2 * 2\n5\n"))


def test_the_reference_is_current():
    assert PAGE.read_text() == page(), "Run `make reference`."


@pytest.mark.examples
@pytest.mark.filterwarnings("ignore::biomezoo.ConvergenceWarning")
def test_every_example_runs(tmp_path, monkeypatch):
    """As one test, so that one process holds the fits that they share."""
    failures = []
    monkeypatch.setattr(registry, "MODELS", dict(registry.MODELS))
    assert not [item.name for item in ITEMS.values() if "+SKIP" in item.doc]
    for number, item in enumerate(ITEMS.values()):
        (folder := tmp_path / str(number)).mkdir()
        monkeypatch.chdir(folder)
        failures.append(failures_of(item))
    assert not any(failures), "".join(failures)
