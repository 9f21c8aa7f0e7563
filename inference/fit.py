"""The base of every model's result."""

import html
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from biomezoo.data.files import PathLike
from biomezoo.inference import storage
from biomezoo.inference.convergence import Convergence, Monitored, diagnostic_table
from biomezoo.inference.kernel import Draws
from biomezoo.inference.results import Explorer, Result
from biomezoo.inference.selection import DEFAULT_FDR, with_selection
from biomezoo.inference.settings import RunRecord, Settings

if TYPE_CHECKING:
    import xarray as xr

UNCONVERGED, APPROXIMATE = "not converged", "approximate"


@dataclass(frozen=True, repr=False, eq=False)
class Fit:
    table_names: ClassVar[tuple[str, ...]] = ()
    """The names of `results`, known before fitting so that no file is overwritten unasked."""
    other_files: ClassVar[tuple[str, ...]] = ()
    """The names of any files besides tables that the command line writes."""

    model: Any
    settings: Settings
    run: RunRecord
    convergence: Convergence
    draws: Draws
    stats: Draws
    thinned: Draws

    @property
    def converged(self) -> bool:
        return self.convergence.converged

    @property
    def warning(self) -> str:
        """What every table and figure must say about itself; empty if nothing."""
        applies = {APPROXIMATE: self.settings.method != "exact", UNCONVERGED: not self.converged}
        return ", ".join(word for word in applies if applies[word])

    @property
    def verdict(self) -> str:
        if self.settings.method == "exact":
            return str(self.convergence)
        caveat = "APPROXIMATE (Laplace): for exploring only. Use the exact method for results."
        return caveat if self.converged else f"{caveat} {self.convergence}"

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

    def overview(self) -> dict[str, Any]:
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
            "notes": list(self.model.notes),
        }

    def to_arviz(self) -> "xr.DataTree":
        """The draws, data and settings, with named dimensions."""
        return storage.to_tree(self)

    def save(self, path: PathLike) -> None:
        """Write a netCDF file that `biomezoo.load` and plain ArviZ can open."""
        storage.write_tree(self.to_arviz(), path)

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
