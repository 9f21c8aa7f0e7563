"""Calibration of mediation's public `fit()`, and its false findings. Run by `make test-slow`."""

import numpy as np
import pytest

import biomezoo as bz
from helpers.calibration import Calibration
from helpers.mediation import COMPONENTS, PRIOR, make_metadata, make_model

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("case", COMPONENTS)
def test_truths_from_the_prior_are_covered(case):
    metadata = make_metadata(12)
    model = make_model(case, metadata, np.full((len(metadata), 10), 8), PRIOR | {"intercept_sd": 2})
    result = bz.calibrate(model, 200, chains=2, draws=150)
    zeros = np.mean([model.validation().prior_draw(x)[0].community.counts == 0 for x in range(20)])
    direct = Calibration(
        result.ranks.filter(like="coefficient[arm").filter(like="counts_").to_numpy()
    )
    print(f"\n{case}, zeros {zeros:.2f}\ndirect: {direct}\n{result.summary()}")
    direct.assert_calibrated()
    Calibration(result.kinds["indirect"].quantiles).assert_calibrated()
    assert result.summary()["p_value"].min() > 0.0001


@pytest.mark.parametrize("mediators", [1, 4])
def test_no_indirect_effect_is_selected_if_the_mediators_do_not_move(mediators):
    quiet = 0
    for seed in range(40):
        trial = bz.sim.mediation(mediators=mediators, shift=0, seed=seed)
        effects = bz.LNMMediation(**trial.inputs, **trial.options).fit().effects(fdr=0.1)
        quiet += not effects.query("effect == 'indirect'")["selected"].any()
    print(f"\n{mediators} mediators: nothing indirect selected in {quiet} of 40")
    assert quiet >= 36  # Defaults promise findings in at most one null trial in ten.
