"""Opening a saved fit, or a checkpoint as a fit, whichever release wrote it."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import ClassVar, Self

from biomezoo.data.errors import InputError, listing
from biomezoo.data.files import PathLike
from biomezoo.inference.diagnostics.convergence import Convergence, Monitored
from biomezoo.inference.fit import Fit
from biomezoo.inference.mcmc.kernel import Draws
from biomezoo.inference.model import Model
from biomezoo.inference.store.checkpoint import Stored, is_checkpoint
from biomezoo.inference.store.checksums import changed_parts
from biomezoo.inference.store.inputs import Inputs
from biomezoo.inference.store.netcdf import from_tree, read_tree
from biomezoo.inference.summary.posterior import by_quantity

type _Finder = Callable[[str], type[Model[Fit[Model]]]]


class DrawsAlone(Model[Fit[Model]]):
    """Stands in for the model of a checkpoint of format 1 or 2, which holds no data."""

    name = "checkpoint"
    fit_class = Fit
    coords: ClassVar = {}  # type: ignore[misc]
    notes = (
        "The checkpoint holds no data, so this fit has draws but no tables. For those, construct "
        "the model again and call its open_checkpoint.",
    )

    def __init__(self, of: str, axes: dict[str, int]) -> None:
        self._of, self._axes = of, axes
        self.dims = {  # type: ignore[misc]
            name: tuple(f"{name}_{axis}" for axis in range(count)) for name, count in axes.items()
        }

    def describe(self) -> str:
        return f"the draws of a run of {self._of}"

    def monitor(self, draws: Draws, seed: int) -> list[Monitored]:
        groups = ((name, by_quantity(draws[name]).astype(float)) for name in self.dims)
        return [Monitored([f"{name}[{i}]" for i in range(len(x))], x) for name, x in groups]

    def judge(self, draws: Draws, seed: int) -> Convergence:
        unknown = "only the model knows which quantities to judge"
        return replace(super().judge(draws, seed), problems=(unknown,))

    def inputs(self) -> Inputs:
        return Inputs({}, {"of": self._of, "axes": self._axes})

    @classmethod
    def from_inputs(cls, inputs: Inputs) -> Self:
        return cls(**inputs.settings)


def read_fit(path: PathLike, find_model: _Finder) -> Fit[Model]:
    """Open a saved fit or a checkpoint."""
    read = _read_checkpoint if is_checkpoint(Path(path)) else _read_saved
    return read(Path(path), find_model)


def _read_saved(path: Path, find_model: _Finder) -> Fit[Model]:
    """Later formats only add to earlier ones, so one reader opens them all."""
    tree = read_tree(path)
    try:
        if changed := changed_parts(tree):
            raise InputError(
                f"{path}: is damaged or was edited. The checksum fails for {listing(changed)}."
            )
        name = tree.attrs["model"]
        return from_tree(tree, DrawsAlone if name == DrawsAlone.name else find_model(name))
    except (KeyError, TypeError, json.JSONDecodeError) as error:
        fault = "is a saved fit, but parts of it are missing or damaged."
        raise InputError(f"{path}: {fault}") from error


def _read_checkpoint(path: Path, find_model: _Finder) -> Fit[Model]:
    stored = Stored(path)
    name = stored.header["identity"]["model"]
    if inputs := stored.inputs():
        return find_model(name).from_inputs(inputs).fit_in(stored)
    with suppress(InputError):  # The command line leaves a fit beside an unfinished checkpoint.
        return _read_saved(path.with_name("fit.nc"), find_model).model.open_checkpoint(path)
    axes = {variable: x.ndim - 2 for variable, x in stored.arrays("draws:").items()}
    return DrawsAlone(name, axes).fit_in(stored)
