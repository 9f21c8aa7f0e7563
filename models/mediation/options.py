"""The options of mediation, declared once and without JAX."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated

from biomezoo.data.declaration import Option
from biomezoo.data.options import COUNTS, ZERO_INFLATION, CommunityOptions, PriorOptions, TableLike


@dataclass(frozen=True)
class TrialOptions(CommunityOptions):
    """A trial's tables and the roles of their columns, which a pilot for simulation has too."""

    counts: Annotated[TableLike, COUNTS]
    _: KW_ONLY
    treatment: Annotated[
        str, Option("The column of treatment levels. Its reference level is the control.", "COL")
    ]
    mediators: Annotated[
        str | Sequence[str], Option("The numeric columns that may carry its effect.", "A,B")
    ]
    replicates: Annotated[
        str | Sequence[str] | None,
        Option("The columns that identify a biological sample, or 'none'.", "COL,COL|none"),
    ] = None
    baseline: Annotated[
        str | Mapping[str, object] | None,
        Option("The visit before treatment, such as 'visit=1'. It needs a group.", "COL=LEVEL"),
    ] = None


@dataclass(frozen=True, kw_only=True)
class MediationOptions(TrialOptions, PriorOptions):
    """Does a treatment change the microbiome directly, or through mediators?"""

    zero_inflation: Annotated[bool, ZERO_INFLATION] = True
    factors: Annotated[int, Option("The number of latent factors that taxa share.", "K")] = 0
    reference: Annotated[
        str | None, Option("A taxon whose log abundance is fixed at zero.", "TAXON")
    ] = None
