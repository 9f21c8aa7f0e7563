"""A study's plan: checked, and spread into cells."""

import tomllib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import product
from numbers import Integral
from pathlib import Path
from typing import Any

import pandas as pd

from biomezoo.data.errors import InputError, listing, require_known
from biomezoo.data.files import PathLike, read_text
from biomezoo.data.prior_file import UnknownSettingError
from biomezoo.inference.run.settings import Settings
from biomezoo.inference.summary.selection import DEFAULT_FDR, check_fdr
from biomezoo.models.entry import Entry
from biomezoo.models.registry import MODELS
from biomezoo.sim import catalogue
from biomezoo.sim.cells import Cell, Step, keywords_for
from biomezoo.sim.slurm_settings import SLURM_KEYS, checked_slurm

type PlanLike = Mapping[str, object] | PathLike

_KEYS = "seed", "replicates", "fdr", "batch", "simulators", "models", "fit", "slurm", "small"
_FIT_KEYS = "chains", "warmup", "draws", "max_draws", "sampler", "method"


@dataclass(frozen=True)
class Plan:
    cells: list[Cell]
    batch: int | None
    slurm: dict[str, int | str]


def read_plan(plan: PlanLike, *, small: bool = False) -> Plan:
    """Relative paths in a file start from its folder."""
    if isinstance(plan, Mapping):
        return _checked_plan(plan, small, "the plan", Path())
    try:
        settings = tomllib.loads(read_text(plan))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{plan}: is not TOML ({error}).") from error
    return _checked_plan(settings, small, str(plan), Path(plan).parent)


def _checked_plan(plan: object, small: bool, source: str, folder: Path) -> Plan:
    given = _table(plan, _KEYS, source)
    smaller = _table(given.get("small", {}), _KEYS[:-1], f"[small] in {source}")
    if small and not smaller:
        raise InputError(f"{source}: has no [small] table.")
    versions = [given, given | smaller][:: 1 if small else -1]  # Both are checked; the last is run.
    for settings in versions[0 if smaller else 1 :]:
        least = {"seed": 0, "replicates": 1, "batch": 1}
        for name in least.keys() & settings.keys():
            if not isinstance(settings[name], Integral) or settings[name] < least[name]:
                raise InputError(f"{source}: {name} must be a whole number from {least[name]} up.")
        if not isinstance(fdr := settings.get("fdr", DEFAULT_FDR), float):
            raise InputError(f"{source}: fdr is a rate between 0 and 1, not {fdr!r}.")
        check_fdr(fdr)
        sampling = _table(settings.get("fit", {}), _FIT_KEYS, f"[fit] in {source}")
        where = f"[slurm] in {source}"
        slurm = checked_slurm(_table(settings.get("slurm", {}), SLURM_KEYS, where), where)
        simulators = _steps(settings, "simulators", catalogue.simulators(), None, source, folder)
        models = _steps(settings, "models", MODELS, sampling, source, folder)
    cells = [
        Cell(simulator, model, replicate, int(settings.get("seed", 0)), fdr)
        for simulator, model in product(simulators, models)
        for replicate in range(settings.get("replicates", 10))
    ]
    places = pd.DataFrame([cell.keys for cell in cells])
    if places.duplicated().any():
        twin = places[places.duplicated()].iloc[0]
        raise InputError(
            f"{source}: two cells would both be {listing(twin[['simulator', 'model']])}. Give "
            "entries of the same name a label each, and repeat no value in a grid."
        )
    _check_priors(cells)
    return Plan(cells, settings.get("batch"), slurm)


def _steps[T: Callable[..., object]](
    settings: Mapping[str, object],
    kind: str,
    entries: Mapping[str, Entry[T]],
    sampling: dict[str, Any] | None,
    source: str,
    folder: Path,
) -> list[Step[T]]:
    tables, steps = settings.get(kind), []
    if not (isinstance(tables, list) and tables and all(isinstance(x, Mapping) for x in tables)):
        raise InputError(f"{source}: needs at least one [[{kind}]] table.")
    for table in tables:
        entry = _entry(table, entries, f"[[{kind}]] in {source}")
        where, known = f"{entry.name} in {source}", [x for x in keywords_for(entry) if x != "seed"]
        own = ["name", "label", "grid", *(["fit"] if sampling is not None else [])]
        table = _table(table, [*known, *own], where)
        grid = _table(table.get("grid", {}), known, f"the grid of {where}")
        if not all(isinstance(values, list | tuple) and values for values in grid.values()):
            raise InputError(f"Each key in the grid of {where} needs a list of values.")
        fit = (sampling or {}) | _table(table.get("fit", {}), _FIT_KEYS, f"the fit of {where}")
        replace(Settings(0, 1, 0, None, 100, "gibbs"), **fit)  # Refuses bad values.
        files = {option.name for option in entry.options if option.kind is Path}
        fixed = {k: x for k, x in table.items() if k not in own}
        label = str(table.get("label", entry.name))
        for point in product(*grid.values()):
            options = fixed | dict(zip(grid, point, strict=True))
            for name in files & options.keys():
                if isinstance(options[name], str | Path):
                    options[name] = (folder / options[name]).absolute()
            steps.append(Step(entry, label, options, tuple(grid), fit))
    return steps


def _entry[T](table: Mapping[str, Any], entries: Mapping[str, Entry[T]], where: str) -> Entry[T]:
    """From Python, a name may be the function or class itself."""
    name = table.get("name")
    if callable(name):
        return Entry(getattr(name, "name", name.__name__), "", name)
    if name is None:
        raise InputError(f"Each {where} needs a name. This one has {listing(table)}.")
    require_known(name, entries, f"a name for {where}")
    return entries[name]


def _table(table: object, known: Iterable[str], where: str) -> dict[str, Any]:
    if not isinstance(table, Mapping):
        raise InputError(f"{where} should be a table of keys and values.")
    for key in table:
        require_known(key, known, f"a key of {where}")
    return dict(table)


def _check_priors(cells: list[Cell]) -> None:
    """Only a model knows its prior's keys. Every other fault belongs to its cell."""
    for cell in {x.model.digest: x for x in cells if "prior" in x.model.options}.values():
        try:
            cell.build_model(cell.simulate())
        except UnknownSettingError:
            raise
        except Exception:
            continue
