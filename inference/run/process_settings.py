"""Settings for processes of our own: the command line and a study's workers."""

import gc
import os

from biomezoo.inference.run.cache import TRACES, cache_folder, mend_as_read

TRACE_CACHE = "BIOMEZOO_TRACE_CACHE"
"""Unsafe for a process that may run a user's kernel, whose changes it would not notice."""


def process_defaults(*, built_in_only: bool = False) -> dict[str, str]:
    """The environment variables that the user has not set already."""
    defaults = {"JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0", "OPENBLAS_NUM_THREADS": "1"}
    if folder := cache_folder():
        defaults["JAX_COMPILATION_CACHE_DIR"] = str(folder)
        if built_in_only:
            defaults[TRACE_CACHE] = str(folder / TRACES)
    return {name: value for name, value in defaults.items() if name not in os.environ}


def take_over_process() -> None:
    """What no variable can set. The library itself leaves its process as it is."""
    gc.set_threshold(1_000_000)  # Frequent collection doubles the time of importing and tracing.
    mend_as_read()
