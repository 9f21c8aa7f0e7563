"""The cores and memory that this process may use."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

import psutil

from biomezoo.data.errors import InputError

_GIB = 2**30


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def map_on_cores[T, R](function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """`map` in threads, for work that releases the GIL, as NumPy and compiled JAX do."""
    pool = ThreadPoolExecutor(usable_cores())
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(cancel_futures=True)


def require_memory(needed_bytes: float, job: str, remedy: str) -> None:
    installed = psutil.virtual_memory().total
    if needed_bytes > installed:
        raise InputError(
            f"{job} needs about {needed_bytes / _GIB:,.1f} GiB of memory, and this machine has "
            f"{installed / _GIB:,.1f} GiB. {remedy}"
        )
