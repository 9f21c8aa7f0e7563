"""The plots that every fit has: its chains, and its predictive check."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle

import numpy as np

from biomezoo.data.errors import InputError, listing
from biomezoo.inference.diagnostics.convergence import diagnostic_table
from biomezoo.inference.fit import Fit
from biomezoo.inference.model import Model
from biomezoo.inference.summary.results import Figure
from biomezoo.plots import figure as style
from biomezoo.plots.predictions import check_plot


@dataclass(frozen=True)
class FitPlots[F: Fit[Model]]:
    """The plots that every fit has. A model's own `plot` adds to them."""

    fit: F

    def predictive_check(self, *, draws: int = 200) -> Figure:
        """Plot the statistics of `fit.predictive_check`, replicated against observed.

        Args:
            draws: About how many data sets to replicate from the fit.

        Returns:
            A figure with a panel per statistic. Orange marks an observed value outside its 95%
            interval.

        Example:
            >>> figure = bz.sim.example_fit("pibble").plot.predictive_check(draws=20)
        """
        return check_plot(self.fit.predictive_check(draws=draws))

    def trace(self, match: str | Sequence[str] = "", *, top: int = 6) -> Figure:
        """Plot the chains of the quantities that mix most slowly.

        Args:
            match: Text that a quantity's name must contain, or a list of alternatives. The names
                are those of `fit.diagnostics()`.
            top: How many quantities to show.

        Returns:
            A figure with each quantity's trace, histogram, R-hat and effective sample size.

        Example:
            >>> figure = bz.sim.example_fit("pibble").plot.trace("age", top=2)
        """
        fit, groups = self.fit, self.fit.monitored()
        draws = {name: x for g in groups for name, x in zip(g.names, g.draws, strict=True)}
        table = diagnostic_table(groups).dropna(subset="ess").sort_values("ess")
        wanted = [match] if isinstance(match, str) else match
        names = [name for name in table.index if any(part in name for part in wanted)][:top]
        if not names:
            raise InputError(f"No quantity matches {match!r}. Names look like {listing(draws)}.")

        figure = style.new_figure(9, 0.6 + 1.35 * len(names), warning=fit.warning)
        grid = figure.subplots(len(names), 2, width_ratios=(5, 1), sharey="row", squeeze=False)
        for (line, density), name in zip(grid, names, strict=True):
            bins = np.histogram_bin_edges(draws[name], 30)
            for chain, colour in zip(draws[name], cycle(style.COLOURS)):
                steps = fit.run.stride * np.arange(len(chain))
                line.plot(steps, chain, color=colour, linewidth=0.5, alpha=0.8)
                density.hist(chain, bins, histtype="step", orientation="horizontal", color=colour)
            figures = f"R-hat {table.at[name, 'r_hat']:.3f}, ESS {table.at[name, 'ess']:.0f}"
            line.set_title(f"{style.plain(name)}   {figures}", loc="left", fontsize=9)
            line.tick_params(labelsize=style.LABEL_POINTS)
            line.margins(x=0)
            density.set_axis_off()
        grid[-1, 0].set_xlabel("Draw after warm-up (one colour per chain)", fontsize=9)
        return figure
