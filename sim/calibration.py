"""Simulation-based calibration (Talts et al. 2018) at a user's own design and prior."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from biomezoo.data.errors import InputError
from biomezoo.inference.diagnostics.convergence import ConvergenceWarning
from biomezoo.inference.diagnostics.ranks import BINS, Ranks
from biomezoo.inference.fit import Fit
from biomezoo.inference.model import Model
from biomezoo.inference.run.progress import progress_bar
from biomezoo.inference.summary.results import Figure
from biomezoo.plots.figure import BLUE, panel_grid, plain


@dataclass(frozen=True, repr=False)
class Calibration:
    """The result of `calibrate`.

    Attributes:
        ranks: A row per data set and a column per quantity: the share of the posterior below the
            truth.
        unconverged: How many of the fits did not converge.
        refused: Why the model refused any data sets that the prior drew.

    Example:
        >>> model = bz.sim.example_fit("bnr").model
        >>> calibration = bz.calibrate(model, 2, draws=20, progress=False)
        >>> len(calibration.ranks)
        2
    """

    ranks: pd.DataFrame
    unconverged: int
    refused: tuple[str, ...]

    @property
    def kinds(self) -> dict[str, Ranks]:
        """The ranks by kind of quantity, which is the part of its name before any bracket."""
        kinds = self.ranks.columns.str.split("[").str[0]
        return {kind: Ranks(self.ranks.loc[:, kinds == kind].to_numpy()) for kind in kinds.unique()}

    def summary(self) -> pd.DataFrame:
        """Summarise the ranks of each kind of quantity.

        Returns:
            A row per `kind`, with its number of `quantities`, the `coverage` of 95% intervals, and
            the `p_value` of a test that the ranks are uniform.

        Example:
            >>> model = bz.sim.example_fit("bnr").model
            >>> calibration = bz.calibrate(model, 2, draws=20, progress=False)
            >>> list(calibration.summary())
            ['kind', 'quantities', 'coverage', 'p_value']
        """
        rows = [
            (kind, x.quantiles.shape[1], x.coverage, x.uniformity_p_value)
            for kind, x in self.kinds.items()
        ]
        return pd.DataFrame(rows, columns=["kind", "quantities", "coverage", "p_value"])

    def plot(self) -> Figure:
        """Plot a histogram of the ranks of each kind of quantity.

        Flat is right. A U means that intervals are too narrow, and a slope that they are biased.

        Returns:
            A matplotlib figure.

        Example:
            >>> model = bz.sim.example_fit("bnr").model
            >>> calibration = bz.calibrate(model, 2, draws=20, progress=False)
            >>> figure = calibration.plot()
        """
        figure, grid = panel_grid(len(self.kinds), (3.1, 2.4))
        for axes, (kind, ranks) in zip(grid, self.kinds.items(), strict=True):
            error = np.sqrt(ranks.shares.var(axis=0).mean() / len(self.ranks))
            margin = stats.norm.isf(0.025 / BINS) * error
            axes.axhspan(max(1 / BINS - margin, 0), 1 / BINS + margin, color="#dddddd")
            edges = np.linspace(0, 1, BINS + 1)
            axes.stairs(ranks.shares.mean(axis=0), edges, color=BLUE, linewidth=1.5)
            axes.set(xlim=(0, 1), ylim=(0, None))
            axes.set(xlabel="Posterior below the truth", ylabel="Share")
            axes.set_title(f"{plain(kind)}: {ranks.coverage:.0%} covered", fontsize=9)
        key = f"Grey: where all bars should lie, 19 times in 20. {self._tally}"
        figure.supxlabel(key, fontsize=9, wrap=True)
        return figure

    def __repr__(self) -> str:
        return f"{self.summary().to_string(index=False, float_format='%.3f')}\n{self._tally}"

    @property
    def _tally(self) -> str:
        refused = f" The model refused {len(self.refused)} more." if self.refused else ""
        return (
            f"{len(self.ranks)} data sets, of which {self.unconverged} did not converge.{refused}"
        )


def calibrate(
    model: Model, replicates: int = 100, *, seed: int = 0, progress: bool = True, **sampling: Any
) -> Calibration:
    """Check a model's sampler by simulation-based calibration, at your own design and prior.

    Each replicate draws true values from the prior and data from them, fits those data, and ranks
    each true value among its posterior draws. If the sampler is right, the ranks are uniform. Any
    part of the prior that was set from your data stays as it was set.

    Args:
        model: A model. That of a fit is `fit.model`.
        replicates: The number of data sets, at least 2.
        seed: The same seed gives the same result.
        progress: Show a progress bar in terminals and notebooks.
        sampling: Keywords for each `fit`, such as `draws`.

    Returns:
        The ranks, with their summary and plot.

    Example:
        >>> model = bz.sim.example_fit("bnr").model
        >>> calibration = bz.calibrate(model, 2, draws=20, progress=False)
    """
    if not isinstance(model, Model) or replicates < 2:
        raise InputError("calibrate takes a model (a fit's is fit.model) and 2 or more replicates.")
    validation, generator = model.validation(), np.random.default_rng(seed)
    rows, unconverged, refused = [], 0, []
    with progress_bar(progress) as show_progress, warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        seeds = generator.integers(2**62, size=(replicates, 2)).tolist()
        for done, (data_seed, fit_seed) in enumerate(seeds):
            show_progress(f"data set {done + 1} of {replicates}", done / replicates)
            try:
                drawn, truth = validation.prior_draw(data_seed)
                _ = drawn.data
            except InputError as error:
                refused.append(str(error))
                continue
            fit = drawn.fit(seed=fit_seed, progress=False, **sampling)
            if fit.run.interrupted:
                raise KeyboardInterrupt
            unconverged += not fit.converged
            rows.append(_ranks(fit, truth, generator))
    if len(rows) < 2:
        raise InputError(f"The prior draws data that the model refuses: {refused[0]}")
    return Calibration(pd.DataFrame(rows).dropna(axis=1), unconverged, tuple(refused))


def _ranks(
    fit: Fit[Model], truth: dict[str, np.ndarray], generator: np.random.Generator
) -> pd.Series:
    as_draws = {name: np.asarray(value)[None, None] for name, value in truth.items()}
    true = {
        name: value
        for group in fit.model.monitor(as_draws, 0)
        for name, value in zip(group.names, group.draws.ravel(), strict=True)
    }
    ranks = []
    for group in (group for group in fit.monitored() if not group.is_indicator):
        values = np.array([true.get(name, np.nan) for name in group.names])[:, None, None]
        below = (group.draws < values).sum(axis=(1, 2))
        tied = (group.draws == values).sum(axis=(1, 2))
        draws = np.prod(group.draws.shape[1:])
        # Ties, as at zero, are broken at random.
        rank = (below + (tied + 1) * generator.random(len(tied))) / (draws + 1)
        ranks.append(pd.Series(rank, group.names)[~np.isnan(values.ravel())])
    return pd.concat(ranks)
