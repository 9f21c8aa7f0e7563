"""Running a study's tasks as SLURM job arrays, through submitit."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from itertools import batched
from pathlib import Path
from types import FrameType

import submitit
from submitit.core.utils import FailedJobError, FailedSubmissionError

from biomezoo.data.errors import InputError
from biomezoo.inference.run.process_settings import process_defaults, take_over_process
from biomezoo.sim.cell_store import Outcome
from biomezoo.sim.cell_worker import Task
from biomezoo.sim.executors import Done, Finished

_USUAL_ARRAY_SIZE = 1001
_MOST_TIMEOUTS = 20
_FIRST_POLL_SECONDS, _LAST_POLL_SECONDS, _POLL_GROWTH = 2.0, 30.0, 1.1
_MOST_SILENT_POLLS = 60
_COMMAND_SECONDS = 120
_LOG_LINES = 3


class _NotRequeued(SystemExit):
    """No `except Exception` may take the end of a job for the failure of a cell."""


@dataclass(frozen=True)
class Job:
    task: Task

    def __call__(self) -> dict[str, Outcome]:
        take_over_process()
        warning = signal.Signals[f"SIG{submitit.JobEnvironment.USR_SIG}"]
        requeue = signal.getsignal(warning)
        assert callable(requeue)  # submitit's.

        def leave(number: int, frame: FrameType | None) -> None:
            try:
                requeue(number, frame)
            except Exception as error:
                raise _NotRequeued from error

        signal.signal(warning, leave)
        try:
            return self.task()
        except _NotRequeued:
            return {}  # The study submits what is missing again.

    def checkpoint(self) -> submitit.helpers.DelayedSubmission:
        """What submitit requeues. Finished cells and the fits' checkpoints are already on disk."""
        return submitit.helpers.DelayedSubmission(self)


def require_cluster(folder: Path) -> None:
    if absent := [name for name in ("sbatch", "srun", "squeue") if not shutil.which(name)]:
        raise InputError(f"SLURM's {absent[0]} was not found. Run this on a cluster's login node.")
    if not str(folder).isprintable() or set("%\\'") & set(str(folder)):
        raise InputError(
            f"{str(folder)!r}: SLURM misreads a path with %, \\, ' or a line break. Choose another."
        )


def on_slurm(folder: Path, settings: dict[str, int | str], tasks: list[Task]) -> Finished:
    executor = submitit.SlurmExecutor(folder, max_num_timeout=_MOST_TIMEOUTS)
    executor.update_parameters(
        **settings,
        job_name="biomezoo",
        setup=[f"export {name}={shlex.quote(x)}" for name, x in process_defaults().items()],
        # From 22.05 to 23.02, srun does not inherit it from sbatch.
        srun_args=[f"--cpus-per-task={settings['cpus_per_task']}"],
    )
    arrays, queues = deque(batched(tasks, _largest_array())), _queues()
    running: dict[submitit.Job[dict[str, Outcome]], Task] = {}
    most = int(settings["array_parallelism"])
    while arrays or running:
        # SLURM caps the running jobs of each array only, so further arrays wait their turn.
        while arrays and len(running) <= max(most - len(arrays[0]), 0):
            array = arrays.popleft()
            try:
                running |= zip(executor.submit_array(list(map(Job, array))), array, strict=True)
            except (FailedJobError, FailedSubmissionError) as error:
                raise InputError(f"SLURM refused the jobs: {error}") from error
        queued = next(queues)
        for job in list(running):
            if job.paths.result_pickle.exists():
                yield running.pop(job), job
            elif job.job_id not in queued:
                yield running.pop(job), _killed(job)


def _largest_array() -> int:
    try:
        configuration = _output("scontrol", "show", "config")
    except (OSError, subprocess.SubprocessError):  # Some clusters keep scontrol from users.
        return _USUAL_ARRAY_SIZE
    limits = re.findall(r"(?:MaxArraySize\s*=\s*|max_array_tasks=)(\d+)", configuration)
    return max(min(map(int, limits), default=_USUAL_ARRAY_SIZE), 1)


def _queues() -> Iterator[set[str]]:
    """The user's jobs, at lengthening intervals. submitit asks sacct, which many clusters lack."""
    command = "squeue", "--noheader", "--all", "--array", "--format=%i", f"--user={os.getuid()}"
    pause, silent = _FIRST_POLL_SECONDS, 0
    while True:
        time.sleep(pause)
        pause = min(pause * _POLL_GROWTH, _LAST_POLL_SECONDS)
        try:
            queued, silent = set(_output(*command).split()), 0
        except subprocess.SubprocessError as error:  # A busy controller drops requests.
            if (silent := silent + 1) < _MOST_SILENT_POLLS:
                continue
            raise InputError(
                "SLURM's squeue does not answer. The jobs go on and finished cells are kept: run "
                "the study again later."
            ) from error
        yield queued


def _output(*command: str) -> str:
    # A user's SQUEUE_STATES and the like would hide jobs.
    plain = {name: x for name, x in os.environ.items() if not name.startswith("SQUEUE_")}
    return subprocess.check_output(
        command, text=True, env=plain, stderr=subprocess.DEVNULL, timeout=_COMMAND_SECONDS
    )


def _killed(job: submitit.Job[dict[str, Outcome]]) -> Done:
    last_words = " ".join((job.stderr() or "").splitlines()[-_LOG_LINES:])
    reason = f"SLURM job {job.job_id} ended with no result. {last_words}".strip()
    ended = Future[dict[str, Outcome]]()
    ended.set_exception(ChildProcessError(reason))
    return ended
