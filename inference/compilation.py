"""Compiling the samplers, and sparing a command the time of tracing them again.

JAX's own cache holds compiled code, but finds it only after tracing and lowering, which take as
long as a small fit. A process that runs nothing but this package's code keeps those on disk too.
"""

import hashlib
import os
import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial, wraps
from importlib.metadata import version
from pathlib import Path
from typing import Any

import cloudpickle
import jax
from jax import export
from jax.tree_util import PyTreeDef

from biomezoo.data.files import replacing
from biomezoo.inference.environment import TRACE_CACHE

_TRACED_PACKAGES = "jax", "jaxlib", "blackjax", "numpyro"
_OPTIONS: dict[str, dict[str, Any]] = {
    # The default optimisation level takes half as long again to compile, and runs no faster.
    "cpu": {
        "xla_backend_optimization_level": 1,
        "xla_cpu_parallel_codegen_split_count": 1,
        "xla_cpu_prefer_vector_width": 512,
    },
    # The autotuner picks among products that round differently, so a seed would not repeat.
    "gpu": {"xla_gpu_deterministic_ops": True, "xla_gpu_autotune_level": 0},
}


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """`jax.jit`, for calls from the host. It runs where its arguments are."""

    @cache
    def prepared(platform: str, structure: PyTreeDef, shapes: tuple) -> Callable[..., Any]:
        def flat(*leaves: Any) -> Any:
            return function(*jax.tree.unflatten(structure, leaves))

        if platform == "cpu" and (folder := os.environ.get(TRACE_CACHE)):
            name = _digest(function.__module__, function.__qualname__, structure, repr(shapes))
            flat = _stored_trace(flat, shapes, Path(folder, name))
        return jax.jit(flat, compiler_options=_OPTIONS.get(platform))

    @wraps(function)
    def call(*arguments: Any) -> Any:
        leaves, structure = jax.tree.flatten(arguments)
        shapes = tuple(map(jax.typeof, leaves))
        return prepared(_platform_of(leaves), structure, shapes)(*leaves)

    return call


def _platform_of(leaves: list[Any]) -> str:
    placed = (x.device for x in leaves if isinstance(x, jax.Array))
    device: Any = next(placed, jax.config.jax_default_device or jax.default_backend())
    return device if isinstance(device, str) else device.platform


def _stored_trace(function: Callable[..., Any], shapes: tuple, path: Path) -> Callable[..., Any]:
    try:
        serialised, outputs = pickle.loads(path.read_bytes())
    except (OSError, EOFError, pickle.UnpicklingError):
        serialised, outputs = _trace(function, shapes)
        with suppress(OSError), replacing(path) as scratch:  # A read-only cache only costs time.
            scratch.write_bytes(pickle.dumps((serialised, outputs)))
    return partial(_replay, export.deserialize(serialised), outputs)


def _trace(function: Callable[..., Any], shapes: tuple) -> tuple[bytearray, PyTreeDef]:
    """Outputs are flattened, because `export` stores only containers registered with it."""
    structures = []

    def flattened(*leaves: Any) -> list[Any]:
        outputs, structure = jax.tree.flatten(function(*leaves))
        structures.append(structure)
        return outputs

    return export.export(jax.jit(flattened), platforms=["cpu"])(*shapes).serialize(), structures[0]


def _replay(exported: export.Exported, outputs: PyTreeDef, *leaves: Any) -> Any:
    return jax.tree.unflatten(outputs, exported.call(*leaves))


def _digest(*parts: Any) -> str:
    return hashlib.sha256(_code_digest() + cloudpickle.dumps(parts)).hexdigest()


@cache
def _code_digest() -> bytes:
    """Of everything that a trace depends on besides its arguments."""
    settings = sorted(item for item in os.environ.items() if item[0].startswith("JAX_"))
    digest = hashlib.sha256(repr([*map(version, _TRACED_PACKAGES), settings]).encode())
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.digest()
