"""What a mediation fit answers, as labelled tables. Effects are treatment minus control."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from biomezoo.data.errors import InputError, require_known
from biomezoo.data.tables import TableLike
from biomezoo.inference.fit import Fit
from biomezoo.inference.results import Explorer, Result
from biomezoo.inference.selection import (
    DEFAULT_FDR,
    SMALL_EFFECT,
    chance_margin,
    check_delta,
)
from biomezoo.inference.summary import by_quantity, labelled
from biomezoo.inference.validation import evenly
from biomezoo.models.mediation import counterfactuals, effects, figures
from biomezoo.models.mediation.population import mean_proportions
from biomezoo.models.mediation.problem import PARAMETERS
from biomezoo.models.mediation.sensitivity import sensitivity_table
from biomezoo.models.mediation.taxon_parameters import shared_covariances, taxon_parameters
from biomezoo.models.shared.log_ratio_tables import coefficient_table, pair_keys
from biomezoo.models.shared.regression_figures import check_result
from biomezoo.models.shared.responses import Responses

_HELD_AT = {None: 0.5, "control": 0.0, "treatment": 1.0}
# Mean proportions hang on the tails of a few variable taxa, whose errors move all the others.
_SMALL_SHARE = 0.4
_FAMILY = ["effect", "mediator", "treatment", "scale"]


@dataclass(frozen=True, repr=False, eq=False)
class MediationFit(Fit):
    table_names = "effects", "mediator_coefficients", "coefficients", "taxon_parameters"

    @property
    def plot(self) -> figures.MediationPlots:
        return figures.MediationPlots(self)

    def effects(
        self,
        scale: str | Sequence[str] = ("clr", "proportion"),
        *,
        held_at: str | None = None,
        fdr: float | None = None,
        delta: float | None = None,
    ) -> pd.DataFrame:
        """Direct, indirect and total effects on each taxon.

        Args:
            scale: "clr", "proportion", or "log_abundance", which is relative to the median taxon.
            held_at: The arm, "control" or "treatment", at which the other path is held. By
                default the two are averaged, so that direct + indirect = total.
            fdr: Select taxa at this false discovery rate, within each effect and scale.
            delta: The smallest effect of interest: in log units, or for proportions as a share of
                the taxon's own under control.
        """
        check_delta(delta, fdr)
        require_known(held_at, _HELD_AT, "an arm to hold at")
        scales = [scale] if isinstance(scale, str) else scale
        parts = [self._effects(name, _HELD_AT[held_at], fdr is not None, delta) for name in scales]
        return self.finished_table(pd.concat(parts, ignore_index=True), fdr, _FAMILY)

    def coefficients(self) -> pd.DataFrame:
        """The change in each taxon's CLR per unit of a covariate, arm or mediator."""
        terms = self.model.study.terms
        table = coefficient_table(self.draws["coefficients"], terms, self._taxa, None)
        return self.finished_table(table.rename(columns={"feature": "taxon"}))

    def mediator_coefficients(self) -> pd.DataFrame:
        """The change in each mediator, in its own units, per unit of a covariate or arm."""
        coords = self.model.coords
        terms, names = zip(*product(coords["mediator_term"], coords["mediator"]), strict=True)
        draws = by_quantity(self.draws["mediator_coefficients"])
        return self.finished_table(labelled({"term": terms, "mediator": names}, draws))

    def taxon_parameters(self) -> pd.DataFrame:
        """Each taxon's sds in log abundance, and any carry-over or chance of being absent."""
        names = pd.Index(self.model.coords["taxon"])
        tables = [
            labelled(
                {"parameter": name, **self._taxa.keys("taxon", names.get_indexer(taxa))},
                by_quantity(values),
            )
            for name, (taxa, values) in taxon_parameters(self.draws, self.model).items()
        ]
        return self.finished_table(pd.concat(tables, ignore_index=True))

    def shared_covariances(self) -> pd.DataFrame:
        """The CLR covariance of each pair of taxa that the latent factors account for."""
        if "loadings" not in self.draws:
            raise InputError("This fit has no latent factors. Fit it with factors=.")
        pairs = np.triu_indices(len(self.model.coords["taxon"]))
        table = labelled(pair_keys(self._taxa, *pairs), shared_covariances(self.draws, *pairs))
        return self.finished_table(table)

    def counterfactual(
        self,
        treatment: object,
        mediators: object | Mapping[str, float] | None = None,
        *,
        metadata: TableLike | None = None,
        scale: str = "proportion",
    ) -> pd.DataFrame:
        """The mean composition if everyone had this treatment and these mediators.

        Args:
            mediators: The level of the treatment that they follow (by default `treatment`), or a
                value for each of them.
            metadata: The covariates to average over: a table, or a dict of values. By default,
                the fitted samples'.
            scale: "proportion" or "clr".
        """
        draws = counterfactuals.population_mean(self, treatment, mediators, metadata, scale)
        return self.finished_table(labelled(self._taxon_keys(1), by_quantity(draws)))

    def sensitivity(
        self,
        mediator: str | None = None,
        correlations: Sequence[float] | None = None,
        *,
        taxa: str | Sequence[str] | None = None,
    ) -> pd.DataFrame:
        """CLR effects if something unmeasured moved both a mediator and a taxon.

        Each mediator is taken in turn, unless one is named. `correlations` are between its error
        and the taxon's, given the other mediators; 0 is what the fit assumes.
        """
        return self.finished_table(
            sensitivity_table(self, self._taxa, mediator, correlations, taxa)
        )

    def predictive_check(self, *, draws: int = 200) -> pd.DataFrame:
        """Statistics of the counts and mediators beside those of replicated studies.

        A replicate has the same design and depths, with new subjects and mediators.
        """
        from biomezoo.models.mediation.cross_check import replicated_checks

        kept = evenly({x: self.draws[x] for x in PARAMETERS if x in self.draws}, max(draws, 1))
        model, seed = self.model, self.settings.seed
        table = replicated_checks(
            model.community, model.problem, kept, len(kept["residual_sd"]), seed
        )
        return self.finished_table(table)

    def results(self, fdr: float = DEFAULT_FDR) -> list[Result]:
        return figures.mediation_results(self, fdr)

    def checks(self) -> list[Result]:
        return [check_result(self.predictive_check(draws=100))]

    def explorer(self, results: list[Result]) -> Explorer:
        return figures.taxon_explorer(self, results[0].table)

    @cached_property
    def _taxa(self) -> Responses:
        taxa = self.model.coords["taxon"]
        return Responses(taxa, len(taxa), self.model.community.labels)

    @cached_property
    def _scenario_proportions(self) -> np.ndarray:
        study = self.model.study
        untreated = counterfactuals.population_terms(study, None, study.treatment.cat.categories[0])
        return mean_proportions(self, untreated, effects.scenario_shifts(self.draws, study))

    def _taxon_keys(self, repeats: int) -> dict[str, Any]:
        return self._taxa.keys("taxon", np.tile(np.arange(self._taxa.taxa), repeats))

    def _effects(
        self, scale: str, treated_weight: float, judged: bool, delta: float | None
    ) -> pd.DataFrame:
        require_known(scale, effects.SCALES, "a scale")
        study, taxa = self.model.study, self._taxa.taxa
        kinds, unit = self.model.effect_keys, np.ones(taxa)
        if scale == "proportion":
            draws = effects.effects_between(self._scenario_proportions, treated_weight)
            unit = self._scenario_proportions[:, :, 0, 0].mean(axis=(0, 1))
        else:
            draws = effects.linear_effects(self.draws, study, scale)
        rows = kinds.loc[kinds.index.repeat(taxa)].to_dict("list")
        keys = {"effect": rows.pop("effect"), "mediator": rows.pop("mediator"), "scale": scale}
        usual = _SMALL_SHARE if scale == "proportion" else SMALL_EFFECT
        small = np.tile(unit, len(kinds)) * (usual if delta is None else delta)
        margins = np.repeat(self._margins(kinds, scale) * (delta is None), taxa)

        def least(sd: np.ndarray, rows: slice) -> np.ndarray:
            return np.maximum(small[rows], margins[rows] * sd)

        keys |= self._taxon_keys(len(kinds)) | rows
        return labelled(keys, by_quantity(draws), least if judged else None)

    def _margins(self, kinds: pd.DataFrame, scale: str) -> np.ndarray:
        """In posterior sds. The sparse prior is no guard against chance changes in mediators."""
        margin = chance_margin(self.model.study.arms.shape[1] * len(self.model.coords["mediator"]))
        least = float(scale == "proportion")
        return np.where(kinds["effect"] == "direct", least, max(margin, least))
