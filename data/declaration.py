"""Declaring a model's options once, as the fields of a frozen dataclass.

The constructor's signature, `help()`, the command's flags, the keys of a study's plan and the
record in a saved fit all come from those fields. Nothing here imports NumPy, pandas or JAX, so that
the command line starts at once.
"""

import inspect
import json
import os
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import MISSING, Field, dataclass, fields, replace
from pathlib import Path
from typing import Concatenate, get_args, get_type_hints

from biomezoo.data.errors import require_known

type Json = str | float | bool | Sequence[Json] | Mapping[str, Json] | None


@dataclass(frozen=True)
class Option:
    """What annotates a field to make it an option: `Annotated[int, Option("Its help.")]`."""

    help: str
    metavar: str | None = None
    """What stands for the value in `--help`. FILE and PATH make the flag a path."""
    kind: object = None
    """The flag's type, by default the field's first. `dict` is a flag repeated as KEY=VALUE."""
    can_be_negated: bool = False
    """A switch that is also written --no-NAME."""
    required: bool = False
    name: str = ""
    """The field's."""


def options_of(declaration: type) -> tuple[Option, ...]:
    """A dataclass's options: the positional ones, its own, and then those that it inherits."""
    names = [name for part in declaration.__mro__ for name in inspect.get_annotations(part)]
    positional = [field for field in fields(declaration) if not field.kw_only]
    keywords = [field for field in fields(declaration) if field.kw_only]
    keywords.sort(key=lambda field: names.index(field.name))
    return tuple(_option(field) for field in positional + keywords)


def _option(field: Field[object]) -> Option:
    annotation, option = get_args(field.type)
    first = (*get_args(annotation), annotation)[0]  # Of a union's members.
    kind = option.kind or (Path if option.metavar in ("FILE", "PATH") else first)
    required = option.required or field.default is MISSING
    return replace(option, name=field.name, kind=kind, required=required)


def takes[**P, O, M](
    declaration: Callable[P, O],
) -> Callable[[Callable[[M, O], None]], Callable[Concatenate[M, P], None]]:
    """Turn `__init__(self, options)` into a constructor whose arguments are those options."""
    assert isinstance(declaration, type)
    options, declared = options_of(declaration), inspect.signature(declaration).parameters
    types = get_type_hints(declaration)
    parameters = [inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)]
    parameters += [declared[x.name].replace(annotation=types[x.name]) for x in options]
    lines = (
        textwrap.fill(f"    {x.name}: {x.help}", 92, subsequent_indent=" " * 8) for x in options
    )
    summary = "\n".join(["Read and check the input. `fit` then samples.\n\nArgs:", *lines])

    def decorate(build: Callable[[M, O], None]) -> Callable[Concatenate[M, P], None]:
        def construct(model: M, /, *arguments: P.args, **keywords: P.kwargs) -> None:
            for name in keywords:
                require_known(name, declared, f"an option of {getattr(model, 'name', 'this')}")
            given = declaration(*arguments, **keywords)
            build(model, given)
            vars(model)["options"] = _recorded(given)

        vars(construct)["__signature__"] = inspect.Signature(parameters)
        construct.__doc__, construct.__name__ = summary, build.__name__
        construct.__module__, construct.__qualname__ = build.__module__, build.__qualname__
        return construct

    return decorate


def _recorded(given: object) -> dict[str, Json]:
    """The options that differ from their defaults. A table or a file is only named."""

    def named(value: object) -> object:
        if isinstance(value, os.PathLike):
            return Path(value).name
        if getattr(value, "shape", None) == () and hasattr(value, "item"):  # A NumPy scalar.
            return value.item()
        return f"<{type(value).__name__}>"

    recorded = {}
    for option in options_of(type(given)):
        value = getattr(given, option.name)
        if value is getattr(type(given), option.name, MISSING):
            continue
        if option.kind is Path and isinstance(value, str):
            value = Path(value)
        elif option.kind is Path and option.name != "prior":  # A prior's settings are kept.
            value = named(value)
        recorded[option.name] = json.loads(json.dumps(value, default=named, skipkeys=True))
    return recorded
