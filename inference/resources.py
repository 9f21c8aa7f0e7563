"""The cores and memory that this process may use."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache

import psutil
from threadpoolctl import ThreadpoolController

from biomezoo.data.errors import InputError

SHARING_PROCESSES = "BIOMEZOO_WORKERS"
"""Set for a study's local workers, so that each takes only its share of the cores."""
_GIB = 2**30


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        cores = len(os.sched_getaffinity(0))
    else:
        cores = os.cpu_count() or 1
    return max(cores // int(os.environ.get(SHARING_PROCESSES, 1)), 1)


def map_on_cores[T, R](
    function: Callable[[T], R], items: Sequence[T], threads: int | None = None
) -> list[R]:
    """`map` in threads, for work that releases the GIL, as NumPy and compiled JAX do."""
    if (threads := min(threads or usable_cores(), len(items))) <= 1:
        return list(map(function, items))
    pool = ThreadPoolExecutor(threads)
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(cancel_futures=True)


def one_blas_thread() -> AbstractContextManager[object]:
    return _blas().limit(limits=1)


@cache
def _blas() -> ThreadpoolController:
    """Finding the libraries takes milliseconds, which adds up over a study's small fits."""
    import scipy.linalg  # noqa: F401  # JAX's LAPACK must be loaded before it can be found.

    return ThreadpoolController().select(user_api="blas")


def require_memory(needed_bytes: float, job: str, remedy: str) -> None:
    installed = psutil.virtual_memory().total
    if needed_bytes > installed:
        raise InputError(
            f"{job} needs about {needed_bytes / _GIB:,.1f} GiB of memory, and this machine has "
            f"{installed / _GIB:,.1f} GiB. {remedy}"
        )
