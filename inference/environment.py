"""Settings for processes of our own: the command line and a study's workers."""

import gc
import os

from platformdirs import user_cache_path


def process_defaults() -> dict[str, str]:
    """The environment variables that the user has not set already."""
    defaults = {
        "JAX_COMPILATION_CACHE_DIR": str(user_cache_path("biomezoo") / "jax"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        "OPENBLAS_NUM_THREADS": "1",
    }
    return {name: value for name, value in defaults.items() if name not in os.environ}


def collect_garbage_seldom() -> None:
    """Frequent collection doubles the time of importing and tracing."""
    gc.set_threshold(1_000_000)
