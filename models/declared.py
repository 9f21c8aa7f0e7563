"""The base of the built-in models, each of which is made from its declared options."""

from abc import abstractmethod
from typing import Self

from biomezoo.inference.fit import Fit
from biomezoo.inference.model import Model
from biomezoo.inference.store.inputs import Inputs
from biomezoo.inference.summary.results import Figure
from biomezoo.plots.predictions import check_plot


class DeclaredModel[F: Fit, **Parts](Model[F]):
    """`Parts` are what the options come to once the input has been read and checked."""

    @classmethod
    def of(cls, *parts: Parts.args, **named: Parts.kwargs) -> Self:
        """Make a model from parts that have already been read and checked.

        Args:
            parts: The dataset, the prior and the like. They differ from model to model.
            named: Any parts that are given by name.

        Returns:
            The model. Its `options` are empty.

        Example:
            >>> model = bz.sim.example_fit("bnr").model
            >>> same = bz.BNR.of(model.dataset, model.columns, model.units, model.prior, "free")
        """
        model = cls.__new__(cls)
        model._adopt(*parts, **named)
        return model

    def inputs(self) -> Inputs:
        return self._stored_parts().including({}, options=dict(self.options))

    @classmethod
    def from_inputs(cls, inputs: Inputs) -> Self:
        model = cls._of_stored(inputs)
        model.options = inputs.settings.get("options", {})  # Formats 1 and 2 have none.
        return model

    def plot_prior_predictive_check(self, *, draws: int = 200, seed: int = 0) -> Figure:
        """Plot the statistics of `prior_predictive_check`, simulated against observed.

        Args:
            draws: The number of data sets.
            seed: The same seed gives the same data sets.

        Returns:
            A matplotlib figure.

        Example:
            >>> model = bz.sim.example_fit("bnr").model
            >>> figure = model.plot_prior_predictive_check(draws=20)
        """
        return check_plot(self.prior_predictive_check(draws=draws, seed=seed))

    @abstractmethod
    def _adopt(self, *parts: Parts.args, **named: Parts.kwargs) -> None: ...

    @abstractmethod
    def _stored_parts(self) -> Inputs: ...

    @classmethod
    @abstractmethod
    def _of_stored(cls, inputs: Inputs) -> Self: ...
