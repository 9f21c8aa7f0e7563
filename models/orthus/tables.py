"""What an orthus fit answers about its Gaussian table, beyond `RegressionTables`."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from biomezoo.data.errors import InputError
from biomezoo.data.options import TableLike
from biomezoo.data.samples.new_samples import new_counts, new_measurements
from biomezoo.data.tables.align import rows_for
from biomezoo.data.tables.checked import as_metadata
from biomezoo.data.taxa.coordinates import Coordinates
from biomezoo.inference.summary.posterior import INTERVAL, by_quantity, labelled
from biomezoo.inference.summary.selection import DEFAULT_FDR
from biomezoo.models.orthus.between_tables import features_given_counts, taxa_given_features
from biomezoo.models.orthus.canonical import (
    Components,
    Penalties,
    aligned,
    by_chance,
    canonical,
    held_out_correlations,
)
from biomezoo.models.regression.covariance.pair_evidence import correlation_evidence, cross_evidence
from biomezoo.models.regression.covariance.posterior import InverseWishartCovariance
from biomezoo.models.regression.covariance.rank_scores import RankScores
from biomezoo.models.regression.covariance.two_tables import TwoTableCovariance
from biomezoo.models.regression.definition import RegressionModel
from biomezoo.models.regression.prediction import rows_of
from biomezoo.models.regression.responses import Responses
from biomezoo.models.regression.tables.log_ratios import sample_table
from biomezoo.models.regression.tables.predictions import JOINT_DRAWS, RegressionTables
from biomezoo.models.regression.term import Rows

if TYPE_CHECKING:
    import networkx as nx

_CHANCE_DRAWS = 20


class OrthusTables(RegressionTables[RegressionModel]):
    table_names = "cross_correlations", *RegressionTables.table_names

    def cross_covariances(
        self,
        coordinates: Coordinates = "clr",
        *,
        reference: str | None = None,
        fdr: float | None = None,
        delta: float | None = None,
    ) -> pd.DataFrame:
        """The residual covariance of each taxon with each Gaussian feature.

        Args:
            coordinates: The log-ratios of the taxa: "clr", "alr", "ilr", "iqlr", or a table of log
                contrasts whose rows sum to zero.
            reference: The taxon in the denominator, for "alr".
            fdr: Select rows at this false discovery rate. It adds the columns `error_probability`
                and `selected`.
            delta: The smallest correlation of interest. Weaker ones count as false discoveries.

        Returns:
            A row for each `taxon` and `feature`, with `mean`, `sd`, and the 95% interval from
            `lower` to `upper`.

        Example:
            >>> fit = bz.sim.example_fit("orthus")
            >>> len(fit.cross_covariances(fdr=0.05))
            10
        """
        return self._across(self._responses(coordinates, reference), False, fdr, delta)

    def cross_correlations(
        self,
        coordinates: Coordinates = "clr",
        *,
        reference: str | None = None,
        fdr: float | None = None,
        delta: float | None = None,
    ) -> pd.DataFrame:
        """The residual correlation of each taxon with each Gaussian feature.

        Args:
            coordinates: The log-ratios of the taxa: "clr", "alr", "ilr", "iqlr", or a table of log
                contrasts whose rows sum to zero.
            reference: The taxon in the denominator, for "alr".
            fdr: Select rows at this false discovery rate. It adds the columns `error_probability`
                and `selected`.
            delta: The smallest correlation of interest. Weaker ones count as false discoveries.

        Returns:
            A row for each `taxon` and `feature`, with `mean`, `sd`, and the 95% interval from
            `lower` to `upper`.

        Example:
            >>> fit = bz.sim.example_fit("orthus")
            >>> len(fit.cross_correlations(fdr=0.05))
            10
        """
        return self._across(self._responses(coordinates, reference), True, fdr, delta)

    def feature_covariances(
        self, *, fdr: float | None = None, delta: float | None = None
    ) -> pd.DataFrame:
        """Residual covariances among the Gaussian features, variances included.

        Args:
            fdr: Select rows at this false discovery rate. It adds the columns `error_probability`
                and `selected`.
            delta: The smallest correlation of interest. Weaker ones count as false discoveries.

        Returns:
            A row for each pair, `feature_a` and `feature_b`, with `mean`, `sd`, and the 95%
            interval from `lower` to `upper`.

        Example:
            >>> fit = bz.sim.example_fit("orthus")
            >>> len(fit.feature_covariances())
            3
        """
        return self._among_features(False, fdr, delta)

    def feature_correlations(
        self, *, fdr: float | None = None, delta: float | None = None
    ) -> pd.DataFrame:
        """Residual correlations among the Gaussian features.

        Args:
            fdr: Select rows at this false discovery rate. It adds the columns `error_probability`
                and `selected`.
            delta: The smallest correlation of interest. Weaker ones count as false discoveries.

        Returns:
            A row for each pair, `feature_a` and `feature_b`, with `mean`, `sd`, and the 95%
            interval from `lower` to `upper`.

        Example:
            >>> fit = bz.sim.example_fit("orthus")
            >>> len(fit.feature_correlations())
            1
        """
        return self._among_features(True, fdr, delta)

    def imputed(self) -> pd.DataFrame:
        """Each missing or undetected value of the Gaussian table, on the fitted scale.

        Returns:
            A row for each such value, named by `sample_id` and `feature`, with `mean`, `sd`, and
            the 95% interval from `lower` to `upper`.

        Example:
            >>> fit = bz.sim.example_fit("orthus")
            >>> len(fit.imputed())  # This table has no gaps.
            0
        """
        gaussian = self.model.community.gaussian
        samples, features = np.nonzero(~np.isfinite(gaussian.to_numpy()))
        draws = self.draws.get("imputed", self.draws["coefficients"][:, :, :0])
        keys = {"sample_id": gaussian.index[samples], "feature": gaussian.columns[features]}
        return self.finished_table(labelled(keys, by_quantity(draws)))

    def predict_gaussian(
        self, counts: TableLike, metadata: TableLike | None = None, *, draws: int = JOINT_DRAWS
    ) -> pd.DataFrame:
        """The Gaussian features of new samples, from their counts and any covariates.

        Args:
            counts: The new samples' counts of the fitted taxa.
            metadata: The new samples' covariates, if the formula has any.
            draws: About how many posterior draws to use.

        Returns:
            A row for each `sample_id` and `feature`, with `mean`, `sd`, and the 95% interval from
            `lower` to `upper`.

        Example:
            >>> fit = bz.sim.example_fit("orthus")
            >>> inputs = bz.sim.example("orthus").inputs
            >>> len(fit.predict_gaussian(inputs["counts"][:3], inputs["metadata"], draws=100))
            6
        """
        table = new_counts(self.model.community, counts)
        rows, responses = self._rows_of(table, metadata), self._responses("clr", None)
        joint = self.joint_draws(draws)
        values = features_given_counts(joint, rows, table.to_numpy(), self._generator())
        predicted = sample_table(values[None], table.index, responses, "feature", responses.taxa)
        return self.finished_table(predicted)

    def predict_taxa(
        self,
        gaussian: TableLike,
        metadata: TableLike | None = None,
        coordinates: Coordinates = "clr",
        *,
        reference: str | None = None,
        draws: int = JOINT_DRAWS,
    ) -> pd.DataFrame:
        """The taxa of new samples, from those of their features that are not missing.

        Args:
            gaussian: The new samples' measurements of the fitted features.
            metadata: The new samples' covariates, if the formula has any.
            coordinates: "proportions", or log-ratios: "clr", "alr", "ilr", "iqlr", or a table of
                log contrasts whose rows sum to zero.
            reference: The taxon in the denominator, for "alr".
            draws: About how many posterior draws to use.

        Returns:
            A row for each `sample_id` and `taxon`, with `mean`, `sd`, and the 95% interval from
            `lower` to `upper`.

        Example:
            >>> fit = bz.sim.example_fit("orthus")
            >>> inputs = bz.sim.example("orthus").inputs
            >>> len(fit.predict_taxa(inputs["gaussian"][:3], inputs["metadata"], draws=100))
            15
        """
        table, generator = new_measurements(self.model.community, gaussian), self._generator()
        rows, joint = self._rows_of(table, metadata), self.joint_draws(draws)
        values = [taxa_given_features(x, rows, table.to_numpy(), generator) for x in joint]
        return self._samples(np.array([values]), table.index, coordinates, reference, "taxon")

    def canonical_correlations(self, components: int = 3, *, draws: int = 200) -> pd.DataFrame:
        """The strongest correlations between combinations of taxa and combinations of features.

        Args:
            components: How many components to find, from the strongest down.
            draws: About how many posterior draws to use.

        Returns:
            A row for each `component`, with its correlation's `mean`, `sd`, and the 95% interval
            from `lower` to `upper`. The best of many combinations is always somewhat correlated,
            and `chance` is the mean that unrelated tables would give. `held_out` is the correlation
            in samples that had no part in finding the component. A component is `selected`, and a
            finding, if the interval of that is above zero, as are those of the components before
            it.

        Example:
            >>> fit = bz.sim.example_fit("orthus")
            >>> list(fit.canonical_correlations(2, draws=100)["component"])
            [1, 2]
        """
        correlations = self._canonical(components, draws).correlations
        components, taxa = correlations.shape[1], self._taxa
        keys, problem = {"component": 1 + np.arange(components)}, self.model.problem
        table = labelled(keys, by_quantity(correlations[None]), diagnosed=False)
        scores = RankScores.of(problem, self.draws | self.thinned, self._responses("clr", None))
        if isinstance(drawn := self._clr_covariance, InverseWishartCovariance | TwoTableCovariance):
            generator, length = self._generator(), self.draws["coefficients"].shape[1]
            roots = (
                by_chance(drawn, divmod(x, length), taxa, scores.freedom, generator)
                for x in self._spread_draws(_CHANCE_DRAWS).tolist()
            )
            found = [canonical(root, taxa, components).correlations for root in roots]
            table["chance"] = np.mean(found, axis=0)
        subjects = self.model.independent_units()[0][scores.rows]
        penalties = Penalties.of(problem, self.draws)
        held_out = held_out_correlations(scores, taxa, subjects, penalties, components)
        # Each fold's samples help to find the other folds' components, which doubles the variance.
        sd = np.sqrt(2 / max(scores.freedom - 2, 1))
        lower, upper = (np.tanh(np.arctanh(held_out) + sd * x) for x in ndtri(INTERVAL))
        table = table.drop(columns="p_positive").assign(
            held_out=held_out,
            held_out_lower=lower,
            held_out_upper=upper,
            error_probability=ndtr(-np.arctanh(held_out) / sd),
            selected=np.logical_and.accumulate(lower > 0),
        )
        return self.finished_table(table)

    def canonical_loadings(self, components: int = 3, *, draws: int = 200) -> pd.DataFrame:
        """Each taxon's and feature's correlation with its own table's side of each component.

        Args:
            components: How many components to find, from the strongest down.
            draws: About how many posterior draws to use.

        Returns:
            A row for each `component` and `feature`, with `mean`, `sd`, and the 95% interval from
            `lower` to `upper`.

        Example:
            >>> fit = bz.sim.example_fit("orthus")
            >>> len(fit.canonical_loadings(2, draws=100))
            14
        """
        loadings = self._canonical(components, draws).loadings
        numbers, responses = 1 + np.arange(loadings.shape[1]), self._responses("clr", None)
        table = sample_table(loadings[None], numbers, responses, "feature")
        return self.finished_table(table.rename(columns={"sample_id": "component"}))

    def canonical_scores(self, components: int = 3, *, draws: int = 200) -> pd.DataFrame:
        """Each sample's place on each canonical component, after the covariates.

        Args:
            components: How many components to find, from the strongest down.
            draws: About how many posterior draws to use.

        Returns:
            A row for each `sample_id` and `component`, with its place by its `taxa` and by its
            `features`.

        Example:
            >>> fit = bz.sim.example_fit("orthus")
            >>> len(fit.canonical_scores(2, draws=100))
            48
        """
        weights = self._canonical(components, draws).weights.mean(axis=0)
        features = np.array(self.model.problem.gaussian)
        if "imputed" in self.draws:
            features[~np.isfinite(features)] = self.draws["imputed"].mean(axis=(0, 1))
        residuals = np.hstack([self.thinned["clr"].mean(axis=(0, 1)), features])
        residuals -= self.model.problem.design @ self.draws["coefficients"].mean(axis=(0, 1))
        keys = pd.MultiIndex.from_product(
            [self.model.coords["sample_id"], 1 + np.arange(len(weights))],
            names=["sample_id", "component"],
        )
        parts = {"taxa": slice(self._taxa), "features": slice(self._taxa, None)}
        places = {name: (residuals[:, x] @ weights[:, x].T).ravel() for name, x in parts.items()}
        return self.finished_table(pd.DataFrame(places, keys).reset_index())

    def to_networkx(self, *, fdr: float = DEFAULT_FDR, delta: float | None = None) -> "nx.Graph":
        """Taxa and Gaussian features as a graph, joined by their selected correlations.

        Args:
            fdr: The false discovery rate at which edges are selected.
            delta: The smallest correlation of interest. Weaker ones count as false discoveries.

        Returns:
            A networkx graph. Nodes have a `kind` and a `label`, and edges a `correlation` with its
            95% interval from `lower` to `upper`.

        Example:
            >>> fit = bz.sim.example_fit("orthus")
            >>> fit.to_networkx().number_of_nodes()
            7
        """
        import networkx as nx

        community = self.model.community
        edges = self.cross_correlations(fdr=fdr, delta=delta).query("selected")
        graph = nx.Graph(fdr=fdr, **{"warning": self.warning} if self.warning else {})
        for kind, table in (("taxon", community.counts), ("feature", community.gaussian)):
            graph.add_nodes_from(
                (x, {"kind": kind, "label": community.labels.get(x, x)}) for x in table
            )
        shown = edges[["mean", "lower", "upper"]].rename(columns={"mean": "correlation"})
        graph.add_edges_from(
            zip(edges["taxon"], edges["feature"], shown.to_dict("records"), strict=True)
        )
        return graph

    @cached_property
    def _components(self) -> dict[tuple[int, int], Components]:
        return {}

    def _canonical(self, components: int, draws: int) -> Components:
        if components < 1:
            raise InputError(f"components must be at least 1, not {components}.")
        if (components, draws) not in self._components:
            found = [canonical(x.root, self._taxa, components) for x in self.joint_draws(draws)]
            self._components[components, draws] = aligned(found)
        return self._components[components, draws]

    def _rows_of(self, table: pd.DataFrame, metadata: TableLike | None) -> Rows:
        if metadata is not None:
            return rows_of(self.model.community, rows_for(table, as_metadata(metadata)))[1]
        if needed := list(self.model.community.design.covariates):
            raise InputError(f"The formula uses {needed}, so the new samples need metadata.")
        return rows_of(self.model.community, table.iloc[:, :0])[1]

    def _across(
        self, responses: Responses, correlation: bool, fdr: float | None, delta: float | None
    ) -> pd.DataFrame:
        shape = responses.taxa, len(responses.names) - responses.taxa
        taxa, features = np.indices(shape).reshape(2, -1)
        features += responses.taxa
        keys = responses.keys("taxon", taxa) | responses.keys("feature", features, named=False)
        pairs, scores = (taxa, features), self._rank_scores(responses)
        evidence = cross_evidence(scores, pairs, responses.taxa) if scores else None
        covariance = self._covariance(responses)
        return self._pairs(keys, covariance, pairs, correlation, fdr, delta, evidence)

    def _among_features(
        self, correlation: bool, fdr: float | None, delta: float | None
    ) -> pd.DataFrame:
        responses = self._responses("clr", None)
        features = len(responses.names) - responses.taxa
        first, second = np.add(np.triu_indices(features, int(correlation)), responses.taxa)
        keys = responses.keys("feature_a", first, named=False)
        keys |= responses.keys("feature_b", second, named=False)
        pairs, scores = (first, second), self._rank_scores(responses)
        evidence = correlation_evidence(scores, pairs) if scores and len(first) else None
        covariance = self._covariance(responses)
        return self._pairs(keys, covariance, pairs, correlation, fdr, delta, evidence)
