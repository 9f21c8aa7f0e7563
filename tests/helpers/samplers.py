"""A small case of each sampler, whose arithmetic is pinned to its version.

From `tests`, `python -m helpers.samplers` pins the samplers whose version has been raised.
"""

import argparse
import hashlib
import json
import warnings
from functools import partial
from pathlib import Path

import blackjax  # noqa: F401  # Imported during a trace, it would add an operation of its own.
import jax
import numpy as np
from jax.extend import core

import biomezoo as bz
from biomezoo.inference.mcmc.kernel import full_precision
from biomezoo.inference.run.chains import transition
from biomezoo.models.registry import find_model

PINS = Path(__file__).parents[1] / "stored" / "samplers.json"
_SMALL = {"samples": 24, "taxa": 5, "features": 2, "zeros": 0.2}
CASES = {
    "orthus": ("orthus", _SMALL, {"zero_inflation": True}),
    "orthus, default": ("orthus", _SMALL, {}),
    "orthus, published": ("orthus", _SMALL, {"prior": {"prior_samples": 3}}),
    "pibble, subjects": ("pibble", {"samples": 24, "taxa": 5, "visits": 2}, {}),
    "micore": ("micore", {"samples": 30, "taxa": 4}, {}),
    "mediation": ("mediation", {"samples": 24, "taxa": 5, "absence": 0.2}, {}),
    "bnr": ("bnr", {"samples": 30, "nodes": 5, "present": 4}, {}),
    "rgm": ("rgm", {"environments": 2, "samples": 20, "taxa": 4}, {}),
}
_STORED_TABLES = {"orthus": "prevalence_effects", "mediation": "prevalence_effects"}


def model_of(case):
    name, size, own = CASES[case]
    study = getattr(bz.sim, name)(**size, seed=3)
    return find_model(name)(**study.inputs, **study.options | own)


def pin_of(case):
    """Draws differ between processors, so the pin is of the operations that JAX traces."""
    model = model_of(case)

    def first_draw(kernel, key, data, iteration):
        state, _ = transition(kernel, key, kernel.init(key, data), data, iteration, iteration)
        return kernel.record(key, state, data)

    with full_precision():
        traced = jax.make_jaxpr(partial(first_draw, model.kernel))(jax.random.key(0), model.data, 0)
    digest = hashlib.sha256(repr(sorted(_operations(traced.jaxpr))).encode()).hexdigest()
    return {"version": model.sampler_version, "operations": digest[:16]}


def _operations(jaxpr):
    for equation in jaxpr.eqns:
        constants = [x.val for x in equation.invars if isinstance(x, core.Literal)]
        constants += [x for x in equation.params.values() if isinstance(x, int | float)]
        rounded = [f"{float(x):.6g}" for x in constants if not np.ndim(x)]
        yield equation.primitive.name, rounded, [str(x.aval) for x in equation.outvars]
        for inner in core.jaxprs_in_params(equation.params):
            yield from _operations(inner)


def _pin(keeps_versions):
    pins = json.loads(PINS.read_text())
    for case, (name, *_) in CASES.items():
        is_raised = case not in pins or pins[case]["version"] < find_model(name).sampler_version
        if is_raised or keeps_versions:
            pins[case] = pin_of(case)
            print(f"Pinned {case} at version {pins[case]['version']}.")
    PINS.write_text(json.dumps(pins, indent=2) + "\n")


def _store(folder):
    for case, table in _STORED_TABLES.items():
        checkpoint = folder / f"{case}.npz"
        with warnings.catch_warnings(action="ignore", category=bz.ConvergenceWarning):
            fit = model_of(case).fit(
                chains=2, warmup=20, draws=10, checkpoint=checkpoint, overwrite=True
            )
        fit.save(folder / f"{case}.nc")
        getattr(fit, table)().to_csv(folder / f"{case}_{table}.csv", index=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--keep-versions",
        action="store_true",
        help="pin all: the draws are as before, or no release has had these versions",
    )
    parser.add_argument("--store", type=Path, help="write fits and checkpoints to this folder")
    asked = parser.parse_args()
    if asked.store:
        _store(asked.store)
    else:
        _pin(asked.keep_versions)
