"""What an orthus fit answers about its Gaussian table, beyond `RegressionFit`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from biomezoo.data.align import rows_for
from biomezoo.data.coordinates import Coordinates
from biomezoo.data.errors import InputError
from biomezoo.data.new_samples import new_counts, new_measurements
from biomezoo.data.tables import TableLike, as_metadata
from biomezoo.inference.results import Result
from biomezoo.inference.selection import DEFAULT_FDR
from biomezoo.inference.summary import by_quantity, labelled
from biomezoo.models.orthus.between_tables import features_given_counts, taxa_given_features
from biomezoo.models.orthus.canonical import by_chance, canonical
from biomezoo.models.orthus.figures import OrthusPlots, orthus_results
from biomezoo.models.shared.covariance import InverseWishartCovariance
from biomezoo.models.shared.log_ratio_tables import sample_table
from biomezoo.models.shared.prediction import Rows
from biomezoo.models.shared.regression_fit import JOINT_DRAWS, RegressionFit
from biomezoo.models.shared.responses import Responses

if TYPE_CHECKING:
    import networkx as nx

_CHANCE_DRAWS = 20


@dataclass(frozen=True, repr=False, eq=False)
class OrthusFit(RegressionFit):
    table_names = "cross_covariances", *RegressionFit.table_names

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

    def imputed(self) -> pd.DataFrame:
        """Each missing value of the Gaussian table."""
        gaussian = self.model.community.gaussian
        samples, features = np.nonzero(gaussian.isna())
        draws = self.draws.get("imputed", self.draws["coefficients"][:, :, :0])
        keys = {"sample_id": gaussian.index[samples], "feature": gaussian.columns[features]}
        return self.finished_table(labelled(keys, by_quantity(draws)))

    def predict_gaussian(
        self, counts: TableLike, metadata: TableLike | None = None, *, draws: int = JOINT_DRAWS
    ) -> pd.DataFrame:
        """The features of new samples, from their counts and any covariates."""
        table = new_counts(self.model.community, counts)
        rows, responses = self._rows_of(table, metadata), self._responses("clr", None)
        values = features_given_counts(
            self.joint_draws(draws), rows, table.to_numpy(), self._generator()
        )
        return self.finished_table(
            sample_table(values[None], table.index, responses, "feature", responses.taxa)
        )

    def predict_taxa(
        self,
        gaussian: TableLike,
        metadata: TableLike | None = None,
        coordinates: Coordinates = "clr",
        *,
        reference: str | None = None,
        draws: int = JOINT_DRAWS,
    ) -> pd.DataFrame:
        """The taxa of new samples, from those of their features that are not missing."""
        table, generator = new_measurements(self.model.community, gaussian), self._generator()
        rows = self._rows_of(table, metadata)
        values = [
            taxa_given_features(x, rows, table.to_numpy(), generator)
            for x in self.joint_draws(draws)
        ]
        return self._samples(np.array([values]), table.index, coordinates, reference, "taxon")

    def canonical_correlations(self, components: int = 3, *, draws: int = 200) -> pd.DataFrame:
        """The strongest correlations between combinations of taxa and combinations of features.

        They are high whenever the tables are wide. `chance` is the mean that unrelated tables of
        this size would give, and only what clearly exceeds it is a finding.
        """
        correlations, _ = self._canonical(components, draws)
        table = labelled(
            {"component": 1 + np.arange(correlations.shape[1])},
            by_quantity(correlations[None]),
            diagnosed=False,
        )
        if isinstance(posterior := self._clr_covariance, InverseWishartCovariance):
            taxa, generator = len(self.model.coords["taxon"]), self._generator()
            freedom = len(self.model.problem.design) - len(self.model.coords["term"])
            roots = (
                by_chance(posterior, x.root, taxa, freedom, generator)
                for x in self.joint_draws(_CHANCE_DRAWS)
            )
            table["chance"] = np.mean(
                [canonical(root, taxa, components)[0] for root in roots], axis=0
            )
        return self.finished_table(table.drop(columns="p_positive"))

    def canonical_loadings(self, components: int = 3, *, draws: int = 200) -> pd.DataFrame:
        """Each taxon's and feature's correlation with its own table's side of each component."""
        _, loadings = self._canonical(components, draws)
        # A component's sign is arbitrary, so each draw is turned towards the common direction.
        common = np.linalg.svd(loadings.swapaxes(0, 1), full_matrices=False)[2][:, 0]
        common *= np.sign(np.take_along_axis(common, np.abs(common).argmax(axis=1)[:, None], 1))
        loadings *= np.sign(np.vecdot(loadings, common))[..., None]
        table = sample_table(
            loadings[None], 1 + np.arange(len(common)), self._responses("clr", None), "feature"
        )
        return self.finished_table(table.rename(columns={"sample_id": "component"}))

    def to_networkx(self, *, fdr: float = DEFAULT_FDR, delta: float | None = None) -> "nx.Graph":
        """Taxa and features, joined by their selected correlations."""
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

    def _canonical(self, components: int, draws: int) -> tuple[np.ndarray, np.ndarray]:
        if components < 1:
            raise InputError(f"components must be at least 1, not {components}.")
        taxa = len(self.model.coords["taxon"])
        found = [canonical(x.root, taxa, components) for x in self.joint_draws(draws)]
        return np.array([x[0] for x in found]), np.array([x[1] for x in found])

    def _rows_of(self, table: pd.DataFrame, metadata: TableLike | None) -> Rows:
        covariates = (
            table.iloc[:, :0] if metadata is None else rows_for(table, as_metadata(metadata))
        )
        if metadata is None and (needed := list(self.model.community.design.covariates)):
            raise InputError(f"The formula uses {needed}, so the new samples need metadata.")
        return Rows.of(self.model.community, covariates)

    def results(self, fdr: float = DEFAULT_FDR) -> list[Result]:
        return orthus_results(self, fdr)

    def _across(
        self, responses: Responses, correlation: bool, fdr: float | None, delta: float | None
    ) -> pd.DataFrame:
        shape = responses.taxa, len(responses.names) - responses.taxa
        taxa, features = np.indices(shape).reshape(2, -1)
        features += responses.taxa
        keys = responses.keys("taxon", taxa) | responses.keys("feature", features, named=False)
        return self._pairs(
            keys, self._covariance(responses), (taxa, features), correlation, fdr, delta
        )

    def _among_features(
        self, correlation: bool, fdr: float | None, delta: float | None
    ) -> pd.DataFrame:
        responses = self._responses("clr", None)
        features = len(responses.names) - responses.taxa
        first, second = np.add(np.triu_indices(features, int(correlation)), responses.taxa)
        keys = responses.keys("feature_a", first, named=False) | responses.keys(
            "feature_b", second, named=False
        )
        return self._pairs(
            keys, self._covariance(responses), (first, second), correlation, fdr, delta
        )
