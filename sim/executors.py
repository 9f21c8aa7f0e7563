"""Where a study's tasks run. Each way takes tasks and yields them with their futures when done."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, as_completed
from functools import partial
from importlib.util import find_spec
from typing import Protocol

import psutil

from biomezoo.inference.run.process_settings import process_defaults, take_over_process
from biomezoo.inference.run.resources import SHARING_PROCESSES, usable_cores
from biomezoo.sim.cell_store import Outcome
from biomezoo.sim.cell_worker import Task


class Done(Protocol):
    """A future, or a SLURM job."""

    def result(self) -> dict[str, Outcome]: ...


type Finished = Iterator[tuple[Task, Done]]
type Runner = Callable[[list[Task]], Finished]


def default_workers() -> int:
    """One per core, or just one if a GPU's plugin is installed: JAX reserves most of its memory."""
    return 1 if find_spec("jax_plugins") else usable_cores()


def on_executor(executor: Executor, tasks: list[Task]) -> Finished:
    futures = {executor.submit(task): task for task in tasks}
    try:
        for future in as_completed(futures):
            yield futures[future], future
    finally:
        for future in futures:
            future.cancel()


def on_processes(workers: int, tasks: list[Task]) -> Finished:
    import loky

    workers = min(workers, len(tasks))
    # loky would take a few compiled kernels for a leak, and restart the worker.
    env = process_defaults() | {"LOKY_MAX_MEMORY_LEAK_SIZE": "4e9", SHARING_PROCESSES: str(workers)}
    start = partial(_start_worker, os.getpid())
    # Unlike the standard pool, it does not run the user's script again in each worker.
    pool = loky.ProcessPoolExecutor(workers, initializer=start, env=env)
    finished = False
    try:
        yield from on_executor(pool, tasks)
        finished = True
    finally:
        pool.shutdown(kill_workers=not finished)


def _start_worker(study: int) -> None:
    """A killed study must not leave its workers behind."""

    def watch(parent: psutil.Process) -> None:
        while parent.is_running() and os.getppid() == study:
            time.sleep(0.2)
        os._exit(1)

    take_over_process()
    threading.Thread(target=watch, args=(psutil.Process(study),), daemon=True).start()
