"""The class that users construct."""

from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Self, Unpack

import numpy as np
import pandas as pd
import xarray as xr

from biomezoo.data.environments import EnvironmentOptions, EnvironmentStudy, assemble_environments
from biomezoo.data.errors import InputError, listing, require_known
from biomezoo.data.prior_file import PriorLike
from biomezoo.data.tables import TableLike
from biomezoo.inference.convergence import Monitored
from biomezoo.inference.footprint import Footprint
from biomezoo.inference.inputs import Inputs
from biomezoo.inference.kernel import Draws
from biomezoo.inference.model import Model
from biomezoo.inference.resources import require_memory
from biomezoo.inference.stored_tables import design_from, design_inputs, to_array, to_frame
from biomezoo.inference.summary import by_quantity
from biomezoo.inference.validation import Validation
from biomezoo.models.rgm.draws import edge_chances, similarity_draws
from biomezoo.models.rgm.kernel import KERNELS, Data, prepare
from biomezoo.models.rgm.latent_network import is_exact
from biomezoo.models.rgm.marginals import Marginals, fit_marginals, score_intervals
from biomezoo.models.rgm.prior import Prior, resolve_prior
from biomezoo.models.rgm.results import RGMFit
from biomezoo.models.rgm.scaling import gaussian_scatters, whitened_design

_MANY_EDGES = 20_000
_BYTES_PER_EDGE = 4 * 4 * 250  # Four chains of the fewest draws that a fit keeps.
# Rounds per draw, and warm-up draws. Latent scores slow the chain, and draws are large.
_GAUSSIAN_PACE, _COUNT_PACE = (3, 50), (12, 100)
_MOST_ROUNDS_IF_MANY = 18_000


class RGM(Model[RGMFit]):
    """The random graphical copula model: a graph of direct dependence for each environment.

    Args:
        counts: Read counts. Give these or `gaussian`, a table of continuous measurements.
        transform: For `gaussian`: "log" for raw intensities, or "none".
        max_taxa, max_features: Keep the most abundant taxa, or the best measured features.
        environment: The column of `metadata` that groups the samples. Without it, one graph.
        edge_covariates: A table of `node_a`, `node_b` and covariates, or a square matrix.
        taxonomy: Names the taxa, and makes "same genus" and the like edge covariates.
        taxonomy_ranks: The ranks to use for that, or "none". By default, all.
        formula: Covariates whose effects on each node are removed, besides the environment.
        size_factors: A column of library sizes. By default they are estimated by GMPR.
        replicates: Rows that agree in this column are one sample: counts are summed, and
            measurements averaged.
        link: "logit" has an exact likelihood. "probit" is the paper's.
        prior: Settings that replace the defaults, as a mapping or a JSON or TOML file.
    """

    name = "rgm"
    fit_class = RGMFit
    dims: ClassVar = {
        "partial_correlations": ("environment", "edge"),
        "sparsity": ("environment",),
        "depth_effect": ("environment",),
        "edge_effects": ("edge_covariate",),
        "locations": ("environment", "axis"),
    }

    def __init__(
        self,
        counts: TableLike | None = None,
        *,
        link: str = "logit",
        prior: PriorLike = None,
        **options: Unpack[EnvironmentOptions],
    ) -> None:
        require_known(link, KERNELS, "a link")
        self._require_keywords(options)
        resolved = resolve_prior(prior)
        study = assemble_environments(counts, **options)
        graphs, nodes = study.environment.nunique(), study.table.shape[1]
        require_memory(
            _BYTES_PER_EDGE * graphs * nodes**2,
            f"A fit of {graphs:,} graphs of {nodes:,} nodes",
            "Keep fewer taxa (min_prevalence).",
        )
        self._set(study, link, resolved)
        if study.sizes is None:
            _ = self.data  # Quick for Gaussian data, and it can refuse them.

    def _set(self, study: EnvironmentStudy, link: str, prior: Prior) -> None:
        self.study, self.link, self.prior, self.kernel = study, link, prior, KERNELS[link]
        nodes, environments = study.table.columns, study.environment.cat.categories
        self.environment = study.environment.cat.codes.to_numpy(int)
        self.ends = np.triu_indices(len(nodes), 1)
        self.coords = {
            "environment": list(environments),
            "edge": [f"{a} -- {b}" for a, b in zip(*(nodes[x] for x in self.ends), strict=True)],
            "edge_covariate": list(study.edge_covariates.columns),
            "axis": ["x", "y"],
        }
        self._rounds, self.default_warmup = _GAUSSIAN_PACE if study.sizes is None else _COUNT_PACE
        if len(environments) * len(self.ends[0]) > _MANY_EDGES:
            self.kernel = replace(self.kernel, kept_draws=self.kernel.kept_draws // 2)
            self.default_max_draws = _MOST_ROUNDS_IF_MANY // self._rounds
        self.design = whitened_design(study)
        self.varies = study.table.groupby(self.environment).nunique().to_numpy() > 1
        self.is_informed = self.varies[:, self.ends[0]] & self.varies[:, self.ends[1]]
        if len(flat := environments[~self.is_informed.any(axis=1)]):
            raise InputError(
                f"In the environment {listing(flat)}, fewer than two columns of the data vary, so "
                "it has no graph. Merge it with another or remove its samples."
            )
        # Indicators keep their scale; other covariates are per sd.
        values = study.edge_covariates
        is_indicator = values.isin([0, 1]).all()
        self.covariate_centres = values.mean().where(~is_indicator, 0).to_numpy(float)
        self.covariate_units = values.std(ddof=0).where(~is_indicator, 1).to_numpy(float)
        self.notes = (*study.notes, *self._own_notes())

    def _own_notes(self) -> list[str]:
        nodes, environments = self.study.table.columns, self.coords["environment"]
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
        return fit_marginals(self.study.table.to_numpy(), self.design, self.prior)

    def score_intervals(self, counts: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        counts = self.study.table.to_numpy(float) if counts is None else counts
        return score_intervals(counts, self.design, self.marginals.coefficients)

    @cached_property
    def data(self) -> Data:
        values = self.study.edge_covariates.to_numpy(float)
        covariates = ((values - self.covariate_centres) / self.covariate_units).T
        if self.study.sizes is None:
            scatters, samples = gaussian_scatters(self.study, self.design, self.varies)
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
        study, coords = self.study, self.coords
        sizes = np.bincount(self.environment)
        spread = f"{sizes.min():,}" + (f" to {sizes.max():,}" if np.ptp(sizes) else "")
        nodes = "Gaussian variables" if study.sizes is None else "taxa"
        adjusted = f", adjusted for {study.design}" if len(study.design.covariates.columns) else ""
        return (
            f"{len(study.table):,} samples, {study.table.shape[1]:,} {nodes}, "
            + (f"{len(sizes)} environments of {spread} samples" if len(sizes) > 1 else "one graph")
            + f", edge covariates: {', '.join(coords['edge_covariate']) or 'none'}"
            + f", {self.link} link{adjusted}"
        )

    def validation(self) -> Validation:
        from biomezoo.models.rgm.validation import RGMValidation

        return RGMValidation(self)

    def monitor(self, draws: Draws, seed: int) -> list[Monitored]:
        environments, edges = self.coords["environment"], self.coords["edge"]
        informed = self.is_informed.ravel()
        names = np.array([f"[{k}: {edge}]" for k in environments for edge in edges], object)
        pairs = zip(*np.triu_indices(len(environments), 1), strict=True)
        indicators = []
        if "chance_totals" in draws:  # A simulated truth has none.
            chances = edge_chances(draws)[informed]
            indicators.append(Monitored("edge" + names[informed], chances, is_indicator=True))
        return [
            *indicators,
            Monitored(
                "partial_correlation" + names,
                by_quantity(draws["partial_correlations"]),
                has_mass_at_zero=True,
            ),
            *(
                Monitored(
                    [f"{name}[{k}]" for k in environments],
                    by_quantity(draws[name]),
                    has_mass_at_zero=True,
                )
                for name in ("sparsity", "depth_effect")
                if name in draws
            ),
            Monitored(
                [f"effect[{name}]" for name in self.coords["edge_covariate"]],
                by_quantity(draws["edge_effects"]),
            ),
            Monitored(
                [f"similarity[{environments[a]}, {environments[b]}]" for a, b in pairs],
                similarity_draws(draws),
            ),
        ]

    def inputs(self) -> Inputs:
        study = self.study
        observed = {
            "y": to_array(study.table, "node"),
            "environment_index": ("sample_id", self.environment),
        }
        pairs = xr.DataArray(study.edge_covariates.to_numpy(float), dims=("edge", "edge_covariate"))
        marginals = None
        if study.sizes is not None:
            observed["library_size"] = "sample_id", study.sizes.to_numpy(float)
            # Not part of the digest: their last digits differ between machines.
            marginals = [x.tolist() for x in self.marginals]
        return design_inputs(study.design).including(
            {"observed_data": xr.Dataset(observed), "pairs": xr.Dataset({"covariates": pairs})},
            variant={
                "link": self.link,
                "prior": self.prior._asdict(),
                "environments": self.coords["environment"],
                "edge_covariates": self.coords["edge_covariate"],
            },
            marginals=marginals,
            labels=study.labels,
            notes=study.notes,
        )

    @classmethod
    def from_inputs(cls, inputs: Inputs) -> Self:
        settings, variant = inputs.settings, inputs.settings["variant"]
        observed = inputs.groups["observed_data"]
        table = to_frame(observed["y"])
        codes: Any = observed["environment_index"].to_numpy()
        sizes = observed.get("library_size")
        study = EnvironmentStudy(
            table,
            pd.Series(pd.Categorical.from_codes(codes, variant["environments"]), table.index),
            None if sizes is None else pd.Series(sizes.to_numpy(), table.index),
            design_from(inputs),
            pd.DataFrame(
                inputs.groups["pairs"]["covariates"].to_numpy(), columns=variant["edge_covariates"]
            ),
            settings["labels"],
            tuple(settings["notes"]),
        )
        given = {name: value for name, value in variant["prior"].items() if value is not None}
        model = cls.of(study, variant["link"], resolve_prior(given))
        if settings["marginals"]:
            model.marginals = Marginals(*map(np.array, settings["marginals"]))
        return model
