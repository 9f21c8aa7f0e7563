"""The cores and memory that this process may use."""

import math
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache

import psutil
from threadpoolctl import ThreadpoolController

from biomezoo.data.errors import InputError
from biomezoo.inference.run import cgroups

SHARING_PROCESSES = "BIOMEZOO_WORKERS"
"""Set for a study's local workers, so that each takes only its share of the cores."""
_GIB = 2**30
_core_limit = cache(cgroups.core_limit)  # It is asked for at every chunk of draws.


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        cores = len(os.sched_getaffinity(0))
    else:
        cores = os.cpu_count() or 1
    cores = math.ceil(min(cores, _core_limit()))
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


def memory_limit() -> float:
    """The least of the machine's memory, the cgroup's limit and `ulimit -v`, in bytes."""
    limits = [psutil.virtual_memory().total, cgroups.memory_limit()]
    if psutil.LINUX:
        limits.append(psutil.Process().rlimit(psutil.RLIMIT_AS)[0])
    return min(limit for limit in limits if limit > 0)


def require_memory(needed_bytes: float, job: str, remedy: str) -> None:
    if needed_bytes > memory_limit():
        raise InputError(memory_shortage(needed_bytes, job, remedy))


def memory_shortage(needed_bytes: float, job: str, remedy: str, harmless_remedy: str = "") -> str:
    """The remedies come in the order of what they cost: nothing, a larger job, then data."""
    limit, installed = memory_limit(), psutil.virtual_memory().total
    have = "this machine has" if limit == installed else "this job is limited to"
    larger = f"Raise the limit to {math.ceil(needed_bytes / _GIB)} GiB, as with SLURM's --mem."
    sentences = (
        f"{job} needs about {needed_bytes / _GIB:,.1f} GiB of memory, and {have} "
        f"{limit / _GIB:,.1f} GiB.",
        harmless_remedy,
        larger if needed_bytes <= installed else "",
        remedy,
    )
    return " ".join(filter(None, sentences))
