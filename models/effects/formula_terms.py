"""What each term of a design compares, in words, and how large one step of it is."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from biomezoo.data.design.formula import INTERCEPT

_LEVEL = re.compile(r"(?P<factor>.+?)\[(?:T\.)?(?P<level>.*)\]", re.DOTALL)
_PART = re.compile(r"(?:\[.*?\](?=:|$)|\(.*?\)|[^:])+", re.DOTALL)


class FormulaTerms(NamedTuple):
    names: list[str]
    comparisons: list[str]
    steps: Float[np.ndarray, " term"]
    """From one level to the other, or two sds."""
    is_effect: Bool[np.ndarray, " term"]
    """False for an intercept, and for the means of levels that stand in for one."""

    @classmethod
    def of(cls, matrix: pd.DataFrame, factors: pd.DataFrame) -> "FormulaTerms":
        """`factors` holds the columns of the metadata that the terms are made of."""
        names, values = list(matrix.columns), matrix.to_numpy(float)
        steps = np.where(matrix.nunique() == 2, np.ptp(values, axis=0), 2 * values.std(axis=0))
        is_effect = np.array(names) != INTERCEPT
        if is_effect.all():
            weights = np.linalg.lstsq(values, np.ones(len(values)))[0]
            if np.allclose(values @ weights, 1):
                is_effect = np.abs(weights) * steps < 1e-6
        comparisons = [
            " × ".join(_in_words(part, names, factors) for part in _PART.findall(name))
            if effect
            else "baseline"
            for name, effect in zip(names, is_effect, strict=True)
        ]
        return cls(names, comparisons, np.where(steps > 0, steps, 1), is_effect)

    def step_of(self, weights: np.ndarray) -> float:
        """How many times a combination of the terms fits into one step of its largest part."""
        return float(1 / np.max(np.abs(weights) / self.steps))


def _in_words(part: str, names: list[str], factors: pd.DataFrame) -> str:
    if part in factors and sorted(factors[part].unique()) == [0, 1]:
        return f"{part} 1 against 0"
    if match := _LEVEL.fullmatch(part):
        factor, level = match["factor"], match["level"]
        for name, values in factors.select_dtypes("category").items():
            is_named = re.fullmatch(rf"(C\()?`?{re.escape(str(name))}`?\)?", factor)
            if is_named and level in values.cat.categories:
                is_contrast = part.startswith(f"{factor}[T.")
                reference = values.cat.categories[0]
                return f"{level} against {reference}" if is_contrast else f"in {level}"
    return f"per unit of {part}"
