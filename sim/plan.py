"""A study's plan: checked, and spread into cells."""

import hashlib
import json
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from biomezoo.data.errors import InputError, keywords_of, listing, require_known
from biomezoo.data.files import PathLike, read_text, reading
from biomezoo.data.formats import file_of
from biomezoo.data.prior_file import UnknownSettingError
from biomezoo.inference.selection import DEFAULT_FDR, check_fdr
from biomezoo.inference.settings import Settings
from biomezoo.models.entry import Entry
from biomezoo.models.registry import MODELS
from biomezoo.sim.catalogue import SIMULATORS
from biomezoo.sim.simulation import Simulation

type PlanLike = Mapping[str, Any] | PathLike

_KEYS = "seed", "replicates", "fdr", "batch", "simulators", "models", "fit", "slurm", "small"
_FIT_KEYS = "chains", "warmup", "draws", "max_draws", "sampler", "method"
_SLURM_KEYS = (
    *("partition", "account", "qos", "constraint", "time", "cpus_per_task", "gpus_per_node"),
    *("gres", "mem", "array_parallelism", "signal_delay_s", "cells_per_job"),
)


@dataclass(frozen=True)
class Step:
    """A simulator or a model at one point of its grid."""

    entry: Entry
    label: str
    options: dict[str, Any]
    varied: tuple[str, ...]
    sampling: dict[str, Any]

    @cached_property
    def digest(self) -> str:
        return _digest(self.entry.name, self.options, self.sampling)


@dataclass(frozen=True)
class Cell:
    """One simulated data set and one fit. Seeds and name come from its content alone."""

    simulator: Step
    model: Step
    replicate: int
    study_seed: int
    fdr: float

    @property
    def data_seed(self) -> int:
        """The same for every model, so that they are compared on the same data."""
        return int(_digest(self.study_seed, self.simulator.digest, self.replicate)[:12], 16)

    @property
    def fit_seed(self) -> int:
        return int(_digest(self.data_seed, self.model.digest)[:12], 16)

    @property
    def name(self) -> str:
        return _digest(self.data_seed, self.model.digest, self.fdr)[:20]

    @property
    def keys(self) -> dict[str, Any]:
        """The columns that place it in a table."""
        keys: dict[str, Any] = {"simulator": self.simulator.label, "model": self.model.label}
        for step, prefix in ((self.simulator, ""), (self.model, "model_")):
            for name in step.varied:
                value = step.options[name]
                keys[prefix + name] = value if np.isscalar(value) else str(value)
        return keys | {"replicate": self.replicate}

    def simulate(self) -> Simulation:
        return self.simulator.entry.load()(**self.simulator.options, seed=self.data_seed)

    def build_model(self, simulation: Simulation) -> Any:
        known = _keywords(self.model.entry)
        given = {k: x for k, x in (simulation.inputs | simulation.options).items() if k in known}
        return self.model.entry.load()(**given | self.model.options)


@dataclass(frozen=True)
class Plan:
    cells: list[Cell]
    batch: int | None
    slurm: dict[str, Any]


def read_plan(plan: PlanLike, *, small: bool = False) -> Plan:
    """Relative paths in a file start from its folder."""
    if isinstance(plan, Mapping):
        return _checked_plan(plan, small, "the plan", Path())
    try:
        settings = tomllib.loads(read_text(plan))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{plan}: is not TOML ({error}).") from error
    return _checked_plan(settings, small, str(plan), Path(plan).parent)


def _keywords(entry: Entry) -> list[str]:
    return [*(option.name for option in entry.options), *keywords_of(entry.load())]


def _checked_plan(given: Mapping[str, Any], small: bool, source: str, folder: Path) -> Plan:
    given = _table(given, _KEYS, source)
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
        slurm = _table(settings.get("slurm", {}), _SLURM_KEYS, f"[slurm] in {source}")
        simulators = _steps(
            settings, "simulators", {x.name: x for x in SIMULATORS}, None, source, folder
        )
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


def _steps(
    settings: Mapping[str, Any],
    kind: str,
    entries: Mapping[str, Entry],
    sampling: dict[str, Any] | None,
    source: str,
    folder: Path,
) -> list[Step]:
    tables, steps = settings.get(kind), []
    if not (isinstance(tables, list) and tables and all(isinstance(x, Mapping) for x in tables)):
        raise InputError(f"{source}: needs at least one [[{kind}]] table.")
    for table in tables:
        entry = _entry(table, entries, f"[[{kind}]] in {source}")
        where, known = f"{entry.name} in {source}", [x for x in _keywords(entry) if x != "seed"]
        own = ["name", "label", "grid", *(["fit"] if sampling is not None else [])]
        table = _table(table, [*known, *own], where)
        grid = _table(table.get("grid", {}), known, f"the grid of {where}")
        if not all(isinstance(values, list | tuple) and values for values in grid.values()):
            raise InputError(f"Each key in the grid of {where} needs a list of values.")
        fit = (sampling or {}) | _table(table.get("fit", {}), _FIT_KEYS, f"the fit of {where}")
        defaults: dict[str, Any] = {
            "chains": 1,
            "warmup": 0,
            "draws": None,
            "max_draws": 100,
            "sampler": "gibbs",
        }
        Settings(0, **defaults | fit)  # Refuses bad values.
        files = {option.name for option in entry.options if option.type is Path}
        for point in product(*grid.values()):
            options = {k: x for k, x in table.items() if k not in own} | dict(
                zip(grid, point, strict=True)
            )
            for name in files & options.keys():
                if isinstance(options[name], str | Path):
                    options[name] = (folder / options[name]).absolute()
            steps.append(
                Step(entry, str(table.get("label", entry.name)), options, tuple(grid), fit)
            )
    return steps


def _entry(table: Mapping[str, Any], entries: Mapping[str, Entry], where: str) -> Entry:
    """From Python, a name may be the function or class itself."""
    name = table.get("name")
    if callable(name):
        return Entry(getattr(name, "name", name.__name__), "", name)
    if name is None:
        raise InputError(f"Each {where} needs a name. This one has {listing(table)}.")
    require_known(name, entries, f"a name for {where}")
    return entries[name]


def _table(table: Any, known: Iterable[str], where: str) -> dict[str, Any]:
    if not isinstance(table, Mapping):
        raise InputError(f"{where} should be a table of keys and values.")
    for key in table:
        require_known(key, known, f"a key of {where}")
    return dict(table)


def _check_priors(cells: list[Cell]) -> None:
    """Only a model knows its prior's keys. Any other fault belongs to its cell."""
    for cell in {x.model.digest: x for x in cells if "prior" in x.model.options}.values():
        try:
            cell.build_model(cell.simulate())
        except UnknownSettingError:
            raise
        except Exception:
            continue


def _digest(*parts: Any) -> str:
    return hashlib.sha256(
        json.dumps(list(map(_content, parts)), sort_keys=True).encode()
    ).hexdigest()


def _content(value: Any) -> Any:
    """Files and tables count by what they hold, and 1.0 as 1."""
    match value:
        case Path():
            with reading(value), file_of(value).open("rb") as file:
                sheet = str(value).removeprefix(str(file_of(value)))
                return hashlib.file_digest(file, "sha256").hexdigest() + sheet
        case pd.DataFrame():
            return value.to_csv()
        case Mapping():
            return {str(key): _content(x) for key, x in value.items()}
        case list() | tuple():
            return list(map(_content, value))
        case np.ndarray() | np.generic():
            return _content(value.tolist())
        case float() if value.is_integer():
            return int(value)
        case str() | int() | float() | None:
            return value
    raise InputError(f"A plan holds numbers, text, lists, files and DataFrames, not {value!r}.")
