"""The plots of effects on taxa, and the results about load and prevalence in every report."""

from collections.abc import Sequence

import pandas as pd

from biomezoo.data.errors import require_known
from biomezoo.inference.summary.results import Figure, Result
from biomezoo.models.effects.tables import EffectTables
from biomezoo.plots.figure import readable
from biomezoo.plots.fit_plots import FitPlots
from biomezoo.plots.intervals import interval_plot

type Names = str | Sequence[str] | None
"""One name or several, or None for the default."""

_QUANTITIES = {
    "log_proportion": "proportion",
    "log_proportion when present": "proportion when present",
    "log_abundance": "abundance over the median taxon's",
    "proportion": "mean proportion",
    "proportions": "mean proportion",
    "prevalence": "the chance of being present",
    "measurement": "each feature's own units",
    "clr": "abundance over the geometric mean (CLR)",
    "alr": "abundance over the reference's (ALR)",
    "iqlr": "abundance over the steady taxa's (IQLR)",
    "ilr": "ILR",
}


class EffectPlots[F: EffectTables](FitPlots[F]):
    def prevalence_effects(
        self, terms: Names = None, *, top: int | None = 30, fdr: float | None = None
    ) -> Figure:
        """Intervals for the clearest changes in the chance of being present, a panel per term.

        Args:
            terms: The terms to draw. By default, all but the intercept.
            top: How many taxa to show, or None for all.
            fdr: Mark the taxa that are selected at this false discovery rate.

        Returns:
            A matplotlib figure.

        Example:
            >>> fit = bz.sim.example_fit("pibble")
            >>> figure = fit.plot.prevalence_effects("age")
        """
        return term_plot(self.fit.prevalence_effects(fdr=fdr), terms, top)


def term_plot(table: pd.DataFrame, terms: Names = None, top: int | None = 30) -> Figure:
    """A panel for each term, by default without the intercept."""
    known = list(table["term"].unique())
    if terms is None:
        terms = list(table.loc[table["comparison"] != "baseline", "term"].unique()) or known
    terms = [terms] if isinstance(terms, str) else terms
    for term in terms:
        require_known(term, known, "a term")
    shown = table[table["term"].isin(terms)]
    return scale_plot(shown, readable(table, "feature"), _titles(shown), top)


def scale_plot(table: pd.DataFrame, row: str, titles: Sequence[str], top: int | None) -> Figure:
    """Intervals on the table's own `scale`, as fold changes if it has them."""
    quantity = " or ".join(_QUANTITIES.get(x, x) for x in table["scale"].unique())
    as_folds = "fold_change" in table and bool(table["fold_change"].notna().all())
    if as_folds:
        label = f"Fold change in {quantity}"
    elif (table["comparison"] == "baseline").any():
        label = f"Posterior mean, in {' or '.join(table['scale'].unique())}"
    else:
        label = f"Change in {quantity}"
    return interval_plot(
        table.assign(panel=titles),
        row=row,
        panel="panel",
        top=top,
        axis_label=f"{label}, with 95% interval",
        as_folds=as_folds,
    )


def load_sentence(fit: EffectTables) -> str:
    if fit.load_source != "inferred":
        return f"The total load is {fit.load_source}."
    return "The change in total load is inferred from the taxa that keep their abundance."


def effect_results(fit: EffectTables, fdr: float) -> list[Result]:
    if not fit.model.formula_terms.is_effect.any():
        return []
    loads = Result(
        "load_changes",
        "Changes in total load",
        f"In log units. {load_sentence(fit)} Where no such cluster of taxa shows, an inferred "
        "change stays near its prior, 0 ± 1 between two levels, and all intervals are wider.",
        fit.load_changes(),
        ("term", "comparison", "source"),
    )
    if "presence_slopes" not in fit.draws:
        return [loads]
    table = fit.prevalence_effects(fdr=fdr)
    caption = (
        "The change in the chance that a taxon is truly there, per unit of a term. A taxon too "
        "rare to be read counts as there. 0.2 is twenty percentage points."
    )
    keys = "term", "comparison", readable(table, "feature")
    return [
        Result("prevalence_effects", "Effects on presence", caption, table, keys, (term_plot,)),
        loads,
    ]


def _titles(table: pd.DataFrame) -> list[str]:
    """A factor's name goes before its levels."""
    return [
        f"{term.split('[')[0]}: {words}" if "[" in term and ":" not in term else words
        for term, words in zip(table["term"], table["comparison"], strict=True)
    ]
