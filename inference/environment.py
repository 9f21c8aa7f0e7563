"""Settings for processes of our own: the command line and a study's workers."""

import gc
import os

from platformdirs import user_cache_path

TRACE_CACHE = "BIOMEZOO_TRACE_CACHE"
"""Unsafe for a process that may run a user's kernel, whose changes it would not notice."""


def process_defaults(*, built_in_only: bool = False) -> dict[str, str]:
    """The environment variables that the user has not set already."""
    compiled = os.environ.get("JAX_COMPILATION_CACHE_DIR", str(user_cache_path("biomezoo") / "jax"))
    defaults = {
        "JAX_COMPILATION_CACHE_DIR": compiled,
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        "OPENBLAS_NUM_THREADS": "1",
    }
    if built_in_only and compiled and "://" not in compiled:
        defaults[TRACE_CACHE] = os.path.join(compiled, "traces")
    return {name: value for name, value in defaults.items() if name not in os.environ}


def collect_garbage_seldom() -> None:
    """Frequent collection doubles the time of importing and tracing."""
    gc.set_threshold(1_000_000)
