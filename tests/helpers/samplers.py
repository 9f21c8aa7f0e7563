"""A small run of each sampler, whose draws are pinned to its version.

`python -m helpers.samplers`, from `tests`, pins the samplers whose version has been raised. With
`--store FOLDER` it writes those runs' fits and checkpoints, for a new folder of `tests/stored`.
"""

import argparse
import json
import warnings
from pathlib import Path

import jax
import numpy as np

import biomezoo as bz
from biomezoo.models.registry import find_model

PINS = Path(__file__).parents[1] / "stored" / "samplers.json"
_SMALL = {"samples": 24, "taxa": 5, "features": 2, "zeros": 0.2}
CASES = {
    "orthus": ("orthus", _SMALL, {}),
    "orthus, published": ("orthus", _SMALL, {"zero_inflation": False}),
    "pibble, subjects": ("pibble", {"samples": 24, "taxa": 5, "visits": 2}, {}),
    "micore": ("micore", {"samples": 30, "taxa": 4}, {}),
    "mediation": ("mediation", {"samples": 24, "taxa": 5, "absence": 0.2}, {}),
    "bnr": ("bnr", {"samples": 30, "nodes": 5, "present": 4}, {}),
    "rgm": ("rgm", {"environments": 2, "samples": 20, "taxa": 4}, {}),
}
_STORED_TABLES = {"orthus": "prevalence_effects", "mediation": "prevalence_effects"}


def short_fit(case, **options):
    name, size, own = CASES[case]
    study = getattr(bz.sim, name)(**size, seed=3)
    model = find_model(name)(**study.inputs, **study.options | own)
    with jax.default_device("cpu"), warnings.catch_warnings(action="ignore"):
        return model.fit(chains=2, warmup=20, draws=10, **options)


def pin_of(fit):
    sizes = {name: np.abs(x.astype(float)).sum() for name, x in (fit.draws | fit.thinned).items()}
    return {
        "version": fit.model.sampler_version,
        "sizes": {name: float(f"{sizes[name]:.6g}") for name in sorted(sizes)},
    }


def _pin_raised_versions():
    pins = json.loads(PINS.read_text())
    for case, (name, *_) in CASES.items():
        if case not in pins or pins[case]["version"] < find_model(name).sampler_version:
            pins[case] = pin_of(short_fit(case))
            print(f"Pinned {case} at version {pins[case]['version']}.")
    PINS.write_text(json.dumps(pins, indent=2) + "\n")


def _store(folder):
    for case, table in _STORED_TABLES.items():
        fit = short_fit(case, checkpoint=folder / f"{case}.npz", overwrite=True)
        fit.save(folder / f"{case}.nc")
        getattr(fit, table)().to_csv(folder / f"{case}_{table}.csv", index=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--store", type=Path, metavar="FOLDER")
    if folder := parser.parse_args().store:
        _store(folder)
    else:
        _pin_raised_versions()
