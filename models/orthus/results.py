"""What a pibble or orthus fit answers, as labelled tables.

Tables take `coordinates` ("clr", "alr" with an optional `reference`, "ilr", "iqlr", or a
DataFrame of log contrasts). With `fdr` they mark the rows selected at that false discovery rate,
counting effects smaller than `delta` as false.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
import pandas as pd
import xarray as xr

from biomezoo.data.coordinates import Coordinates, contrasts, proportions
from biomezoo.data.errors import InputError
from biomezoo.inference.fit import Fit, Result
from biomezoo.inference.selection import DEFAULT_FDR, check_delta
from biomezoo.inference.storage import draws_dataset
from biomezoo.inference.summary import Delta, labelled
from biomezoo.models.orthus.figures import OrthusPlots, PibblePlots, orthus_results, pibble_results
from biomezoo.models.shared import logratio_tables as tables
from biomezoo.models.shared.covariance import CovariancePosterior
from biomezoo.models.shared.responses import Responses


@dataclass(frozen=True, repr=False, eq=False)
class PibbleFit(Fit):
    table_names: ClassVar[tuple[str, ...]] = "coefficients", "correlations", "variances"

    @property
    def plot(self) -> PibblePlots:
        return PibblePlots(self)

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
            variances = self._covariance(responses).variances().mean(axis=(1, 2))
            least = tables.default_coefficient_delta(design, np.sqrt(variances))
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
        as_proportions = _is(coordinates, "proportions")
        responses = self._responses("clr" if as_proportions else coordinates, reference)
        samples = self.model.coords["sample_id"]
        table = tables.composition_table(self.thinned["clr"], samples, responses, as_proportions)
        # So few draws say nothing reliable about the whole chain's mixing.
        return self.finished_table(table.drop(columns=["r_hat", "ess"]))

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
        variances = {"variance": np.moveaxis(self._clr_covariance.variances(), 0, -1)}
        tree["marginal_posterior"] = draws_dataset(self, variances, {"variance": ("feature",)})
        if covariance:
            tree["posterior"]["covariance"] = self.covariance_draws()
        return tree

    def results(self, fdr: float = DEFAULT_FDR) -> list[Result]:
        return pibble_results(self, fdr)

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
        variances = self._clr_covariance.variances()[: len(taxa)].mean(axis=(1, 2))
        weights = contrasts(coordinates, taxa, reference=reference, clr_variances=variances)
        return Responses.in_contrasts(community, weights)

    def _among_taxa(
        self, responses: Responses, correlation: bool, fdr: float | None, delta: float | None
    ) -> pd.DataFrame:
        first, second = np.triu_indices(responses.taxa, int(correlation))
        keys = responses.keys("taxon_a", first, "label_a")
        keys |= responses.keys("taxon_b", second, "label_b")
        return self._pairs(keys, responses, (first, second), correlation, fdr, delta)

    def _pairs(
        self,
        keys: dict[str, list[str]],
        responses: Responses,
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
            self._covariance(responses),
            pairs,
            correlation=correlation,
            least_correlation=delta,
        )
        return self.finished_table(table, fdr)


@dataclass(frozen=True, repr=False, eq=False)
class OrthusFit(PibbleFit):
    table_names = "cross_covariances", *PibbleFit.table_names

    @property
    def plot(self) -> OrthusPlots:
        return OrthusPlots(self)

    def cross_covariances(
        self,
        coordinates: Coordinates = "clr",
        *,
        reference: str | None = None,
        fdr: float | None = None,
        delta: float | None = None,
    ) -> pd.DataFrame:
        """The residual covariance of each taxon with each feature. `delta` is a correlation."""
        return self._across(self._responses(coordinates, reference), False, fdr, delta)

    def cross_correlations(
        self,
        coordinates: Coordinates = "clr",
        *,
        reference: str | None = None,
        fdr: float | None = None,
        delta: float | None = None,
    ) -> pd.DataFrame:
        """The residual correlation of each taxon with each feature."""
        return self._across(self._responses(coordinates, reference), True, fdr, delta)

    def feature_covariances(
        self, *, fdr: float | None = None, delta: float | None = None
    ) -> pd.DataFrame:
        """Residual covariances among the Gaussian features, variances included."""
        return self._among_features(False, fdr, delta)

    def feature_correlations(
        self, *, fdr: float | None = None, delta: float | None = None
    ) -> pd.DataFrame:
        """Residual correlations among the Gaussian features."""
        return self._among_features(True, fdr, delta)

    def results(self, fdr: float = DEFAULT_FDR) -> list[Result]:
        return orthus_results(self, fdr)

    def _across(
        self, responses: Responses, correlation: bool, fdr: float | None, delta: float | None
    ) -> pd.DataFrame:
        shape = responses.taxa, len(responses.names) - responses.taxa
        taxa, features = np.indices(shape).reshape(2, -1)
        features += responses.taxa
        keys = responses.keys("taxon", taxa) | responses.keys("feature", features, None)
        return self._pairs(keys, responses, (taxa, features), correlation, fdr, delta)

    def _among_features(
        self, correlation: bool, fdr: float | None, delta: float | None
    ) -> pd.DataFrame:
        responses = self._responses("clr", None)
        features = len(responses.names) - responses.taxa
        first, second = np.add(np.triu_indices(features, int(correlation)), responses.taxa)
        keys = responses.keys("feature_a", first, None) | responses.keys("feature_b", second, None)
        return self._pairs(keys, responses, (first, second), correlation, fdr, delta)


def _is(coordinates: Coordinates, name: str) -> bool:
    return isinstance(coordinates, str) and coordinates == name
