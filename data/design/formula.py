"""Design matrices from a formula and metadata."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from formulaic import FactorValues, ModelSpec, SimpleFormula
from formulaic.errors import FormulaicError
from formulaic.transforms import TRANSFORMS, stateful_transform
from jaxtyping import Float

from biomezoo.data.design.formula_syntax import ParsedFormula, parse_formula, with_names_quoted
from biomezoo.data.errors import InputError, listing, lookalikes, require_known
from biomezoo.data.tables.checked import refuse_values, source_of, with_source
from biomezoo.data.tables.columns import as_factor, complete_column, level_name, numeric_column
from biomezoo.data.tables.dates import days_of

INTERCEPT = "Intercept"
_COLLINEAR = 1e-9
_LEAST_SPREAD = 1e-12
_ROUNDING = 1e-14
_MOST_NUMBERED_LEVELS = 10
_ID_COLUMN = re.compile(
    r"(.*[\W_])?id|(host|subject|patient|participant|individual|donor|mouse|animal|cage)(_?id)?",
    re.IGNORECASE,
)


@stateful_transform
def _natural_spline(
    values: pd.Series, *sizes: int, _state: object = None, **options: object
) -> FactorValues:
    """Its columns add up to one, so beside an intercept the first is left out, as a factor's is."""
    basis = TRANSFORMS["cr"](values, *sizes, _state=_state, **options)
    return FactorValues(basis, spans_intercept=True, drop_field=1)


_CONTEXT = {"log1p": np.log1p, "sqrt": np.sqrt, "cr": _natural_spline}


@dataclass(frozen=True)
class Design:
    formula: str
    matrix: pd.DataFrame
    """Samples by terms."""
    covariates: pd.DataFrame
    """The columns that the formula uses. A factor's first category is its reference level."""

    def __str__(self) -> str:
        factors = self.covariates.select_dtypes("category")
        references = ", ".join(f"{name} = {x.cat.categories[0]}" for name, x in factors.items())
        return self.formula + (f" (reference levels: {references})" if references else "")

    def rows(self, places: np.ndarray) -> "Design":
        return Design(self.formula, self.matrix.iloc[places], self.covariates.iloc[places])

    def at(self, metadata: pd.DataFrame) -> pd.DataFrame:
        """The design matrix of new samples, with this one's levels, centres and knots."""
        covariates = {name: _like(metadata, known) for name, known in self.covariates.items()}
        trained = _materialise(parse_formula(self.formula).formula, self.covariates, "the fit")[1]
        new = pd.DataFrame(covariates, index=metadata.index)
        return _materialise(trained, new, source_of(metadata))[0]


def build_design(
    formula: str | None,
    metadata: pd.DataFrame | None,
    samples: pd.Index,
    reference_level: Mapping[str, object] | None = None,
) -> Design:
    """Build a full-rank design for `samples`, to which `metadata` is already aligned."""
    formula = "~ 1" if formula is None else unicodedata.normalize("NFC", formula)
    formula = with_names_quoted(formula, [] if metadata is None else metadata.columns)
    parsed = parse_formula(formula)
    references = dict(reference_level or {})
    for column in references:
        if column not in parsed.columns:
            raise InputError(f"reference_level names {column!r}, which {formula!r} does not use.")
    if metadata is None:
        if parsed.columns:
            raise InputError(f"The formula uses {listing(parsed.columns)}, so it needs metadata.")
        metadata = with_source(pd.DataFrame(index=samples), "metadata")

    columns = {x: _covariate(metadata, x, parsed, references.get(x)) for x in parsed.columns}
    covariates = pd.DataFrame(columns, index=samples)
    matrix, _ = _materialise(parsed.formula, covariates, source_of(metadata))
    check_full_rank(matrix)
    return Design(formula, matrix, covariates)


def _materialise(
    formula: SimpleFormula | ModelSpec, covariates: pd.DataFrame, source: str
) -> tuple[pd.DataFrame, ModelSpec]:
    try:
        with np.errstate(all="ignore"):
            built = formula.get_model_matrix(covariates, context=_CONTEXT, na_action="ignore")
        matrix = pd.DataFrame(np.asarray(built, float), covariates.index, list(built.columns))
    except (FormulaicError, TypeError, ValueError) as error:
        reason = str(error)
        if "extend beyond" in reason:  # formulaic advises an argument that is not allowed here.
            reason = (
                "a value lies outside the range that bs() was fitted on, where its curve is not "
                "defined. Stay within it, or fit with cr(), which goes on in a straight line."
            )
        raise InputError(f"Cannot apply the formula to {source}: {reason}") from error
    bad, remedy = ~np.isfinite(matrix.to_numpy()), "Change the transform or the value."
    refuse_values(with_source(matrix, source), bad, "is not a finite number", remedy)
    return matrix, built.model_spec


def _like(metadata: pd.DataFrame, known: pd.Series) -> pd.Series:
    """A column of new samples, coded as `known` was."""
    if not isinstance(known.dtype, pd.CategoricalDtype):
        return numeric_column(metadata, str(known.name))
    values, where = complete_column(metadata, str(known.name))
    levels = values.astype(object).map(level_name)
    for level in levels.unique():
        require_known(level, known.cat.categories, f"a level that the fit has seen ({where})")
    return levels.astype(known.dtype)


def _covariate(
    metadata: pd.DataFrame, name: str, parsed: ParsedFormula, reference: object | None
) -> pd.Series:
    values, where = complete_column(metadata, name)
    if values.nunique() == 1:
        raise InputError(
            f"{where}: is constant ({str(values.iloc[0])!r}) in these samples, so it can have no "
            "effect. Remove it from the formula."
        )
    is_factor = name in parsed.declared_factors or reference is not None
    if pd.api.types.is_numeric_dtype(values) and not pd.api.types.is_bool_dtype(values):
        if not is_factor:
            _check_not_an_id(values, where, parsed)
            return values.astype(float)
    elif not is_factor and not isinstance(values.dtype, pd.CategoricalDtype):
        if (days := days_of(values, where)) is not None:
            return days
        _check_not_a_quantity(values, where)
        _check_spelling(values, where)
    return as_factor(values, reference, where)


def _check_not_an_id(values: pd.Series, where: str, parsed: ParsedFormula) -> None:
    name = values.name
    if _ID_COLUMN.fullmatch(name) and name not in parsed.transformed and values.nunique() > 2:
        raise InputError(
            f"{where}: looks like an identifier, but would be fitted as a slope. Write "
            f"C({name}) for one effect per value, or I({name}) if a slope is meant."
        )


def _check_not_a_quantity(values: pd.Series, where: str) -> None:
    """Refuse text that is mostly numbers, which would become a level per value."""
    text = values.astype(str)
    numbers = pd.to_numeric(text.str.replace(",", "."), errors="coerce")
    words = text[numbers.isna()]
    remedy = f"or write C({values.name}) to treat it as a factor."
    if 0 < words.nunique() < numbers.nunique():
        raise InputError(
            f"{where}: holds numbers, but sample {words.index[0]!r} has {words.iloc[0]!r}. "
            f"Correct it, {remedy}"
        )
    if words.empty and (numbers.nunique() > _MOST_NUMBERED_LEVELS or (numbers % 1).any()):
        raise InputError(
            f"{where}: holds numbers stored as text, perhaps because another row has a word. "
            f"Make the whole column numeric, {remedy}"
        )


def _check_spelling(values: pd.Series, where: str) -> None:
    if alike := lookalikes(values.astype(str).unique()):
        raise InputError(
            f"{where}: {listing(alike)} look like one level. Spell them alike, or write "
            f"C({values.name}) to keep them apart."
        )


def least_squares(design: Float[np.ndarray, "sample term"]) -> Float[np.ndarray, "term sample"]:
    """The map from a response to its coefficients, accurate in any units."""
    basis, triangle = np.linalg.qr(design)
    return np.linalg.solve(triangle, basis.T)


def check_full_rank(matrix: pd.DataFrame) -> None:
    samples, terms = matrix.shape
    if terms > samples:
        raise InputError(
            f"{source_of(matrix)}: the formula gives {terms} terms for {samples} samples. "
            "Remove some, and check for a factor with a level per sample."
        )
    values = matrix.to_numpy()
    lengths = np.linalg.norm(values, axis=0)
    triangle = np.linalg.qr(values / np.where(lengths > 0, lengths, 1), mode="r")
    # Against a column's spread and not its size, so that its origin does not matter.
    spreads = np.linalg.norm(values - values.mean(axis=0), axis=0) / np.where(lengths, lengths, 1)
    dependent = np.abs(np.diag(triangle)) < np.maximum(_COLLINEAR * spreads, _LEAST_SPREAD)
    if not dependent.any():
        return
    first = dependent.argmax()
    weights = np.linalg.solve(triangle[:first, :first], triangle[:first, first])
    partners = matrix.columns[:first][np.abs(weights) > 1e-6].drop(INTERCEPT, errors="ignore")
    if not len(partners) and np.ptp(values[:, first]) > _ROUNDING * np.abs(values[:, first]).max():
        name = matrix.columns[first]
        raise InputError(
            f"{source_of(matrix)}: the term {name!r} varies by only {np.ptp(values[:, first]):.3g} "
            f"around {values[:, first].mean():.3g}, too little to compute with. "
            f"Write center({name})."
        )
    fault = f"is collinear with {listing(partners)}" if len(partners) else "is constant"
    raise InputError(
        f"{source_of(matrix)}: the term {matrix.columns[first]!r} {fault} in these samples, so "
        "its effect cannot be told apart. Remove it from the formula, or merge levels."
    )
