"""What a BNR fit answers, as labelled tables. Effects are per unit of the user's weights."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from biomezoo.data.graphs.networks import NetworksLike
from biomezoo.data.options import TableLike
from biomezoo.data.taxa.taxonomy import labelled_keys
from biomezoo.inference.diagnostics.mixing import diagnose, monte_carlo_error
from biomezoo.inference.fit import Fit
from biomezoo.inference.summary.posterior import Delta, by_quantity, labelled
from biomezoo.inference.summary.selection import check_delta, with_z_errors
from biomezoo.inference.summary.two_groups import Signs
from biomezoo.models.bnr.definition import BNRModel
from biomezoo.models.bnr.prediction import expected_responses


class BNRTables(Fit[BNRModel]):
    table_names = "nodes", "edges", "covariates"

    def nodes(self, *, fdr: float | None = None) -> pd.DataFrame:
        """Tabulate each node's probability of being influential, and its main effect.

        A node is influential if it affects the response, through its own value or its edges. The
        main effect is blank if the node's value never varies. A node none of whose weights vary has
        `informed` false and no probability.

        Args:
            fdr: If given, add `error_probability`, and mark the rows `selected` at this false
                discovery rate.

        Returns:
            A row for each `node`: its `probability` with that figure's Monte Carlo error, and its
            main effect's `mean`, `sd`, and the 95% interval from `lower` to `upper`.

        Example:
            >>> fit = bz.sim.example_fit("bnr")
            >>> table = fit.nodes(fdr=0.1)
            >>> influential = table.loc[table["selected"], "node"]
        """
        coords, chances = self.model.coords, by_quantity(self.draws["node_probability"])
        indicators = by_quantity(self.draws["node_is_influential"])
        judged = pd.DataFrame({"node": coords["node"], "probability": chances.mean(axis=(1, 2))})
        judged["probability_mcse"] = monte_carlo_error(chances)
        judged["probability_r_hat"] = diagnose(indicators).r_hat
        table = pd.DataFrame(self._keys("node", self.model.dataset.networks.nodes))
        table = table.merge(judged, how="left").merge(self._main_effects(None), how="left")
        table["informed"] = table["probability"].notna()
        if fdr is not None:
            table["error_probability"] = 1 - table["probability"]
        return self.finished_table(table, fdr)

    def main_effects(self, *, fdr: float | None = None, delta: float | None = None) -> pd.DataFrame:
        """Tabulate the change in the response per unit of a node's value, such as its presence.

        Args:
            fdr: If given, add `error_probability`, and mark the rows `selected` at this false
                discovery rate.
            delta: With `fdr`, select only effects that are larger than this, in size.

        Returns:
            A row for each `node` whose value varies, with the effect's `mean`, `sd`, and the 95%
            interval from `lower` to `upper`.

        Example:
            >>> fit = bz.sim.example_fit("bnr")
            >>> table = fit.main_effects(fdr=0.1)
        """
        check_delta(delta, fdr)
        table = self._main_effects(delta)
        if fdr is not None and delta is None:  # The model's own prior has true zeros here.
            signs = Signs.of_draws(np.concatenate(self.draws["main_effects"]))
            table = table.assign(**signs.columns(table["mean"].to_numpy()))
        return self.finished_table(table, fdr)

    def edges(self, *, fdr: float | None = None, delta: float | None = None) -> pd.DataFrame:
        """Tabulate the change in the response per unit of each edge's weight.

        Args:
            fdr: If given, add `error_probability`, and mark the rows `selected` at this false
                discovery rate.
            delta: With `fdr`, select only effects that are larger than this, in size.

        Returns:
            A row for each edge whose weight varies: `node_a`, `node_b`, and the effect's `mean`,
            `sd`, and the 95% interval from `lower` to `upper`.

        Example:
            >>> fit = bz.sim.example_fit("bnr")
            >>> list(fit.edges())[:4]
            ['node_a', 'node_b', 'mean', 'sd']
        """
        names, ends = pd.Index(self.model.coords["node"]), self.model.layout.edges
        keys = self._keys("node_a", names[ends[:, 0]]) | self._keys("node_b", names[ends[:, 1]])
        check_delta(delta, fdr)
        table = labelled(keys, by_quantity(self.draws["edge_effects"]), delta)
        if fdr is not None and delta is None:
            table = with_z_errors(table, are_shrunk=True)
        return self.finished_table(table, fdr)

    def covariates(self) -> pd.DataFrame:
        """Tabulate the intercept, each term of the formula, and the sd of the noise.

        Returns:
            A row for each `term`, with its `mean`, `sd`, and the 95% interval from `lower` to
            `upper`.

        Example:
            >>> fit = bz.sim.example_fit("bnr")
            >>> fit.covariates()["term"].tolist()
            ['Intercept', 'noise_sd']
        """
        draws = [by_quantity(self.draws[name]) for name in ("covariate_effects", "noise_sd")]
        terms = [*self.model.coords["term"], "noise_sd"]
        return self.finished_table(labelled({"term": terms}, np.concatenate(draws)))

    def coefficient_matrix(self) -> pd.DataFrame:
        """Give the posterior mean of the paper's symmetric matrix B.

        The response changes by the sum of B times the adjacency matrix, which counts an edge twice.
        So off the diagonal B is half the edge's effect.

        Returns:
            A table of nodes by nodes, blank where a weight never varies.

        Example:
            >>> fit = bz.sim.example_fit("bnr")
            >>> fit.coefficient_matrix().shape
            (5, 5)
        """
        networks = self.model.dataset.networks
        edges = self.draws["edge_effects"].mean(axis=(0, 1), dtype=float)
        mains = self.draws["main_effects"].mean(axis=(0, 1), dtype=float)
        first, second = networks.pairs[self.model.columns].T
        matrix = np.full((len(networks.nodes),) * 2, np.nan)
        matrix[first, second] = matrix[second, first] = np.r_[edges / 2, mains]
        return self.finished_table(pd.DataFrame(matrix, networks.nodes, networks.nodes))

    def predict(
        self,
        networks: NetworksLike | None = None,
        *,
        counts: TableLike | None = None,
        metadata: TableLike | None = None,
        noise: bool = True,
    ) -> pd.DataFrame:
        """Predict the response for new networks, or by default for the fitted ones.

        Args:
            networks: The new samples' networks, in any form that the model takes.
            counts: In place of `networks`, if the fit was made from counts.
            metadata: The new samples' covariates, if the formula has any.
            noise: Give intervals for a new observation. If false, for its expectation.

        Returns:
            A row for each `sample_id`, with the prediction's `mean`, `sd`, and the 95% interval
            from `lower` to `upper`.

        Example:
            >>> fit = bz.sim.example_fit("bnr")
            >>> len(fit.predict(bz.sim.example("bnr").inputs["networks"]))
            30
        """
        generator = self._generator()
        ids, draws = expected_responses(self, networks, counts, metadata, generator)
        means = draws.mean(axis=(1, 2))
        if noise:
            draws = draws + self.draws["noise_sd"] * generator.normal(size=draws.shape)
        return self.finished_table(labelled({"sample_id": ids}, draws).assign(mean=means))

    def _keys(self, column: str, names: Iterable[str]) -> dict[str, list[str]]:
        return labelled_keys(column, names, self.model.dataset.labels)

    def _main_effects(self, delta: Delta | None) -> pd.DataFrame:
        keys = self._keys("node", self.model.coords["valued_node"])
        draws = by_quantity(self.draws["main_effects"])
        table = labelled(keys, draws, delta, has_mass_at_zero=True)
        return table.astype(dict.fromkeys(keys, str))
