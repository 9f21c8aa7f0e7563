"""The true direct and indirect effects of a simulator, from its counterfactual outcomes."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from biomezoo.models.mediation.effects import effect_keys, effects_between

type Outcome = Callable[[int, Int[np.ndarray, " mediator"]], Sequence[Float[np.ndarray, " taxon"]]]
"""(the arm, the arm that each mediator follows) -> three values for each taxon.

They are its mean log abundance; its mean proportion; and its mean log abundance where it is
present, plus the log of its chance of being present.

Arm 0 is the control. Every call must use the same random numbers.
"""


def true_effects(
    outcome: Outcome, levels: Sequence[str], mediators: Sequence[str], taxa: pd.Index
) -> pd.DataFrame:
    each, none = np.eye(len(mediators), dtype=int), np.zeros(len(mediators), int)
    scenarios = [(0, none), (1, none), (0, 1 - none), (1, 1 - none)]
    scenarios += [(0, one) for one in each] + [(1, 1 - one) for one in each]
    outcomes = np.array(
        [[outcome(arm * t, arm * moved) for t, moved in scenarios] for arm in range(1, len(levels))]
    )
    logs, shares, abundances = (
        effects_between(outcomes[None, None, :, :, i], 0.5)[0, 0] for i in range(3)
    )
    clr = logs - logs.mean(axis=1, keepdims=True)
    scales = {"abundance": abundances, "clr": clr, "proportion": shares, "log_abundance": logs}
    keys = effect_keys(levels, mediators).merge(pd.DataFrame({"taxon": taxa}), how="cross")
    tables = [keys.assign(scale=k, truth=x.ravel().round(12) + 0.0) for k, x in scales.items()]
    return pd.concat(tables, ignore_index=True)
