"""The draws of a run so far, in bounded memory."""

from dataclasses import dataclass, replace

import numpy as np

from biomezoo.inference.mcmc.kernel import Draws


@dataclass(frozen=True)
class History:
    """Every `stride`-th draw. The stride doubles whenever more than `limit` would be kept.

    It is immutable, so that Ctrl-C cannot leave it half updated.
    """

    limit: int | None
    stride: int = 1
    seen: int = 0
    parts: tuple[Draws, ...] = ()

    def extended(self, draws: Draws) -> "History":
        if not draws:
            return self
        skipped = -self.seen % self.stride
        part = {name: _every(self.stride, values[:, skipped:]) for name, values in draws.items()}
        seen = self.seen + next(iter(draws.values())).shape[1]
        grown = replace(self, seen=seen, parts=(*self.parts, part))
        while grown.limit is not None and grown.seen > grown.limit * grown.stride:
            halved = {name: _every(2, values) for name, values in grown.draws().items()}
            grown = replace(grown, stride=2 * grown.stride, parts=(halved,))
        return grown

    def joined(self) -> "History":
        """The same draws in one piece, which `draws` then returns without copying."""
        return replace(self, parts=(self.draws(),))

    def draws(self) -> Draws:
        if len(self.parts) <= 1:
            return self.parts[0] if self.parts else {}
        return {name: np.concatenate([x[name] for x in self.parts], 1) for name in self.parts[0]}


def _every(stride: int, values: np.ndarray) -> np.ndarray:
    # A view would keep the dropped draws alive.
    return np.ascontiguousarray(values[:, ::stride])
