"""Simulated counts beside real ones."""

import numpy as np
import pandas as pd

from biomezoo.data.errors import InputError
from biomezoo.data.options import TableLike
from biomezoo.data.taxa.counts import as_counts
from biomezoo.inference.summary.results import Figure
from biomezoo.plots.figure import BLUE, ORANGE, panel_grid, plain

_QUARTILES = {"first quartile": 0.25, "median": 0.5, "third quartile": 0.75}


def realism_table(real: TableLike, simulated: TableLike) -> pd.DataFrame:
    """Compare simulated counts with real ones, taxon by taxon.

    Args:
        real: The real counts, as a file or a table with a row per sample.
        simulated: The simulated counts. Only the taxa in both tables are compared.

    Returns:
        A row per `statistic` and `taxon`, with its value in the columns `real` and `simulated`. The
        statistics are the share of zeros and the quartiles of the other counts.

    Example:
        >>> counts = bz.sim.example("pibble").inputs["counts"]
        >>> simulated = bz.sim.tilting(counts).inputs["counts"]
        >>> list(bz.sim.realism_table(counts, simulated))
        ['statistic', 'taxon', 'real', 'simulated']
    """
    columns = {}
    for name, counts in _both(real, simulated).items():
        present = counts.where(counts > 0)
        statistics = {"share of zeros": (counts == 0).mean()}
        statistics |= {label: present.quantile(level) for label, level in _QUARTILES.items()}
        columns[name] = pd.concat(statistics, names=["statistic", "taxon"])
    return pd.DataFrame(columns).reset_index()


def plot_realism(real: TableLike, simulated: TableLike, *, taxa: int = 6) -> Figure:
    """Plot simulated counts against real ones.

    Args:
        real: The real counts, as a file or a table with a row per sample.
        simulated: The simulated counts. Only the taxa in both tables are compared.
        taxa: How many taxa, from the rarest to the most abundant, get a panel of their own.

    Returns:
        A figure of every taxon's zeros and quartiles, the correlations of log counts, and the
        chosen taxa's distributions.

    Example:
        >>> counts = bz.sim.example("pibble").inputs["counts"]
        >>> simulated = bz.sim.tilting(counts).inputs["counts"]
        >>> figure = bz.sim.plot_realism(counts, simulated, taxa=3)
    """
    tables, statistics = _both(real, simulated), realism_table(real, simulated)
    ranked = tables["real"].mean().sort_values().index
    shown = ranked[np.unique(np.linspace(0, len(ranked) - 1, taxa).astype(int))]
    figure, (zeros, quartiles, pairs, *grid) = panel_grid(3 + len(shown), (3.1, 2.7))
    is_zeros = statistics["statistic"] == "share of zeros"
    upper = np.triu_indices(len(ranked), 1)
    correlations = {x: np.log1p(table).corr().to_numpy()[upper] for x, table in tables.items()}
    for axes, title, values in (
        (zeros, "Each taxon's share of zeros", statistics[is_zeros]),
        (quartiles, "Quartiles of its non-zero counts", statistics[~is_zeros]),
        (pairs, "Correlations of log counts", correlations),
    ):
        axes.scatter(values["real"], values["simulated"], s=7, color=BLUE, alpha=0.6, linewidths=0)
        ends = np.nanmin(values["real"]), np.nanmax(values["real"])
        axes.plot(ends, ends, color="black", linewidth=0.6)
        axes.set(xlabel="Real", ylabel="Simulated")
        axes.set_title(title, fontsize=9)
    quartiles.set(xscale="log", yscale="log")
    for axes, taxon in zip(grid, shown, strict=True):
        for name, colour, line in (("real", BLUE, "-"), ("simulated", ORANGE, "--")):
            axes.ecdf(tables[name][taxon], color=colour, linestyle=line, label=name)
        axes.set(xscale="symlog", xlabel="Count", ylabel="Share at or below")
        axes.set_title(plain(taxon), fontsize=9)
    for axes in grid[:1]:
        axes.legend(frameon=False)
    return figure


def _both(real: TableLike, simulated: TableLike) -> dict[str, pd.DataFrame]:
    first, second = as_counts(real), as_counts(simulated)
    taxa = first.columns.intersection(second.columns)
    if len(taxa) < 2:
        raise InputError("The real and simulated tables need the same taxa, in their columns.")
    return {"real": first[taxa], "simulated": second[taxa]}
