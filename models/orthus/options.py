"""The options of pibble and orthus, declared once and without JAX."""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated

from biomezoo.data.options import (
    COUNTS,
    GAUSSIAN,
    ZERO_INFLATION,
    CommunityOptions,
    MeasurementOptions,
    PriorOptions,
    TableLike,
)


@dataclass(frozen=True)
class PibbleOptions(CommunityOptions, PriorOptions):
    """How does composition depend on covariates?"""

    counts: Annotated[TableLike, COUNTS]
    _: KW_ONLY
    zero_inflation: Annotated[bool | None, ZERO_INFLATION] = None


@dataclass(frozen=True)
class OrthusOptions(MeasurementOptions, PibbleOptions):
    """Which taxa vary with which metabolites or other measurements?"""

    gaussian: Annotated[TableLike, GAUSSIAN]
