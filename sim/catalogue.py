"""The simulators by name, for the command line and for study plans.

A simulator's flags are its parameters. Each has the type of its annotation, and as its help the
first sentence about it in the docstring's `Args`. These are read from the source, because importing
a simulator would import NumPy.
"""

import ast
import re
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from biomezoo.data.declaration import Option, options_of
from biomezoo.models.entry import Entry
from biomezoo.models.mediation.options import TrialOptions

if TYPE_CHECKING:
    from biomezoo.sim.simulation import Simulation

type Simulator = Callable[..., Simulation]

_PILOT = {option.name: option for option in options_of(TrialOptions)}
_KINDS = {"int": int, "float": float, "bool": bool, "str": str}
_ARGUMENT = re.compile(r"^    (\w+): (.+?\.)(?:\s|$)", re.MULTILINE | re.DOTALL)
_ZINQ = "zero_inflated_quantiles"
_SIMULATORS = (
    ("pibble", "logistic_normal", "Counts from a two-arm study."),
    ("orthus", "logistic_normal", "Counts and metabolites from a two-arm study."),
    ("micore", "covariance_regression", "Counts whose correlations change with a covariate."),
    ("bnr", "networks", "Networks and a response, as in the BNR paper."),
    ("rgm", "graphs", "Related graphs in several environments, as in the RGM paper."),
    ("mediation", "mediated", "A trial with mediators, drawn from the mediation model."),
    ("tilting", "mediated", "That trial, on compositions resampled from a pilot table."),
    ("thinning", "thinned", "A real table split into two arms, with known effects put in."),
    ("zinq", _ZINQ, "A trial like a pilot study, with its largest direct effects."),
    ("graphical_zinq", _ZINQ, "The same, with effects through the mediators too."),
)


@cache
def simulators() -> dict[str, Entry[Simulator]]:
    entries: dict[str, Entry[Simulator]] = {}
    for name, module, summary in _SIMULATORS:
        # The ZINQ functions pass their keywords on to `ZINQ.of` and `ZINQ.simulate`.
        pilot, function = (_PILOT, "simulate") if module == _ZINQ else ({}, name)
        flags = *pilot.values(), *_flags(module, function)
        entries[name] = Entry(name, summary, f"biomezoo.sim:{name}", flags)
    return entries


def _flags(module: str, name: str) -> Iterator[Option]:
    nodes = ast.walk(ast.parse(Path(__file__).with_name(f"{module}.py").read_bytes()))
    function = next(x for x in nodes if isinstance(x, ast.FunctionDef) and x.name == name)
    parameters = *function.args.args, *function.args.kwonlyargs
    types = {x.arg: ast.unparse(x.annotation) for x in parameters if x.annotation}
    for keyword, sentence in _ARGUMENT.findall(ast.get_docstring(function) or ""):
        if keyword in ("counts", "taxa_are_rows", "min_prevalence"):  # As the models have them.
            yield _PILOT[keyword]
        elif keyword in types.keys() - {"seed", "graphical"}:  # The command itself settles these.
            kind = _KINDS[types[keyword].removesuffix(" | None")]
            metavar = "NAME" if kind is str else None
            yield Option(" ".join(sentence.split()), metavar, kind, name=keyword)
