"""What pibble, orthus and MiCoRe fits all answer, as labelled tables.

Tables take `coordinates` ("clr", "alr" with an optional `reference`, "ilr", "iqlr", or a
DataFrame of log contrasts). With `fdr` they mark the rows selected at that false discovery rate,
counting effects smaller than `delta` as false.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import xarray as xr

from biomezoo.data.coordinates import Coordinates, contrasts, proportions
from biomezoo.data.errors import InputError
from biomezoo.data.tables import TableLike
from biomezoo.inference.fit import Fit, Result
from biomezoo.inference.selection import DEFAULT_FDR, check_delta
from biomezoo.inference.settings import FEWEST_DRAWS
from biomezoo.inference.storage import draws_dataset
from biomezoo.inference.summary import Delta, by_quantity, labelled
from biomezoo.models.shared import logratio_tables as tables
from biomezoo.models.shared.covariance import CovariancePosterior
from biomezoo.models.shared.prediction import Parameters, Profile, Rows, profile_row
from biomezoo.models.shared.predictive_checks import check_table
from biomezoo.models.shared.regression_figures import (
    RegressionPlots,
    check_results,
    regression_results,
)
from biomezoo.models.shared.responses import Responses

JOINT_DRAWS = 800


@dataclass(frozen=True, repr=False, eq=False)
class RegressionFit(Fit):
    table_names: ClassVar[tuple[str, ...]] = "coefficients", "correlations", "variances"

    @property
    def plot(self) -> RegressionPlots:
        return RegressionPlots(self)

    def coefficients(
        self,
        coordinates: Coordinates = "clr",
        *,
        reference: str | None = None,
        fdr: float | None = None,
        delta: float | None = None,
    ) -> pd.DataFrame:
        """Each term's effect on each taxon and Gaussian feature, per unit of the term.

        In "proportions", a term's row is the composition that one unit of it would make of an
        even one, and the intercept's is the composition where all terms are zero.
        """
        check_delta(delta, fdr)
        design = self.model.community.design.matrix
        least: Delta | None = None
        if _is(coordinates, "proportions"):
            if fdr is not None:
                raise InputError("Proportions are never zero, so fdr= needs log-ratio coordinates.")
            responses = self._responses("clr", reference)
            draws = proportions(self.draws["coefficients"][..., : responses.taxa])
        else:
            responses = self._responses(coordinates, reference)
            draws = responses.of(self.draws["coefficients"])
        if delta is not None:
            least = lambda sd, rows: delta  # noqa: E731
        elif fdr is not None:
            least = self._default_delta(design, responses)
        return self.finished_table(tables.coefficient_table(draws, design, responses, least), fdr)

    def variances(
        self, coordinates: Coordinates = "clr", *, reference: str | None = None
    ) -> pd.DataFrame:
        """The residual variance of each taxon and Gaussian feature."""
        responses = self._responses(coordinates, reference)
        keys = responses.keys("feature", np.arange(len(responses.names)))
        return self.finished_table(labelled(keys, self._covariance(responses).variances()))

    def covariances(
        self,
        coordinates: Coordinates = "clr",
        *,
        reference: str | None = None,
        fdr: float | None = None,
        delta: float | None = None,
    ) -> pd.DataFrame:
        """Residual covariances among taxa, variances included. `delta` is a correlation."""
        return self._among_taxa(self._responses(coordinates, reference), False, fdr, delta)

    def correlations(
        self,
        coordinates: Coordinates = "clr",
        *,
        reference: str | None = None,
        fdr: float | None = None,
        delta: float | None = None,
    ) -> pd.DataFrame:
        """Residual correlations among taxa."""
        return self._among_taxa(self._responses(coordinates, reference), True, fdr, delta)

    def compositions(
        self, coordinates: Coordinates = "proportions", *, reference: str | None = None
    ) -> pd.DataFrame:
        """Each sample's true composition, with zeros resolved, from a thinned set of draws."""
        return self._samples(
            self.thinned["clr"], self.model.coords["sample_id"], coordinates, reference, "taxon"
        )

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
        draws, keys = (
            by_quantity(values[:, :, 0] - values[:, :, 1]),
            responses.keys("feature", np.arange(len(responses.names))),
        )
        if fdr is not None and delta is None:
            if _is(coordinates, "proportions"):
                raise InputError("In proportions, fdr= needs your own smallest effect, delta=.")
            one_step = pd.DataFrame({"contrast": [0.0, 1.0]})
            return self.finished_table(
                labelled(keys, draws, self._default_delta(one_step, responses)), fdr
            )
        return self.finished_table(
            labelled(keys, draws, None if delta is None else lambda sd, rows: delta), fdr
        )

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
        as_counts = _is(coordinates, "counts")
        if depth is not None and not (as_counts and depth >= 1):
            raise InputError("depth is a number of reads, and applies to coordinates='counts'.")
        if noise or as_counts:
            values = np.array([x.simulate(rows, generator) for x in self._joint_draws(draws)])
        else:
            values = np.array([x.means(rows) for x in self._joint_draws(draws, roots=False)])
        if not as_counts:
            return self._samples(values[None], rows.ids, coordinates, reference, "feature")
        responses, reads = (
            self._responses("clr", reference),
            depth or np.median(self.model.problem.depths),
        )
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
        responses = (x.simulate(rows, generator) for x in self._joint_draws(draws))
        return self.finished_table(check_table(community, responses, generator))

    def r_squared(self, *, with_subjects: bool = False, draws: int = JOINT_DRAWS) -> pd.DataFrame:
        """The share of variance that the covariates explain: of all taxa in CLR, then of each."""
        responses, design = self._responses("clr", None), self.model.problem.design
        shares = np.array(
            [
                x.explained(design, responses.taxa, with_subjects=with_subjects)
                for x in self._joint_draws(draws)
            ]
        )
        keys = responses.keys("feature", np.arange(len(responses.names)))
        keys = {column: ["all taxa", *names] for column, names in keys.items()}
        table = labelled(keys, by_quantity(shares[None])).drop(
            columns=["p_positive", "r_hat", "ess"]
        )
        return self.finished_table(table)

    def subject_variation(self) -> pd.DataFrame:
        """The sd between subjects over that within them, and their share of the two variances."""
        scale = self._of_subjects("group_scale")
        draws = np.array([scale, scale**2 / (1 + scale**2)])
        return self.finished_table(
            labelled({"quantity": ["sd_ratio", "intraclass_correlation"]}, draws)
        )

    def subject_effects(
        self, coordinates: Coordinates = "clr", *, reference: str | None = None
    ) -> pd.DataFrame:
        """How far each subject lies from what its covariates predict."""
        responses = self._responses(coordinates, reference)
        draws = responses.of(self._of_subjects("subject_effects"))
        table = tables.sample_table(draws, self.model.coords["subject"], responses, "feature")
        return self.finished_table(table.rename(columns={"sample_id": "subject"}))

    def covariance_draws(
        self, coordinates: Coordinates = "clr", *, reference: str | None = None
    ) -> xr.DataArray:
        """Whole covariance matrices, each drawn jointly with that draw's coefficients."""
        responses = self._responses(coordinates, reference)
        draws = {"covariance": self._covariance(responses).joint_draws()}
        names = dict.fromkeys(self.model.dims["covariance"], responses.names)
        dataset = draws_dataset(self, draws, coords=names)
        return dataset["covariance"].assign_attrs(dataset.attrs)

    def to_arviz(self, *, covariance: bool = False) -> xr.DataTree:
        """The draws in CLR. Whole covariance matrices are large, and are added on request.

        `marginal_posterior` holds variances that each have their exact posterior, but that
        should not be combined with one another.
        """
        tree = super().to_arviz()
        variances = {
            "variance": np.moveaxis(
                self._covariance(self._responses("clr", None)).variances(), 0, -1
            )
        }
        tree["marginal_posterior"] = draws_dataset(self, variances, {"variance": ("feature",)})
        if covariance and "covariance" not in self.draws:
            tree["posterior"]["covariance"] = self.covariance_draws()
        return tree

    def results(self, fdr: float = DEFAULT_FDR) -> list[Result]:
        return regression_results(self, fdr)

    def checks(self) -> list[Result]:
        return check_results(self)

    def _default_delta(self, design: pd.DataFrame, responses: Responses) -> Delta:
        variances = self._covariance(responses).variances().mean(axis=(1, 2))
        return tables.default_coefficient_delta(design, np.sqrt(variances))

    def _generator(self) -> np.random.Generator:
        return np.random.default_rng([self.settings.seed, 1])

    def _joint_draws(self, wanted: int, *, roots: bool = True) -> Iterator[Parameters]:
        """About `wanted` draws, spread over the chains, since whole covariances are costly."""
        if wanted < FEWEST_DRAWS:
            raise InputError(f"draws must be at least {FEWEST_DRAWS}, not {wanted}.")
        chains, length, terms, size = self.draws["coefficients"].shape
        absent = {
            "loadings": np.zeros((0, terms, size)),
            "subject_effects": np.zeros((0, size)),
            "group_scale": 0,
        }
        for place in np.linspace(0, chains * length - 1, min(wanted, chains * length)).astype(int):
            draw = divmod(int(place), length)
            root = self._clr_covariance.root(draw) if roots else np.zeros((size, 0))
            parts: Any = (
                self.draws[name][draw] if name in self.draws else x for name, x in absent.items()
            )
            yield Parameters(self.draws["coefficients"][draw], root, *parts)

    def _of_subjects(self, name: str) -> np.ndarray:
        if name not in self.draws:
            raise InputError("This fit has no subjects. Name their column with group=.")
        return self.draws[name]

    def _converted(
        self, values: np.ndarray, coordinates: Coordinates, reference: str | None
    ) -> tuple[np.ndarray, Responses]:
        """Values whose last axis starts with the taxa in CLR, in other coordinates."""
        if not _is(coordinates, "proportions"):
            responses = self._responses(coordinates, reference)
            return responses.of(values), responses
        responses = self._responses("clr", reference)
        clr, rest = np.split(values, [responses.taxa], axis=-1)
        return np.concatenate([proportions(clr), rest], axis=-1), responses

    def _samples(
        self,
        values: np.ndarray,
        ids: Any,
        coordinates: Coordinates,
        reference: str | None,
        column: str,
    ) -> pd.DataFrame:
        converted, responses = self._converted(values, coordinates, reference)
        return self.finished_table(tables.sample_table(converted, ids, responses, column))

    @cached_property
    def _clr_covariance(self) -> CovariancePosterior:
        responses = Responses.in_clr(self.model.community)
        return self.model.covariance(self.draws, self.settings.seed, responses)

    def _covariance(self, responses: Responses) -> CovariancePosterior:
        if responses.weights is None:
            return self._clr_covariance
        return self.model.covariance(self.draws, self.settings.seed, responses)

    def _responses(self, coordinates: Coordinates, reference: str | None) -> Responses:
        community = self.model.community
        if _is(coordinates, "clr") and reference is None:
            return Responses.in_clr(community)
        taxa = community.counts.columns
        variances = (
            self._covariance(Responses.in_clr(community)).variances()[: len(taxa)].mean(axis=(1, 2))
        )
        weights = contrasts(coordinates, taxa, reference=reference, clr_variances=variances)
        return Responses.in_contrasts(community, weights)

    def _among_taxa(
        self, responses: Responses, correlation: bool, fdr: float | None, delta: float | None
    ) -> pd.DataFrame:
        first, second = np.triu_indices(responses.taxa, int(correlation))
        keys = tables.pair_keys(responses, first, second)
        return self._pairs(
            keys, self._covariance(responses), (first, second), correlation, fdr, delta
        )

    def _pairs(
        self,
        keys: dict[str, list[str]],
        covariance: CovariancePosterior,
        pairs: tuple[np.ndarray, np.ndarray],
        correlation: bool,
        fdr: float | None,
        delta: float | None,
    ) -> pd.DataFrame:
        check_delta(delta, fdr)
        if not len(pairs[0]):
            raise InputError("These coordinates have no pairs to report.")
        if fdr is not None and delta is None:
            delta = tables.default_correlation_delta(
                self.model.community.design.matrix, len(pairs[0])
            )
        table = tables.pair_table(
            keys,
            covariance,
            pairs,
            correlation=correlation,
            least_correlation=delta,
        )
        return self.finished_table(table, fdr)


def _is(coordinates: Coordinates, name: str) -> bool:
    return isinstance(coordinates, str) and coordinates == name
