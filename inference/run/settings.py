"""How a model is to be sampled, and how the run went."""

from dataclasses import dataclass
from numbers import Integral

from biomezoo.data.errors import InputError, require_known

SAMPLERS = ("gibbs", "nuts")
METHODS = ("exact", "laplace")
FEWEST_DRAWS = 8
FEW_CHAINS, MANY_CHAINS = 4, 32
_SUPERCHAINS = 8
_SHORT_CHAIN_FACTOR = 4
_KEPT_THINNED_DRAWS = 50


def superchains_of(chains: int) -> int:
    """The number of starts. Many chains share them in turn, and are judged by nested R-hat."""
    return _SUPERCHAINS if chains >= MANY_CHAINS else chains


@dataclass(frozen=True)
class Settings:
    seed: int
    chains: int
    warmup: int
    draws: int | None
    """Draws per chain, or None to run until converged."""
    max_draws: int
    sampler: str
    method: str = "exact"

    def __post_init__(self) -> None:
        require_known(self.sampler, SAMPLERS, "a sampler")
        require_known(self.method, METHODS, "a method")
        if self.method != "exact" and self.sampler != "gibbs":
            raise InputError("An approximation has no sampler to choose. Give method or sampler.")
        lowest = {"seed": 0, "chains": 1, "warmup": 0, "max_draws": FEWEST_DRAWS}
        if self.draws is not None:
            lowest["draws"] = FEWEST_DRAWS
        for name, least in lowest.items():
            value = getattr(self, name)
            if not isinstance(value, Integral) or not least <= int(value) < 2**63:
                raise InputError(f"{name} must be a whole number from {least} up, not {value!r}.")
            object.__setattr__(self, name, int(value))

    @property
    def most_draws(self) -> int:
        return self.max_draws if self.draws is None else self.draws

    def per_chain(self, draws: int) -> int:
        """Many chains hold as much as a few do, in fewer draws each."""
        return draws // (_SHORT_CHAIN_FACTOR if self.chains >= MANY_CHAINS else 1)

    def kept_draws(self, until_converged: int) -> dict[str, int | None]:
        """The most that each chain keeps of each group of arrays. None means all."""
        limit = self.per_chain(until_converged) if self.draws is None else None
        return {"draws": limit, "stats": limit, "thinned": self.per_chain(_KEPT_THINNED_DRAWS)}


@dataclass(frozen=True)
class RunRecord:
    draws: int
    """Iterations per chain after warm-up."""
    stride: int
    """One in this many of them is kept."""
    thinned_stride: int
    interrupted: bool
    seconds: float
    cpu_seconds: float
    device: str
    versions: dict[str, str]
    sampler_version: int | None = None
    """Fits of formats 1 and 2 did not record it."""
