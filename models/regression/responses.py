"""The taxa, in chosen coordinates, followed by any Gaussian features."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Float

from biomezoo.data.samples.community import Community
from biomezoo.data.taxa.taxonomy import labelled_keys


@dataclass(frozen=True)
class Responses:
    names: list[str]
    taxa: int
    """How many of them are log-ratios."""
    labels: dict[str, str]
    weights: Float[np.ndarray, "coordinate taxon"] | None = None
    """The map from CLR to these log-ratios, unless they are CLR."""

    @classmethod
    def in_clr(cls, community: Community) -> "Responses":
        taxa = list(community.counts.columns)
        return cls([*taxa, *community.gaussian.columns], len(taxa), community.labels)

    @classmethod
    def in_contrasts(cls, community: Community, contrasts: pd.DataFrame) -> "Responses":
        names = [*contrasts.index, *community.gaussian.columns]
        return cls(names, len(contrasts), community.labels, contrasts.to_numpy())

    def of(self, values: np.ndarray, axis: int = -1) -> np.ndarray:
        """Transform an axis that starts with the taxa in CLR."""
        if self.weights is None:
            return values
        clr, rest = np.split(np.moveaxis(values, axis, -1), [self.weights.shape[1]], axis=-1)
        transformed = np.concatenate([clr @ self.weights.T.astype(values.dtype), rest], axis=-1)
        return np.moveaxis(transformed, -1, axis)

    def keys(self, column: str, rows: np.ndarray, *, named: bool = True) -> dict[str, list[str]]:
        """The id column for `rows`, and a column of readable names if there is a taxonomy."""
        ids = (self.names[row] for row in rows)
        return labelled_keys(column, ids, self.labels if named else {})
