"""A run's whole state on disk, so that it can go on exactly where it stopped."""

import json
import zipfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import jax
import numpy as np

from biomezoo.data.errors import InputError
from biomezoo.data.files import PathLike, replacing
from biomezoo.inference.history import History
from biomezoo.inference.kernel import Draws

FORMAT = 3
_OLDER_DEFAULTS = (
    " It is from an earlier release, whose defaults the changelog says how to ask for. "
    "biomezoo.checkpoint_draws opens it as it is."
)


@dataclass(frozen=True)
class Run:
    iteration: int
    """Iterations done, warm-up included."""
    states: Any
    """None if they are an older sampler's, which cannot go on."""
    histories: dict[str, History]
    seconds: float = 0
    cpu_seconds: float = 0


def write_checkpoint(run: Run, identity: dict[str, Any], path: Path) -> None:
    header = {
        "format": FORMAT,
        "identity": identity,
        "iteration": run.iteration,
        "seconds": run.seconds,
        "cpu_seconds": run.cpu_seconds,
        "histories": {name: [h.stride, h.seen] for name, h in run.histories.items()},
    }
    arrays: dict[str, Any] = _named_leaves(run.states)
    for group, history in run.histories.items():
        arrays |= {f"{group}:{name}": values for name, values in history.draws().items()}
    with replacing(path) as scratch, scratch.open("wb") as file:
        np.savez(file, header=json.dumps(header), **arrays)


def read_checkpoint(fresh: Run, identity: dict[str, Any], path: Path) -> Run:
    """Fill a fresh run from `path`, which must come from a run with the same `identity`."""
    header, arrays = _contents(path)
    if changed := [name for name in identity if header["identity"].get(name) != identity[name]]:
        raise InputError(
            f"{path}: comes from a run that differs in {' and '.join(changed)}. Repeat the "
            "original settings, or start again without resuming."
            + _OLDER_DEFAULTS
            * (header["format"] < FORMAT)
        )
    histories = {}
    for group, (stride, seen) in header["histories"].items():
        parts = (part,) if (part := _group(arrays, group)) else ()
        histories[group] = replace(fresh.histories[group], stride=stride, seen=seen, parts=parts)
    states, wanted = None, _named_leaves(fresh.states)
    if wanted.keys() <= arrays.keys():
        leaves = [_widened(arrays[name], x) for name, x in wanted.items()]
        states = jax.tree.unflatten(jax.tree.structure(fresh.states), leaves)
    return Run(header["iteration"], states, histories, header["seconds"], header["cpu_seconds"])


def checkpoint_draws(path: PathLike) -> dict[str, Draws]:
    """Every draw in a checkpoint of any release, without its model.

    The groups are "draws", "thinned" and "stats". Each array starts with the axes (chain, draw).
    """
    header, arrays = _contents(Path(path))
    return {group: _group(arrays, group) for group in header["histories"]}


def stored_chains(path: Path) -> int:
    return int(_contents(path)[0]["identity"]["chains"])


def _contents(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            arrays = dict(archive)
        header = json.loads(str(arrays["header"]))
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path}: is damaged or not a checkpoint. Delete it to restart."
        ) from error
    if header["format"] > FORMAT:
        raise InputError(f"{path}: comes from a newer biomezoo. Upgrade to resume it.")
    return header, arrays


def _group(arrays: dict[str, np.ndarray], group: str) -> Draws:
    prefix = f"{group}:"
    return {name.removeprefix(prefix): x for name, x in arrays.items() if name.startswith(prefix)}


def _widened(stored: np.ndarray, fresh: np.ndarray) -> np.ndarray:
    """Format 1 has fewer shifts of undetected cells. The others start as in a fresh run."""
    if stored.shape == fresh.shape:
        return stored
    return np.concatenate([stored, fresh[..., stored.shape[-1] :]], axis=-1)


def _named_leaves(states: Any) -> dict[str, np.ndarray]:
    leaves = jax.tree.leaves_with_path(states)
    return {f"state{jax.tree_util.keystr(path)}": leaf for path, leaf in leaves}
