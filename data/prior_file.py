"""A user's prior settings, from a mapping or a JSON or TOML file."""

import json
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from biomezoo.data.errors import InputError, choices
from biomezoo.data.files import read_text
from biomezoo.data.options import PriorLike


class UnknownSettingError(InputError):
    """A fault of the prior alone, whatever the data."""


@dataclass(frozen=True)
class PriorSettings:
    source: str
    values: Mapping[str, object]

    def array(self, name: str, shapes: Mapping[tuple[int, ...], str]) -> np.ndarray | None:
        """The setting as numbers in one of `shapes`, each described in words; None if unset."""
        if name not in self.values:
            return None
        try:
            array = np.asarray(self.values[name], float)
        except (TypeError, ValueError):
            array = np.asarray(np.nan)
        if not np.isfinite(array).all() or array.shape not in shapes:
            forms = " or ".join(
                f"{words} ({' × '.join(map(str, shape))})" if shape else words
                for shape, words in shapes.items()
            )
            raise self.error(name, f"must be {forms}")
        return array

    def positive(self, name: str, default: Any, *, or_zero: bool = False) -> Any:
        """A number, or a pair if the default is one."""
        shape = np.shape(default)
        given = self.array(name, {shape: "a pair of numbers" if shape else "a number"})
        if given is None:
            return default if default is None else np.float64(default)
        if (given < 0 if or_zero else given <= 0).any():
            raise self.error(name, "must be positive")
        return given[()]

    def error(self, name: str, fault: str) -> InputError:
        return InputError(f"{self.source}: {name} {fault}.")


def read_prior(prior: PriorLike, names: Sequence[str]) -> PriorSettings:
    if prior is None or isinstance(prior, Mapping):
        source, values = "prior", prior or {}
    else:
        source, text = str(prior), read_text(prior)
        try:
            values = tomllib.loads(text) if source.lower().endswith(".toml") else json.loads(text)
        except ValueError as error:
            raise InputError(f"{source}: is not JSON, or TOML named .toml ({error}).") from error
        if not isinstance(values, dict):
            raise InputError(f"{source}: should map the prior's settings to their values.")
    for name in values:
        if name not in names:
            raise UnknownSettingError(
                f"{name!r} is not a prior setting (in {source}). {choices(name, names)}"
            )
    return PriorSettings(source, values)
