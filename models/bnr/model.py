"""The class that users construct."""

from functools import cached_property
from typing import Any, ClassVar, Self, Unpack

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from biomezoo.data.errors import listing, require_known
from biomezoo.data.network_study import NetworkOptions, NetworkStudy, assemble_networks
from biomezoo.data.networks import Networks, NetworksLike
from biomezoo.data.prior_file import PriorLike
from biomezoo.data.tables import TableLike
from biomezoo.inference.convergence import Monitored
from biomezoo.inference.footprint import Footprint
from biomezoo.inference.inputs import Inputs
from biomezoo.inference.kernel import Draws
from biomezoo.inference.model import Model
from biomezoo.inference.resources import require_memory, usable_cores
from biomezoo.inference.stored_tables import design_from, design_inputs, to_array, to_frame
from biomezoo.inference.summary import by_quantity
from biomezoo.inference.validation import Validation
from biomezoo.models.bnr.kernel import KERNELS, Data, prepare
from biomezoo.models.bnr.prior import Prior, resolve_prior
from biomezoo.models.bnr.problem import Layout, Problem, Units
from biomezoo.models.bnr.results import BNRFit
from biomezoo.models.bnr.scaling import standardise

_COPIES_PER_CHAIN = 4


class BNR(Model[BNRFit]):
    """Bayesian network regression: which microbes, and which links, drive a response?

    Give either `networks`, or `counts` with a `meta_network` or `tree`.

    Args:
        networks: A table of `sample_id, node_a, node_b, weight`; a folder of adjacency files; an
            array of samples × nodes × nodes; or a list or dict of matrices or networkx graphs.
        response: One number per sample, or a table from which `response_column` picks them.
        counts: Read counts. A sample's network joins the taxa that it holds.
        meta_network: The edges among all taxa: a table, adjacency matrix or graph.
        tree: A Newick tree. Every two tips are joined, weighted by inverse distance.
        metadata: The covariates that `formula` names; by default, the response's table.
        main_effects: "free" gives each node's value an effect of its own. "tied" derives it from
            the node's latents, as the paper does.
        rank: The most latent dimensions to use. Those not needed switch themselves off.
        min_prevalence: Make nodes of the taxa seen in at least this share of the samples. By
            default the nodes are those of the meta-network, or with a tree all taxa.
        prior: Settings that replace the defaults, as a mapping or a JSON or TOML file.
    """

    name = "bnr"
    fit_class = BNRFit
    how_to_shrink = "Keep fewer nodes (min_prevalence, aggregate), or use a sparser network."
    default_warmup = 80
    dims: ClassVar = {
        "edge_effects": ("edge",),
        "main_effects": ("valued_node",),
        "covariate_effects": ("term",),
        "noise_sd": (),
        "node_is_influential": ("node",),
    }

    def __init__(
        self,
        networks: NetworksLike | None = None,
        response: TableLike | None = None,
        *,
        main_effects: str = "free",
        rank: int | None = None,
        prior: PriorLike = None,
        **options: Unpack[NetworkOptions],
    ) -> None:
        self._require_keywords(options)
        require_known(main_effects, KERNELS, "a form of main_effects")
        study = assemble_networks(networks, response, **options)
        samples, columns = study.networks.weights.shape
        require_memory(
            8 * samples * columns * (4 + _COPIES_PER_CHAIN * min(usable_cores(), 4)),
            f"A fit of {samples:,} networks with {columns:,} distinct edges",
            self.how_to_shrink,
        )
        columns_used, units = standardise(study, tied=main_effects == "tied")
        nodes = len(np.unique(study.networks.pairs[columns_used]))
        self._set(
            study, columns_used, units, resolve_prior(prior, rank, samples, nodes), main_effects
        )

    def _set(
        self,
        study: NetworkStudy,
        columns: np.ndarray,
        units: Units,
        prior: Prior,
        main_effects: str,
    ) -> None:
        """`columns` are those of the networks that vary: the edges, then the nodes' values."""
        self.study, self.columns, self.units, self.prior = study, columns, units, prior
        self.main_effects, self.kernel = main_effects, KERNELS[main_effects]
        networks = study.networks
        informed, ends = np.unique(networks.pairs[columns], return_inverse=True)
        ends = ends.reshape(-1, 2)
        is_value = ends[:, 0] == ends[:, 1]
        self.layout = Layout.of(ends[~is_value], ends[is_value, 0], len(informed))

        names = networks.nodes[informed].to_numpy(object)
        self.coords = {
            "node": list(names),
            "valued_node": list(names[self.layout.valued_nodes]),
            "edge": [f"{a} -- {b}" for a, b in zip(*names[self.layout.edges.T], strict=True)],
            "term": list(study.design.matrix.columns),
        }
        silent = networks.nodes.difference(list(names), sort=False)
        self.notes = study.notes
        if len(silent):
            self.notes += (f"Nodes that never vary, so the data say nothing: {listing(silent)}.",)

    @cached_property
    def problem(self) -> Problem:
        study, units = self.study, self.units
        is_value = np.equal(*study.networks.pairs[self.columns].T)
        return Problem(
            study.networks.weights[:, self.columns].toarray()
            / np.where(is_value, units.node_values, units.edges),
            self.layout.edges,
            self.layout.valued_nodes,
            study.design.matrix.to_numpy(),
            self.prior,
            study.response.to_numpy() / units.response,
        )

    @cached_property
    def data(self) -> Data:
        return prepare(self.problem, self.layout, self.units)

    def rough_footprint(self) -> Footprint:
        rows = len(self.study.response) - len(self.coords["term"])
        columns = len(self.columns)
        return Footprint(self.kernel, draw=4 * columns, data=16 * min(rows, columns) * columns)

    def describe(self) -> str:
        study, coords = self.study, self.coords
        return (
            f"{len(study.response):,} samples, {len(study.networks.nodes):,} nodes, "
            f"{len(coords['edge']):,} edges and {len(coords['valued_node']):,} node values that "
            f"vary, {self.main_effects} main effects, {study.response.name} {study.design}"
        )

    def validation(self) -> Validation:
        from biomezoo.models.bnr.validation import BNRValidation

        return BNRValidation(self)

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

    def inputs(self) -> Inputs:
        study, networks = self.study, self.study.networks
        cells = networks.weights.tocoo()
        stored_networks = {
            "node": networks.nodes.to_numpy(object),
            "pairs": (("column", "end"), networks.pairs),
            "used_columns": ("used_column", self.columns),
            "weight": ("cell", cells.data),
            "weight_sample": ("cell", cells.row),
            "weight_column": ("cell", cells.col),
        }
        prior = {
            name: None if x is None else x.tolist() for name, x in self.prior._asdict().items()
        }
        meta_network = study.meta_network
        return design_inputs(study.design).including(
            {
                "observed_data": xr.Dataset({"y": to_array(study.response.to_frame(), "response")}),
                "networks": xr.Dataset(stored_networks),
            },
            variant={"main_effects": self.main_effects, "prior": prior},
            units=list(map(float, self.units)),
            labels=study.labels,
            notes=study.notes,
            meta_network=None if meta_network is None else meta_network.to_dict("list"),
        )

    @classmethod
    def from_inputs(cls, inputs: Inputs) -> Self:
        settings, variant = inputs.settings, inputs.settings["variant"]
        stored: dict[Any, np.ndarray] = {
            name: values.to_numpy() for name, values in inputs.groups["networks"].variables.items()
        }
        response = to_frame(inputs.groups["observed_data"]["y"])
        weights = sparse.csc_array(
            (stored["weight"], (stored["weight_sample"], stored["weight_column"])),
            shape=(len(response), len(stored["pairs"])),
        )
        nodes = pd.Index(list(map(str, stored["node"])))
        study = NetworkStudy(
            Networks(response.iloc[:, :0], nodes, stored["pairs"], weights),
            response.iloc[:, 0],
            design_from(inputs),
            settings["labels"],
            tuple(settings["notes"]),
            settings["meta_network"] and pd.DataFrame(settings["meta_network"]),
        )
        prior = Prior(**{k: x if x is None else np.array(x) for k, x in variant["prior"].items()})
        units = Units(*map(np.float64, settings["units"]))
        return cls.of(study, stored["used_columns"], units, prior, variant["main_effects"])
