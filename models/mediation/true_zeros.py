"""Each path's effects with true zeros, so that an indirect effect needs both of its paths."""

import numpy as np
import pandas as pd
from jaxtyping import Float

from biomezoo.inference.summary.selection import with_z_errors
from biomezoo.inference.summary.two_groups import sparse_draws
from biomezoo.models.effects.unchanged_taxa import DRAWS


def sparse_moves(
    moved: Float[np.ndarray, "chain draw arm mediator"], generator: np.random.Generator
) -> Float[np.ndarray, "sparse_draw arm mediator"]:
    """From the fit's draws of the arms' effects on the mediators."""
    means, sds = moved.mean(axis=(0, 1)), moved.std(axis=(0, 1))
    ones = np.ones(means.shape[1])
    return sds * np.stack([sparse_draws(z, ones, DRAWS, generator) for z in means / sds], axis=1)


def sparse_slopes(
    slopes: Float[np.ndarray, "chain draw term taxon"], generator: np.random.Generator
) -> Float[np.ndarray, "sparse_draw term taxon"]:
    """From the fit's draws of the terms' effects on the taxa."""
    terms = zip(slopes.mean(axis=(0, 1)), slopes.std(axis=(0, 1)), strict=True)
    return np.stack([sparse_draws(*term, DRAWS, generator) for term in terms], axis=1)


def with_proportion_errors(table: pd.DataFrame, moves: np.ndarray) -> pd.DataFrame:
    """Every taxon shares a chance change in a mediator, so that is judged once, by `moves`."""
    is_moved = moves != 0
    together = is_moved.any(axis=2, keepdims=True)
    always = np.ones_like(together)
    chances = np.concatenate([always, together, is_moved, always], axis=2).mean(axis=0).ravel()
    families = table.groupby(["treatment", "effect", "mediator"], sort=False)
    parts = [with_z_errors(family) for _, family in families]
    return pd.concat(
        part.assign(
            error_probability=1 - chance * (1 - part["error_probability"]),
            p_opposite=chance * part["p_opposite"],
        )
        for part, chance in zip(parts, chances, strict=True)
    )
