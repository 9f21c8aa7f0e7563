"""A run's whole state on disk, so that it can go on exactly where it stopped."""

import json
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

import jax
import numpy as np

from biomezoo.data.declaration import Json
from biomezoo.data.errors import InputError
from biomezoo.data.files import reading, replacing
from biomezoo.inference.mcmc.kernel import Draws, PyTree
from biomezoo.inference.run.history import History
from biomezoo.inference.run.resources import require_memory
from biomezoo.inference.run.settings import FEWEST_DRAWS, Settings
from biomezoo.inference.store.claims import writing
from biomezoo.inference.store.inputs import Inputs

FORMAT = 3
_DIGEST = "data, formula or prior"


class OlderSamplerWarning(UserWarning):
    """A checkpoint or a study's results come from a sampler that has since changed.

    Example:
        >>> import warnings
        >>> with warnings.catch_warnings(action="ignore", category=bz.OlderSamplerWarning):
        ...     model = bz.BNR(**bz.sim.example("bnr").inputs)
        ...     fit = model.fit(checkpoint="run.npz", resume=True, progress=False)
    """


@dataclass(frozen=True)
class Run:
    iteration: int
    """Iterations done, warm-up included."""
    states: PyTree
    histories: dict[str, History]
    seconds: float = 0
    cpu_seconds: float = 0


@dataclass(frozen=True)
class Stored:
    """A checkpoint of any format. Its arrays are read only when asked for."""

    path: Path

    @cached_property
    def header(self) -> dict[str, Any]:
        with self._archive() as archive:
            header = json.loads(str(archive["header"]))
            if header["format"] > FORMAT:
                raise InputError(f"{self.path}: comes from a newer biomezoo. Upgrade to open it.")
        # Formats 1 and 2 did not number their samplers, and each had its own.
        return {"sampler_version": header["format"] - 1, "device": "an unknown device"} | header

    @property
    def settings(self) -> Settings:
        if "settings" in self.header:
            return Settings(**self.header["settings"])
        identity = self.header["identity"]
        draws = max(self.header["iteration"] - identity["warmup"], FEWEST_DRAWS)
        return Settings(
            **{name: identity[name] for name in ("seed", "chains", "warmup", "sampler")},
            draws=draws if identity["whether draws is fixed"] else None,
            max_draws=draws,
            method=identity.get("method") or "exact",
        )

    def inputs(self) -> Inputs | None:
        """Formats 1 and 2 hold only a digest of them."""
        layout = self.header.get("inputs")
        return layout and Inputs.unpacked(layout, self.arrays("input:"))

    def is_of(self, model: str, inputs: Inputs) -> bool:
        identity = self.header["identity"]
        return (identity["model"], identity[_DIGEST]) == (model, inputs.digest())

    def run(self) -> Run:
        """Its draws and times. The states mean something only to the sampler that wrote them."""
        header, histories = self.header, {}
        for group, (stride, seen) in header["histories"].items():
            parts = (part,) if (part := self.arrays(f"{group}:")) else ()
            histories[group] = History(None, stride, seen, parts)
        return Run(header["iteration"], None, histories, header["seconds"], header["cpu_seconds"])

    def arrays(self, prefix: str) -> dict[str, np.ndarray]:
        with self._archive() as archive:
            assert archive.zip is not None
            size = sum(member.file_size for member in archive.zip.infolist())
            require_memory(size, f"Opening {self.path}", "Open it on a larger machine.")
            return {x.removeprefix(prefix): archive[x] for x in archive if x.startswith(prefix)}

    @contextmanager
    def _archive(self) -> Iterator[np.lib.npyio.NpzFile]:
        """Each array is checked against its CRC as it is read."""
        with reading(self.path):
            file = self.path.open("rb")
        try:
            with file, np.lib.npyio.NpzFile(file) as archive:
                yield archive
        except (InputError, MemoryError):
            raise
        except Exception as error:  # Damaged bytes can fail in any of three parsers.
            raise InputError(
                f"{self.path}: is damaged or not a checkpoint. Delete it to restart."
            ) from error


@dataclass(frozen=True)
class Checkpoint:
    """Where one run keeps its state, and all else that a fit of its draws will need."""

    path: Path
    model: str
    sampler_version: int
    settings: Settings
    inputs: Inputs
    versions: dict[str, str]

    def write(self, run: Run, device: str) -> None:
        layout, inputs = self._packed_inputs
        header = {
            "format": FORMAT,
            "sampler_version": self.sampler_version,
            "identity": self._identity,
            "settings": asdict(self.settings),
            "inputs": layout,
            "versions": self.versions,
            "device": device,
            "iteration": run.iteration,
            "seconds": run.seconds,
            "cpu_seconds": run.cpu_seconds,
            "histories": {name: [h.stride, h.seen] for name, h in run.histories.items()},
        }
        groups = {"state": _named_leaves(run.states), "input:": inputs}
        groups |= {f"{group}:": history.draws() for group, history in run.histories.items()}
        arrays = {prefix + name: x for prefix, part in groups.items() for name, x in part.items()}
        advice = "Make room, and resume from the checkpoint before, if there is one."
        with writing(self.path, advice), replacing(self.path) as new, new.open("wb") as file:
            np.savez(file, allow_pickle=True, header=json.dumps(header), **arrays)

    def resumed(self, fresh: Run, recorded: Mapping[str, jax.ShapeDtypeStruct]) -> Run | None:
        """The stored run, or None if there is none that this sampler can continue.

        `fresh.states` and `recorded` give the shapes of this sampler's states and of one draw.
        """
        if not self.path.exists():
            return None
        stored = Stored(self.path)
        header = stored.header
        if header["sampler_version"] > self.sampler_version:
            raise InputError(f"{self.path}: comes from a newer sampler. Upgrade to resume it.")
        if header["sampler_version"] < self.sampler_version:
            self._set_aside()
            return None
        if changed := [k for k, x in self._identity.items() if header["identity"].get(k) != x]:
            raise InputError(
                f"{self.path}: comes from a run that differs in {' and '.join(changed)}. Repeat "
                "the original settings, or start again without resuming."
            )
        if (done := header["iteration"] - self.settings.warmup) > self.settings.most_draws:
            raise InputError(f"{self.path}: already has {done} draws. Ask for at least that.")
        run, states, wanted = stored.run(), stored.arrays("state"), _named_leaves(fresh.states)
        draws = run.histories["draws"].draws() | run.histories["thinned"].draws()
        if _shapes(states) != _shapes(wanted) or (draws and _shapes(draws, 2) != _shapes(recorded)):
            self._set_aside()  # The sampler has changed, and kept its version.
            return None
        nested = jax.tree.unflatten(jax.tree.structure(fresh.states), map(states.get, wanted))
        limited = {k: replace(x, limit=fresh.histories[k].limit) for k, x in run.histories.items()}
        return replace(run, states=nested, histories=limited)

    def _set_aside(self) -> None:
        names = (f"{self.path.stem}-older-{number}{self.path.suffix}" for number in count(1))
        kept = next(path for path in map(self.path.with_name, names) if not path.exists())
        self.path.rename(kept)
        warnings.warn(
            f"{self.path} comes from an older sampler, and cannot be continued. It is kept as "
            f"{kept.name}, which biomezoo.load opens with all its draws. This run starts again.",
            OlderSamplerWarning,
            stacklevel=6,
        )

    @cached_property
    def _packed_inputs(self) -> tuple[Json, Draws]:
        return self.inputs.packed()

    @cached_property
    def _identity(self) -> dict[str, Json]:
        """What a checkpoint must agree on to be resumed."""
        settings = self.settings
        return {
            "model": self.model,
            "method": None if settings.method == "exact" else settings.method,
            _DIGEST: self.inputs.digest(),
            "whether draws is fixed": settings.draws is not None,
        } | {name: getattr(settings, name) for name in ("seed", "chains", "warmup", "sampler")}


def is_checkpoint(path: Path) -> bool:
    """By its first bytes, so that one which is cut short is still called a checkpoint."""
    with reading(path), path.open("rb") as file:
        return file.read(4) == b"PK\x03\x04"


def _shapes(
    arrays: Mapping[str, np.ndarray | jax.ShapeDtypeStruct], skip: int = 0
) -> dict[str, tuple[int, ...]]:
    return {name: x.shape[skip:] for name, x in arrays.items()}


def _named_leaves(states: PyTree) -> dict[str, np.ndarray]:
    return {jax.tree_util.keystr(path): leaf for path, leaf in jax.tree.leaves_with_path(states)}
