"""One run of `biomezoo fit`: check, sample, write, and say what was found."""

import math
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import typer

from biomezoo.cli.outputs import input_files
from biomezoo.cli.results_folder import ResultsFolder
from biomezoo.cli.terminal import INTERRUPTED, NOT_CONVERGED
from biomezoo.data.errors import printable
from biomezoo.inference.diagnostics.convergence import ConvergenceWarning
from biomezoo.inference.model import Model
from biomezoo.inference.summary.results import Result
from biomezoo.inference.summary.selection import DEFAULT_FDR, check_fdr

_FINDINGS_PRINTED = 8
_ESTIMATE = "{mean:.3g} ({lower:.3g} to {upper:.3g})"
_FOLD_CHANGE = "fold change {fold_change:.3g} ({fold_lower:.3g} to {fold_upper:.3g})"


def run_fit(
    model_class: type[Model],
    keywords: Mapping[str, object],
    sampling: dict[str, Any],
    out: Path,
    *,
    fdr: float = DEFAULT_FDR,
    resume: bool = False,
    overwrite: bool = False,
    report: bool = True,
) -> None:
    check_fdr(fdr)
    folder = ResultsFolder(out)
    model = model_class(**keywords)
    kind, inputs, checkpoint = model.fit_class, input_files(keywords), folder.checkpoint
    with folder.claimed():
        folder.check_free(kind, inputs, resume=resume, overwrite=overwrite, report=report)
        typer.echo(printable("\n".join([repr(model), *model.notes])))
        if resume and not checkpoint.exists():
            typer.echo(f"There is no checkpoint in {out}, so this run starts from the beginning.")

        warnings.simplefilter("ignore", ConvergenceWarning)  # The verdict is printed below.
        try:
            fit = model.fit(**sampling, checkpoint=checkpoint, resume=resume, overwrite=overwrite)
            results = fit.results(fdr)
            folder.write(fit, results, fdr, report=report)
        except KeyboardInterrupt:
            raise _interrupted() from None

    typer.echo(printable(f"{fit.sampling}\n{fit.verdict}"))
    for result in results:
        _print_findings(result, fdr)
    typer.echo(f"\nTables: {out}" + (f"\nReport: {folder.report}" if report else ""))
    if fit.run.interrupted:
        raise _interrupted()
    if not fit.converged:
        longer = "--max-draws" if fit.settings.draws is None else "--draws"
        typer.echo(
            f"NOT CONVERGED: do not rely on these results. To extend the run, repeat the command "
            f"with --resume --overwrite and a larger {longer}.",
            err=True,
        )
        raise typer.Exit(NOT_CONVERGED)


def _interrupted() -> typer.Exit:
    typer.echo("Interrupted. Repeat the command with --resume to go on.", err=True)
    return typer.Exit(INTERRUPTED)


def _print_findings(result: Result, fdr: float) -> None:
    if not result.verdict:
        return
    typer.echo(f"\n{result.title}: {result.verdict} at a false discovery rate of {fdr:g}")
    strongest = result.strongest(_FINDINGS_PRINTED)
    for _, row in strongest[strongest["selected"]].iterrows():
        name = ", ".join(repr(row[key])[1:-1] for key in result.keys)  # No control characters.
        figures = [f"probability {row['probability']:.2f}"] if "probability" in row else []
        if not math.isnan(row.get("fold_change", math.nan)):
            figures.append(_FOLD_CHANGE.format_map(row))
        elif not math.isnan(row["mean"]):
            figures.append(_ESTIMATE.format_map(row))
        typer.echo(f"  {name}: {', '.join(figures)}")
