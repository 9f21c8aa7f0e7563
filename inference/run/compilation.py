"""Compiling the samplers, and sparing a command the time of tracing them again.

JAX's own cache holds compiled code, but finds it only after tracing and lowering, which take as
long as a small fit. A process that runs nothing but this package's code keeps those on disk too.
"""

import hashlib
import os
from collections.abc import Callable
from functools import cache, partial, wraps
from importlib.metadata import version
from pathlib import Path

import cloudpickle
import jax
from jax import Array, export
from jax.tree_util import PyTreeDef

from biomezoo.inference.mcmc.kernel import PyTree
from biomezoo.inference.run.cache import check_compiled, remembered
from biomezoo.inference.run.process_settings import TRACE_CACHE

_TRACED_PACKAGES = "jax", "jaxlib", "blackjax", "numpyro"
_OPTIONS: dict[str, dict[str, int]] = {
    # The default optimisation level takes half as long again to compile, and runs no faster.
    "cpu": {
        "xla_backend_optimization_level": 1,
        "xla_cpu_parallel_codegen_split_count": 1,
        "xla_cpu_prefer_vector_width": 512,
    },
    # The autotuner picks among products that round differently, so a seed would not repeat.
    "gpu": {"xla_gpu_deterministic_ops": True, "xla_gpu_autotune_level": 0},
}


def compiled[R](function: Callable[..., R]) -> Callable[..., R]:
    """`jax.jit`, for calls from the host. It runs where its arguments are."""

    @cache
    def prepared(platform: str, structure: PyTreeDef, shapes: tuple) -> Callable[..., R]:
        def flat(*leaves: Array) -> R:
            return function(*jax.tree.unflatten(structure, leaves))

        if platform == "cpu" and (path := _stored_at(function, structure, shapes)):
            serialised, outputs = remembered(path, partial(_trace, flat, shapes))
            flat = _replay(export.deserialize(serialised), outputs)
        # JAX names the entries of its cache after the function, and so they can be found.
        digest = hashlib.sha256(repr((function.__qualname__, shapes)).encode()).hexdigest()
        flat.__name__ = name = f"biomezoo_{digest[:16]}"
        return _checking_cache(jax.jit(flat, compiler_options=_OPTIONS.get(platform)), name)

    @wraps(function)
    def call(*arguments: PyTree) -> R:
        leaves, structure = jax.tree.flatten(arguments)
        shapes = tuple(map(jax.typeof, leaves))
        return prepared(_platform_of(leaves), structure, shapes)(*leaves)

    return call


def outlined(function: Callable[..., PyTree]) -> Callable[..., PyTree]:
    """`jax.eval_shape`, whose answers are kept as traces are. It compiles nothing."""

    @cache
    def outline(structure: PyTreeDef, shapes: tuple) -> PyTree:
        def trace() -> PyTree:
            return plain_shapes(jax.eval_shape(function, *jax.tree.unflatten(structure, shapes)))

        path = _stored_at(function, structure, shapes)
        return remembered(path, trace) if path else trace()

    def call(*arguments: PyTree) -> PyTree:
        leaves, structure = jax.tree.flatten(arguments)
        return outline(structure, tuple(map(jax.typeof, leaves)))

    return call


def plain_shapes(arrays: PyTree, *leading: int) -> PyTree:
    """The shapes and types that they have once they have been on the host."""
    return jax.tree.map(lambda x: jax.ShapeDtypeStruct((*leading, *x.shape), x.dtype), arrays)


def _checking_cache[R](jitted: Callable[..., R], name: str) -> Callable[..., R]:
    folder = jax.config.jax_compilation_cache_dir
    has_run = not folder

    def call(*leaves: object) -> R:
        nonlocal has_run
        if has_run:
            return jitted(*leaves)
        check_compiled(Path(folder), name)
        outputs = jitted(*leaves)
        check_compiled(Path(folder), name)
        has_run = True
        return outputs

    return call


def _platform_of(leaves: list[object]) -> str:
    placed = (x.device for x in leaves if isinstance(x, jax.Array))
    device = next(placed, jax.config.jax_default_device or jax.default_backend())
    return device if isinstance(device, str) else device.platform


def _stored_at(function: Callable[..., object], structure: PyTreeDef, shapes: tuple) -> Path | None:
    if not (folder := os.environ.get(TRACE_CACHE)):
        return None
    parts = function.__module__, function.__qualname__, structure, repr(shapes)
    return Path(folder, hashlib.sha256(_code_digest() + cloudpickle.dumps(parts)).hexdigest())


def _trace(function: Callable[..., object], shapes: tuple) -> tuple[bytearray, PyTreeDef]:
    """Outputs are flattened, because `export` stores only containers registered with it."""
    structures = []

    def flattened(*leaves: Array) -> list[Array]:
        outputs, structure = jax.tree.flatten(function(*leaves))
        structures.append(structure)
        return outputs

    return export.export(jax.jit(flattened), platforms=["cpu"])(*shapes).serialize(), structures[0]


def _replay(exported: export.Exported, outputs: PyTreeDef) -> Callable[..., PyTree]:
    return lambda *leaves: jax.tree.unflatten(outputs, exported.call(*leaves))


@cache
def _code_digest() -> bytes:
    """Of everything that a trace depends on besides its arguments."""
    settings = sorted(item for item in os.environ.items() if item[0].startswith("JAX_"))
    digest = hashlib.sha256(repr([*map(version, _TRACED_PACKAGES), settings]).encode())
    for path in sorted(Path(__file__).parents[2].rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.digest()
