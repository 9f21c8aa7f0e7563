"""The commands and their flags. Heavy imports wait until a command runs."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option
from typer.core import TyperGroup

import biomezoo
from biomezoo.cli.flags import add_entry_command, words_of
from biomezoo.cli.outputs import input_files, is_report, refuse_to_replace_inputs
from biomezoo.cli.terminal import BAD_INPUT, NOT_CONVERGED
from biomezoo.data.errors import InputError, printable
from biomezoo.models.entry import Entry
from biomezoo.models.registry import MODELS
from biomezoo.sim.catalogue import Simulator, simulators

if TYPE_CHECKING:
    from biomezoo.inference.fit import Fit
    from biomezoo.inference.model import Model

Out = Annotated[Path, Option(help="The folder for the results.", metavar="DIR")]
Seed = Annotated[int, Option(help="The same seed gives the same result.", min=0)]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace earlier results.")]
Fdr = Annotated[float, Option(help="The false discovery rate of the selected rows.")]


class _SimulatorGroup(TyperGroup):
    """Its commands are made when it is called, so that no other waits for their flags."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        group = _group("")
        for entry in simulators().values():
            add_entry_command(group, entry, _simulate)
        self.commands = typer.main.get_group(group).commands
        return super().parse_args(ctx, args)


def _group(summary: str) -> typer.Typer:
    return typer.Typer(
        help=summary,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )


app = _group("Bayesian models for microbiome data.")
fit_app = _group("Fit a model, and write its tables and report.")
simulate_app = _group("Write a simulated study with its truth.")
app.add_typer(fit_app, name="fit")
app.add_typer(simulate_app, name="simulate", cls=_SimulatorGroup)


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(biomezoo.__version__)
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, Option("--version", help="Show the version.", callback=_show_version)
    ] = False,
) -> None:
    pass


def _fit(
    entry: "Entry[type[Model]]",
    keywords: dict[str, object],
    *,
    out: Out,
    seed: Seed = 0,
    chains: Annotated[int | None, Option(help="By default 4, or 64 on each GPU.")] = None,
    warmup: Annotated[int | None, Option(help="Tuning iterations per chain.")] = None,
    draws: Annotated[
        int | None, Option(help="Fixed draws per chain. By default, until converged.")
    ] = None,
    max_draws: Annotated[
        int | None, Option(help="Draws per chain at which to give up converging.")
    ] = None,
    sampler: Annotated[str, Option(help="'nuts' is a slow cross-check.")] = "gibbs",
    method: Annotated[str, Option(help="'laplace' approximates pibble and orthus.")] = "exact",
    fdr: Fdr = 0.1,
    resume: Annotated[bool, Option("--resume", help="Go on from a checkpoint.")] = False,
    overwrite: Overwrite = False,
    no_report: Annotated[bool, Option("--no-report", help="Skip the report.")] = False,
) -> None:
    from biomezoo.cli.fitting import run_fit

    lengths = {"chains": chains, "warmup": warmup, "draws": draws, "max_draws": max_draws}
    sampling = {"seed": seed, "sampler": sampler, "method": method, **lengths}
    switches = {"resume": resume, "overwrite": overwrite, "report": not no_report}
    run_fit(entry.load(), keywords, sampling, out, fdr=fdr, **switches)


def _simulate(
    entry: Entry[Simulator],
    keywords: dict[str, object],
    *,
    out: Out,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    with _folder_of_tables(out, overwrite):
        simulation = entry.load()(**keywords, seed=seed)
        names = *simulation.inputs, *(f"truth_{name}" for name in simulation.truth)
        refuse_to_replace_inputs(input_files(keywords), (out / f"{name}.csv" for name in names))
        simulation.save(out)
    flags = {name: out / f"{name}.csv" for name in simulation.inputs} | simulation.options
    words = [word for name, value in flags.items() for word in words_of(name, value)]
    model = simulation.model or entry.name
    command = shlex.join(["biomezoo", "fit", model, *words, "--out", str(out / "fit")])
    typer.echo(f"Wrote the study and its truth to {out}. To fit it:\n{command}")


for _entry in MODELS.values():
    add_entry_command(fit_app, _entry, _fit)


@app.command()
def demo(out: Out = Path("demo"), seed: Seed = 0, overwrite: Overwrite = False) -> None:
    """Simulate a study of microbes and metabolites, fit it, and write a report."""
    from biomezoo.cli.fitting import run_fit

    with _folder_of_tables(out / "data", overwrite):
        simulation = biomezoo.sim.orthus(seed=seed)
        simulation.save(out / "data")
    typer.echo(f"Simulated a treatment study; its data and truth are in {out / 'data'}.")
    keywords = simulation.inputs | simulation.options
    run_fit(biomezoo.Orthus, keywords, {"seed": seed}, out, overwrite=overwrite)


@app.command()
def report(
    fit: Annotated[Path, Argument(help="A saved fit or checkpoint, or fit.nc's folder.")],
    out: Annotated[
        Path | None, Option(help="By default, report.html beside the fit.", metavar="FILE")
    ] = None,
    fdr: Fdr = 0.1,
    overwrite: Overwrite = False,
) -> None:
    """Write the HTML report of a saved fit."""
    from biomezoo.inference.store.claims import claimed_file, writing

    path = _fit_file(fit)
    target = out or path.with_name("report.html")
    refuse_to_replace_inputs([path], [target])
    if target.exists() and not (is_report(target) or target.suffix.lower() in (".html", ".htm")):
        raise InputError(f"{target}: exists, and is not a report. Choose another --out.")
    if target.exists() and not overwrite:
        raise InputError(f"{target}: already exists. Pass --overwrite, or choose another --out.")
    loaded = biomezoo.load(path)
    with claimed_file(target), writing(target):
        biomezoo.write_report(loaded, target, fdr=fdr)
    typer.echo(f"Report: {target}")


@app.command()
def study(
    plan: Annotated[Path, Argument(help="The plan, in TOML.")],
    out: Annotated[
        Path | None, Option(help="By default, a folder named after the plan.", metavar="DIR")
    ] = None,
    executor: Annotated[str, Option(help="'local' or 'slurm'.")] = "local",
    workers: Annotated[int | None, Option(help="By default, one per core.")] = None,
    small: Annotated[bool, Option("--small", help="Use the plan's small setting.")] = False,
    retry_failed: Annotated[bool, Option("--retry-failed", help="Run failed cells again.")] = False,
    rerun_outdated: Annotated[
        bool, Option("--rerun-outdated", help="Run again the cells of older versions.")
    ] = False,
    no_report: Annotated[bool, Option("--no-report", help="Skip the plots.")] = False,
) -> None:
    """Score models on simulated data. Repeat the command to run only what is missing."""
    folder = out or Path(plan.stem + ("-small" if small else "-study"))
    result = biomezoo.study(
        plan,
        folder,
        executor=executor,
        workers=workers,
        small=small,
        retry_failed=retry_failed,
        rerun_outdated=rerun_outdated,
        plots=not no_report,
    )
    typer.echo(f"{result}\nResults: {folder}")
    troubled = result.cells[result.cells["status"] != "converged"]
    for reason in troubled["reason"].unique()[:3]:
        typer.echo(f"  {repr(reason)[1:-1]}", err=True)
    if len(troubled):
        raise typer.Exit(NOT_CONVERGED)


@app.command()
def compare(
    fits: Annotated[
        list[str],
        Argument(
            help="Saved fits or their folders. NAME=A,B makes one model of separate fits.",
            metavar="[NAME=]FIT...",
        ),
    ],
    out: Annotated[Path | None, Option(help="A folder for the tables.", metavar="DIR")] = None,
    method: Annotated[str, Option(help="'auto', 'psis' or 'kfold'.")] = "auto",
    folds: Annotated[int, Option(help="The number of refits of each model.")] = 10,
    draws: Annotated[int, Option(help="Posterior draws to average over.")] = 400,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Rank fits of the same data by how well they predict held-out samples."""
    from biomezoo.data.files import write_table
    from biomezoo.inference.store.claims import claimed_folder

    names = {"comparison.csv": "table", "comparison_pointwise.csv": "pointwise"}
    tables = {out / name: table for name, table in names.items()} if out else {}
    with claimed_folder(out) if out else nullcontext():
        if not overwrite and any(map(Path.exists, tables)):
            raise InputError(
                f"{out}: already holds a comparison. Pass --overwrite, or change --out."
            )
        candidates = dict(map(_candidate, fits))
        if len(candidates) < len(fits):
            raise InputError("Two fits have the same name. Write NAME=FIT to tell them apart.")
        result = biomezoo.compare(candidates, method=method, folds=folds, draws=draws, seed=seed)
        typer.echo(printable(repr(result)))
        for path, table in tables.items():
            write_table(getattr(result, table), path)
    if result.warnings:
        raise typer.Exit(NOT_CONVERGED)


@app.command()
def inspect(
    files: Annotated[list[Path], Argument(help="Counts, metadata, taxonomies, trees, edges.")],
) -> None:
    """Say what each file is read as, and how their ids match."""
    inspection = biomezoo.inspect(*files)
    typer.echo(printable(repr(inspection)))
    if inspection.errors:
        raise typer.Exit(BAD_INPUT)


def _candidate(word: str) -> "tuple[str, list[Fit[Model]]]":
    name, _, paths = (word, "", "") if Path(word).exists() else word.partition("=")
    parts = [name] if not paths else [paths] if Path(paths).exists() else paths.split(",")
    return name, [biomezoo.load(_fit_file(Path(part))) for part in parts]


def _fit_file(path: Path) -> Path:
    return path / "fit.nc" if path.is_dir() else path


@contextmanager
def _folder_of_tables(folder: Path, overwrite: bool) -> Iterator[None]:
    from biomezoo.inference.store.claims import claimed_folder

    with claimed_folder(folder):
        if not overwrite and any(folder.glob("*.csv")):
            raise InputError(
                f"{folder}: already holds tables. Pass --overwrite, or choose another --out."
            )
        yield
