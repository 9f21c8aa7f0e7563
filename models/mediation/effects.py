"""Direct, indirect and total effects, for every posterior draw.

Y(t, t′) is the outcome under treatment t with the mediators as under t′. The direct effect is
Y(1, t′) − Y(0, t′), and the indirect one Y(t′, 1) − Y(t′, 0).
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from biomezoo.data.mediation_study import ALL_MEDIATORS, MediationStudy
from biomezoo.inference.kernel import Draws

SCALES = "clr", "proportion", "log_abundance"


def effect_keys(levels: Sequence[str], mediators: Sequence[str]) -> pd.DataFrame:
    """The effects that each taxon has, in the order of their draws. The control comes first."""
    control, *arms = levels
    indirect = [("indirect", name) for name in (ALL_MEDIATORS, *mediators)]
    kinds = [("direct", ALL_MEDIATORS), *indirect, ("total", ALL_MEDIATORS)]
    rows = [(*kind, level, control) for level in arms for kind in kinds]
    return pd.DataFrame(rows, columns=["effect", "mediator", "treatment", "control"])


def paths(draws: Draws, study: MediationStudy, scale: str = "clr") -> tuple[np.ndarray, np.ndarray]:
    """How far each arm moves the log abundances: directly, and by each mediator.

    The shapes are (chain, draw, arm, taxon) and (chain, draw, arm, mediator, taxon).
    """
    first, arms = study.covariates.shape[1], study.arms.shape[1]
    slopes = draws["coefficients"][:, :, first:]
    if scale == "log_abundance":
        slopes = slopes - np.median(slopes, axis=-1, keepdims=True)
    moved = draws["mediator_coefficients"][:, :, first:, :, None]
    return slopes[:, :, :arms], moved * slopes[:, :, None, arms:]


def linear_effects(draws: Draws, study: MediationStudy, scale: str) -> np.ndarray:
    """Shaped (chain, draw, effect, taxon). On a log scale they do not depend on t′."""
    direct, by_mediator = paths(draws, study, scale)
    return _stacked(direct, by_mediator.sum(axis=3), by_mediator, direct + by_mediator.sum(axis=3))


def scenario_shifts(draws: Draws, study: MediationStudy) -> np.ndarray:
    """Every counterfactual that `effects_between` needs, as (chain, draw, arm, scenario, taxon).

    They are Y(0, 0), Y(1, 0), Y(0, 1) and Y(1, 1); then Y(0, 0) with one mediator changed, for each
    in turn; then Y(1, 1) likewise.
    """
    direct, each = paths(draws, study)
    direct, together = direct[:, :, :, None], each.sum(axis=3, keepdims=True)
    both = direct + together
    return np.concatenate([0 * direct, direct, together, both, each, both - each], axis=3)


def effects_between(outcomes: np.ndarray, treated_weight: float) -> np.ndarray:
    """From the outcomes of `scenario_shifts`. t′ = 1 gets `treated_weight`, and t′ = 0 the rest."""
    neither, direct, indirect, both = np.moveaxis(outcomes[:, :, :, :4], 3, 0)
    alone, all_but = np.split(outcomes[:, :, :, 4:], 2, axis=3)

    def mixed(under_control: np.ndarray, under_treatment: np.ndarray) -> np.ndarray:
        return (1 - treated_weight) * under_control + treated_weight * under_treatment

    return _stacked(
        mixed(direct - neither, both - indirect),
        mixed(indirect - neither, both - direct),
        mixed(alone - neither[:, :, :, None], both[:, :, :, None] - all_but),
        both - neither,
    )


def _stacked(
    direct: np.ndarray, indirect: np.ndarray, by_mediator: np.ndarray, total: np.ndarray
) -> np.ndarray:
    parts = direct[:, :, :, None], indirect[:, :, :, None], by_mediator, total[:, :, :, None]
    joined = np.concatenate(parts, axis=3)
    return joined.reshape(*joined.shape[:2], -1, joined.shape[-1])
