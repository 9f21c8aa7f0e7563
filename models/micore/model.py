"""The class that users construct."""

from dataclasses import replace
from functools import cached_property
from numbers import Integral
from typing import ClassVar, Unpack

from biomezoo.data.community import CommunityOptions
from biomezoo.data.errors import InputError
from biomezoo.data.prior_file import PriorLike
from biomezoo.data.tables import TableLike
from biomezoo.inference.convergence import Monitored
from biomezoo.inference.footprint import Footprint
from biomezoo.inference.kernel import Draws
from biomezoo.models.micore.covariances import Change, changes_of, covariance_at
from biomezoo.models.micore.kernel import KERNEL
from biomezoo.models.micore.prior import resolve_prior
from biomezoo.models.micore.results import MiCoReFit
from biomezoo.models.shared import joint
from biomezoo.models.shared.prediction import profile_name
from biomezoo.models.shared.regression_model import RegressionModel, monitored_covariances
from biomezoo.models.shared.responses import Responses

_MONITORED_TAXA = 30


class MiCoRe(RegressionModel[MiCoReFit]):
    """Microbiome covariance regression: which associations change with a covariate?

    Args:
        counts: Read counts, samples by taxa.
        formula: The covariates, from `metadata`, that the mean and the covariance depend on.
        rank: The number of directions in which the covariance may change.
        prior: Settings that replace the defaults, as a mapping or a JSON or TOML file.

    The other arguments are those of `Pibble`.
    """

    name = "micore"
    fit_class = MiCoReFit
    program_name = "biomezoo.models.micore.program:micore"
    dims: ClassVar = RegressionModel.dims | {"loadings": ("component", "term", "feature")}

    def __init__(
        self,
        counts: TableLike,
        *,
        rank: int = 1,
        zero_inflation: bool = True,
        prior: PriorLike = None,
        **options: Unpack[CommunityOptions],
    ) -> None:
        community = self._assemble(counts, None, options)
        ratios = community.counts.shape[1] - 1
        if not isinstance(rank, Integral) or not 1 <= rank <= ratios:
            raise InputError(f"rank must be a whole number from 1 to {ratios} here, not {rank!r}.")
        if community.design.covariates.empty:
            raise InputError("MiCoRe needs a formula with a covariate. Without one, use Pibble.")
        if ratios < 2:
            raise InputError("MiCoRe needs at least three taxa, for a correlation that can change.")
        self._set(community, *resolve_prior(community, prior, zero_inflation, rank))

    def _prepare(self) -> None:
        self.kernel = KERNEL
        self.rank = len(self.prior.coefficient_root) // len(self.coords["term"]) - 1

    @cached_property
    def data(self) -> joint.Data:
        return joint.prepare(self.problem)

    @cached_property
    def changes(self) -> list[Change]:
        return changes_of(self.community.design)

    def rough_footprint(self) -> Footprint:
        return replace(super().rough_footprint(), draw=4 * len(self.coords["taxon"]) ** 2)

    def describe(self) -> str:
        fixed = "" if "term_freedom" in self.extras else ", fixed Γ"
        return f"{super().describe()}, rank {self.rank}{fixed}"

    def _monitor_covariances(self, draws: Draws, seed: int) -> list[Monitored]:
        """Ψ and B are not identified, but the covariance at any profile is."""
        responses = Responses.in_clr(self.community)
        rows = {" at the means": self.problem.design.mean(axis=0)}
        for change in self.changes:
            for profile, row in zip((change.low, change.high), change.rows, strict=True):
                rows[f" at {profile_name(profile)}"] = row
        return [
            group
            for where, row in rows.items()
            for group in monitored_covariances(
                covariance_at(draws, row, responses), responses, _MONITORED_TAXA, where
            )
        ]
