"""The options of MiCoRe, declared once and without JAX."""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated

from biomezoo.data.declaration import Option
from biomezoo.data.options import COUNTS, ZERO_INFLATION, CommunityOptions, PriorOptions, TableLike


@dataclass(frozen=True)
class MiCoReOptions(CommunityOptions, PriorOptions):
    """Which associations between taxa change with a covariate?"""

    counts: Annotated[TableLike, COUNTS]
    _: KW_ONLY
    rank: Annotated[int, Option("The number of directions in which the covariance may change.")] = 1
    zero_inflation: Annotated[bool, ZERO_INFLATION] = True
