"""Commands whose flags come from a model's or simulator's entry."""

from collections.abc import Callable
from inspect import Parameter, Signature, signature
from typing import Annotated

import typer

from biomezoo.data.declaration import Option
from biomezoo.data.errors import InputError
from biomezoo.models.entry import Entry


def add_entry_command[T](app: typer.Typer, entry: Entry[T], run: Callable[..., None]) -> None:
    """Add a command with the entry's flags and those of `run`.

    `run` is called with the entry, the keywords that were given for it, and its own flags.
    """

    def command(**flags: object) -> None:
        given = {option: flags.pop(option.name) for option in entry.options}
        keywords = {o.name: _parsed(o, value) for o, value in given.items() if value is not None}
        run(entry, keywords, **flags)

    own = [p for p in signature(run).parameters.values() if p.kind is p.KEYWORD_ONLY]
    parameters = [*map(_parameter, entry.options), *own]
    command.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    app.command(entry.name, help=entry.summary, no_args_is_help=True)(command)


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


def words_of(name: str, value: object) -> list[str]:
    """A keyword as it is typed on the command line."""
    values = [f"{k}={x}" for k, x in value.items()] if isinstance(value, dict) else [str(value)]
    return [word for x in values for word in (flag_of(name), x)]


def _parameter(option: Option) -> Parameter:
    kind = list[str] if option.kind is dict else option.kind
    negated = f"/{flag_of(f'no_{option.name}')}" if option.can_be_negated else ""
    flag = typer.Option(flag_of(option.name) + negated, help=option.help, metavar=option.metavar)
    default, annotation = Parameter.empty if option.required else None, Annotated[kind, flag]
    return Parameter(option.name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _parsed(option: Option, value: object) -> object:
    if not (option.kind is dict and isinstance(value, list)):
        return value
    for pair in value:
        if "=" not in pair:
            raise InputError(f"{flag_of(option.name)} takes {option.metavar}, not {pair!r}.")
    return dict(pair.split("=", 1) for pair in value)
