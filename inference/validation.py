"""What a model says about data: how probable they are, and what others would look like.

Predictive checks, ArviZ's predictive groups, comparison and calibration are all built on this.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from biomezoo.data.errors import InputError
from biomezoo.data.taxa.taxonomy import labelled_keys
from biomezoo.inference.diagnostics.convergence import spread
from biomezoo.inference.mcmc.kernel import Draws
from biomezoo.inference.summary.posterior import INTERVAL

type HeldOut = list[Int[np.ndarray, " row"]]
"""Sets of rows that are held out, and predicted, together."""
type Tables = Mapping[str, np.ndarray]
"""One data set, named and shaped like the variables of the model's `observed_data`."""


@dataclass(frozen=True)
class Validation[M, F](ABC):
    """What a model says about data: how probable they are, and what others would look like.

    Subclass it, and return it from the model's `validation`. `compare` needs `observed`, `without`
    and `log_predictive`, and `calibrate` needs `prior_draw`. Predictive checks need `simulated` and
    `simulate`. The type parameters are the model and its fit.

    Args:
        model: The model, with its data.

    Example:
        >>> fit = bz.sim.example_fit("bnr")
        >>> validation = fit.model.validation()
        >>> validation.simulated
        ('y',)
    """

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
    def without(self, is_held: Bool[np.ndarray, " sample"]) -> M:
        """Hold some samples out.

        Args:
            is_held: For each row of `observed`, whether it is held out.

        Returns:
            The model with the same prior, but blind to those samples' observations.

        Example:
            >>> fit = bz.sim.example_fit("bnr")
            >>> validation = fit.model.validation()
            >>> training = validation.without(np.arange(30) < 3)
        """

    @abstractmethod
    def log_predictive(self, fit: F, units: HeldOut, draws: int) -> Float[np.ndarray, "draw unit"]:
        """Compute the log density of sets of samples, with their latents integrated out.

        Args:
            fit: A fit of this model, or of one from `without`.
            units: For each set that is predicted together, its row numbers in `observed`.
            draws: About how many of the fit's draws to use.

        Returns:
            A row for each draw, and a column for each unit.

        Example:
            >>> fit = bz.sim.example_fit("bnr")
            >>> validation = fit.model.validation()
            >>> units = [np.array([0]), np.array([1, 2])]
            >>> validation.log_predictive(fit, units, draws=100).shape[1]
            2
        """

    @abstractmethod
    def prior_draw(self, seed: int) -> tuple[M, Draws]:
        """Draw parameters from the prior, and data given them.

        Args:
            seed: The same seed gives the same draw.

        Returns:
            The model with those data, and the true parameters. These are named as in a fit's
            `draws`, but lack the axes chain and draw.

        Example:
            >>> fit = bz.sim.example_fit("bnr")
            >>> validation = fit.model.validation()
            >>> model, truth = validation.prior_draw(seed=0)
        """

    @property
    def simulated(self) -> tuple[str, ...]:
        """The names of the tables that `simulate` gives."""
        return ()

    @property
    def labels(self) -> dict[str, str]:
        """Readable names for what the statistics are of."""
        return {}

    def simulate(self, fit: F | None, draws: int, seed: int) -> Iterator[Tables]:
        """Simulate data sets of the same design.

        Args:
            fit: The fit whose draws are used, or None for the prior.
            draws: The number of data sets. Each comes from its own draw.
            seed: The same seed gives the same data sets.

        Returns:
            Each data set in turn, as arrays under the names in `simulated`.

        Example:
            >>> fit = bz.sim.example_fit("bnr")
            >>> validation = fit.model.validation()
            >>> next(validation.simulate(fit, draws=10, seed=0))["y"].shape
            (30, 1)
        """
        raise InputError("This model's validation defines no simulate(), so it has no checks.")

    def statistics(self, tables: Tables) -> dict[str, pd.Series]:
        """Compute what a predictive check compares: by default, each column's mean and sd.

        Args:
            tables: One data set, observed or simulated.

        Returns:
            For each statistic, its values, indexed by what they are of, such as taxa.

        Example:
            >>> fit = bz.sim.example_fit("bnr")
            >>> validation = fit.model.validation()
            >>> list(validation.statistics({"y": validation.observed.to_numpy()}))
            ['quantile', 'sd', 'skewness']
        """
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
            p_value=np.where(np.isnan(seen + lower), np.nan, np.minimum(2 * tail, 1)),
        )


def evenly(draws: Draws, wanted: int) -> Draws:
    """About `wanted` draws from all chains, on one axis."""
    chains, length = next(iter(draws.values())).shape[:2]
    places = divmod(spread(chains * length, wanted), length)
    return {name: values[places] for name, values in draws.items()}


def one_by_one(draws: Draws, wanted: int) -> Iterator[Draws]:
    """Each of those draws in turn."""
    chains, length = next(iter(draws.values())).shape[:2]
    for place in spread(chains * length, wanted):
        yield {name: values[divmod(place, length)] for name, values in draws.items()}
