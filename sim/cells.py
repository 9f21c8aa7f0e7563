"""A study's cells, whose seeds and names come from their content alone."""

import hashlib
import inspect
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from biomezoo.data.declaration import Json
from biomezoo.data.errors import InputError
from biomezoo.data.files import reading
from biomezoo.data.formats import file_of
from biomezoo.models.entry import Entry
from biomezoo.sim.catalogue import Simulator
from biomezoo.sim.simulation import Simulation

if TYPE_CHECKING:
    from biomezoo.inference.fit import Fit
    from biomezoo.inference.model import Model

_RELEASE = version("biomezoo")


@dataclass(frozen=True)
class Step[T]:
    """A simulator or a model at one point of its grid."""

    entry: Entry[T]
    label: str
    options: dict[str, object]
    varied: tuple[str, ...]
    sampling: dict[str, Any]

    @cached_property
    def digest(self) -> str:
        return _digest(self.entry.name, self.options, self.sampling)


@dataclass(frozen=True)
class Cell:
    """One simulated data set and one fit. Seeds and name come from its content alone."""

    simulator: Step[Simulator]
    model: "Step[type[Model]]"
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
    def origin(self) -> dict[str, Json]:
        """What would make it now. The release stands for the simulator, defaults and scores."""
        sampler_version = getattr(self.model.entry.load(), "sampler_version", 1)
        return {"release": _RELEASE, "sampler_version": sampler_version}

    @property
    def keys(self) -> dict[str, object]:
        """The columns that place it in a table."""
        keys: dict[str, object] = {"simulator": self.simulator.label, "model": self.model.label}
        for step, prefix in ((self.simulator, ""), (self.model, "model_")):
            for name in step.varied:
                value = step.options[name]
                keys[prefix + name] = value if np.isscalar(value) else str(value)
        return keys | {"replicate": self.replicate}

    def simulate(self) -> Simulation:
        return self.simulator.entry.load()(**self.simulator.options, seed=self.data_seed)

    def build_model(self, simulation: Simulation) -> "Model[Fit[Model]]":
        known = keywords_for(self.model.entry)
        given = {k: x for k, x in (simulation.inputs | simulation.options).items() if k in known}
        return self.model.entry.load()(**given | self.model.options)


def keywords_for[T: Callable[..., object]](entry: Entry[T]) -> list[str]:
    return [*(option.name for option in entry.options), *inspect.signature(entry.load()).parameters]


def _digest(*parts: object) -> str:
    return checksum(_content(parts))


def checksum(content: Json) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def _content(value: object) -> Json:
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
