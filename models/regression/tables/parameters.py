"""A regression's covariances and latent values, as labelled tables.

Tables take `coordinates` ("clr", "alr" with an optional `reference`, "ilr", "iqlr", or a
DataFrame of log contrasts). With `fdr` they mark the rows selected at that false discovery rate.
Given `delta`, effects smaller than that count as false.
"""

from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Float
from numpy.typing import ArrayLike

from biomezoo.data.errors import InputError
from biomezoo.data.taxa.coordinates import Coordinates, contrasts, proportions
from biomezoo.inference.fit import ARVIZ_DRAWS
from biomezoo.inference.store.netcdf import draws_dataset
from biomezoo.inference.summary.posterior import labelled
from biomezoo.inference.summary.selection import check_delta
from biomezoo.models.effects.tables import EffectTables
from biomezoo.models.regression.covariance.own_variances import OwnVariances
from biomezoo.models.regression.covariance.pair_evidence import (
    Evidence,
    correlation_evidence,
    with_evidence,
)
from biomezoo.models.regression.covariance.posterior import CovariancePosterior
from biomezoo.models.regression.covariance.rank_scores import RankScores
from biomezoo.models.regression.definition import RegressionModel
from biomezoo.models.regression.responses import Responses
from biomezoo.models.regression.tables import log_ratios as tables


class ParameterTables[M: RegressionModel](EffectTables[M]):
    def variances(
        self, coordinates: Coordinates = "clr", *, reference: str | None = None
    ) -> pd.DataFrame:
        """The residual variance of each taxon and Gaussian feature.

        Args:
            coordinates: The log-ratios of the taxa: "clr", "alr", "ilr", "iqlr", or a table of log
                contrasts whose rows sum to zero.
            reference: The taxon in the denominator, for "alr".

        Returns:
            A row for each `feature`, with `mean`, `sd`, and the 95% interval from `lower` to
            `upper`.

        Example:
            >>> fit = bz.sim.example_fit("pibble")
            >>> len(fit.variances())
            6
        """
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
        """Residual covariances among taxa, variances included.

        Args:
            coordinates: The log-ratios of the taxa: "clr", "alr", "ilr", "iqlr", or a table of log
                contrasts whose rows sum to zero.
            reference: The taxon in the denominator, for "alr".
            fdr: Select rows at this false discovery rate. It adds the columns `error_probability`
                and `selected`.
            delta: The smallest correlation of interest. Weaker ones count as false discoveries.

        Returns:
            A row for each pair, `taxon_a` and `taxon_b`, with `mean`, `sd`, and the 95% interval
            from `lower` to `upper`.

        Example:
            >>> fit = bz.sim.example_fit("pibble")
            >>> len(fit.covariances())
            21
        """
        return self._among_taxa(self._responses(coordinates, reference), False, fdr, delta)

    def correlations(
        self,
        coordinates: Coordinates = "clr",
        *,
        reference: str | None = None,
        fdr: float | None = None,
        delta: float | None = None,
    ) -> pd.DataFrame:
        """Residual correlations among taxa.

        Args:
            coordinates: The log-ratios of the taxa: "clr", "alr", "ilr", "iqlr", or a table of log
                contrasts whose rows sum to zero.
            reference: The taxon in the denominator, for "alr".
            fdr: Select rows at this false discovery rate. It adds the columns `error_probability`
                and `selected`.
            delta: The smallest correlation of interest. Weaker ones count as false discoveries.

        Returns:
            A row for each pair, `taxon_a` and `taxon_b`, with `mean`, `sd`, and the 95% interval
            from `lower` to `upper`.

        Example:
            >>> fit = bz.sim.example_fit("pibble")
            >>> len(fit.correlations(fdr=0.05))
            15
        """
        return self._among_taxa(self._responses(coordinates, reference), True, fdr, delta)

    def compositions(
        self, coordinates: Coordinates = "proportions", *, reference: str | None = None
    ) -> pd.DataFrame:
        """Each sample's true composition, with zeros resolved, from a thinned set of draws.

        Args:
            coordinates: "proportions", or log-ratios: "clr", "alr", "ilr", "iqlr", or a table of
                log contrasts whose rows sum to zero.
            reference: The taxon in the denominator, for "alr".

        Returns:
            A row for each `sample_id` and `taxon`, with `mean`, `sd`, and the 95% interval from
            `lower` to `upper`.

        Example:
            >>> fit = bz.sim.example_fit("pibble")
            >>> fit.compositions().pivot(index="sample_id", columns="taxon", values="mean").shape
            (40, 6)
        """
        ids = self.model.coords["sample_id"]
        return self._samples(self.thinned["clr"], ids, coordinates, reference, "taxon")

    def subject_variation(self) -> pd.DataFrame:
        """How much subjects differ, for a model with `group`.

        Returns:
            Two rows, with `mean`, `sd`, and the 95% interval from `lower` to `upper`. The
            `quantity` "sd_ratio" is the sd between subjects over that within them, and
            "intraclass_correlation" is the subjects' share of the two variances.

        Example:
            >>> fit = bz.sim.example_fit("pibble")
            >>> list(fit.subject_variation()["quantity"])
            ['sd_ratio', 'intraclass_correlation']
        """
        scale = self._of_subjects("group_scale")
        draws = np.array([scale, scale**2 / (1 + scale**2)])
        keys = {"quantity": ["sd_ratio", "intraclass_correlation"]}
        return self.finished_table(labelled(keys, draws))

    def subject_effects(
        self, coordinates: Coordinates = "clr", *, reference: str | None = None
    ) -> pd.DataFrame:
        """How far each subject lies from what its covariates predict, for a model with `group`.

        Args:
            coordinates: The log-ratios of the taxa: "clr", "alr", "ilr", "iqlr", or a table of log
                contrasts whose rows sum to zero.
            reference: The taxon in the denominator, for "alr".

        Returns:
            A row for each `subject` and `feature`, with `mean`, `sd`, and the 95% interval from
            `lower` to `upper`.

        Example:
            >>> fit = bz.sim.example_fit("pibble")
            >>> fit.subject_effects()["subject"].nunique()
            20
        """
        responses = self._responses(coordinates, reference)
        draws = responses.of(self._of_subjects("subject_effects"))
        table = tables.sample_table(draws, self.model.coords["subject"], responses, "feature")
        return self.finished_table(table.rename(columns={"sample_id": "subject"}))

    def covariance_draws(
        self, coordinates: Coordinates = "clr", *, reference: str | None = None
    ) -> xr.DataArray:
        """Whole covariance matrices, each drawn jointly with that draw's coefficients.

        Args:
            coordinates: The log-ratios of the taxa: "clr", "alr", "ilr", "iqlr", or a table of log
                contrasts whose rows sum to zero.
            reference: The taxon in the denominator, for "alr".

        Returns:
            An array with the dimensions chain, draw, feature and feature_b.

        Example:
            >>> fit = bz.sim.example_fit("pibble")
            >>> fit.covariance_draws().shape[2:]
            (6, 6)
        """
        responses = self._responses(coordinates, reference)
        draws = {"covariance": self._covariance(responses).joint_draws()}
        names = dict.fromkeys(self.model.dims["covariance"], responses.names)
        dataset = draws_dataset(self, draws, coords=names)
        return dataset["covariance"].assign_attrs(dataset.attrs)

    def to_arviz(self, *, covariance: bool = False, draws: int = ARVIZ_DRAWS) -> xr.DataTree:
        """The draws in CLR, with the data and settings, for ArviZ.

        Args:
            covariance: Add whole covariance matrices to the posterior. They can be large.
            draws: About how many draws `log_likelihood` and `posterior_predictive` use. They are
                computed when they are first read.

        Returns:
            A tree of ArviZ's groups. Its `marginal_posterior` holds variances that each have their
            exact posterior, but that should not be combined with one another.

        Example:
            >>> fit = bz.sim.example_fit("pibble")
            >>> fit.to_arviz()["posterior"]["coefficients"].dims
            ('chain', 'draw', 'term', 'feature')
        """
        tree = super().to_arviz(draws=draws)
        if covariance and "covariance" not in self.draws:
            tree["posterior"]["covariance"] = self.covariance_draws()
        return tree

    def _stored_tree(self) -> xr.DataTree:
        tree, posterior = super()._stored_tree(), self._covariance(self._responses("clr", None))
        variances = {"variance": np.moveaxis(posterior.variances(), 0, -1)}
        tree["marginal_posterior"] = draws_dataset(self, variances, {"variance": ("feature",)})
        return tree

    def _of_subjects(self, name: str) -> np.ndarray:
        if name not in self.draws:
            raise InputError("This fit has no subjects. Name their column with group=.")
        return self.draws[name]

    def _converted(
        self, values: np.ndarray, coordinates: Coordinates, reference: str | None
    ) -> tuple[np.ndarray, Responses]:
        """Values whose last axis starts with the taxa in CLR, in other coordinates."""
        if not is_named(coordinates, "proportions"):
            responses = self._responses(coordinates, reference)
            return responses.of(values), responses
        responses = self._responses("clr", reference)
        clr, rest = np.split(values, [responses.taxa], axis=-1)
        return np.concatenate([proportions(clr), rest], axis=-1), responses

    def _samples(
        self,
        values: np.ndarray,
        ids: ArrayLike,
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
        """As the tables report it."""
        if responses.weights is None:
            return self._reported_in_clr
        posterior = self.model.covariance(self.draws, self.settings.seed, responses)
        return self._reported(posterior, responses)

    @cached_property
    def _reported_in_clr(self) -> CovariancePosterior:
        return self._reported(self._clr_covariance, Responses.in_clr(self.model.community))

    def _reported(
        self, posterior: CovariancePosterior, responses: Responses
    ) -> CovariancePosterior:
        if self.model.problem.shrinkage is None:
            return posterior
        samples, terms = self.model.problem.design.shape
        root = responses.of(self.draws["scatter_root"], axis=-2)
        return OwnVariances(posterior, root, samples - terms, self.settings.seed)

    def _responses(self, coordinates: Coordinates, reference: str | None) -> Responses:
        community = self.model.community
        if is_named(coordinates, "clr") and reference is None:
            return Responses.in_clr(community)
        taxa, variances = community.counts.columns, self._clr_variances()
        weights = contrasts(coordinates, taxa, reference=reference, clr_variances=variances)
        return Responses.in_contrasts(community, weights)

    def _among_taxa(
        self, responses: Responses, correlation: bool, fdr: float | None, delta: float | None
    ) -> pd.DataFrame:
        if responses.taxa < 1 + correlation:
            raise InputError("These coordinates have no pairs to report.")
        first, second = np.triu_indices(responses.taxa, int(correlation))
        keys = tables.pair_keys(responses, first, second)
        independent = tables.independent_taxa(self._clr_variances(), responses)
        unrelated = tables.correlations_of(independent)[first, second]
        pairs, scores, row = (first, second), self._rank_scores(responses), self._row_of_pairs()
        evidence = correlation_evidence(scores, pairs, unrelated, row) if scores else None
        covariance = self._covariance(responses)
        return self._pairs(keys, covariance, pairs, correlation, fdr, delta, evidence, unrelated)

    def _row_of_pairs(self) -> np.ndarray | None:
        """The row of the design at which covariances are reported, if they depend on it."""
        return None

    def _rank_scores(self, responses: Responses) -> RankScores | None:
        """None under a prior that the user gave, whose posterior is reported as it is."""
        if self.model.problem.shrinkage is None:
            return None
        return RankScores.of(self.model.problem, self.draws | self.thinned, responses)

    def _clr_variances(self) -> Float[np.ndarray, " taxon"]:
        variances = self._covariance(Responses.in_clr(self.model.community)).variances()
        return variances[: len(self.model.coords["taxon"])].mean(axis=(1, 2))

    def _pairs(
        self,
        keys: dict[str, list[str]],
        covariance: CovariancePosterior,
        pairs: tuple[np.ndarray, np.ndarray],
        correlation: bool,
        fdr: float | None,
        delta: float | None,
        evidence: Evidence | None,
        if_unrelated: np.ndarray | float = 0,
    ) -> pd.DataFrame:
        """Covariances or correlations. Selection is on the scale of correlations for both."""
        check_delta(delta, fdr)
        if not len(pairs[0]):
            raise InputError("These coordinates have no pairs to report.")
        units, is_pair = tables.pair_units(covariance, pairs, correlation), pairs[0] != pairs[1]
        least = None if delta is None else delta * units
        is_judged = fdr is not None and delta is None
        table = labelled(keys, covariance.entries(*pairs, correlation), least)
        if evidence is not None:
            evidence = evidence._replace(scores=np.where(is_pair, evidence.scores, np.nan))
            table = with_evidence(table, evidence, units, least, is_judged=is_judged)
        if delta is not None:
            table.loc[~is_pair, ["delta", "error_probability"]] = np.nan
        elif is_judged and evidence is None:
            worth = self.draws.get("prior_worth")
            table = tables.with_pair_errors(
                table,
                units,
                is_pair,
                correlation=correlation,
                if_unrelated=if_unrelated,
                prior_sd=np.inf if worth is None else (worth.mean() + 2) ** -0.5,
            )
        return self.finished_table(table, fdr)


def is_named(coordinates: Coordinates, name: str) -> bool:
    return isinstance(coordinates, str) and coordinates == name
