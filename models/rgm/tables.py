"""What an RGM fit answers, as labelled tables."""

import re
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from jaxtyping import Bool
from scipy.special import ndtr

from biomezoo.data.errors import InputError, require_known
from biomezoo.data.files import PathLike, replacing
from biomezoo.data.taxa.taxonomy import labelled_keys
from biomezoo.inference.diagnostics.mixing import monte_carlo_error
from biomezoo.inference.fit import Fit
from biomezoo.inference.summary.posterior import by_quantity, in_blocks, labelled
from biomezoo.inference.summary.selection import DEFAULT_FDR
from biomezoo.models.rgm.definition import RGMModel
from biomezoo.models.rgm.draws import aligned_locations, edge_chances, similarity_draws

if TYPE_CHECKING:
    import networkx as nx

_NOT_IN_XML = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")
_OR_BACKSLASH = re.compile(rf"{_NOT_IN_XML.pattern}|\\")


class RGMTables(Fit[RGMModel]):
    table_names = "edges", "environments", "similarities", "edge_effects", "marginals"
    other_files = ("networks.graphml",)

    def edges(self, environment: str | None = None, *, fdr: float | None = None) -> pd.DataFrame:
        """Tabulate each edge's probability and partial correlation.

        The partial correlation is zero in draws that lack the edge. An edge of a node that is
        absent from an environment has `informed` false there, and no figures.

        Args:
            environment: Give only this one's edges. By default, those of all.
            fdr: If given, add `error_probability`, and mark the rows `selected` at this false
                discovery rate. It holds within each environment.

        Returns:
            A row for each `environment` and pair (`node_a`, `node_b`): the edge's `probability`
            with that figure's Monte Carlo error, and the partial correlation's `mean`, `sd`, and
            the 95% interval from `lower` to `upper`.

        Example:
            >>> fit = bz.sim.example_fit("rgm")
            >>> list(fit.edges(fdr=0.1))[:4]
            ['environment', 'node_a', 'node_b', 'probability']
        """
        table = self._edges
        if environment is not None:
            name = self.model.coords["environment"][self._index_of(environment)]
            table = table[table["environment"] == name].reset_index(drop=True)
        if fdr is not None:
            table = table.assign(error_probability=1 - table["probability"])
        return self.finished_table(table.copy(), fdr, ["environment"])

    def differences(self, first: str, second: str, *, fdr: float | None = None) -> pd.DataFrame:
        """Tabulate the probability that each edge differs between two environments.

        Args:
            first: An environment.
            second: Another.
            fdr: If given, add `error_probability`, and mark the rows `selected` at this false
                discovery rate.

        Returns:
            A row for each pair of nodes that vary in both. `probability` is the sum of
            `only_first`, `only_second` and `opposite_signs`. The partial correlation in `first`
            minus that in `second` has its `mean`, `sd`, and the 95% interval from `lower` to
            `upper`.

        Example:
            >>> fit = bz.sim.example_fit("rgm")
            >>> first, second = fit.environments()["environment"]
            >>> table = fit.differences(first, second, fdr=0.1)
        """
        both = [self._index_of(first), self._index_of(second)]
        if both[0] == both[1]:
            raise InputError(f"Name two different environments to compare, not {first!r} twice.")
        informed = self.model.is_informed[both].all(axis=0)
        correlations = self.draws["partial_correlations"]
        one, other = (by_quantity(correlations[:, :, k, informed]) for k in both)
        ways = {
            "only_first": (one != 0) & (other == 0),
            "only_second": (one == 0) & (other != 0),
            "opposite_signs": one * other < 0,
        }
        shares = {name: holds.mean(axis=(1, 2)) for name, holds in ways.items()}
        probability = np.minimum(np.sum(list(shares.values()), axis=0), 1)
        keys = self._pair_keys(informed) | {"probability": probability} | shares
        table = labelled(keys, one - other, has_mass_at_zero=True)
        if fdr is not None:
            table["error_probability"] = 1 - probability
        return self.finished_table(table, fdr)

    def statistic(
        self, statistic: "str | Callable[[nx.Graph], float]", *, draws: int = 400
    ) -> pd.DataFrame:
        """Tabulate the posterior of a statistic of each environment's graph.

        Args:
            statistic: "edges", "density", "largest_degree", "components", "transitivity" or
                "positive_share". Or a function of a networkx graph, whose edges carry
                `partial_correlation`.
            draws: About how many graphs to use for each environment.

        Returns:
            A row for each `environment`, with the statistic's `mean`, `sd`, and the 95% interval
            from `lower` to `upper`.

        Example:
            >>> fit = bz.sim.example_fit("rgm")
            >>> len(fit.statistic("density"))
            2
        """
        from biomezoo.models.rgm.graph_statistics import STATISTICS, sampled_graph

        if isinstance(statistic, str):
            require_known(statistic, STATISTICS, "a network statistic")
        measure = STATISTICS[statistic] if isinstance(statistic, str) else statistic
        sampled = self.draws["partial_correlations"]
        nodes = self.model.dataset.table.columns.to_numpy(object)
        chains, length = sampled.shape[:2]
        sampled = sampled[:, :: max(length // max(draws // chains, 8), 1)]
        pairs, values = nodes[np.array(self.model.ends)], np.empty(sampled.shape[:3])
        for index in np.ndindex(values.shape):
            present = nodes[self.model.varies[index[2]]]
            values[index] = measure(sampled_graph(present, pairs, sampled[index]))
        keys = {"environment": self.model.coords["environment"]}
        return self.finished_table(labelled(keys, by_quantity(values)))

    def edge_effects(self) -> pd.DataFrame:
        """Tabulate the change in an edge's log odds (or probit) per unit of each edge covariate.

        Returns:
            A row for each `covariate`, with the effect's `mean`, `sd`, and the 95% interval from
            `lower` to `upper`.

        Example:
            >>> fit = bz.sim.example_fit("rgm")
            >>> fit.edge_effects()["covariate"].tolist()
            ['w']
        """
        draws = by_quantity(self.draws["edge_effects"] / self.model.covariate_units)
        keys = {"covariate": self.model.coords["edge_covariate"]}
        return self.finished_table(labelled(keys, draws))

    def environments(self) -> pd.DataFrame:
        """Tabulate each environment's size, expected edges, sparsity and place on the map.

        The sparsity α is the log odds (or probit) of an edge that no other graph has, with
        indicators at zero and other edge covariates at their means.

        Returns:
            A row for each `environment`: its `samples`, its expected `edges` and `density`, its
            place `x` and `y` if there are several, and the sparsity's `mean`, `sd`, and the 95%
            interval from `lower` to `upper`.

        Example:
            >>> fit = bz.sim.example_fit("rgm")
            >>> fit.environments()["samples"].tolist()
            [20, 20]
        """
        model = self.model
        chances = self._chances["probability"].to_numpy().reshape(model.is_informed.shape)
        edges = np.sum(chances * model.is_informed, axis=1)
        x, y = aligned_locations(self.draws["locations"]).mean(axis=(0, 1)).T
        keys = {
            "environment": model.coords["environment"],
            "samples": np.bincount(model.environment),
            "edges": edges,
            "density": edges / model.is_informed.sum(axis=1),
        } | ({"x": x, "y": y} if len(edges) > 1 else {})
        return self.finished_table(labelled(keys, by_quantity(self.draws["sparsity"])))

    def similarities(self) -> pd.DataFrame:
        """Tabulate how much an edge in one environment adds to its log odds (or probit) in another.

        Returns:
            A row for each pair (`environment_a`, `environment_b`), with the similarity's `mean`,
            `sd`, and the 95% interval from `lower` to `upper`.

        Example:
            >>> fit = bz.sim.example_fit("rgm")
            >>> len(fit.similarities())
            1
        """
        names = np.array(self.model.coords["environment"], object)
        first, second = np.triu_indices(len(names), 1)
        keys = {"environment_a": names[first], "environment_b": names[second]}
        return self.finished_table(labelled(keys, similarity_draws(self.draws)))

    def residuals(self) -> pd.DataFrame:
        """Give the randomised quantile residuals of a fit of counts.

        Returns:
            A table of samples by taxa. It is standard normal if the taxa's regressions fit.

        Example:
            >>> fit = bz.sim.example_fit("rgm")
            >>> fit.residuals().shape
            (40, 4)
        """
        from biomezoo.models.rgm.marginal_check import quantile_residuals

        if self.model.dataset.sizes is None:
            raise InputError("Only a fit of counts has marginal regressions to check.")
        counts = self.model.dataset.table
        lower, upper = self.model.score_intervals()
        values = quantile_residuals(lower, upper, self.settings.seed)
        return pd.DataFrame(values, counts.index, counts.columns)

    def marginals(self) -> pd.DataFrame:
        """Check how well each taxon's discrete Weibull regression fits its counts.

        Returns:
            A row for each `node`: its share of `zeros` beside `expected_zeros`, its residuals'
            Kolmogorov-Smirnov `distance` from normal with a `p_value`, and whether that shows a
            `poor_fit`.

        Example:
            >>> fit = bz.sim.example_fit("rgm")
            >>> poorly_fitted = fit.marginals().query("poor_fit")
        """
        from biomezoo.models.rgm.marginal_check import marginal_table

        model, residuals = self.model, self.residuals()
        counts, acceptance = model.dataset.table.to_numpy(), model.marginals.acceptance
        zero_chances = ndtr(model.score_intervals(np.zeros(counts.shape))[1])
        checks = marginal_table(counts, residuals.to_numpy(), zero_chances, acceptance)
        keys = labelled_keys("node", residuals.columns, model.dataset.labels)
        return pd.concat([pd.DataFrame(keys), checks], axis=1)

    def to_networkx(
        self, environment: str | None = None, *, fdr: float = DEFAULT_FDR
    ) -> "nx.Graph":
        """Give the selected edges as a networkx graph.

        Args:
            environment: Give only this one's edges. By default, those of all.
            fdr: The false discovery rate at which edges are selected.

        Returns:
            A graph, or a multigraph if it holds several environments. Each edge carries its
            `environment`, `probability`, and `partial_correlation` with `lower` and `upper`.

        Example:
            >>> fit = bz.sim.example_fit("rgm")
            >>> fit.to_networkx().number_of_nodes()
            4
        """
        import networkx as nx

        dataset, is_many = self.model.dataset, len(self.model.coords["environment"]) > 1
        graph = nx.MultiGraph() if environment is None and is_many else nx.Graph()
        graph.graph.update({"fdr": fdr} | ({"warning": self.warning} if self.warning else {}))
        graph.add_nodes_from((x, {"label": dataset.labels.get(x, x)}) for x in dataset.table)
        edges = self.edges(environment, fdr=fdr).query("selected")
        edges = edges.rename(columns={"mean": "partial_correlation"})
        shown = edges[["environment", "probability", "partial_correlation", "lower", "upper"]]
        # The keys become GraphML's edge ids, which must all differ.
        keys = [range(len(edges))] if graph.is_multigraph() else []
        graph.add_edges_from(
            zip(edges["node_a"], edges["node_b"], *keys, shown.to_dict("records"), strict=True)
        )
        return graph

    def write_graphml(
        self, path: PathLike, environment: str | None = None, *, fdr: float = DEFAULT_FDR
    ) -> None:
        """Write `to_networkx` for Cytoscape, Gephi or igraph.

        XML cannot hold control characters, so a name has them spelt out, as in `\\x01`.

        Args:
            path: The file. One that exists is replaced.
            environment: Give only this one's edges. By default, those of all.
            fdr: The false discovery rate at which edges are selected.

        Example:
            >>> fit = bz.sim.example_fit("rgm")
            >>> fit.write_graphml("networks.graphml")
        """
        import networkx as nx

        with replacing(path) as scratch:
            nx.write_graphml(_for_xml(self.to_networkx(environment, fdr=fdr)), scratch)

    def write_other_file(self, path: PathLike, fdr: float) -> None:
        self.write_graphml(path, fdr=fdr)

    @cached_property
    def _chances(self) -> pd.DataFrame:
        def judge(draws: np.ndarray, _: slice) -> dict[str, np.ndarray]:
            mean = draws.mean(axis=(1, 2), dtype=float)
            return {"probability": mean, "probability_mcse": monte_carlo_error(draws)}

        return in_blocks(judge, edge_chances(self.thinned))

    @cached_property
    def _edges(self) -> pd.DataFrame:
        model = self.model
        environments, pairs = model.is_informed.shape
        keys = {"environment": np.repeat(model.coords["environment"], pairs)}
        keys |= {name: list(x) * environments for name, x in self._pair_keys(slice(None)).items()}
        draws = by_quantity(self.draws["partial_correlations"])
        table = labelled(keys | dict(self._chances.items()), draws, has_mass_at_zero=True)
        table["informed"] = model.is_informed.ravel()
        table.loc[~table["informed"], table.select_dtypes("number").columns] = np.nan
        return table

    def _pair_keys(self, which: Bool[np.ndarray, " edge"] | slice) -> dict[str, list[str]]:
        nodes, labels = self.model.dataset.table.columns, self.model.dataset.labels
        first, second = (nodes[end[which]] for end in self.model.ends)
        return labelled_keys("node_a", first, labels) | labelled_keys("node_b", second, labels)

    def _index_of(self, environment: str) -> int:
        names = self.model.coords["environment"]
        require_known(str(environment), names, "an environment")
        return names.index(str(environment))


def _for_xml(graph: "nx.Graph") -> "nx.Graph":
    import networkx as nx

    def spelt(text: str, pattern: re.Pattern[str] = _NOT_IN_XML) -> str:
        return pattern.sub(lambda found: found[0].encode("unicode_escape").decode(), text)

    for *_, attributes in (*graph.nodes(data=True), *graph.edges(data=True)):
        attributes.update({k: spelt(x) for k, x in attributes.items() if isinstance(x, str)})
    if not any(map(_NOT_IN_XML.search, graph)):
        return graph
    # Backslashes are doubled, or a spelt name could merge with another node's.
    return nx.relabel_nodes(graph, lambda name: spelt(name, _OR_BACKSLASH))
