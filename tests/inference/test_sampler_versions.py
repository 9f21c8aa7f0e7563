"""A sampler cannot change and keep its version, or stored runs would be joined to other draws."""

import json
from dataclasses import replace
from importlib.metadata import version

import pytest

from biomezoo.models.registry import MODELS
from helpers import samplers
from helpers.samplers import CASES, PINS, pin_of
from helpers.toy_model import Autoregression

ADVICE = (
    "This sampler has changed. Raise the model's sampler_version, then run "
    "`python -m helpers.samplers` in tests. Its --help covers changes that leave the draws alone."
)


def test_every_built_in_model_is_pinned():
    built_in = {name for name, entry in MODELS.items() if isinstance(entry.target, str)}
    assert {name for name, *_ in CASES.values()} == built_in


@pytest.mark.parametrize("case", CASES)
def test_a_sampler_is_the_one_that_its_version_names(case, repository):
    if f"jax=={version('jax')}" not in (repository / "constraints.txt").read_text().split():
        pytest.skip("each release of JAX traces other operations")
    assert pin_of(case) == json.loads(PINS.read_text())[case], ADVICE


def test_a_pin_notices_one_changed_constant(monkeypatch):
    def pin_with(factor):
        model = Autoregression(0.5)
        step = model.kernel.step
        model.kernel = replace(model.kernel, step=lambda k, x, data: step(k, x, factor * data))
        monkeypatch.setattr(samplers, "model_of", lambda case: model)
        return pin_of("toy")

    assert pin_with(0.9) == pin_with(0.9) != pin_with(0.91)
