"""What the tables of effects on taxa ask of a model."""

from abc import abstractmethod

import numpy as np
import pandas as pd

from biomezoo.data.samples.community import Community
from biomezoo.inference.fit import Fit
from biomezoo.models.counts.absences import Presence
from biomezoo.models.declared import DeclaredModel
from biomezoo.models.effects.formula_terms import FormulaTerms


class CommunityModel[F: Fit, **Parts](DeclaredModel[F, Parts]):
    community: Community
    design: pd.DataFrame
    """With the rows of the counts."""
    formula_terms: FormulaTerms
    presence: Presence | None

    @abstractmethod
    def independent_units(self) -> tuple[np.ndarray, np.ndarray]:
        """Which rows of the counts depend on each other, and how much each one counts.

        Returns:
            The number of each row's subject, and the share of a sample that the row is. Replicates
            divide their sample's share, and a row from a baseline visit has none.

        Example:
            >>> fit = bz.sim.example_fit("pibble")
            >>> subjects, shares = fit.model.independent_units()
            >>> len(subjects), len(set(subjects))
            (40, 20)
        """
