"""BNR once its input has been read: its kernel's data, what it monitors and what it stores."""

from functools import cached_property
from typing import ClassVar, Self

import jax
import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from biomezoo.data.errors import listing
from biomezoo.data.graphs.networks import Networks
from biomezoo.inference.diagnostics.convergence import Monitored
from biomezoo.inference.fit import Fit
from biomezoo.inference.mcmc.kernel import Draws
from biomezoo.inference.run.footprint import Footprint
from biomezoo.inference.store.inputs import Inputs
from biomezoo.inference.store.stored_tables import design_from, design_inputs, to_array, to_frame
from biomezoo.inference.summary.posterior import by_quantity
from biomezoo.models.bnr.dataset import NetworkDataset
from biomezoo.models.bnr.kernel import KERNELS, Data, prepare
from biomezoo.models.bnr.prior import Prior
from biomezoo.models.bnr.problem import Layout, Problem, Units
from biomezoo.models.declared import DeclaredModel


class BNRModel[F: Fit](DeclaredModel[F, [NetworkDataset, np.ndarray, Units, Prior, str]]):
    name = "bnr"
    how_to_shrink = "Keep fewer nodes (min_prevalence, aggregate), or use a sparser network."
    default_warmup = 80
    dims: ClassVar = {
        "edge_effects": ("edge",),
        "main_effects": ("valued_node",),
        "covariate_effects": ("term",),
        "noise_sd": (),
        "node_is_influential": ("node",),
    }

    def _adopt(
        self, dataset: NetworkDataset, columns: np.ndarray, units: Units, prior: Prior, form: str
    ) -> None:
        """`columns` are those of the networks that vary: the edges, then the nodes' values.

        `form` is that of the main effects.
        """
        self.dataset, self.columns, self.units, self.prior = dataset, columns, units, prior
        self.main_effects, self.kernel = form, KERNELS[form]
        networks = dataset.networks
        informed, ends = np.unique(networks.pairs[columns], return_inverse=True)
        ends = ends.reshape(-1, 2)
        is_value = ends[:, 0] == ends[:, 1]
        self.layout = Layout.of(ends[~is_value], ends[is_value, 0], len(informed))

        names = networks.nodes[informed].to_numpy(object)
        self.coords = {
            "node": list(names),
            "valued_node": list(names[self.layout.valued_nodes]),
            "edge": [f"{a} -- {b}" for a, b in zip(*names[self.layout.edges.T], strict=True)],
            "term": list(dataset.design.matrix.columns),
        }
        silent = networks.nodes.difference(list(names), sort=False)
        self.notes = dataset.notes
        if len(silent):
            self.notes += (f"Nodes that never vary, so the data say nothing: {listing(silent)}.",)

    @cached_property
    def problem(self) -> Problem:
        """The standardised weights and response, with the covariates and the prior."""
        dataset, units = self.dataset, self.units
        is_value = np.equal(*dataset.networks.pairs[self.columns].T)
        weights = dataset.networks.weights[:, self.columns].toarray()
        weights = weights / np.where(is_value, units.node_values, units.edges)
        design, response = dataset.design.matrix.to_numpy(), dataset.response.to_numpy()
        edges, valued_nodes = self.layout.edges, self.layout.valued_nodes
        return Problem(weights, edges, valued_nodes, design, self.prior, response / units.response)

    @cached_property
    def data(self) -> Data:
        """The kernel's arrays, in which the covariates are already integrated out."""
        return prepare(self.problem, self.layout, self.units)

    def rough_footprint(self) -> Footprint:
        rows = len(self.dataset.response) - len(self.coords["term"])
        columns = len(self.columns)
        return Footprint(self.kernel, draw=4 * columns, data=16 * min(rows, columns) * columns)

    def describe(self) -> str:
        dataset, coords = self.dataset, self.coords
        return (
            f"{len(dataset.response):,} samples, {len(dataset.networks.nodes):,} nodes, "
            f"{len(coords['edge']):,} edges and {len(coords['valued_node']):,} node values that "
            f"vary, {self.main_effects} main effects, {dataset.response.name} {dataset.design}"
        )

    def monitor(self, draws: Draws, seed: int) -> list[Monitored]:
        def group(kind: str, name: str, dim: str, **judged: bool) -> Monitored:
            names = [f"{kind}[{label}]" for label in self.coords[dim]]
            return Monitored(names, by_quantity(draws[name]), **judged)

        return [
            group("edge", "edge_effects", "edge"),
            group("main", "main_effects", "valued_node", has_mass_at_zero=True),
            group("covariate", "covariate_effects", "term"),
            group("node", "node_probability", "node", is_indicator=True),
            Monitored(["noise_sd"], by_quantity(draws["noise_sd"])),
        ]

    def _stored_parts(self) -> Inputs:
        dataset, networks = self.dataset, self.dataset.networks
        nonzeros = networks.weights.tocoo()
        stored_networks = {
            "node": networks.nodes.to_numpy(object),
            "pairs": (("column", "end"), networks.pairs),
            "used_columns": ("used_column", self.columns),
            "weight": ("cell", nonzeros.data),
            "weight_sample": ("cell", nonzeros.row),
            "weight_column": ("cell", nonzeros.col),
        }
        prior = {k: None if x is None else x.tolist() for k, x in self.prior._asdict().items()}
        observed = xr.Dataset({"y": to_array(dataset.response.to_frame(), "response")})
        meta_network = dataset.meta_network
        return design_inputs(dataset.design).including(
            {"observed_data": observed, "networks": xr.Dataset(stored_networks)},
            variant={"main_effects": self.main_effects, "prior": prior},
            units=list(map(float, self.units)),
            labels=dataset.labels,
            notes=dataset.notes,
            meta_network=None if meta_network is None else meta_network.to_dict("list"),
        )

    @classmethod
    def _of_stored(cls, inputs: Inputs) -> Self:
        settings, variant = inputs.settings, inputs.settings["variant"]
        stored = {str(k): x.to_numpy() for k, x in inputs.groups["networks"].variables.items()}
        response = to_frame(inputs.groups["observed_data"]["y"])
        weights = sparse.csc_array(
            (stored["weight"], (stored["weight_sample"], stored["weight_column"])),
            shape=(len(response), len(stored["pairs"])),
        )
        nodes = pd.Index(list(map(str, stored["node"])))
        dataset = NetworkDataset(
            Networks(response.iloc[:, :0], nodes, stored["pairs"], weights),
            response.iloc[:, 0],
            design_from(inputs),
            settings["labels"],
            tuple(settings["notes"]),
            settings["meta_network"] and pd.DataFrame(settings["meta_network"]),
        )
        given = Prior(**variant["prior"])
        prior = jax.tree.map(np.array, given, is_leaf=lambda x: isinstance(x, list))
        units = jax.tree.map(np.float64, Units(*settings["units"]))
        return cls.of(dataset, stored["used_columns"], units, prior, variant["main_effects"])
