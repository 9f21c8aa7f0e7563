"""Small mediation studies under a fixed, tame prior, with each component or all of them."""

import numpy as np
import pandas as pd
import pytest

import biomezoo as bz

PRIOR = {
    **{"intercept_sd": 1, "covariate_sd": 0.5, "spike_sd": 0.2, "slab_sd": 1, "responding": 0.4},
    **{"residual_sd": 0.7, "technical_sd": 0.5, "subject_sd": 0.7, "scale_spread": 0.4},
    **{"absence": 0.15, "share_spread": 0.7, "mediator_variance": 0.5, "mediator_freedom": 6},
}
PRIOR |= {"absence_sd": 0.8, "absence_spread": 0.7, "absence_subject_sd": 0.7}
_SPIKE_AND_SLAB = "spike_sd", "slab_sd", "responding"
COMPONENTS = {
    "base": {},
    "default": {
        "zero_inflation": True,
        "prior": {x: y for x, y in PRIOR.items() if x not in _SPIKE_AND_SLAB},
    },
    "zero inflation": {"zero_inflation": True},
    "factors": {"factors": 1},
    "replicates": {"replicates": "subject,visit"},
    "group": {"group": "subject"},
    "baseline": {"group": "subject", "baseline": "visit=0"},
    "reference": {"reference": "counts_1"},
}
COMPONENTS["all"] = {
    name: x
    for case in COMPONENTS.values()
    for name, x in case.items()
    if name not in ("reference", "prior")
}
COMPONENTS["all, with a reference"] = COMPONENTS["all"] | COMPONENTS["reference"]
# Each case compiles anew, so single components wait for `make test-slow`.
CASES = [
    case if case in ("base", "all") else pytest.param(case, marks=pytest.mark.slow)
    for case in COMPONENTS
]


def make_metadata(subjects):
    """Two visits, one or two replicates of each, and a first subject with no baseline."""
    generator = np.random.default_rng(0)
    visits = pd.DataFrame(np.indices((subjects, 2)).reshape(2, -1).T, columns=["subject", "visit"])
    visits = visits[1:].assign(arm=lambda x: np.where(x["subject"] % 2, "treated", "control"))
    visits[["x", "m1", "m2"]] = generator.normal(size=(len(visits), 3))
    return visits.loc[visits.index.repeat(1 + (visits.index % 3 > 0))].reset_index(drop=True)


def make_model(case, metadata, counts, prior=PRIOR):
    options = {
        "replicates": "none",
        "formula": "~ x",
        "prior": prior,
        "zero_inflation": False,
    } | COMPONENTS[case]
    return bz.LNMMediation(
        np.asarray(counts), metadata=metadata, treatment="arm", mediators="m1,m2", **options
    )
