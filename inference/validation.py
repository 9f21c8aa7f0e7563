"""What a model says about data: how probable they are, and what others would look like.

Predictive checks, ArviZ's predictive groups, comparison and calibration are all built on this.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from biomezoo.data.errors import InputError
from biomezoo.data.taxa.taxonomy import labelled_keys
from biomezoo.inference.diagnostics.convergence import spread
from biomezoo.inference.mcmc.kernel import Draws
from biomezoo.inference.summary.posterior import INTERVAL

type HeldOut = list[np.ndarray]
"""Sets of rows that are held out, and predicted, together."""
type Tables = Mapping[str, np.ndarray]
"""One data set, named and shaped like the variables of the model's `observed_data`."""


@dataclass(frozen=True)
class Validation[M, F](ABC):
    """`M` is the model, and `F` its fit."""

    model: M

    allows_reweighting = True
    """False if part of the fit is plugged in, so that only a refit can leave a sample out."""

    @property
    @abstractmethod
    def observed(self) -> pd.DataFrame:
        """What is predicted, by sample id."""

    @property
    def kind(self) -> str:
        """Densities of different kinds cannot be compared, even for the same numbers."""
        return "measurements"

    @property
    def groups(self) -> pd.Series | None:
        """Samples with the same value depend on each other."""
        return None

    @property
    def strata(self) -> pd.Series | None:
        """Each fold should get its share of every value."""
        return None

    @abstractmethod
    def without(self, is_held: np.ndarray) -> M:
        """The model, with the same prior, but blind to these rows' observations."""

    @abstractmethod
    def log_predictive(self, fit: F, units: HeldOut, draws: int) -> np.ndarray:
        """Draws × units, with every latent of a unit integrated out.

        `fit` is of this model, or of one from `without`. It uses about `draws` of its draws.
        """

    @abstractmethod
    def prior_draw(self, seed: int) -> tuple[M, Draws]:
        """The model with data drawn from its prior, and the truth as one bare draw."""

    @property
    def simulated(self) -> tuple[str, ...]:
        """The names of the tables that `simulate` gives."""
        return ()

    @property
    def labels(self) -> dict[str, str]:
        """Readable names for what the statistics are of."""
        return {}

    def simulate(self, fit: F | None, draws: int, seed: int) -> Iterator[Tables]:
        """A data set of the same design for each of `draws` draws of a fit, or of the prior."""
        raise InputError("This model's validation defines no simulate(), so it has no checks.")

    def statistics(self, tables: Tables) -> dict[str, pd.Series]:
        """What a predictive check compares: each statistic's values, by what they are of."""
        values = pd.DataFrame(tables[self.simulated[0]], columns=self.observed.columns)
        return {"mean": values.mean(), "sd": values.std(ddof=0)}

    def _check(self, observed: Tables, fit: F | None, draws: int, seed: int) -> pd.DataFrame:
        """The statistics of the data, beside their distribution over simulated data sets."""
        if draws < 2:
            raise InputError(f"A predictive check needs at least 2 draws, not {draws}.")
        made_up = map(self.statistics, self.simulate(fit, draws, seed))
        values = np.array([np.concatenate(list(x.values())) for x in made_up])
        found = pd.concat(self.statistics(observed))
        kinds, names = (found.index.get_level_values(level) for level in (0, 1))
        table = pd.DataFrame({"statistic": kinds} | labelled_keys("feature", names, self.labels))
        seen, (lower, upper) = found.to_numpy(), np.quantile(values, INTERVAL, axis=0)
        tail = np.minimum((values <= seen).mean(axis=0), (values >= seen).mean(axis=0))
        return table.assign(
            observed=seen,
            mean=values.mean(axis=0),
            sd=values.std(axis=0),
            lower=lower,
            upper=upper,
            p_value=np.minimum(2 * tail, 1),
        )


def evenly(draws: Draws, wanted: int) -> Draws:
    """About `wanted` draws from all chains, on one axis."""
    chains, length = next(iter(draws.values())).shape[:2]
    places = divmod(spread(chains * length, wanted), length)
    return {name: values[places] for name, values in draws.items()}


def one_by_one(draws: Draws, wanted: int) -> Iterator[dict[str, np.ndarray]]:
    """Each of those draws in turn."""
    chains, length = next(iter(draws.values())).shape[:2]
    for place in spread(chains * length, wanted):
        yield {name: values[divmod(place, length)] for name, values in draws.items()}
