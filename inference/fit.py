"""The base of every model's result."""

import html
import math
from collections.abc import Sequence
from dataclasses import asdict
from typing import ClassVar

import numpy as np
import pandas as pd
import xarray as xr

from biomezoo.data.declaration import Json
from biomezoo.data.files import PathLike
from biomezoo.inference.diagnostics.convergence import Monitored, diagnostic_table
from biomezoo.inference.model import Model
from biomezoo.inference.predictive import log_densities, simulated_tables
from biomezoo.inference.sampled import Sampled
from biomezoo.inference.store import netcdf
from biomezoo.inference.summary.results import Explorer, Result
from biomezoo.inference.summary.selection import DEFAULT_FDR, with_selection

ARVIZ_DRAWS = 1000


class Fit[M: Model](Sampled[M]):
    """A model's posterior draws, and what every model can do with them.

    `Model.fit` and `biomezoo.load` return one. Each model's subclass adds its own tables.

    Attributes:
        model: The model that was fitted, with its data and prior.
        settings: The seed, the number of chains and the other arguments of `fit`.
        run: How the run went: its draws, thinning, time, device and versions.
        convergence: The worst R-hat and effective sample size, and any problems.
        draws: The recorded arrays by name, each starting with the axes (chain, draw).
        stats: The sampler's own statistics at each draw, such as acceptance rates.
        thinned: Arrays that are too large to keep at every draw.

    Example:
        >>> fit = bz.sim.example_fit("bnr")
        >>> fit.draws["noise_sd"].shape == fit.shape
        True
    """

    table_names: ClassVar[tuple[str, ...]] = ()
    """The names of `results`, known before fitting so that no file is overwritten unasked."""
    other_files: ClassVar[tuple[str, ...]] = ()
    """The names of any files besides tables that the command line writes."""

    def diagnostics(self) -> pd.DataFrame:
        """Tabulate how well each monitored quantity has mixed.

        Returns:
            A row for each `quantity`. A continuous one has `r_hat` and its bulk effective sample
            size, `ess`. An indicator has its `probability` and that figure's Monte Carlo `error`.

        Example:
            >>> fit = bz.sim.example_fit("bnr")
            >>> list(fit.diagnostics())
            ['quantity', 'r_hat', 'ess', 'probability', 'error']
        """
        return diagnostic_table(self.monitored()).dropna(axis=1, how="all").reset_index()

    def monitored(self) -> list[Monitored]:
        """Give the quantities that decide convergence.

        Returns:
            Groups of named quantities, with their draws.

        Example:
            >>> fit = bz.sim.example_fit("bnr")
            >>> fit.monitored()[-1].names
            ['noise_sd']
        """
        return self.model.monitor(self.draws | self.thinned, self.settings.seed)

    def results(self, fdr: float = DEFAULT_FDR) -> list[Result]:
        """Give the tables and figures that the command line writes and a report shows.

        Args:
            fdr: The false discovery rate at which rows are selected.

        Returns:
            Each answer's table, with its title, caption and plots.

        Example:
            >>> fit = bz.sim.example_fit("bnr")
            >>> [result.name for result in fit.results()]
            ['nodes', 'edges', 'covariates']
        """
        return []

    def checks(self) -> list[Result]:
        """Give further results that only the report holds, because they take longer.

        Returns:
            Results as from `results`. By default there are none.

        Example:
            >>> fit = bz.sim.example_fit("bnr")
            >>> checks = fit.checks()
        """
        return []

    def explorer(self, results: list[Result]) -> Explorer | None:
        """Give what the report shows of a taxon that its reader picks.

        Args:
            results: This fit's `results`.

        Returns:
            The taxa's effects and abundances, or None if the model has no such view.

        Example:
            >>> fit = bz.sim.example_fit("bnr")
            >>> fit.explorer(fit.results()) is None
            True
        """
        return None

    def write_other_file(self, path: PathLike, fdr: float) -> None:
        """Write one of `other_files`, the files besides tables that the command line writes.

        Args:
            path: Where to write. Its last part is one of `other_files`.
            fdr: The false discovery rate at which rows are selected.

        Example:
            >>> fit = bz.sim.example_fit("rgm")
            >>> fit.write_other_file("networks.graphml", fdr=0.1)
        """
        raise NotImplementedError

    def overview(self) -> dict[str, Json]:
        """Give the verdict and the run's figures, as plain JSON values.

        Returns:
            The model's name, options and notes, whether it `converged`, the worst diagnostics, the
            settings, and the run's time and versions.

        Example:
            >>> fit = bz.sim.example_fit("bnr")
            >>> fit.overview()["model"]
            'bnr'
        """
        figures = {
            name: None if isinstance(value, float) and not math.isfinite(value) else value
            for name, value in asdict(self.convergence).items()
        }
        return {
            "model": self.model.name,
            "converged": self.converged,
            "approximate": self.settings.method != "exact",
            **figures,
            "divergences": int(np.sum(self.stats.get("diverging", 0))),
            **asdict(self.settings),
            **asdict(self.run),
            "options": dict(self.model.options),
            "notes": list(self.model.notes),
        }

    def predictive_check(self, *, draws: int = 200) -> pd.DataFrame:
        """Compare statistics of the data with those of data sets replicated from the fit.

        A replicate has the same design and sequencing depths. A small p-value marks a feature of
        the data that the model does not reproduce.

        Args:
            draws: About how many data sets.

        Returns:
            A row for each `statistic` and `feature`: its `observed` value; its `mean`, `sd` and 95%
            interval (`lower`, `upper`) over the simulated data sets; and a two-sided `p_value`.

        Example:
            >>> fit = bz.sim.example_fit("bnr")
            >>> list(fit.predictive_check(draws=50)["statistic"].unique())
            ['quantile', 'sd', 'skewness']
        """
        return self.finished_table(self.model._check(self, draws, self.settings.seed))

    def to_arviz(self, *, draws: int = ARVIZ_DRAWS) -> xr.DataTree:
        """Give the draws, data and settings to ArviZ, with named dimensions.

        Args:
            draws: About how many draws `log_likelihood` and `posterior_predictive` use.

        Returns:
            A tree with ArviZ's groups. `log_likelihood` and `posterior_predictive` are computed
            when they are first read.

        Example:
            >>> fit = bz.sim.example_fit("bnr")
            >>> fit.to_arviz()["posterior"]["edge_effects"].dims
            ('chain', 'draw', 'edge')
        """
        tree = self._stored_tree()
        if not self.model.has_validation:
            return tree
        validation, fewer = self.model.validation(), self._with_fewer(draws)
        groups = {"log_likelihood": log_densities(validation, fewer).to_dataset()}
        if validation.simulated:
            observed, seed = tree["observed_data"].to_dataset(), self.settings.seed
            groups["posterior_predictive"] = simulated_tables(validation, observed, fewer, 0, seed)
            # ArviZ would look for a replicate of every observed variable.
            groups["observed_data"] = observed.set_coords(observed.keys() - {*validation.simulated})
        for name, group in groups.items():
            tree[name] = group.assign_attrs(netcdf.group_attributes(self))
        return tree

    def save(self, path: PathLike) -> None:
        """Write a netCDF file that `biomezoo.load` and plain ArviZ can open.

        Args:
            path: The file. One that exists is replaced.

        Example:
            >>> bz.sim.example_fit("bnr").save("fit.nc")
            >>> fit = bz.load("fit.nc")
        """
        netcdf.write_tree(self._stored_tree(), path)

    def _stored_tree(self) -> xr.DataTree:
        return netcdf.to_tree(self)

    @property
    def sampling(self) -> str:
        """The chains, draws, time and device of the run, in a sentence."""
        run = self.run
        return (
            f"{self.settings.chains} chains of {run.draws:,} draws"
            + (f" (1 in {run.stride} kept)" if run.stride > 1 else "")
            + f" after {self.settings.warmup:,} of warm-up, in {run.seconds:.1f} s on {run.device}"
            + (", interrupted." if run.interrupted else ".")
        )

    def describe(self) -> list[str]:
        """Say what was fitted and how it went, as printing the fit does.

        Returns:
            Lines of text: the model, its notes, the run and the verdict.

        Example:
            >>> fit = bz.sim.example_fit("bnr")
            >>> fit.describe()[0]
            'bnr: 30 samples, ...'
        """
        return [repr(self.model), *self.model.notes, self.sampling, self.verdict]

    def __repr__(self) -> str:
        return "\n".join(self.describe())

    def _repr_html_(self) -> str:
        title, *details, verdict = map(html.escape, self.describe())
        colour = "#d55e00" if self.warning else "#0072b2"
        lines = [f"<b>{title}</b>", *details, f'<b style="color:{colour}">{verdict}</b>']
        # The classes stop MathJax from reading a name's dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"<br>".join(lines)}</div>'

    def finished_table(
        self, table: pd.DataFrame, fdr: float | None = None, within: Sequence[str] = ()
    ) -> pd.DataFrame:
        """Mark a table's selected rows, and every row if the fit has a warning.

        Args:
            table: For selection, it needs the column `error_probability`.
            fdr: The false discovery rate at which rows are selected.
            within: Columns for each of whose combinations the rate holds separately.

        Returns:
            The table, with `selected` if `fdr` is given, and `warning` if the fit is approximate or
            has not converged.

        Example:
            >>> fit = bz.sim.example_fit("bnr")
            >>> table = pd.DataFrame({"error_probability": [0.01, 0.4]})
            >>> fit.finished_table(table, fdr=0.1)["selected"].tolist()
            [True, False]
        """
        if fdr is not None:
            table = with_selection(table, fdr, within)
        return table.assign(warning=self.warning) if self.warning else table

    def _generator(self) -> np.random.Generator:
        return np.random.default_rng([self.settings.seed, 1])
