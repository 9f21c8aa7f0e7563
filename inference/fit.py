"""The base of every model's result."""

import html
import math
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import pandas as pd

from biomezoo.data.files import PathLike
from biomezoo.inference import storage
from biomezoo.inference.convergence import Convergence, Monitored, diagnostic_table
from biomezoo.inference.kernel import Draws
from biomezoo.inference.selection import DEFAULT_FDR, select
from biomezoo.inference.settings import RunRecord, Settings

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure

UNCONVERGED, APPROXIMATE = "not converged", "approximate"


@dataclass(frozen=True)
class Result:
    """One of a model's answers, as the command line writes it and the report shows it."""

    name: str
    """The table's file name, without `.csv`."""
    title: str
    caption: str
    table: pd.DataFrame
    keys: tuple[str, ...]
    """The columns that name a row for a reader."""
    plots: "tuple[Callable[[pd.DataFrame], Figure], ...]" = ()

    @property
    def verdict(self) -> str:
        if "selected" not in self.table:
            return ""
        selected = self.table["selected"].sum()
        judged = self.table["error_probability"].count()
        return f"{selected:,} of {judged:,} selected" if judged else ""

    def strongest(self, rows: int) -> pd.DataFrame:
        return self.table.loc[strongest_first(self.table)[:rows]]


@dataclass(frozen=True)
class Explorer:
    """What the report shows of the taxon that a reader picks."""

    effects: pd.DataFrame
    """A summary table with `taxon`, and each effect's `name`."""
    values: pd.DataFrame
    """Samples by taxa."""
    is_zero: pd.DataFrame
    groups: pd.Series
    covariates: pd.DataFrame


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

    def describe(self) -> list[str]:
        run = self.run
        sampling = (
            f"{self.settings.chains} chains of {run.draws:,} draws"
            + (f" (1 in {run.stride} kept)" if run.stride > 1 else "")
            + f" after {self.settings.warmup:,} of warm-up, in {run.seconds:.1f} s on {run.device}"
            + (", interrupted." if run.interrupted else ".")
        )
        return [repr(self.model), *self.model.notes, sampling, self.verdict]

    def __repr__(self) -> str:
        return "\n".join(self.describe())

    def _repr_html_(self) -> str:
        title, *details, verdict = map(html.escape, self.describe())
        colour = "#d55e00" if self.warning else "#0072b2"
        lines = [f"<b>{title}</b>", *details, f'<b style="color:{colour}">{verdict}</b>']
        # The classes stop MathJax from reading a name's dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"<br>".join(lines)}</div>'

    def finished_table(self, table: pd.DataFrame, fdr: float | None = None) -> pd.DataFrame:
        """Mark the rows selected at `fdr`, and every row if the fit has a warning."""
        if fdr is not None:
            table = table.assign(selected=select(table["error_probability"].to_numpy(), fdr))
        return table.assign(warning=self.warning) if self.warning else table


def strongest_first(table: pd.DataFrame) -> pd.Index:
    """A summary table's index, from the clearest effect to the least clear."""
    if "p_value" in table:  # A table of checks: the worst comes first.
        return table.sort_values("p_value", kind="stable").index
    certainty = table.get("probability", (table["mean"] / table["sd"]).abs())
    order = pd.DataFrame({"error": table.get("error_probability", 0), "doubt": -certainty})
    return order.sort_values(["error", "doubt"], kind="stable").index
