"""What a study's worker does: simulate, fit and score some replicates of one setting."""

import time
import warnings
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import batched

from biomezoo.inference.run.settings import FEW_CHAINS
from biomezoo.sim.cell_store import CONVERGED, UNCONVERGED, CellStore, Outcome, failure
from biomezoo.sim.cells import Cell

_GPU_BATCH = 16


@dataclass(frozen=True)
class Task:
    cells: tuple[Cell, ...]
    store: CellStore
    batch: int | None

    def __call__(self) -> dict[str, Outcome]:
        from biomezoo.inference.diagnostics.convergence import ConvergenceWarning
        from biomezoo.inference.run.lockstep import run_together

        lanes = self.batch or self._best_batch()
        outcomes: dict[str, Outcome] = {}
        for cells in batched(self.cells, lanes):
            with ExitStack() as held, warnings.catch_warnings():
                warnings.simplefilter("ignore", ConvergenceWarning)
                for name in sorted(cell.name for cell in cells):
                    held.enter_context(self.store.lock(name))
                try:
                    done = run_together([partial(self._outcome, cell) for cell in cells], lanes)
                except SystemExit:  # The job's time is up, which is no fault of its cells.
                    for cell in cells:
                        self.store.mark(cell.name).unlink(missing_ok=True)
                    raise
            outcomes |= {cell.name: x for cell, x in zip(cells, done, strict=True)}
        return outcomes

    def _best_batch(self) -> int:
        """A core gains nothing from vmap."""
        import jax

        can_be_batched = getattr(self.cells[0].model.entry.load(), "can_be_batched", True)
        return _GPU_BATCH if can_be_batched and jax.default_backend() != "cpu" else 1

    def _outcome(self, cell: Cell) -> Outcome:
        from biomezoo.sim.scores import score

        if (earlier := self.store.read(cell.name)) is not None:
            return earlier
        self.store.mark(cell.name).touch()
        started = time.perf_counter()
        try:
            simulation = cell.simulate()
            sampling = dict(cell.model.sampling)
            sampling.setdefault("chains", FEW_CHAINS)  # Replicates fill a GPU already.
            fit = cell.build_model(simulation).fit(
                **sampling,
                seed=cell.fit_seed,
                checkpoint=self.store.checkpoint(cell.name),
                resume=True,
                progress=False,
            )
            scores = score(fit, simulation, cell.fdr).astype(object)
            outcome: Outcome = {
                "status": CONVERGED if fit.converged else UNCONVERGED,
                "reason": fit.verdict if fit.warning else "",
                "seconds": time.perf_counter() - started,
                "draws": fit.run.draws,
                "scores": scores.where(scores.notna(), None).to_numpy().tolist(),
                **cell.origin,
            }
            if fit.run.interrupted:
                raise KeyboardInterrupt
        except Exception as error:
            outcome = failure(cell, error, time.perf_counter() - started)
        self.store.write(cell.name, outcome)
        return outcome
