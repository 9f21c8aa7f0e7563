"""RGM once its input has been read: its kernel's data, what it monitors and what it stores."""

from dataclasses import replace
from functools import cached_property
from itertools import combinations
from typing import ClassVar, Self

import numpy as np
import pandas as pd
import xarray as xr

from biomezoo.data.errors import InputError, listing
from biomezoo.inference.diagnostics.convergence import Monitored
from biomezoo.inference.fit import Fit
from biomezoo.inference.mcmc.kernel import Draws
from biomezoo.inference.run.footprint import Footprint
from biomezoo.inference.store.inputs import Inputs
from biomezoo.inference.store.stored_tables import design_from, design_inputs, to_array, to_frame
from biomezoo.inference.summary.posterior import by_quantity
from biomezoo.models.declared import DeclaredModel
from biomezoo.models.rgm.dataset import GraphDataset
from biomezoo.models.rgm.draws import edge_chances, similarity_draws
from biomezoo.models.rgm.kernel import KERNELS, Data, prepare
from biomezoo.models.rgm.latent_network import is_exact
from biomezoo.models.rgm.marginals import Marginals, fit_marginals, score_intervals
from biomezoo.models.rgm.prior import Prior, resolve_prior
from biomezoo.models.rgm.scaling import gaussian_scatters, whitened_design

_MANY_EDGES = 20_000
# Rounds per draw, and warm-up draws. Latent scores slow the chain, and draws are large.
_GAUSSIAN_PACE, _COUNT_PACE = (3, 50), (12, 100)
_MOST_ROUNDS_IF_MANY = 18_000


class RGMModel[F: Fit](DeclaredModel[F, [GraphDataset, str, Prior]]):
    name = "rgm"
    can_be_batched = False  # Its data differ in shape, and its kernel runs on the CPU.
    dims: ClassVar = {
        "partial_correlations": ("environment", "edge"),
        "sparsity": ("environment",),
        "depth_effect": ("environment",),
        "edge_effects": ("edge_covariate",),
        "locations": ("environment", "axis"),
    }

    def _adopt(self, dataset: GraphDataset, link: str, prior: Prior) -> None:
        self.dataset, self.link, self.prior, self.kernel = dataset, link, prior, KERNELS[link]
        nodes, environments = dataset.table.columns, dataset.environment.cat.categories
        self.environment = dataset.environment.cat.codes.to_numpy(int)
        self.ends = np.triu_indices(len(nodes), 1)
        self.coords = {
            "environment": list(environments),
            "edge": [f"{a} -- {b}" for a, b in zip(*(nodes[x] for x in self.ends), strict=True)],
            "edge_covariate": list(dataset.edge_covariates.columns),
            "axis": ["x", "y"],
        }
        self._rounds, self.default_warmup = _GAUSSIAN_PACE if dataset.sizes is None else _COUNT_PACE
        if len(environments) * len(self.ends[0]) > _MANY_EDGES:
            self.kernel = replace(self.kernel, kept_draws=self.kernel.kept_draws // 2)
            self.default_max_draws = _MOST_ROUNDS_IF_MANY // self._rounds
        self.design = whitened_design(dataset)
        self.varies = dataset.table.groupby(self.environment).nunique().to_numpy() > 1
        self.is_informed = self.varies[:, self.ends[0]] & self.varies[:, self.ends[1]]
        if len(flat := environments[~self.is_informed.any(axis=1)]):
            raise InputError(
                f"In the environment {listing(flat)}, fewer than two columns of the data vary, so "
                "it has no graph. Merge it with another or remove its samples."
            )
        # Indicators keep their scale; other covariates are per sd.
        values = dataset.edge_covariates
        is_indicator = values.isin([0, 1]).all()
        self.covariate_centres = values.mean().where(~is_indicator, 0).to_numpy(float)
        self.covariate_units = values.std(ddof=0).where(~is_indicator, 1).to_numpy(float)
        self.notes = (*dataset.notes, *self._own_notes())

    def _own_notes(self) -> list[str]:
        nodes, environments = self.dataset.table.columns, self.coords["environment"]
        notes = []
        if not self.varies.all():
            idle = [f"{nodes[j]} in {environments[k]}" for k, j in np.argwhere(~self.varies)]
            notes.append(f"Absent or constant, so given no edges there: {listing(idle)}.")
        if not is_exact(self.link, len(environments)):
            cause = "the probit link" if self.link == "probit" else "this many environments"
            notes.append(f"With {cause}, the latent network is fitted by pseudo-likelihood.")
        return notes

    @cached_property
    def marginals(self) -> Marginals:
        """Each taxon's discrete Weibull regression. It is fitted first, and then held fixed."""
        return fit_marginals(self.dataset.table.to_numpy(), self.design, self.prior)

    def score_intervals(self, counts: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Give the interval of normal scores that each count stands for, under `marginals`.

        Args:
            counts: Shaped like the model's own, which are the default.

        Returns:
            The lower and the upper ends, each shaped (sample, taxon). A zero's lower end is −∞.

        Example:
            >>> model = bz.sim.example_fit("rgm").model
            >>> lower, upper = model.score_intervals()
            >>> lower.shape
            (40, 4)
        """
        counts = self.dataset.table.to_numpy(float) if counts is None else counts
        return score_intervals(counts, self.marginals.coefficients @ self.design.T)

    @cached_property
    def data(self) -> Data:
        """The kernel's arrays: the data on the normal scale, the edge covariates and the prior."""
        values = self.dataset.edge_covariates.to_numpy(float)
        covariates = ((values - self.covariate_centres) / self.covariate_units).T
        if self.dataset.sizes is None:
            scatters, samples = gaussian_scatters(self.dataset, self.design, self.varies)
            bounds = None
        else:
            scatters = np.zeros((*self.varies.shape, self.varies.shape[1]))
            samples = np.bincount(self.environment)
            bounds = *self.score_intervals(), self.environment
        return prepare(scatters, samples, self.varies, bounds, covariates, self.prior, self._rounds)

    def rough_footprint(self) -> Footprint:
        edges = self.is_informed.size
        return Footprint(self.kernel, draw=4 * edges, thinned_draw=4 * edges, state=32 * edges)

    def describe(self) -> str:
        dataset, coords = self.dataset, self.coords
        sizes = np.bincount(self.environment)
        spread = f"{sizes.min():,}" + (f" to {sizes.max():,}" if np.ptp(sizes) else "")
        nodes = "Gaussian variables" if dataset.sizes is None else "taxa"
        adjusted = f", adjusted for {dataset.design}" if dataset.design.covariates.shape[1] else ""
        return (
            f"{len(dataset.table):,} samples, {dataset.table.shape[1]:,} {nodes}, "
            + (f"{len(sizes)} environments of {spread} samples" if len(sizes) > 1 else "one graph")
            + f", edge covariates: {', '.join(coords['edge_covariate']) or 'none'}"
            + f", {self.link} link{adjusted}"
        )

    def monitor(self, draws: Draws, seed: int) -> list[Monitored]:
        environments, edges = self.coords["environment"], self.coords["edge"]
        informed = self.is_informed.ravel()
        names = np.array([f"[{k}: {edge}]" for k in environments for edge in edges], object)
        groups = []
        if "chance_totals" in draws:  # A simulated truth has none.
            chances = edge_chances(draws)[informed]
            groups.append(Monitored("edge" + names[informed], chances, is_indicator=True))
        correlations = by_quantity(draws["partial_correlations"])
        groups.append(Monitored("partial_correlation" + names, correlations, has_mass_at_zero=True))
        for name in (x for x in ("sparsity", "depth_effect") if x in draws):
            labels = [f"{name}[{k}]" for k in environments]
            groups.append(Monitored(labels, by_quantity(draws[name]), has_mass_at_zero=True))
        effects = [f"effect[{name}]" for name in self.coords["edge_covariate"]]
        groups.append(Monitored(effects, by_quantity(draws["edge_effects"])))
        similarities = [f"similarity[{a}, {b}]" for a, b in combinations(environments, 2)]
        return [*groups, Monitored(similarities, similarity_draws(draws))]

    def _stored_parts(self) -> Inputs:
        dataset = self.dataset
        observed = {
            "y": to_array(dataset.table, "node"),
            "environment_index": ("sample_id", self.environment),
        }
        pairs = ("edge", "edge_covariate"), dataset.edge_covariates.to_numpy(float)
        marginals = None
        if dataset.sizes is not None:
            observed["library_size"] = "sample_id", dataset.sizes.to_numpy(float)
            # Not part of the digest: their last digits differ between machines.
            marginals = [x.tolist() for x in self.marginals]
        return design_inputs(dataset.design).including(
            {"observed_data": xr.Dataset(observed), "pairs": xr.Dataset({"covariates": pairs})},
            variant={
                "link": self.link,
                "prior": self.prior._asdict(),
                "environments": self.coords["environment"],
                "edge_covariates": self.coords["edge_covariate"],
            },
            marginals=marginals,
            labels=dataset.labels,
            notes=dataset.notes,
        )

    @classmethod
    def _of_stored(cls, inputs: Inputs) -> Self:
        settings, variant = inputs.settings, inputs.settings["variant"]
        observed = inputs.groups["observed_data"]
        table = to_frame(observed["y"])
        codes = observed["environment_index"].to_numpy()
        sizes = observed.get("library_size")
        of_pairs = inputs.groups["pairs"]["covariates"].to_numpy()
        dataset = GraphDataset(
            table,
            pd.Series(pd.Categorical.from_codes(codes, variant["environments"]), table.index),
            None if sizes is None else pd.Series(sizes.to_numpy(), table.index),
            design_from(inputs),
            pd.DataFrame(of_pairs, columns=variant["edge_covariates"]),
            settings["labels"],
            tuple(settings["notes"]),
        )
        given = {name: value for name, value in variant["prior"].items() if value is not None}
        model = cls.of(dataset, variant["link"], resolve_prior(given))
        if settings["marginals"]:
            model.marginals = Marginals(*map(np.array, settings["marginals"]))
        return model
