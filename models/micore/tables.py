"""What a MiCoRe fit answers, as labelled tables.

A `profile` gives values for some of the formula's columns, such as {"BMI": 35}. The other terms
are at their means.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
import xarray as xr

from biomezoo.data.errors import InputError, require_known
from biomezoo.data.taxa.coordinates import Coordinates
from biomezoo.inference.summary.alignment import aligning_rotations
from biomezoo.inference.summary.posterior import by_quantity, labelled
from biomezoo.inference.summary.selection import check_delta, with_z_errors
from biomezoo.models.micore.covariances import correlation_change, covariance_at, inverted
from biomezoo.models.micore.definition import MiCoReModel
from biomezoo.models.regression.covariance.pair_evidence import change_evidence, with_evidence
from biomezoo.models.regression.covariance.posterior import StoredCovariance
from biomezoo.models.regression.prediction import Profile, profile_row
from biomezoo.models.regression.responses import Responses
from biomezoo.models.regression.tables.log_ratios import (
    correlations_of,
    independent_taxa,
    pair_keys,
)
from biomezoo.models.regression.tables.predictions import RegressionTables

_CURVE_POINTS = 25
_SUPPORT = 1  # The z score that a change needs by its ranks, before the loadings may sharpen it.


@dataclass(frozen=True, repr=False, eq=False)
class MiCoReTables(RegressionTables[MiCoReModel]):
    table_names = "correlation_changes", *RegressionTables.table_names

    _profile: Profile | None = None

    def correlation_changes(
        self,
        coordinates: Coordinates = "clr",
        *,
        between: tuple[Profile, Profile] | None = None,
        reference: str | None = None,
        fdr: float | None = None,
        delta: float | None = None,
    ) -> pd.DataFrame:
        """How each correlation between taxa changes with each covariate.

        For a number it is the correlation at its 90th percentile minus that at its 10th. For a
        factor it is each level minus the reference level.

        Args:
            coordinates: The log-ratios of the taxa: "clr", "alr", "ilr", "iqlr", or a table of log
                contrasts whose rows sum to zero.
            between: Two profiles of your own, each with values for some of the formula's columns.
                The change is then from the first to the second.
            reference: The taxon in the denominator, for "alr".
            fdr: Select pairs at this false discovery rate, within each term.
            delta: The smallest change of interest. Smaller ones count as false discoveries.

        Returns:
            A row for each `term` and pair, `taxon_a` and `taxon_b`, with the change's `mean`, `sd`,
            and the 95% interval from `lower` to `upper`.

        Example:
            >>> fit = bz.sim.example_fit("micore")
            >>> len(fit.correlation_changes(fdr=0.05))
            6
            >>> table = fit.correlation_changes(between=({"x": -1.0}, {"x": 1.0}))
        """
        check_delta(delta, fdr)
        responses, design = self._responses(coordinates, reference), self.model.community.design
        spans = {change.term: change.rows for change in self.model.changes}
        if between is not None:
            name = "{} to {}".format(*map(dict, between))
            spans = {name: np.array([profile_row(design, x) for x in between])}
        pairs, scores = np.triu_indices(responses.taxa, 1), self._rank_scores(responses)
        tables, is_judged = [], fdr is not None and delta is None
        for term, rows in spans.items():
            keys = {"term": term, **pair_keys(responses, *pairs)}
            table = labelled(keys, correlation_change(self.draws, rows, responses, pairs), delta)
            if scores is None:
                tables.append(with_z_errors(table) if is_judged else table)
                continue
            # The loadings see what many pairs share, and the ranks see a pair that changes alone.
            of_loadings = (table["mean"] / table["sd"]).to_numpy()
            evidence = change_evidence(scores, pairs, rows).sharpened(of_loadings, _SUPPORT)
            tables.append(with_evidence(table, evidence, None, delta, is_judged=is_judged))
        return self.finished_table(pd.concat(tables, ignore_index=True), fdr, ["term"])

    def variances(
        self,
        coordinates: Coordinates = "clr",
        *,
        profile: Profile | None = None,
        reference: str | None = None,
    ) -> pd.DataFrame:
        """The residual variance of each taxon, at a profile of covariates.

        Args:
            coordinates: The log-ratios of the taxa: "clr", "alr", "ilr", "iqlr", or a table of log
                contrasts whose rows sum to zero.
            profile: Values for some of the formula's columns, such as {"BMI": 35}. The other terms
                are at their means.
            reference: The taxon in the denominator, for "alr".

        Returns:
            A row for each `feature`, with `mean`, `sd`, and the 95% interval from `lower` to
            `upper`.

        Example:
            >>> fit = bz.sim.example_fit("micore")
            >>> len(fit.variances(profile={"x": 1.0}))
            4
        """
        return RegressionTables.variances(self._at(profile), coordinates, reference=reference)

    def covariances(
        self,
        coordinates: Coordinates = "clr",
        *,
        profile: Profile | None = None,
        reference: str | None = None,
        fdr: float | None = None,
        delta: float | None = None,
    ) -> pd.DataFrame:
        """Residual covariances among taxa, variances included, at a profile of covariates.

        Args:
            coordinates: The log-ratios of the taxa: "clr", "alr", "ilr", "iqlr", or a table of log
                contrasts whose rows sum to zero.
            profile: Values for some of the formula's columns, such as {"BMI": 35}. The other terms
                are at their means.
            reference: The taxon in the denominator, for "alr".
            fdr: Select rows at this false discovery rate. It adds the columns `error_probability`
                and `selected`.
            delta: The smallest correlation of interest. Weaker ones count as false discoveries.

        Returns:
            A row for each pair, `taxon_a` and `taxon_b`, with `mean`, `sd`, and the 95% interval
            from `lower` to `upper`.

        Example:
            >>> fit = bz.sim.example_fit("micore")
            >>> len(fit.covariances(profile={"x": 1.0}))
            10
        """
        return RegressionTables.covariances(
            self._at(profile), coordinates, reference=reference, fdr=fdr, delta=delta
        )

    def correlations(
        self,
        coordinates: Coordinates = "clr",
        *,
        profile: Profile | None = None,
        reference: str | None = None,
        fdr: float | None = None,
        delta: float | None = None,
    ) -> pd.DataFrame:
        """Residual correlations among taxa, at a profile of covariates.

        Args:
            coordinates: The log-ratios of the taxa: "clr", "alr", "ilr", "iqlr", or a table of log
                contrasts whose rows sum to zero.
            profile: Values for some of the formula's columns, such as {"BMI": 35}. The other terms
                are at their means.
            reference: The taxon in the denominator, for "alr".
            fdr: Select rows at this false discovery rate. It adds the columns `error_probability`
                and `selected`.
            delta: The smallest correlation of interest. Weaker ones count as false discoveries.

        Returns:
            A row for each pair, `taxon_a` and `taxon_b`, with `mean`, `sd`, and the 95% interval
            from `lower` to `upper`.

        Example:
            >>> fit = bz.sim.example_fit("micore")
            >>> len(fit.correlations(profile={"x": 1.0}, fdr=0.05))
            6
        """
        return RegressionTables.correlations(
            self._at(profile), coordinates, reference=reference, fdr=fdr, delta=delta
        )

    def covariance_draws(
        self,
        coordinates: Coordinates = "clr",
        *,
        profile: Profile | None = None,
        reference: str | None = None,
    ) -> xr.DataArray:
        """Whole covariance matrices, each drawn jointly with that draw's coefficients.

        Args:
            coordinates: The log-ratios of the taxa: "clr", "alr", "ilr", "iqlr", or a table of log
                contrasts whose rows sum to zero.
            profile: Values for some of the formula's columns, such as {"BMI": 35}. The other terms
                are at their means.
            reference: The taxon in the denominator, for "alr".

        Returns:
            An array with the dimensions chain, draw, feature and feature_b.

        Example:
            >>> fit = bz.sim.example_fit("micore")
            >>> fit.covariance_draws(profile={"x": 1.0}).shape[2:]
            (4, 4)
        """
        at_profile = self._at(profile)
        return RegressionTables.covariance_draws(at_profile, coordinates, reference=reference)

    def precisions(
        self,
        coordinates: Coordinates = "clr",
        *,
        profile: Profile | None = None,
        reference: str | None = None,
    ) -> pd.DataFrame:
        """The inverse of the covariance at a profile of covariates; in CLR, its pseudo-inverse.

        Args:
            coordinates: The log-ratios of the taxa: "clr", "alr", "ilr", "iqlr", or a table of log
                contrasts whose rows sum to zero.
            profile: Values for some of the formula's columns, such as {"BMI": 35}. The other terms
                are at their means.
            reference: The taxon in the denominator, for "alr".

        Returns:
            A row for each pair, `taxon_a` and `taxon_b`, with `mean`, `sd`, and the 95% interval
            from `lower` to `upper`. The diagonal is included.

        Example:
            >>> fit = bz.sim.example_fit("micore")
            >>> len(fit.precisions(profile={"x": 1.0}))
            10
        """
        responses = self._responses(coordinates, reference)
        pairs = np.triu_indices(responses.taxa)
        draws = inverted(self._at(profile)._covariance(responses), responses).entries(*pairs, False)
        return self.finished_table(labelled(pair_keys(responses, *pairs), draws))

    def partial_correlations(
        self,
        coordinates: Coordinates = "clr",
        *,
        profile: Profile | None = None,
        reference: str | None = None,
        fdr: float | None = None,
        delta: float | None = None,
    ) -> pd.DataFrame:
        """The correlation of each pair given all the other taxa, at a profile of covariates.

        In CLR, unrelated taxa have a partial correlation of 1 / (taxa - 1).

        Args:
            coordinates: The log-ratios of the taxa: "clr", "alr", "ilr", "iqlr", or a table of log
                contrasts whose rows sum to zero.
            profile: Values for some of the formula's columns, such as {"BMI": 35}. The other terms
                are at their means.
            reference: The taxon in the denominator, for "alr".
            fdr: Select rows at this false discovery rate. It adds the columns `error_probability`
                and `selected`.
            delta: The smallest correlation of interest. Weaker ones count as false discoveries.

        Returns:
            A row for each pair, `taxon_a` and `taxon_b`, with `mean`, `sd`, and the 95% interval
            from `lower` to `upper`.

        Example:
            >>> fit = bz.sim.example_fit("micore")
            >>> len(fit.partial_correlations(profile={"x": 1.0}))
            6
        """
        responses = self._responses(coordinates, reference)
        precision = inverted(self._at(profile)._covariance(responses), responses).matrices
        signs = 2 * np.eye(responses.taxa, dtype=precision.dtype) - 1
        pairs = np.triu_indices(responses.taxa, 1)
        independent = independent_taxa(self._clr_variances(), responses)
        unrelated = -correlations_of(np.linalg.pinv(independent, 1e-9))[pairs]
        keys, signed = pair_keys(responses, *pairs), StoredCovariance(precision * signs)
        return self._pairs(keys, signed, pairs, True, fdr, delta, None, unrelated)

    def correlation_curve(
        self, taxon_a: str, taxon_b: str, covariate: str | None = None
    ) -> pd.DataFrame:
        """Two taxa's CLR correlation over the range of a covariate, or at each of its levels.

        Args:
            taxon_a: One taxon's id.
            taxon_b: The other's.
            covariate: A column that the formula uses. It may be left out if there is only one.

        Returns:
            A row for each `value` of the covariate, with the correlation's `mean`, `sd`, and the
            95% interval from `lower` to `upper`.

        Example:
            >>> fit = bz.sim.example_fit("micore")
            >>> len(fit.correlation_curve("taxon_1", "taxon_2"))
            25
        """
        design, taxa = self.model.community.design, self.model.coords["taxon"]
        if covariate is None and design.covariates.shape[1] > 1:
            raise InputError(f"Name the covariate: one of {list(design.covariates)}.")
        covariate = covariate or design.covariates.columns[0]
        require_known(covariate, design.covariates, "a column that the formula uses")
        for taxon in (taxon_a, taxon_b):
            require_known(taxon, taxa, "a taxon")
        values = design.covariates[covariate]
        if isinstance(values.dtype, pd.CategoricalDtype):
            grid = values.cat.categories
        else:
            grid = np.linspace(values.min(), values.max(), _CURVE_POINTS)
        both = [taxa.index(taxon_a), taxa.index(taxon_b)]
        part = self.draws | {
            "covariance": self.draws["covariance"][..., both][..., both, :],
            "loadings": self.draws["loadings"][..., both],
        }
        pair, responses = np.triu_indices(2, 1), Responses([taxon_a, taxon_b], 2, {})
        rows = (profile_row(design, {covariate: x}) for x in grid)
        draws = [covariance_at(part, row, responses).entries(*pair, True)[:] for row in rows]
        table = labelled({"covariate": covariate, "value": grid}, np.concatenate(draws))
        return self.finished_table(table)

    def loadings(
        self, coordinates: Coordinates = "clr", *, reference: str | None = None
    ) -> pd.DataFrame:
        """The loadings B, by which the covariance at covariates x is Ψ + B x x′ B′.

        Each draw's signs and rotation are aligned. The intercept's loadings trade off against Ψ, so
        the covariances themselves are easier to interpret.

        Args:
            coordinates: The log-ratios of the taxa: "clr", "alr", "ilr", "iqlr", or a table of log
                contrasts whose rows sum to zero.
            reference: The taxon in the denominator, for "alr".

        Returns:
            A row for each `component`, `term` and `feature`, with `mean`, `sd`, and the 95%
            interval from `lower` to `upper`.

        Example:
            >>> fit = bz.sim.example_fit("micore")
            >>> len(fit.loadings())
            8
        """
        responses, loadings = self._responses(coordinates, reference), self.draws["loadings"]
        # Aligned by what they add to the samples, so that the covariates' units do not matter.
        seen = np.linalg.qr(self.model.problem.design, mode="r") @ loadings
        rotations = aligning_rotations(seen.reshape(*seen.shape[:3], -1).mT)
        draws = responses.of(np.einsum("cdrs,cdrtf->cdstf", rotations, loadings))
        components, terms, columns = np.indices(draws.shape[2:]).reshape(3, -1)
        keys = {"component": components + 1, "term": np.array(self.model.coords["term"])[terms]}
        table = labelled(keys | responses.keys("feature", columns), by_quantity(draws))
        return self.finished_table(table)

    def _at(self, profile: Profile | None) -> Self:
        return replace(self, _profile=profile)

    def _row_of_pairs(self) -> np.ndarray:
        return profile_row(self.model.community.design, self._profile)

    def _covariance(self, responses: Responses) -> StoredCovariance:
        return covariance_at(self.draws, self._row_of_pairs(), responses)
