"""A fit as one self-contained HTML page."""

import base64
import io
from pathlib import Path

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from biomezoo.data.errors import InputError
from biomezoo.data.files import PathLike, write_text
from biomezoo.inference.diagnostics import convergence
from biomezoo.inference.fit import Fit
from biomezoo.inference.model import Model
from biomezoo.inference.summary.results import Explorer, Figure, Result, strongest_first
from biomezoo.inference.summary.selection import DEFAULT_FDR
from biomezoo.plots.figure import COLOURS, readable
from biomezoo.plots.fit_plots import FitPlots
from biomezoo.plots.predictions import check_plot

_ROWS_SHOWN = 200
_NONE = pd.Series([], dtype=float)
_DOTS_PER_INCH = 150
_FORMATS = {
    **dict.fromkeys(("probability", "zeros", "expected_zeros", "distance"), ".3f"),
    "p_value": ".2g",
    "edges": ".0f",
    **dict.fromkeys(("observed", "mean", "sd", "lower", "upper"), ".3g"),
    **dict.fromkeys(("held_out", "held_out_lower", "held_out_upper"), ".2f"),
    **dict.fromkeys(("fold_change", "odds_ratio"), ".3g"),
    **dict.fromkeys(("p_positive", "r_hat"), ".3f"),
    "ess": ".0f",
}


def write_report(fit: Fit[Model], path: PathLike, *, fdr: float = DEFAULT_FDR) -> None:
    """Write a page with the fit's verdict, figures and main tables. It needs no network.

    Args:
        fit: A fit of any model.
        path: The HTML file to write.
        fdr: The false discovery rate at which rows are selected.

    Example:
        >>> bz.write_report(bz.sim.example_fit("bnr"), "report.html")
    """
    if Path(path).is_file() and Path(path).suffix.lower() in (".nc", ".npz"):
        raise InputError(f"{path}: is a fit or a checkpoint. Give the report a name of its own.")
    write_text(render_report(fit, fit.results(fdr), fdr), path)


def render_report(fit: Fit[Model], results: list[Result], fdr: float) -> str:
    loader = PackageLoader(__name__, ".")
    templates = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    explorer = fit.explorer(results)
    return templates.get_template("report.html").render(
        fit=fit,
        overview=fit.overview(),
        rule=convergence,
        fdr=fdr,
        sections=[_section(result) for result in (*results, *fit.checks(), *_predictive(fit))],
        explorer=None if explorer is None else _explorer_data(explorer),
        trace=_image(FitPlots(fit).trace()),
    )


def _predictive(fit: Fit[Model]) -> list[Result]:
    if not (fit.model.has_validation and fit.model.validation().simulated):
        return []
    title, checks = "Does the model reproduce the data?", fit.predictive_check(draws=100)
    caption = (
        "Statistics of the data beside those of data sets replicated from the fit. About one in "
        "twenty falls outside its interval by chance."
    )
    keys = "statistic", readable(checks, "feature")
    return [Result("predictive_check", title, caption, checks, keys, (check_plot,))]


def _explorer_data(explorer: Explorer) -> dict[str, object]:
    effects = explorer.effects
    by_taxon = effects.groupby("taxon")
    names = by_taxon[readable(effects, "taxon")].first()
    shown = ["name", "mean", "lower", "upper", "selected"]
    return {
        "samples": list(explorer.values.index),
        "grouping": explorer.groups.name,
        "groups": explorer.groups.tolist(),
        "covariates": [(name, values.tolist()) for name, values in explorer.covariates.items()],
        "colours": COLOURS,
        "taxa": [
            {
                "label": names[taxon],
                "effects": by_taxon.get_group(taxon)[shown].to_dict("records"),
                "values": explorer.values[taxon].round(2).tolist(),
                "zeros": np.flatnonzero(explorer.is_zero[taxon]).tolist(),
            }
            for taxon in effects.loc[strongest_first(effects), "taxon"].unique()
        ],
    }


def _section(result: Result) -> dict[str, object]:
    shown = result.strongest(_ROWS_SHOWN)
    numbers = [column for column in _FORMATS if shown.get(column, _NONE).notna().any()]
    rows = [
        {
            "keys": [row[key] for key in result.keys],
            "numbers": ["" if pd.isna(row[x]) else f"{row[x]:{_FORMATS[x]}}" for x in numbers],
            "selected": bool(row.get("selected", False)),
        }
        for row in shown.to_dict("records")
    ]
    images = [_image(plot(result.table)) for plot in result.plots]
    return {"result": result, "images": images, "numbers": numbers, "rows": rows}


def _image(figure: Figure) -> dict[str, object]:
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=_DOTS_PER_INCH)
    return {"png": base64.b64encode(png.getvalue()).decode(), "inches": figure.get_figwidth()}
