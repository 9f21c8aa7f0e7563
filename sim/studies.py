"""Running a plan: every cell once, wherever it runs and however often it is interrupted."""

import math
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import ExitStack
from functools import partial
from itertools import batched, groupby
from pathlib import Path

from biomezoo.data.errors import InputError, listing, require_known
from biomezoo.data.files import PathLike
from biomezoo.inference.run.cache import trim
from biomezoo.inference.run.progress import ShowProgress, progress_bar
from biomezoo.inference.store.claims import claimed_folder
from biomezoo.sim import executors
from biomezoo.sim.cell_store import FAILED, CellStore, failure, is_outdated
from biomezoo.sim.cell_worker import Task
from biomezoo.sim.cells import Cell
from biomezoo.sim.plan import Plan, PlanLike, read_plan
from biomezoo.sim.study_results import FILES, Study, gathered

_CELLS_PER_TASK = 16
_MOST_IDLE_ROUNDS = 3


def study(
    plan: PlanLike,
    out: PathLike | None = None,
    *,
    executor: str | Executor = "local",
    workers: int | None = None,
    small: bool = False,
    retry_failed: bool = False,
    rerun_outdated: bool = False,
    plots: bool = True,
    progress: bool = True,
) -> Study:
    """Fit every model to every simulator's replicates, and score the fits against the truth.

    Args:
        plan: A TOML file, or the same as a dict.
        out: The folder that keeps each finished cell and gets the tables. Repeating the call
            runs only what is missing. Without it, nothing is kept.
        executor: "local" processes, "slurm", or any `concurrent.futures` executor.
        workers: The number of local processes. By default, one per core.
        small: Use the plan's [small] table in place of the keys that it repeats.
        retry_failed: Run again the cells that failed earlier.
        rerun_outdated: Run again the cells of another release or sampler, and keep the old ones
            in `outdated/`. By default they are marked, and summarised apart.
        plots: Also write plots of the scores to `out`.
        progress: Show a progress bar in terminals and notebooks.

    Returns:
        The scores of every cell. A cell is one simulated data set and one fit of it.

    Example:
        >>> from concurrent.futures import ThreadPoolExecutor
        >>> simulator = {"name": "bnr", "samples": 30, "nodes": 5, "present": 4}
        >>> model = {"name": "bnr", "fit": {"draws": 20}}
        >>> plan = {"replicates": 1, "simulators": [simulator], "models": [model]}
        >>> result = bz.study(plan, executor=ThreadPoolExecutor(1), progress=False)
    """
    checked = read_plan(plan, small=small)
    with ExitStack() as stack:
        folder = Path(out or stack.enter_context(tempfile.TemporaryDirectory())).absolute()
        run, size = _runner(executor, workers, checked, folder, is_kept=out is not None)
        stack.enter_context(claimed_folder(folder))
        stack.callback(trim, since=time.time())
        store = _store_in(folder)
        for cell in checked.cells:
            if not (retry_failed or rerun_outdated) or not (outcome := store.read(cell.name)):
                continue
            if rerun_outdated and is_outdated(cell, outcome):
                store.set_aside(cell.name)
            elif retry_failed and outcome["status"] == FAILED:
                store.forget(cell.name)
        with progress_bar(progress) as show_progress:
            _run_missing(checked, store, run, size, show_progress)
        result = gathered(checked.cells, store)
        if out is not None:
            result.save(out, plots=plots)
    if outdated := result.cells["outdated"].sum():
        from biomezoo.inference.store.checkpoint import OlderSamplerWarning

        warnings.warn(
            f"{outdated:,} cells come from another release or an older sampler. They are marked "
            "outdated, and summarised apart. To replace them, pass rerun_outdated "
            "(--rerun-outdated).",
            OlderSamplerWarning,
            stacklevel=2,
        )
    return result


def _runner(
    executor: str | Executor, workers: int | None, plan: Plan, folder: Path, *, is_kept: bool
) -> tuple[executors.Runner, Callable[[int], int]]:
    """How to run tasks, and how many cells to put in each, given how many there are."""
    if workers is not None and (executor != "local" or workers < 1):
        raise InputError("workers is a number of local processes, from 1 up.")
    if isinstance(executor, str):
        require_known(executor, ("local", "slurm"), "an executor")
    elif not isinstance(executor, Executor):
        raise InputError(
            "executor must be a concurrent.futures one. For Dask: client.get_executor()."
        )
    batch = plan.batch or 1
    usual = batch * max(_CELLS_PER_TASK // batch, 1)
    if executor == "slurm":
        if not is_kept:
            raise InputError("A study on SLURM needs out=, a folder that the nodes share.")
        from biomezoo.sim import slurm

        slurm.require_cluster(folder)
        settings = dict(plan.slurm)
        size = int(settings.pop("cells_per_job", usual))
        return partial(slurm.on_slurm, folder / "slurm", settings), lambda cells: size
    workers = workers or executors.default_workers()

    def shared(cells: int) -> int:
        return max(batch, min(math.ceil(cells / workers), usual))

    if isinstance(executor, str):
        return partial(executors.on_processes, workers), shared
    return partial(executors.on_executor, executor), shared


def _store_in(folder: Path) -> CellStore:
    taken = [name for name in FILES if (folder / name).exists()]
    if taken and not (folder / "cells").is_dir():
        raise InputError(f"{folder}: holds {listing(taken)} but no study. Choose another folder.")
    for part in ("cells", "running"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    for name in FILES:
        for abandoned in folder.glob(f".{name}.*.partial"):
            abandoned.unlink()
    return CellStore(folder)


def _run_missing(
    plan: Plan,
    store: CellStore,
    run: executors.Runner,
    size: Callable[[int], int],
    show_progress: ShowProgress,
) -> None:
    cells = {cell.name: cell for cell in plan.cells}
    missing = {name: cell for name, cell in cells.items() if store.read(name) is None}

    def show_done() -> None:
        done = len(cells) - len(missing)
        show_progress(f"{done} of {len(cells)} cells", done / len(cells))

    def attempt(chosen: list[Cell]) -> dict[str, Exception]:
        """Returns the cells that may have killed their workers."""
        for cell in chosen:
            store.mark(cell.name).unlink(missing_ok=True)
        tasks = [
            Task(part, store, plan.batch)
            for _, alike in groupby(chosen, lambda x: (x.simulator.digest, x.model.digest))
            for part in batched(alike, size(len(chosen)))
        ]
        lost = {}
        for task, future in run(tasks):
            try:
                returned, error = future.result(), None
            except Exception as raised:
                returned, error = {}, raised
            for name in (cell.name for cell in task.cells):
                if name in returned and store.read(name) is None:  # The worker's disk is not ours.
                    store.write(name, returned[name])
                if store.read(name) is not None:
                    del missing[name]
                elif error is not None:
                    lost[name] = error
            show_done()
        return {name: x for name, x in lost.items() if store.mark(name).exists()} or lost

    def advance() -> dict[str, int]:
        return {name: store.iterations(name) for name in missing}

    idle_rounds = 0
    while missing:
        show_done()
        before = advance()
        # A dead worker can take innocent cells with it, so each suspect gets a run of its own.
        for name in attempt(list(missing.values())):
            reached = store.iterations(name)
            # A fit that got further was killed for time, or by chance, and goes on next round.
            if (died := attempt([missing[name]])) and store.iterations(name) == reached:
                if not store.mark(name).exists():
                    raise InputError(
                        f"The study's workers cannot start a cell ({died[name]}). Finished cells "
                        "are kept: run the study again once that is put right."
                    )
                store.write(name, failure(missing.pop(name), died[name]))
        idle_rounds = idle_rounds + 1 if advance() == before else 0
        if idle_rounds == _MOST_IDLE_ROUNDS:
            raise InputError(
                "The study's jobs end before they get anywhere. Raise time in [slurm], and run the "
                "study again. Finished cells and checkpoints are kept."
            )
