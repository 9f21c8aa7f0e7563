"""A sampler cannot change and keep its version, or stored runs would be joined to other draws."""

import json

import pytest

from biomezoo.models.registry import MODELS
from helpers.samplers import CASES, PINS, pin_of, short_fit

ADVICE = (
    "If this sampler, its defaults or its simulator changed on purpose, raise the model's "
    "sampler_version. Then run `python -m helpers.samplers` in tests."
)


def test_every_built_in_model_is_pinned():
    built_in = {name for name, entry in MODELS.items() if isinstance(entry.target, str)}
    assert {name for name, *_ in CASES.values()} == built_in


@pytest.mark.parametrize("case", CASES)
def test_a_seed_gives_the_draws_that_it_gave_under_this_version(case):
    pinned, found = json.loads(PINS.read_text())[case], pin_of(short_fit(case))
    assert found["version"] == pinned["version"], ADVICE
    assert found["sizes"] == pytest.approx(pinned["sizes"], rel=1e-3), ADVICE
