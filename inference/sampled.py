"""A model's draws, with how they were made and whether they converged."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from biomezoo.data.errors import InputError
from biomezoo.inference.diagnostics.convergence import Convergence
from biomezoo.inference.mcmc.kernel import Draws
from biomezoo.inference.run.settings import FEWEST_DRAWS, RunRecord, Settings

UNCONVERGED, APPROXIMATE = "not converged", "approximate"


@dataclass(frozen=True, repr=False, eq=False)
class Sampled[M]:
    """What a run leaves. `Fit` adds all that needs to know the model."""

    model: M
    settings: Settings
    run: RunRecord
    convergence: Convergence
    draws: Draws
    stats: Draws
    thinned: Draws

    @property
    def converged(self) -> bool:
        """Whether the draws meet the convergence rule."""
        return self.convergence.converged

    @property
    def warning(self) -> str:
        """What every table and figure must say about itself; empty if nothing."""
        applies = {APPROXIMATE: self.settings.method != "exact", UNCONVERGED: not self.converged}
        return ", ".join(word for word in applies if applies[word])

    @property
    def verdict(self) -> str:
        """Whether the fit has converged or is approximate, in words, with the figures."""
        if self.settings.method == "exact":
            return str(self.convergence)
        caveat = "APPROXIMATE (Laplace): for exploring only. Use the exact method for results."
        return caveat if self.converged else f"{caveat} {self.convergence}"

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of chains, and of the draws that each has kept."""
        return next(iter(self.draws.values())).shape[:2]

    def _with_fewer(self, draws: int) -> Self:
        """The same run with every k-th draw of each chain, and about `draws` in all."""
        if draws < FEWEST_DRAWS:
            raise InputError(f"draws must be at least {FEWEST_DRAWS}, not {draws}.")
        step = max(round(np.prod(self.shape) / draws), 1)
        kept = {name: values[:, ::step] for name, values in self.draws.items()}
        return replace(self, draws=kept, run=replace(self.run, stride=step * self.run.stride))
