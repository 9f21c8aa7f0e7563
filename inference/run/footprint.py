"""The memory that a fit will take, known from shapes alone, and what to do if it is too much."""

import math
from bisect import bisect
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import jax
import psutil

from biomezoo.data.errors import InputError
from biomezoo.inference.mcmc.kernel import AnyKernel, PyTree
from biomezoo.inference.run.chains import BUFFER_DRAWS
from biomezoo.inference.run.resources import memory_limit, memory_shortage, usable_cores
from biomezoo.inference.run.settings import FEW_CHAINS, Settings

# Fitted to the built-in models' peaks, and on the low side, since a refusal cannot be overruled.
_PROCESS_BYTES = 0.75 * 2**30  # With JAX, once it has compiled a sampler.
_WORKING_STATES = 10  # Within one chain's step.
_COPIES_OF_STATES = 4
_COPIES_OF_DRAWS = 2  # Joining the chunks copies them, and so does saving.
_FEWEST_USEFUL_DRAWS = 200


@dataclass(frozen=True)
class Footprint:
    """Bytes of one chain's draw and state, and of the data that all chains share."""

    kernel: AnyKernel
    draw: float
    thinned_draw: float = 0
    state: float = 0
    data: float = 0

    @classmethod
    def of(cls, kernel: AnyKernel, state: PyTree, draw: Mapping[str, object], data: PyTree) -> Self:
        thinned = _bytes([x for name, x in draw.items() if name in kernel.thinned])
        return cls(kernel, _bytes(draw) - thinned, thinned, _bytes(state), _bytes(data))

    def bytes_for(self, settings: Settings) -> float:
        limits, most = settings.kept_draws(self.kernel.kept_draws), settings.most_draws
        kept = self.draw * min(limits["draws"] or most, most)
        kept += self.thinned_draw * min(limits["thinned"] or most, most)
        each = _COPIES_OF_DRAWS * kept + _COPIES_OF_STATES * self.state
        moving = BUFFER_DRAWS * (self.draw + self.thinned_draw)
        moving += _WORKING_STATES * self.state + self.data
        return self.data + settings.chains * each + min(settings.chains, usable_cores()) * moving

    def require_room(self, settings: Settings, how_to_shrink: str) -> None:
        in_use = _in_use()
        needed, limit = in_use + self.bytes_for(settings), memory_limit()
        if needed > limit:
            remedies = self._remedies(settings, limit - in_use, how_to_shrink)
            raise InputError(memory_shortage(needed, "This fit", *remedies))

    def _remedies(self, settings: Settings, room: float, how_to_shrink: str) -> tuple[str, str]:
        """How to make the job smaller, or else a change of settings that costs no accuracy."""

        def fits(chains: int, draws: int | None) -> bool:
            return self.bytes_for(replace(settings, chains=chains, draws=draws)) <= room

        fewer = "Use 4 chains (chains=4, --chains 4)"
        unfixed = "draws (--draws): a run until converged thins what it keeps."
        chains = min(settings.chains, FEW_CHAINS)
        if fits(chains, settings.draws):
            return "", f"{fewer}."
        if fits(settings.chains, None):
            return "", f"Leave out {unfixed}"
        if fits(chains, None):
            return "", f"{fewer}, and leave out {unfixed}"
        useful = range(_FEWEST_USEFUL_DRAWS, self.kernel.kept_draws)
        if count := bisect(useful, False, key=lambda n: not fits(chains, n)):
            how_to_shrink += (
                f" As it is, {chains} chains of draws={useful[count - 1]} (--draws) would fit, but "
                "may not converge."
            )
        return how_to_shrink, ""


def _in_use() -> float:
    return max(psutil.Process().memory_info().rss, _PROCESS_BYTES)


def _bytes(arrays: PyTree) -> int:
    shapes = (x if hasattr(x, "dtype") else jax.typeof(x) for x in jax.tree.leaves(arrays))
    return sum(x.dtype.itemsize * math.prod(x.shape) for x in shapes)
