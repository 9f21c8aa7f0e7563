"""The one loop that runs every model: warm up, draw in chunks, stop when converged."""

import math
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import jax

from biomezoo.data.errors import InputError
from biomezoo.inference.chains import Chains, Chunk
from biomezoo.inference.checkpoint import Run, read_checkpoint, write_checkpoint
from biomezoo.inference.convergence import Convergence
from biomezoo.inference.history import History
from biomezoo.inference.kernel import Draws, Kernel
from biomezoo.inference.progress import ShowProgress
from biomezoo.inference.resources import require_memory
from biomezoo.inference.settings import FEWEST_DRAWS, MANY_CHAINS, Settings
from biomezoo.inference.tuning import pooled, pooling_iterations

_KEPT_THINNED_DRAWS = 50
_FIRST_CHECK = 200
# Many chains hold as much in fewer draws each.
_SHORT_CHAIN_FACTOR = 4
_CHUNK_SECONDS = 0.5
_CHECK_GROWTH = 1.1
_CHECKPOINT_SECONDS = 1
_CHECKPOINT_SHARE = 0.02  # Of the running time.


@dataclass(frozen=True)
class Sampled:
    run: Run
    convergence: Convergence
    interrupted: bool
    device: str


@dataclass
class Driver:
    kernel: Kernel
    data: Any
    settings: Settings
    assess: Callable[[Draws], Convergence]
    show_progress: ShowProgress
    checkpoint: Path | None
    identity: dict[str, Any]
    """What a checkpoint must agree on to be resumed."""

    def sample(self, resume: bool) -> Sampled:
        """Run to the end. Ctrl-C returns the draws so far, if there are any."""
        self._clocks = time.perf_counter(), time.process_time()
        self._next_checkpoint = 0.0
        self._chunk_size = 1
        self._status = ""
        self.show_progress("compiling", 0)
        settings = self.settings
        chains = Chains(
            self.kernel,
            self.data,
            seed=settings.seed,
            chains=settings.chains,
            warmup=settings.warmup,
        )
        self._run = self._first_run(chains, resume)
        if self._run.states is None:
            return self._as_stored(chains)
        interrupted = False
        try:
            convergence = self._until_done(chains)
        except KeyboardInterrupt:
            self._save()
            if self._draws < FEWEST_DRAWS:
                raise
            convergence, interrupted = self._check(), True
        if not interrupted and not convergence.converged:
            self._save()  # So that the run can be extended.
        return Sampled(self._timed(self._run), convergence, interrupted, chains.device_kind)

    def _as_stored(self, chains: Chains) -> Sampled:
        reason = f"{self.checkpoint}: comes from an older sampler, and cannot be continued"
        if self._draws < FEWEST_DRAWS:
            raise InputError(f"{reason}. It holds too few draws for a fit, so start again.")
        warnings.warn(f"{reason}. This fit holds the draws that it has.", stacklevel=4)
        convergence = self._check()
        return Sampled(self._run, convergence, False, chains.device_kind)

    @property
    def _draws(self) -> int:
        return self._run.iteration - self.settings.warmup

    def _per_chain(self, draws: int) -> int:
        return draws // (_SHORT_CHAIN_FACTOR if self.settings.chains >= MANY_CHAINS else 1)

    def _first_run(self, chains: Chains, resume: bool) -> Run:
        limit = self._per_chain(self.kernel.kept_draws) if self.settings.draws is None else None
        histories = {
            "draws": History(limit),
            "stats": History(limit),
            "thinned": History(self._per_chain(_KEPT_THINNED_DRAWS)),
        }
        run = Run(0, chains.start(), histories)
        self._require_memory(run, chains.advance(run.states, 0, 0))
        if not (resume and self.checkpoint and self.checkpoint.exists()):
            return run
        run = read_checkpoint(run, self.identity, self.checkpoint)
        if (done := run.iteration - self.settings.warmup) > self.settings.most_draws:
            raise InputError(f"{self.checkpoint}: already has {done} draws. Ask for at least that.")
        return run

    def _require_memory(self, run: Run, empty: Chunk) -> None:
        needed = 4 * sum(leaf.nbytes for leaf in jax.tree.leaves(run.states))
        for group, draws in self._by_history(empty).items():
            most = self.settings.most_draws
            kept = min(most, run.histories[group].limit or most)
            per_draw = sum(x.itemsize * math.prod(x.shape[2:]) for x in draws.values())
            needed += 2 * self.settings.chains * kept * per_draw  # Joining the chunks copies them.
        require_memory(
            needed, "Keeping this fit's draws", "Use fewer chains or draws, or a smaller table."
        )

    def _until_done(self, chains: Chains) -> Convergence:
        warmup = self.settings.warmup
        for iteration in pooling_iterations(warmup):
            self._advance_to(iteration - warmup, chains, pooled)
        last = self.settings.most_draws
        # The schedule is fixed in advance, so that a resumed run stops where a whole one would.
        check = self._per_chain(_FIRST_CHECK) if self.settings.draws is None else last
        while True:
            if check >= self._draws:
                self._advance_to(min(check, last), chains)
                convergence = self._check()
                if convergence.converged or self._draws == last:
                    return convergence
            check = math.ceil(check * _CHECK_GROWTH)

    def _advance_to(
        self, draws: int, chains: Chains, finish: Callable[[Any], Any] = lambda states: states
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
            self._run = replace(
                run, iteration=run.iteration + count, states=states, histories=histories
            )
            pace = count / (time.perf_counter() - started)
            self._chunk_size = min(math.ceil(_CHUNK_SECONDS * pace), 8 * self._chunk_size)
            if self._draws <= 0:
                self.show_progress(
                    f"warm-up {self._run.iteration}/{warmup}", self._run.iteration / warmup
                )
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
        convergence = self.assess(joined["draws"].draws() | joined["thinned"].draws())
        self._status = f", until converged ({convergence.figures})"
        return convergence

    def _save(self) -> None:
        if self.checkpoint is None:
            return
        started = time.perf_counter()
        write_checkpoint(self._timed(self._run), self.identity, self.checkpoint)
        cost = time.perf_counter() - started
        self._next_checkpoint = started + max(_CHECKPOINT_SECONDS, cost / _CHECKPOINT_SHARE)

    def _timed(self, run: Run) -> Run:
        return replace(
            run,
            seconds=run.seconds + time.perf_counter() - self._clocks[0],
            cpu_seconds=run.cpu_seconds + time.process_time() - self._clocks[1],
        )
