"""Held-out prediction and prior simulation of the response."""

from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np
import pandas as pd
from scipy import stats

from biomezoo.data.formula import check_full_rank
from biomezoo.inference.forwards import draw_sites
from biomezoo.inference.kernel import Draws, full_precision
from biomezoo.inference.validation import HeldOut, Validation, evenly
from biomezoo.models.bnr.program import bnr


class BNRValidation(Validation):
    @property
    def observed(self) -> pd.DataFrame:
        return self.model.study.response.to_frame("response")

    def without(self, is_held: np.ndarray) -> Any:
        study, kept = self.model.study, np.flatnonzero(~is_held)
        design = study.design.rows(kept)
        design.matrix.attrs = {"source": "One fold's training samples"}
        check_full_rank(design.matrix)
        networks = study.networks.rows(kept)
        return self._with(networks=networks, response=study.response.iloc[kept], design=design)

    def log_predictive(self, fit: Any, units: HeldOut, draws: int) -> np.ndarray:
        """This is cheap, so it uses every draw."""
        study, kept = self.model.study, evenly(fit.draws, fit.draws["noise_sd"].size)
        effects = np.hstack([kept["edge_effects"], kept["main_effects"]])
        expected = study.networks.weights[:, self.model.columns] @ effects.T
        expected += study.design.matrix.to_numpy() @ kept["covariate_effects"].T
        densities = stats.norm.logpdf(
            study.response.to_numpy()[:, None], expected, kept["noise_sd"]
        )
        return np.array([densities[rows].sum(axis=0) for rows in units]).T

    def prior_draw(self, seed: int) -> tuple[Any, Draws]:
        model, units, edges = self.model, self.model.units, len(self.model.layout.edges)
        # Under a flat prior, any value of the covariates' effects has uniform ranks.
        prior = model.prior._replace(covariate_precision=model.prior.covariate_precision or 1.0)
        problem = model.problem._replace(prior=prior, response=None)
        with full_precision():
            shape = len(model.coords["node"]), model.main_effects == "tied"
            sites = jax.device_get(_sites(jax.random.key(seed), problem, *shape))
        effects = units.response * sites["effects"]
        truth = {
            "edge_effects": effects[:edges] / units.edges,
            "main_effects": effects[edges:] / units.node_values,
            "covariate_effects": units.response * sites["covariate_effects"],
            "noise_sd": units.response * np.sqrt(sites["noise_variance"]),
            "node_probability": sites["node_is_active"],
        }
        return self._with(
            response=0 * model.study.response + units.response * sites["response"]
        ), truth

    def _with(self, **parts: Any) -> Any:
        """The columns and units stay, and so the prior does."""
        model = self.model
        return model.of(
            replace(model.study, **parts),
            model.columns,
            model.units,
            model.prior,
            model.main_effects,
        )


@partial(jax.jit, static_argnames=("nodes", "tied"))
def _sites(key: jax.Array, problem: Any, nodes: int, tied: bool) -> dict[str, jax.Array]:
    return draw_sites(key, bnr, problem, nodes, tied)
