"""Write docs/reference.md from the docstrings of the public names.

Usage: python tools/api_reference.py
"""

import inspect
import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import get_origin

import biomezoo as bz
from biomezoo import extend
from biomezoo.models.registry import MODELS

PAGE = Path(__file__).parents[1] / "docs" / "reference.md"
_HEAD = """# Reference

Every public name, from its docstring, which `help()` also shows. [Python API](api.md) is the short
tour. The examples assume these imports:

    import biomezoo as bz
    import numpy as np
    import pandas as pd

<!-- Written by `make reference`. Edit the docstrings, and not this page. -->
"""


@dataclass(frozen=True)
class Item:
    """A class, function, method or property, under the name by which users first meet it."""

    name: str
    value: object
    doc: str
    is_property: bool = False

    @property
    def parameters(self) -> list[inspect.Parameter]:
        if self.is_property or (inspect.isclass(self.value) and issubclass(self.value, Exception)):
            return []
        found = inspect.signature(self.value).parameters.values()
        return [x for x in found if x.name not in ("self", "cls") and x.name[0] != "_"]

    @property
    def sections(self) -> dict[str, str]:
        """The text before any heading is under ''."""
        parts = re.split(
            r"^(Args|Attributes|Returns|Yields|Raises|Example):\n", self.doc, flags=re.M
        )
        return dict(zip(["", *parts[1::2]], map(textwrap.dedent, parts[::2]), strict=True))

    @property
    def lacks(self) -> list[str]:
        sections = self.sections
        missing = [] if sections[""].strip() else ["a summary"]
        if self.is_property:
            return missing
        described = "\n".join(sections.get(x, "") for x in ("Args", "Attributes"))
        named = re.findall(r"\w+", " ".join(re.findall(r"^([\w*, ]+):", described, re.M)))
        missing += [f"the argument {x.name}" for x in self.parameters if x.name not in named]
        returns = inspect.isroutine(self.value) and inspect.signature(self.value).return_annotation
        if returns and not sections.keys() & {"Returns", "Yields"}:
            missing.append("Returns")
        return missing + ([] if ">>> " in sections.get("Example", "") else ["an Example"])


def public_items() -> dict[str, list[Item]]:
    """By heading. A member that several classes share comes once, under the first of them."""
    exported = {
        prefix + name: getattr(module, name)
        for prefix, module in (("", bz), ("sim.", bz.sim), ("extend.", extend))
        for name in module.__all__
    }
    exported = {name: x for name, x in exported.items() if callable(x)}
    models = [entry.load() for entry in MODELS.values() if isinstance(entry.target, str)]
    fits = list(dict.fromkeys(model.fit_class for model in models))
    plots = [_returned(fit.plot.fget) for fit in fits]
    results = {_returned(x) for x in exported.values() if not inspect.isclass(x)}
    results = {x for x in results if x.__module__.startswith("biomezoo")} - {*exported.values()}
    of_models = {"Model": exported.pop("extend.Model")}
    of_models |= {x.__name__: exported.pop(x.__name__) for x in models}
    groups = {
        "Models": of_models,
        "Fits": {"Fit": exported.pop("extend.Fit")} | {x.__name__: x for x in fits},
        "Plots": {x.__name__: x for x in plots},
        "Functions and errors": {k: x for k, x in exported.items() if "." not in k},
        "Simulation": {k: x for k, x in exported.items() if k.startswith("sim.")},
        "Other results": {x.__name__: x for x in sorted(results, key=lambda x: x.__name__)},
        "Extending": {k: x for k, x in exported.items() if k.startswith("extend.")},
    }
    seen: set[tuple[str, str]] = set()
    return {
        title: [item for name, value in group.items() for item in _items(name, value, seen)]
        for title, group in groups.items()
    }


def _returned(function: object) -> type:
    annotation = inspect.signature(function).return_annotation
    found = get_origin(annotation) or annotation
    return found if inspect.isclass(found) else object


def _items(name: str, value: object, seen: set[tuple[str, str]]) -> Iterator[Item]:
    doc = inspect.cleandoc(value.__doc__ or "")
    if not inspect.isclass(value):
        yield Item(name, value, doc)
        return
    if generated := re.search(
        r"^Args:\n.*", vars(value).get("__init__", "").__doc__ or "", re.M | re.S
    ):
        doc = f"{doc}\n\n{generated[0]}"
    yield Item(name, value, doc)
    for member in sorted(dir(value)):
        found = inspect.getattr_static(value, member)
        owners = [x for x in value.__mro__ if member in vars(x)]
        is_property = isinstance(found, property | cached_property)
        is_method = inspect.isfunction(found) or isinstance(found, classmethod | staticmethod)
        if member[0] == "_" or not owners[0].__module__.startswith("biomezoo"):
            continue
        # An override takes its base's text, unless it has a whole one of its own.
        docs = [inspect.cleandoc(vars(x)[member].__doc__ or "") for x in owners]
        doc = next((x for x in docs if "Example:" in x), next(filter(None, docs), ""))
        if (is_property or is_method) and (member, doc or name) not in seen:
            seen.add((member, doc or name))
            yield Item(f"{name}.{member}", getattr(value, member), doc, is_property)


def _markdown(item: Item) -> str:
    is_member = "." in item.name.removeprefix("sim.").removeprefix("extend.")
    lines = [f"{'####' if is_member else '###'} `{item.name}`"]
    if item.parameters:
        bare = (x.replace(annotation=x.empty) for x in item.parameters)
        call = f"{item.name.rpartition('.')[2]}{inspect.Signature(list(bare))}"
        lines.append(textwrap.fill(call, 96, initial_indent=" " * 4, subsequent_indent=" " * 8))
    for heading, text in sorted(item.sections.items(), key=lambda x: x[0] == "Example"):
        if heading == "Example":
            lines.append(f"```pycon\n{text.strip()}\n```")
        elif heading in ("Args", "Attributes", "Raises"):
            entries = (re.split(r":\s", x, maxsplit=1) for x in re.split(r"\n(?=\S)", text.strip()))
            lines.append("\n".join(f"- `{x[0]}`: {' '.join(x[-1].split())}" for x in entries))
        else:
            lines.append(f"**{heading}:** {text.strip()}" if heading else text.strip())
    return "\n\n".join(lines)


def page() -> str:
    parts = [_HEAD.strip()]
    for title, items in public_items().items():
        parts += [f"## {title}", *map(_markdown, items)]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
