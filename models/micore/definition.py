"""MiCoRe once its input has been read: its terms, its kernel and what it monitors."""

from dataclasses import replace
from functools import cached_property
from typing import ClassVar

from biomezoo.inference.diagnostics.convergence import Monitored
from biomezoo.inference.fit import Fit
from biomezoo.inference.mcmc.kernel import Draws
from biomezoo.inference.run.footprint import Footprint
from biomezoo.models.micore.covariances import Change, changes_of, covariance_at
from biomezoo.models.micore.kernel import KERNEL
from biomezoo.models.micore.loadings import Loadings
from biomezoo.models.regression.definition import RegressionModel, monitored_covariances
from biomezoo.models.regression.prediction import profile_name
from biomezoo.models.regression.responses import Responses
from biomezoo.models.regression.sampler import joint

_MONITORED_TAXA = 30


class MiCoReModel[F: Fit](RegressionModel[F]):
    name = "micore"
    term_types: ClassVar = (Loadings, *RegressionModel.term_types)
    dims: ClassVar = RegressionModel.dims | Loadings.dims

    def _prepare(self) -> None:
        self.kernel = KERNEL
        self.rank = len(self.prior.coefficient_root) // len(self.coords["term"]) - 1

    @cached_property
    def data(self) -> joint.Data:
        """The arrays that the sampler is given. They are made when first needed."""
        return joint.prepare(self.problem)

    @cached_property
    def changes(self) -> list[Change]:
        """For each term, the two profiles between which `correlation_changes` compares."""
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
        groups = []
        for where, row in rows.items():
            covariance = covariance_at(draws, row, responses)
            groups += monitored_covariances(covariance, responses, _MONITORED_TAXA, where)
        return groups
