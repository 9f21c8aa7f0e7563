"""Parsing formulas, and refusing any that could run code.

formulaic evaluates a factor such as `log(age)` as Python, so each one's syntax tree must
pass an allow-list first.
"""

import ast
import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

from formulaic import Formula, SimpleFormula
from formulaic.errors import FormulaicError
from formulaic.parser.algos.tokenize import tokenize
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
_R_FACTORS = "factor", "ordered", "as_factor"
_HIGHEST_ORDER = 10
_MOST_PRODUCTS = 50_000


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
        _check_powers(text)
        formula = Formula(text)
    except InputError:
        raise
    except (FormulaicError, SyntaxError, ValueError) as error:
        reason = str(error).splitlines()[0].split(". ")[0].rstrip(".")
        advice = "List the covariates, as in '~ a + b'."
        if from_r := re.search(r"as\.factor(\(.*?\))", text):
            advice = f"Write C{from_r[1]}."
        raise InputError(f"Cannot read the formula {text!r}: {reason}. {advice}") from error
    if not isinstance(formula, SimpleFormula) or len(formula) == 0:
        raise InputError(f"The formula {text!r} should list covariates only, as in '~ a + b'.")
    columns, declared_factors, transformed = [], set(), set()
    for factor in (factor for term in formula for factor in term.factors):
        if factor.eval_method is Factor.EvalMethod.LOOKUP:
            columns.append(factor.expr)
        elif factor.eval_method is Factor.EvalMethod.PYTHON:
            aliases: dict[str, str] = {}
            tree = ast.parse(sanitize_variable_names(factor.expr, {}, aliases), mode="eval")
            used = _checked_names(tree, factor.expr, aliases)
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
    quotable = [x for x in columns if not (x.isidentifier() or "`" in x)]
    parts = {x: set(re.findall(r"[^\W\d][\w.]*", x)) - set(TRANSFORMS) for x in quotable}
    awkward = sorted((x for x in quotable if not parts[x] <= columns - {x}), key=len, reverse=True)
    if not awkward:
        return formula
    names = "|".join(map(re.escape, awkward))
    pattern = rf"""(`[^`]*`|'[^']*'|"[^"]*")|(?<![\w.])(?:{names})(?![\w.])"""
    return re.sub(pattern, lambda match: match[1] or f"`{match[0]}`", formula)


def formula_columns(formula: str | None, columns: Iterable[str]) -> list[str]:
    return parse_formula(with_names_quoted(formula or "~ 1", columns)).columns


def _check_powers(text: str) -> None:
    """In a formula a power crosses terms, so that age^2 is just age."""
    tokens = [str(token.token) for token in tokenize(text)]
    openings: list[int] = []
    group: list[str] = []
    products = 1
    for place, (before, token) in enumerate(pairwise(["", *tokens])):
        if token == "(":
            openings.append(place)
        elif token == ")" and openings:
            group = tokens[openings.pop() : place]
        elif token in ("^", "**"):
            power = "".join(tokens[place + 1 : place + 2])
            terms = 1 + sum(x in ("+", "*", "/") for x in group) if before == ")" else 1
            if terms == 1:
                base = "".join(group[1:]) if before == ")" else before
                raise InputError(
                    f"In a formula, {base}{token}{power} crosses {base} with itself, which adds "
                    f"nothing. For a power, write I({base} ** {power})."
                )
            order = int(power) if power.isdigit() else _HIGHEST_ORDER + 1
            if order > _HIGHEST_ORDER or (products := products * terms**order) > _MOST_PRODUCTS:
                raise InputError(
                    f"The formula {text!r} asks for too many interactions. (a + b + c)**2 gives "
                    "all those of two terms; list any others, as in a:b:c."
                )


def _rewording(tree: ast.Expression) -> str | None:
    """What to write in place of the usual habits from R."""
    for node in ast.walk(tree):
        match node:
            case ast.BinOp(op=ast.BitXor()):
                return ast.unparse(tree).replace("^", "**")
            case ast.Call(args=[first, *_]) if ast.unparse(node.func) in _R_FACTORS:
                return f"C({ast.unparse(first)})"
            case ast.Call(func=ast.Name("C"), args=[first, *_]) if not isinstance(first, ast.Name):
                return f"I({ast.unparse(first)})"
            case ast.Call(func=ast.Name("ns"), args=[first, *_]):
                return f"cr({ast.unparse(first)}, df=4)"
            case ast.Call(func=ast.Name("log"), args=[first, *more]) if more or node.keywords:
                base = ast.unparse(more[0] if more else node.keywords[0].value)
                if base in ("2", "10"):
                    return f"log{base}({ast.unparse(first)})"
                return f"I(log({ast.unparse(first)}) / log({base}))"
    return None


def _checked_names(tree: ast.Expression, factor: str, aliases: dict[str, str]) -> list[str]:
    functions = [node.func for node in ast.walk(tree) if isinstance(node, ast.Call)]
    if (instead := _rewording(tree)) is not None:
        for alias, name in aliases.items():
            instead = instead.replace(alias, name if name.isidentifier() else f"`{name}`")
        raise InputError(f"The formula term {factor!r} is not allowed. Write {instead}.")
    if not all(map(_is_allowed, ast.walk(tree))):
        raise InputError(
            f"The formula term {factor!r} is not allowed. Terms may use column names, arithmetic "
            f"on them and these functions: {', '.join(TRANSFORMS)}. Put backticks around a name "
            "with spaces or punctuation, and set reference levels with reference_level."
        )
    names = [n.id for n in ast.walk(tree) if isinstance(n, ast.Name) and n not in functions]
    return [aliases.get(name, name) for name in names]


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
    value = node.value if isinstance(node, ast.Constant) else None
    return isinstance(value, int | float) and value <= _LARGEST_SIZE_ARGUMENT
