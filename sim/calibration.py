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
from biomezoo.inference.model import Model
from biomezoo.inference.run.progress import progress_bar
from biomezoo.inference.summary.results import Figure
from biomezoo.plots.figure import BLUE, panel_grid, plain


@dataclass(frozen=True, repr=False)
class Calibration:
    ranks: pd.DataFrame
    """Data sets by quantities: the share of the posterior below the truth."""
    unconverged: int
    refused: tuple[str, ...]
    """Why the model refused any data sets that the prior drew."""

    @property
    def kinds(self) -> dict[str, Ranks]:
        kinds = self.ranks.columns.str.split("[").str[0]
        return {kind: Ranks(self.ranks.loc[:, kinds == kind].to_numpy()) for kind in kinds.unique()}

    def summary(self) -> pd.DataFrame:
        """The coverage of 95% intervals, and a test that the ranks are uniform."""
        rows = [
            (kind, x.quantiles.shape[1], x.coverage, x.uniformity_p_value)
            for kind, x in self.kinds.items()
        ]
        return pd.DataFrame(rows, columns=["kind", "quantities", "coverage", "p_value"])

    def plot(self) -> Figure:
        """Flat is right. A U means intervals are too narrow, and a slope that they are biased."""
        figure, grid = panel_grid(len(self.kinds), (3.1, 2.4))
        for axes, (kind, ranks) in zip(grid, self.kinds.items(), strict=True):
            margin = stats.norm.isf(0.025 / BINS) * np.sqrt(
                ranks.shares.var(axis=0).mean() / len(self.ranks)
            )
            axes.axhspan(max(1 / BINS - margin, 0), 1 / BINS + margin, color="#dddddd")
            axes.stairs(
                ranks.shares.mean(axis=0), np.linspace(0, 1, BINS + 1), color=BLUE, linewidth=1.5
            )
            axes.set(
                xlim=(0, 1), ylim=(0, None), xlabel="Posterior below the truth", ylabel="Share"
            )
            axes.set_title(f"{plain(kind)}: {ranks.coverage:.0%} covered", fontsize=9)
        figure.supxlabel(
            f"Grey: where all bars should lie, 19 times in 20. {self._tally}", fontsize=9, wrap=True
        )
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
    """Draw truths from the model's prior and data for its design, refit, and rank each truth.

    Further keywords, such as `draws`, go to `fit`. The prior is fixed at what it resolved to.
    """
    if not isinstance(model, Model) or replicates < 2:
        raise InputError("calibrate takes a model (a fit's is fit.model) and 2 or more replicates.")
    validation, generator = model.validation(), np.random.default_rng(seed)
    rows, unconverged, refused = [], 0, []
    with (
        progress_bar(progress) as show_progress,
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
    ):
        for done, (data_seed, fit_seed) in enumerate(
            generator.integers(2**62, size=(replicates, 2)).tolist()
        ):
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


def _ranks(fit: Any, truth: dict[str, np.ndarray], generator: np.random.Generator) -> pd.Series:
    as_draws = {name: np.asarray(value)[None, None] for name, value in truth.items()}
    true = {
        name: value
        for group in fit.model.monitor(as_draws, 0)
        for name, value in zip(group.names, group.draws.ravel(), strict=True)
    }
    ranks = []
    for group in (group for group in fit.monitored() if not group.is_indicator):
        values = np.array([true.get(name, np.nan) for name in group.names])[:, None, None]
        below, tied = (
            (compare(group.draws, values)).sum(axis=(1, 2)) for compare in (np.less, np.equal)
        )
        # Ties, as at zero, are broken at random.
        rank = (below + (tied + 1) * generator.random(len(tied))) / (
            np.prod(group.draws.shape[1:]) + 1
        )
        ranks.append(pd.Series(rank, group.names)[~np.isnan(values.ravel())])
    return pd.concat(ranks)
