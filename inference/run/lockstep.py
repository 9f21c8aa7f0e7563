"""Several fits whose chains move in one vmapped call, which is what keeps a GPU busy.

Each fit runs as usual in a thread of its own, and so stops, fails or resumes alone.
"""

import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future
from contextvars import ContextVar
from operator import itemgetter

import jax
import jax.numpy as jnp
import numpy as np

from biomezoo.inference.mcmc.kernel import PyTree, full_precision


class Lockstep:
    def __init__(self, jobs: int, lanes: int) -> None:
        self._running, self._lanes = jobs, lanes
        self._waiting: dict[tuple, list[tuple[PyTree, Future[PyTree]]]] = defaultdict(list)
        self._lock = threading.Lock()

    def call[R](self, batched: Callable[..., R], static: Hashable, *arguments: PyTree) -> R:
        """This job's lane of `batched(static, *stacked arguments)`, once every job has asked."""
        leaves, structure = jax.tree.flatten(arguments)
        kind = batched, static, structure, tuple((jnp.shape(x), jnp.result_type(x)) for x in leaves)
        answer = Future[R]()
        with self._lock:
            self._waiting[kind].append((arguments, answer))
            self._serve_if_all_wait()
        return answer.result()

    def leave(self) -> None:
        with self._lock:
            self._running -= 1
            self._serve_if_all_wait()

    def _serve_if_all_wait(self) -> None:
        if sum(map(len, self._waiting.values())) < self._running:
            return
        while self._waiting:
            (batched, static, *_), calls = self._waiting.popitem()
            # Always as many lanes, so that nothing compiles again or rounds differently.
            lanes = [calls[min(lane, len(calls) - 1)][0] for lane in range(self._lanes)]
            try:
                with full_precision():
                    stacked = jax.tree.map(lambda *parts: np.stack(parts), *lanes)
                    results = jax.device_get(batched(static, *stacked))
            except Exception as error:
                for _, answer in calls:
                    answer.set_exception(error)
                continue
            for lane, (_, answer) in enumerate(calls):
                answer.set_result(jax.tree.map(itemgetter(lane), results))


CURRENT: ContextVar[Lockstep | None] = ContextVar("lockstep", default=None)


def run_together[T](jobs: Sequence[Callable[[], T]], lanes: int) -> list[T]:
    """Run up to `lanes` jobs that each make one fit at a time."""
    if lanes == 1:
        return [job() for job in jobs]
    lockstep, answers = Lockstep(len(jobs), lanes), [Future[T]() for _ in jobs]

    def run(job: Callable[[], T], answer: Future[T]) -> None:
        CURRENT.set(lockstep)
        try:
            answer.set_result(job())
        except BaseException as error:
            answer.set_exception(error)
        finally:
            lockstep.leave()

    for pair in zip(jobs, answers, strict=True):  # Daemons, so that a signal can end the process.
        threading.Thread(target=run, args=pair, daemon=True).start()
    return [answer.result() for answer in answers]
