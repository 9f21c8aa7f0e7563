"""What pibble, orthus and MiCoRe fits all answer: their parameters, and what those predict."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from biomezoo.data.coordinates import Coordinates, proportions
from biomezoo.data.errors import InputError
from biomezoo.data.tables import TableLike
from biomezoo.inference.convergence import spread
from biomezoo.inference.resources import require_memory
from biomezoo.inference.results import Result
from biomezoo.inference.selection import DEFAULT_FDR, check_delta
from biomezoo.inference.settings import FEWEST_DRAWS
from biomezoo.inference.summary import Delta, by_quantity, labelled
from biomezoo.models.shared import log_ratio_tables as tables
from biomezoo.models.shared.parameter_tables import ParameterTables, is_named
from biomezoo.models.shared.prediction import Parameters, Profile, Rows, profile_row
from biomezoo.models.shared.predictive_checks import check_table
from biomezoo.models.shared.regression_figures import (
    RegressionPlots,
    check_results,
    regression_results,
)

JOINT_DRAWS = 800


@dataclass(frozen=True, repr=False, eq=False)
class RegressionFit(ParameterTables):
    table_names: ClassVar[tuple[str, ...]] = "coefficients", "correlations", "variances"

    @property
    def plot(self) -> RegressionPlots:
        return RegressionPlots(self)

    def contrast(
        self,
        first: Profile,
        second: Profile,
        coordinates: Coordinates = "clr",
        *,
        reference: str | None = None,
        fdr: float | None = None,
        delta: float | None = None,
    ) -> pd.DataFrame:
        """The expected responses at the profile `first` minus those at `second`.

        A profile sets some of the formula's columns, as in {"diet": "vegan", "age": 40}. The rest
        are averaged over the fitted samples.
        """
        check_delta(delta, fdr)
        rows = np.array([profile_row(self.model.community.design, x) for x in (first, second)])
        if np.array_equal(*rows):
            raise InputError("The two profiles are the same to this formula. Change a value.")
        values, responses = self._converted(
            rows @ self.draws["coefficients"], coordinates, reference
        )
        draws = by_quantity(values[:, :, 0] - values[:, :, 1])
        keys = responses.keys("feature", np.arange(len(responses.names)))
        least: Delta | None = delta
        if fdr is not None and delta is None:
            if is_named(coordinates, "proportions"):
                raise InputError("In proportions, fdr= needs your own smallest effect, delta=.")
            least = self._default_delta(pd.DataFrame({"contrast": [0.0, 1.0]}), responses)
        return self.finished_table(labelled(keys, draws, least), fdr)

    def predict(
        self,
        metadata: TableLike | None = None,
        coordinates: Coordinates = "clr",
        *,
        reference: str | None = None,
        noise: bool = False,
        depth: int | None = None,
        draws: int = JOINT_DRAWS,
    ) -> pd.DataFrame:
        """The taxa and features at new covariates, or by default at the fitted ones.

        Args:
            metadata: A table, or a dict of values. If it names a fitted subject, that subject's
                effect is included.
            coordinates: Any of the usual ones, "proportions", or "counts".
            noise: Give intervals for a new sample, and not for its expected log-ratios. Counts
                always have it.
            depth: The reads per sample, for counts. By default the fitted samples' median.
        """
        rows, generator = Rows.of(self.model.community, metadata), self._generator()
        as_counts = is_named(coordinates, "counts")
        if depth is not None and not (as_counts and depth >= 1):
            raise InputError("depth is a number of reads, and applies to coordinates='counts'.")
        require_memory(
            24.0 * draws * len(rows.ids) * len(self.model.coords["feature"]),
            "This prediction",
            "Predict fewer samples at a time, or lower draws.",
        )
        if noise or as_counts:
            values = np.array([x.simulate(rows, generator) for x in self.joint_draws(draws)])
        else:
            values = np.array([x.means(rows) for x in self.joint_draws(draws, roots=False)])
        if not as_counts:
            return self._samples(values[None], rows.ids, coordinates, reference, "feature")
        responses = self._responses("clr", reference)
        reads = depth or np.median(self.model.problem.depths)
        taxa = slice(responses.taxa)
        values[..., taxa] = generator.multinomial(int(reads), proportions(values[..., taxa]))
        return self.finished_table(
            tables.sample_table(values[None], rows.ids, responses, "feature")
        )

    def predictive_check(self, *, draws: int = 200) -> pd.DataFrame:
        """Statistics of the data, such as each taxon's zeros, beside those of replicated studies.

        A replicate has the same covariates, subjects and depths, and new residuals.
        """
        community, generator = self.model.community, self._generator()
        rows = Rows.of(community, None)
        responses = (x.simulate(rows, generator) for x in self.joint_draws(draws))
        return self.finished_table(check_table(community, responses, generator))

    def r_squared(self, *, with_subjects: bool = False, draws: int = JOINT_DRAWS) -> pd.DataFrame:
        """The share of variance that the covariates explain: of all taxa in CLR, then of each."""
        responses, design = self._responses("clr", None), self.model.problem.design
        shares = np.array(
            [
                x.explained(design, responses.taxa, with_subjects=with_subjects)
                for x in self.joint_draws(draws)
            ]
        )
        keys = responses.keys("feature", np.arange(len(responses.names)))
        keys = {column: ["all taxa", *names] for column, names in keys.items()}
        table = labelled(keys, by_quantity(shares[None]), diagnosed=False).drop(
            columns="p_positive"
        )
        return self.finished_table(table)

    def results(self, fdr: float = DEFAULT_FDR) -> list[Result]:
        return regression_results(self, fdr)

    def checks(self) -> list[Result]:
        return check_results(self)

    def joint_draws(self, wanted: int, *, roots: bool = True) -> Iterator[Parameters]:
        """About `wanted` draws, spread over the chains, since whole covariances are costly."""
        if wanted < FEWEST_DRAWS:
            raise InputError(f"draws must be at least {FEWEST_DRAWS}, not {wanted}.")
        chains, length, terms, size = self.draws["coefficients"].shape
        absent = {
            "loadings": np.zeros((0, terms, size)),
            "subject_effects": np.zeros((0, size)),
            "group_scale": 0,
        }
        for place in spread(chains * length, wanted):
            draw = divmod(int(place), length)
            root = self._clr_covariance.root(draw) if roots else np.zeros((size, 0))
            parts: Any = (
                self.draws[name][draw] if name in self.draws else x for name, x in absent.items()
            )
            yield Parameters(self.draws["coefficients"][draw], root, *parts)
