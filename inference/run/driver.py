"""The one loop that runs every model: warm up, draw in chunks, stop when converged."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from biomezoo.inference.diagnostics.convergence import Convergence
from biomezoo.inference.mcmc.kernel import AnyKernel, Draws, PyTree
from biomezoo.inference.mcmc.tuning import pooled, pooling_iterations
from biomezoo.inference.run.chains import Chains, Chunk, outline
from biomezoo.inference.run.compilation import plain_shapes
from biomezoo.inference.run.footprint import Footprint
from biomezoo.inference.run.forecast import Forecast
from biomezoo.inference.run.history import History
from biomezoo.inference.run.progress import ShowProgress
from biomezoo.inference.run.settings import FEWEST_DRAWS, Settings
from biomezoo.inference.store.checkpoint import Checkpoint, Run

_FIRST_CHECK = 200
_CHUNK_SECONDS = 0.5
_CHECK_GROWTH = 1.1
_CHECKPOINT_SECONDS = 1
_CHECKPOINT_SHARE = 0.02  # Of the running time.


@dataclass(frozen=True)
class Finished:
    run: Run
    convergence: Convergence
    interrupted: bool
    device: str


@dataclass
class Driver:
    kernel: AnyKernel
    data: PyTree
    settings: Settings
    judge: Callable[[Draws, int], Convergence]
    """Of the draws so far, and the seed."""
    show_progress: ShowProgress
    forecast: Forecast
    checkpoint: Checkpoint | None

    def sample(self, resume: bool, how_to_shrink: str) -> Finished:
        """Run to the end. Ctrl-C returns the draws so far, if there are any."""
        self._clocks = time.perf_counter(), time.process_time()
        self._chunk_size = 1
        self._status = ""
        self.show_progress("compiling", 0)
        chains = self._begin(resume, how_to_shrink)
        interrupted = False
        try:
            convergence = self._until_done(chains)
        except KeyboardInterrupt:
            self._save()
            if self._draws < FEWEST_DRAWS:
                raise
            convergence, interrupted = self._check(), True
        except SystemExit:  # As when a cluster takes the job's time back.
            self._save()
            raise
        if not interrupted and not convergence.converged:
            self._save()  # So that the run can be extended.
        return Finished(self._timed(self._run), convergence, interrupted, self._device)

    @property
    def _draws(self) -> int:
        return self._run.iteration - self.settings.warmup

    def _begin(self, resume: bool, how_to_shrink: str) -> Chains:
        """Whatever can refuse the run comes before anything is compiled."""
        kernel, settings = self.kernel, self.settings
        state, draw = outline(kernel, self.data)
        Footprint.of(kernel, state, draw, self.data).require_room(settings, how_to_shrink)
        histories = {x: History(n) for x, n in settings.kept_draws(kernel.kept_draws).items()}
        fresh = Run(0, plain_shapes(state, settings.chains), histories)
        stored = self.checkpoint.resumed(fresh, draw) if resume and self.checkpoint else None
        chains = Chains(
            kernel, self.data, seed=settings.seed, chains=settings.chains, warmup=settings.warmup
        )
        self._device = chains.device_kind
        self._run = stored or replace(fresh, states=chains.start())
        chains.compile(self._run.states)
        # A new run shows at once that it can write.
        self._next_checkpoint = time.perf_counter() + _CHECKPOINT_SECONDS if stored else 0.0
        self.forecast.reached(self._run.iteration)
        return chains

    def _until_done(self, chains: Chains) -> Convergence:
        warmup = self.settings.warmup
        for iteration in pooling_iterations(warmup):
            self._advance_to(iteration - warmup, chains, pooled)
        last = self.settings.most_draws
        # The schedule is fixed in advance, so that a resumed run stops where a whole one would.
        check = self.settings.per_chain(_FIRST_CHECK) if self.settings.draws is None else last
        while True:
            if check >= self._draws:
                self._advance_to(min(check, last), chains)
                convergence = self._check()
                if convergence.converged or self._draws == last:
                    return convergence
                self.forecast.checked(self._draws, convergence)
            check = math.ceil(check * _CHECK_GROWTH)

    def _advance_to(
        self, draws: int, chains: Chains, finish: Callable[[PyTree], PyTree] = lambda x: x
    ) -> None:
        """`finish` changes the last states, before any checkpoint can hold them."""
        warmup = self.settings.warmup
        while self._draws < draws:
            run, started = self._run, time.perf_counter()
            count = min(self._chunk_size, draws - self._draws)
            chunk = chains.advance(run.states, run.iteration, count)
            histories = run.histories
            if run.iteration >= warmup:
                new = self._by_history(chunk)
                histories = {group: old.extended(new[group]) for group, old in histories.items()}
            states = finish(chunk.states) if self._draws + count == draws else chunk.states
            iteration = run.iteration + count
            self._run = replace(run, iteration=iteration, states=states, histories=histories)
            pace = count / (time.perf_counter() - started)
            self._chunk_size = min(math.ceil(_CHUNK_SECONDS * pace), 8 * self._chunk_size)
            self.forecast.reached(iteration)
            if self._draws <= 0:
                self.show_progress(f"warm-up {iteration}/{warmup}", iteration / warmup)
            else:
                self.show_progress(f"draw {self._draws}{self._status}", self._draws / draws)
            if time.perf_counter() >= self._next_checkpoint:
                self._save()

    def _by_history(self, chunk: Chunk) -> dict[str, Draws]:
        thinned = {name: x for name, x in chunk.draws.items() if name in self.kernel.thinned}
        draws = {name: x for name, x in chunk.draws.items() if name not in thinned}
        return {"draws": draws, "stats": chunk.stats, "thinned": thinned}

    def _check(self) -> Convergence:
        joined = {group: history.joined() for group, history in self._run.histories.items()}
        self._run = replace(self._run, histories=joined)
        kept = joined["draws"].draws() | joined["thinned"].draws()
        convergence = self.judge(kept, self.settings.seed)
        self._status = f", until converged ({convergence.figures})"
        return convergence

    def _save(self) -> None:
        if self.checkpoint is None:
            return
        started = time.perf_counter()
        self.checkpoint.write(self._timed(self._run), self._device)
        cost = time.perf_counter() - started
        self._next_checkpoint = started + max(_CHECKPOINT_SECONDS, cost / _CHECKPOINT_SHARE)

    def _timed(self, run: Run) -> Run:
        wall, cpu = time.perf_counter() - self._clocks[0], time.process_time() - self._clocks[1]
        return replace(run, seconds=run.seconds + wall, cpu_seconds=run.cpu_seconds + cpu)
