"""Held-out prediction and prior simulation of the response."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import jax
import numpy as np
import pandas as pd
import scipy  # Its slow `stats` loads when first used, which a fit never does.

from biomezoo.data.design.formula import check_full_rank
from biomezoo.inference.fit import Fit
from biomezoo.inference.mcmc.kernel import Draws, Values, full_precision
from biomezoo.inference.validation import HeldOut, Tables, Validation, evenly
from biomezoo.models.bnr.dataset import NetworkDataset
from biomezoo.models.bnr.definition import BNRModel
from biomezoo.models.bnr.problem import Problem

_PERCENTILES = 0, 5, 25, 50, 75, 95, 100


class BNRValidation[M: BNRModel](Validation[M, Fit[BNRModel]]):
    simulated = ("y",)

    @property
    def observed(self) -> pd.DataFrame:
        return self.model.dataset.response.to_frame("response")

    def without(self, is_held: np.ndarray) -> M:
        dataset, kept = self.model.dataset, np.flatnonzero(~is_held)
        design = dataset.design.rows(kept)
        design.matrix.attrs = {"source": "One fold's training samples"}
        check_full_rank(design.matrix)
        networks, response = dataset.networks.rows(kept), dataset.response.iloc[kept]
        return self._with(replace(dataset, networks=networks, response=response, design=design))

    def statistics(self, tables: Tables) -> dict[str, pd.Series]:
        response, name = tables["y"][:, 0], self.model.dataset.response.name
        moments = {"sd": response.std(), "skewness": scipy.stats.skew(response)}
        quantiles = pd.Series({f"{x}%": np.percentile(response, x) for x in _PERCENTILES})
        return {"quantile": quantiles} | {k: pd.Series({name: x}) for k, x in moments.items()}

    def simulate(self, fit: Fit[BNRModel] | None, draws: int, seed: int) -> Iterator[Tables]:
        """A flat prior cannot be drawn from, so under it the covariates keep their observed fit."""
        model, generator = self.model, np.random.default_rng([seed, 1])
        if fit is not None:
            responses = generator.normal(*self._moments(fit.draws, draws))
        else:
            seeds = generator.integers(2**62, size=draws).tolist()
            drawn = [self._from_prior(x)["response"] for x in seeds]
            responses = model.units.response * np.transpose(drawn)
            if model.prior.covariate_precision is None:
                basis = np.linalg.qr(model.dataset.design.matrix.to_numpy())[0]
                responses += basis @ (basis.T @ (self.observed.to_numpy() - responses))
        return ({"y": response[:, None]} for response in responses.T)

    def log_predictive(self, fit: Fit[BNRModel], units: HeldOut, draws: int) -> np.ndarray:
        """This is cheap, so it uses every draw."""
        moments = self._moments(fit.draws, fit.draws["noise_sd"].size)
        densities = scipy.stats.norm.logpdf(self.observed.to_numpy(), *moments)
        return np.array([densities[rows].sum(axis=0) for rows in units]).T

    def prior_draw(self, seed: int) -> tuple[M, Draws]:
        model, units, edges = self.model, self.model.units, len(self.model.layout.edges)
        sites = self._from_prior(seed)
        effects = units.response * sites["effects"]
        truth = {
            "edge_effects": effects[:edges] / units.edges,
            "main_effects": effects[edges:] / units.node_values,
            "covariate_effects": units.response * sites["covariate_effects"],
            "noise_sd": units.response * np.sqrt(sites["noise_variance"]),
            "node_probability": sites["node_is_active"],
        }
        response = 0 * model.dataset.response + units.response * sites["response"]
        return self._with(replace(model.dataset, response=response)), truth

    def _with(self, dataset: NetworkDataset) -> M:
        """The columns and units stay, and so the prior does."""
        model = self.model
        return model.of(dataset, model.columns, model.units, model.prior, model.main_effects)

    def _moments(self, draws: Draws, wanted: int) -> tuple[np.ndarray, np.ndarray]:
        """Each sample's expected response at each of about `wanted` draws, and the noise's sd."""
        dataset, kept = self.model.dataset, evenly(draws, wanted)
        effects = np.hstack([kept["edge_effects"], kept["main_effects"]])
        of_networks = dataset.networks.weights[:, self.model.columns] @ effects.T
        of_covariates = dataset.design.matrix.to_numpy() @ kept["covariate_effects"].T
        return of_networks + of_covariates, kept["noise_sd"]

    def _from_prior(self, seed: int) -> Draws:
        # Under a flat prior, any value of the covariates' effects has uniform ranks.
        model = self.model
        prior = model.prior._replace(covariate_precision=model.prior.covariate_precision or 1.0)
        problem = model.problem._replace(prior=prior, response=None)
        with full_precision():
            shape = len(model.coords["node"]), model.main_effects == "tied"
            return jax.device_get(_sites(jax.random.key(seed), problem, *shape))


@partial(jax.jit, static_argnames=("nodes", "tied"))
def _sites(key: jax.Array, problem: Problem, nodes: int, tied: bool) -> Values:
    from biomezoo.inference.mcmc.forwards import draw_sites  # Kernels do without numpyro.
    from biomezoo.models.bnr.program import bnr

    return draw_sites(key, bnr, problem, nodes, tied)
