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
    table_names: ClassVar[tuple[str, ...]] = ()
    """The names of `results`, known before fitting so that no file is overwritten unasked."""
    other_files: ClassVar[tuple[str, ...]] = ()
    """The names of any files besides tables that the command line writes."""

    def diagnostics(self) -> pd.DataFrame:
        """R-hat and bulk ESS, or Monte Carlo error, of each monitored quantity."""
        return diagnostic_table(self.monitored()).dropna(axis=1, how="all").reset_index()

    def monitored(self) -> list[Monitored]:
        return self.model.monitor(self.draws | self.thinned, self.settings.seed)

    def results(self, fdr: float = DEFAULT_FDR) -> list[Result]:
        """The tables and figures that a report holds."""
        return []

    def checks(self) -> list[Result]:
        """Further results that only the report holds, because they take longer."""
        return []

    def explorer(self, results: list[Result]) -> Explorer | None:
        """The report's view of single taxa, from this fit's `results`."""
        return None

    def write_other_file(self, path: PathLike, fdr: float) -> None:
        """Write the one of `other_files` that `path` names."""
        raise NotImplementedError

    def overview(self) -> dict[str, Json]:
        """The verdict and the run's figures, as plain JSON values."""
        figures = {
            name: None if isinstance(value, float) and not math.isfinite(value) else value
            for name, value in asdict(self.convergence).items()
        }
        divergences = int(self.stats["diverging"].sum()) if "diverging" in self.stats else 0
        return {
            "model": self.model.name,
            "converged": self.converged,
            "approximate": self.settings.method != "exact",
            **figures,
            "divergences": divergences,
            **asdict(self.settings),
            **asdict(self.run),
            "options": dict(self.model.options),
            "notes": list(self.model.notes),
        }

    def predictive_check(self, *, draws: int = 200) -> pd.DataFrame:
        """Statistics of the data, beside those of data sets replicated from the fit.

        A replicate has the same design and sequencing depths.
        """
        return self.finished_table(self.model._check(self, draws, self.settings.seed))

    def to_arviz(self, *, draws: int = ARVIZ_DRAWS) -> xr.DataTree:
        """The draws, data and settings, with named dimensions.

        `log_likelihood` and `posterior_predictive` use about `draws` draws, and are computed when
        they are first read.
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
        """Write a netCDF file that `biomezoo.load` and plain ArviZ can open."""
        netcdf.write_tree(self._stored_tree(), path)

    def _stored_tree(self) -> xr.DataTree:
        return netcdf.to_tree(self)

    @property
    def sampling(self) -> str:
        run = self.run
        return (
            f"{self.settings.chains} chains of {run.draws:,} draws"
            + (f" (1 in {run.stride} kept)" if run.stride > 1 else "")
            + f" after {self.settings.warmup:,} of warm-up, in {run.seconds:.1f} s on {run.device}"
            + (", interrupted." if run.interrupted else ".")
        )

    def describe(self) -> list[str]:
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
        """Mark the rows selected at `fdr`, and every row if the fit has a warning.

        The rate holds separately for each combination of the columns `within`.
        """
        if fdr is not None:
            table = with_selection(table, fdr, within)
        return table.assign(warning=self.warning) if self.warning else table

    def _generator(self) -> np.random.Generator:
        return np.random.default_rng([self.settings.seed, 1])
