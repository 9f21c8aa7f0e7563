"""Direct, indirect and total effects, for every posterior draw.

Y(t, t′) is the outcome under treatment t with the mediators as under t′. The direct effect is
Y(1, t′) − Y(0, t′), and the indirect one Y(t′, 1) − Y(t′, 0).
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from jaxtyping import Float

from biomezoo.inference.mcmc.kernel import Draws
from biomezoo.models.mediation.dataset import ALL_MEDIATORS, MediationDataset

SCALES = "abundance", "proportion", "log_proportion", "clr", "log_abundance"


def effect_keys(levels: Sequence[str], mediators: Sequence[str]) -> pd.DataFrame:
    """The effects that each taxon has, in the order of their draws. The control comes first."""
    control, *arms = levels
    indirect = [("indirect", name) for name in (ALL_MEDIATORS, *mediators)]
    kinds = [("direct", ALL_MEDIATORS), *indirect, ("total", ALL_MEDIATORS)]
    rows = [(*kind, level, control) for level in arms for kind in kinds]
    return pd.DataFrame(rows, columns=["effect", "mediator", "treatment", "control"])


def causal_slopes(
    draws: Draws, dataset: MediationDataset
) -> tuple[
    Float[np.ndarray, "chain draw term taxon"], Float[np.ndarray, "chain draw arm mediator"]
]:
    """The arms' and mediators' effects on CLR, and the arms' on the mediators."""
    first = dataset.covariates.shape[1]
    return draws["coefficients"][:, :, first:], draws["mediator_coefficients"][:, :, first:]


def paths(
    slopes: np.ndarray, moved: np.ndarray
) -> tuple[
    Float[np.ndarray, "chain draw arm taxon"], Float[np.ndarray, "chain draw arm mediator taxon"]
]:
    """How far each arm moves the taxa, directly and by each mediator, on any log scale."""
    arms = moved.shape[2]
    return slopes[:, :, :arms], moved[..., None] * slopes[:, :, None, arms:]


def linear_effects(
    slopes: np.ndarray, moved: np.ndarray
) -> Float[np.ndarray, "chain draw effect taxon"]:
    """From `causal_slopes`. On a log scale they do not depend on t′."""
    direct, by_mediator = paths(slopes, moved)
    return _stacked(direct, by_mediator.sum(axis=3), by_mediator, direct + by_mediator.sum(axis=3))


def effects_between(
    outcomes: Float[np.ndarray, "chain draw arm scenario taxon"], treated_weight: float
) -> Float[np.ndarray, "chain draw effect taxon"]:
    """From the outcomes of `scenario_terms`. t′ = 1 gets `treated_weight`, and t′ = 0 the rest."""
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
