"""Parsing formulas, and refusing any that could run code.

formulaic evaluates a factor such as `log(age)` as Python, so each one's syntax tree must
pass an allow-list first.
"""

import ast
import re
from collections.abc import Iterable
from dataclasses import dataclass

from formulaic import Formula, SimpleFormula
from formulaic.errors import FormulaicError
from formulaic.parser.types import Factor
from formulaic.utils.code import sanitize_variable_names

from biomezoo.data.errors import InputError

TRANSFORMS = (
    *("C", "I", "center", "scale", "poly", "bs", "cr"),
    *("log", "log2", "log10", "log1p", "sqrt", "exp"),
)
_OPERATORS = (
    *(ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Pow, ast.USub, ast.UAdd),
    *(ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.Eq, ast.NotEq),
)
_STRUCTURE = (ast.Expression, ast.BinOp, ast.UnaryOp, ast.Compare, ast.keyword, ast.Load)
_LARGEST_SIZE_ARGUMENT = 100


@dataclass(frozen=True)
class ParsedFormula:
    formula: SimpleFormula
    columns: list[str]
    """Every metadata column that it uses."""
    declared_factors: set[str]
    """The columns that it wraps in `C()`."""
    transformed: set[str]
    """The columns that it does arithmetic on."""


def parse_formula(text: str) -> ParsedFormula:
    try:
        formula = Formula(text)
    except (FormulaicError, SyntaxError, ValueError) as error:
        reason = str(error).splitlines()[0].split(". ")[0].rstrip(".")
        raise InputError(
            f"Cannot read the formula {text!r}: {reason}. List the covariates, as in '~ a + b'."
        ) from error
    if not isinstance(formula, SimpleFormula) or len(formula) == 0:
        raise InputError(f"The formula {text!r} should list covariates only, as in '~ a + b'.")
    columns, declared_factors, transformed = [], set(), set()
    for factor in (factor for term in formula for factor in term.factors):
        if factor.eval_method is Factor.EvalMethod.LOOKUP:
            columns.append(factor.expr)
        elif factor.eval_method is Factor.EvalMethod.PYTHON:
            aliases: dict[str, str] = {}
            tree = ast.parse(sanitize_variable_names(factor.expr, {}, aliases), mode="eval")
            used = [aliases.get(name, name) for name in _checked_names(tree, factor.expr)]
            columns += used
            if _is_call_to(tree.body, "C"):
                declared_factors.update(used)
            elif not any(isinstance(node, ast.Compare) for node in ast.walk(tree)):
                transformed.update(used)
    return ParsedFormula(formula, list(dict.fromkeys(columns)), declared_factors, transformed)


def with_names_quoted(formula: str, columns: Iterable[str]) -> str:
    """Put backticks around bare columns such as `body mass` and `sex-at-birth`.

    A name that also reads as a formula in other columns, such as a-b beside a and b, is left.
    """
    columns = set(columns)
    awkward = [
        name
        for name in sorted(columns, key=len, reverse=True)
        if not (
            name.isidentifier()
            or "`" in name
            or set(re.findall(r"[^\W\d][\w.]*", name)) - set(TRANSFORMS) <= columns - {name}
        )
    ]
    if not awkward:
        return formula
    pattern = (
        rf"""(`[^`]*`|'[^']*'|"[^"]*")|(?<![\w.])(?:{"|".join(map(re.escape, awkward))})(?![\w.])"""
    )
    return re.sub(pattern, lambda match: match[1] or f"`{match[0]}`", formula)


def formula_columns(formula: str | None, columns: Iterable[str]) -> list[str]:
    return parse_formula(with_names_quoted(formula or "~ 1", columns)).columns


def _checked_names(tree: ast.Expression, factor: str) -> list[str]:
    functions = [node.func for node in ast.walk(tree) if isinstance(node, ast.Call)]
    if not all(map(_is_allowed, ast.walk(tree))):
        raise InputError(
            f"The formula term {factor!r} is not allowed. Terms may use column names, arithmetic "
            f"on them and these functions: {', '.join(TRANSFORMS)}. Put backticks around a name "
            "with spaces or punctuation, and set reference levels with reference_level."
        )
    return [n.id for n in ast.walk(tree) if isinstance(n, ast.Name) and n not in functions]


def _is_allowed(node: ast.AST) -> bool:
    match node:
        case ast.Call():
            sizes = [*node.args[1:], *(keyword.value for keyword in node.keywords)]
            return _is_call_to(node, *TRANSFORMS) and all(map(_is_small_number, sizes))
        case ast.BinOp():
            # Arithmetic on constants alone, such as 9**9**9, could run for ever.
            uses_column = any(isinstance(child, ast.Name) for child in ast.walk(node))
            return uses_column or not isinstance(node.op, ast.Pow | ast.Mult)
        case ast.Constant(value=str(text)):
            # formulaic pastes a factor's text into code that it generates.
            return text.isprintable() and not set(text) & set("\"'\\`")
        case ast.Constant(value=value):
            return isinstance(value, int | float)
        case ast.Name():
            return not node.id.startswith("__")
    return isinstance(node, _OPERATORS + _STRUCTURE)


def _is_call_to(node: ast.AST, *names: str) -> bool:
    return isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id in names


def _is_small_number(node: ast.AST) -> bool:
    return (
        isinstance(node, ast.Constant)
        and isinstance(node.value, int | float)
        and node.value <= _LARGEST_SIZE_ARGUMENT
    )
