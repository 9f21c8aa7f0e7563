"""How a model or simulator is known to the command line and to studies, without importing JAX."""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Self

from biomezoo.data.declaration import Option, options_of


@dataclass(frozen=True)
class Entry[T]:
    """`T` is what it loads: a model's class, or a simulator."""

    name: str
    summary: str
    target: T | str
    """Or "module:name", to import it when it is first needed."""
    options: tuple[Option, ...] = ()

    @classmethod
    def declared(cls, name: str, target: str, declaration: type) -> Self:
        return cls(name, declaration.__doc__ or "", target, options_of(declaration))

    def load(self) -> T:
        return resolve_name(self.target) if isinstance(self.target, str) else self.target
