"""What a mediation fit answers, as labelled tables. Effects are treatment minus control."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import product

import numpy as np
import pandas as pd

from biomezoo.data.errors import InputError, require_known
from biomezoo.data.options import TableLike
from biomezoo.inference.summary.posterior import Delta, by_quantity, labelled
from biomezoo.inference.summary.selection import check_delta
from biomezoo.inference.summary.two_groups import Signs
from biomezoo.models.effects.tables import (
    ABUNDANCE,
    EFFECT_TABLES,
    LOG_PROPORTION,
    EffectTables,
    with_fold_changes,
    with_signs,
)
from biomezoo.models.mediation import counterfactuals, effects, true_zeros
from biomezoo.models.mediation.definition import MediationModel
from biomezoo.models.mediation.sensitivity import sensitivity_table
from biomezoo.models.mediation.taxon_parameters import shared_covariances, taxon_parameters
from biomezoo.models.regression.responses import Responses
from biomezoo.models.regression.tables.log_ratios import pair_keys

_HELD_AT = {None: 0.5, "control": 0.0, "treatment": 1.0}
_FAMILY = ["effect", "mediator", "treatment", "scale"]


class MediationTables(EffectTables[MediationModel]):
    table_names = (
        "effects",
        *EFFECT_TABLES,
        "mediator_coefficients",
        "coefficients",
        "taxon_parameters",
    )

    def effects(
        self,
        scale: str | Sequence[str] = (ABUNDANCE, "proportion"),
        *,
        held_at: str | None = None,
        fdr: float | None = None,
        delta: float | None = None,
    ) -> pd.DataFrame:
        """Direct, indirect and total effects on each taxon, as treatment minus control.

        Args:
            scale: One or several. "abundance" is the change in log proportion plus that in log
                total load, and "proportion" that in mean proportion. The others are
                "log_proportion", "clr", and "log_abundance", which is relative to the median taxon.
            held_at: The arm, "control" or "treatment", at which the other path is held. By default
                the two are averaged, so that direct + indirect = total.
            fdr: Select taxa at this false discovery rate, within each effect and scale.
            delta: The smallest effect of interest: in log units, or for proportions as a share of
                the taxon's own under control.

        Returns:
            A row for each `effect`, `mediator`, `scale`, `taxon` and `treatment`, with `mean`,
            `sd`, and the 95% interval from `lower` to `upper`. The mediator "all" stands for all of
            them together.

        Example:
            >>> fit = bz.sim.example_fit("mediation")
            >>> list(fit.effects("clr")["effect"].unique())
            ['direct', 'indirect', 'total']
        """
        check_delta(delta, fdr)
        require_known(held_at, _HELD_AT, "an arm to hold at")
        scales = [scale] if isinstance(scale, str) else scale
        parts = [self._effects(name, _HELD_AT[held_at], fdr is not None, delta) for name in scales]
        return self.finished_table(pd.concat(parts, ignore_index=True), fdr, _FAMILY)

    def coefficients(self, coordinates: str = "clr") -> pd.DataFrame:
        """The change in each taxon per unit of a covariate, arm or mediator.

        Args:
            coordinates: "clr", "abundance" or "log_proportion".

        Returns:
            A row for each `term` and `taxon`, with `mean`, `sd`, and the 95% interval from `lower`
            to `upper`, and the effect as a `fold_change`.

        Example:
            >>> fit = bz.sim.example_fit("mediation")
            >>> len(fit.coefficients())
            20
        """
        require_known(coordinates, ("clr", ABUNDANCE, LOG_PROPORTION), "a scale of coefficients")
        terms = self.model.formula_terms
        places = np.repeat(np.arange(len(terms.names)), self._taxa.taxa)
        named = self._term_keys(places)
        keys = {"term": named["term"]} | self._taxon_keys(len(terms.names)) | named
        keys["scale"] = [self._scale_of(coordinates, x) for x in terms.is_effect[places]]
        table = labelled(keys, by_quantity(self._slopes(coordinates, 0)))
        return self.finished_table(with_fold_changes(table, terms.is_effect[places]))

    def mediator_coefficients(self) -> pd.DataFrame:
        """The change in each mediator, in its own units, per unit of a covariate or arm.

        Returns:
            A row for each `term` and `mediator`, with `mean`, `sd`, and the 95% interval from
            `lower` to `upper`.

        Example:
            >>> fit = bz.sim.example_fit("mediation")
            >>> list(fit.mediator_coefficients()["mediator"].unique())
            ['mediator_1', 'mediator_2']
        """
        coords = self.model.coords
        terms, names = zip(*product(coords["mediator_term"], coords["mediator"]), strict=True)
        draws = by_quantity(self.draws["mediator_coefficients"])
        return self.finished_table(labelled({"term": terms, "mediator": names}, draws))

    def taxon_parameters(self) -> pd.DataFrame:
        """Each taxon's sds in log abundance, and any carry-over or chance of being absent.

        Returns:
            A row for each `parameter` and `taxon`, with `mean`, `sd`, and the 95% interval from
            `lower` to `upper`.

        Example:
            >>> fit = bz.sim.example_fit("mediation")
            >>> list(fit.taxon_parameters()["parameter"].unique())
            ['residual_sd', 'absence']
        """
        found = taxon_parameters(self.draws, self.model.problem, self.model.coords)
        names, tables = pd.Index(self.model.coords["taxon"]), []
        for name, (taxa, values) in found.items():
            keys = {"parameter": name, **self._taxa.keys("taxon", names.get_indexer(taxa))}
            tables.append(labelled(keys, by_quantity(values)))
        return self.finished_table(pd.concat(tables, ignore_index=True))

    def shared_covariances(self) -> pd.DataFrame:
        """The CLR covariance of each pair of taxa that the latent factors account for.

        The model must have `factors`.

        Returns:
            A row for each pair, `taxon_a` and `taxon_b`, with `mean`, `sd`, and the 95% interval
            from `lower` to `upper`.

        Example:
            >>> simulation = bz.sim.example("mediation")
            >>> model = bz.LNMMediation(**simulation.inputs, **simulation.options, factors=1)
            >>> table = model.fit(progress=False).shared_covariances()
        """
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
            treatment: A level of the treatment.
            mediators: The level of the treatment that they follow (by default `treatment`), or a
                value for each of them.
            metadata: The covariates to average over: a table, or a dict of values. By default, the
                fitted samples'.
            scale: "proportion" or "clr".

        Returns:
            A row for each `taxon`, with `mean`, `sd`, and the 95% interval from `lower` to `upper`.

        Example:
            >>> fit = bz.sim.example_fit("mediation")
            >>> len(fit.counterfactual("treated", mediators="control"))
            5
        """
        require_known(scale, ("proportion", "clr"), "a scale of counterfactuals")
        terms, is_set = counterfactuals.counterfactual_terms(
            self.draws, self.model.dataset, treatment, mediators, metadata
        )
        if scale == "clr":
            draws = terms[:, :, None] @ self.draws["coefficients"]
        else:
            draws = self._mean_proportions(terms[:, :, None], is_set)
        keys = self._taxon_keys(1) | {"scale": scale}
        return self.finished_table(labelled(keys, by_quantity(draws)))

    def sensitivity(
        self,
        mediator: str | None = None,
        correlations: Sequence[float] | None = None,
        *,
        taxa: str | Sequence[str] | None = None,
    ) -> pd.DataFrame:
        """CLR effects if something unmeasured moved both a mediator and a taxon.

        Args:
            mediator: The mediator that is confounded. By default, each in turn.
            correlations: Between the mediator's error and the taxon's, given the other mediators.
                The fit assumes 0. By default, from -0.8 to 0.8.
            taxa: The ids of the taxa to include. By default, all.

        Returns:
            A row for each `effect`, `mediator`, `treatment`, `taxon` and `correlation`, with
            `mean`, `sd`, and the 95% interval from `lower` to `upper`.

        Example:
            >>> fit = bz.sim.example_fit("mediation")
            >>> len(fit.sensitivity("mediator_1", [-0.3, 0, 0.3], taxa="taxon_1"))
            6
        """
        table = sensitivity_table(self, self._taxa, mediator, correlations, taxa)
        return self.finished_table(table)

    @cached_property
    def _taxa(self) -> Responses:
        taxa = self.model.coords["taxon"]
        return Responses(taxa, len(taxa), self.model.community.labels)

    @cached_property
    def _scenario_proportions(self) -> np.ndarray:
        terms, is_set = counterfactuals.scenario_terms(self.draws, self.model.dataset)
        means = self._mean_proportions(terms.reshape(*terms.shape[:2], -1, len(is_set)), is_set)
        return means.reshape(*terms.shape[:4], -1)

    def _taxon_keys(self, repeats: int) -> dict[str, list[str]]:
        return self._taxa.keys("taxon", np.tile(np.arange(self._taxa.taxa), repeats))

    def _slopes(self, scale: str, first: int) -> np.ndarray:
        """The effects of the terms from `first` on, on a log scale."""
        terms, clr = self.model.formula_terms, self.draws["coefficients"]
        units = np.eye(len(terms.names))[first:]
        if scale == ABUNDANCE:
            changes = map(self._abundance.change, units, terms.is_effect[first:])
            return np.stack([change.abundance for change in changes], axis=2)
        if scale == LOG_PROPORTION:
            return np.stack(list(map(self._abundance.log_proportion, units)), axis=2)
        if scale == "clr":
            return clr[:, :, first:]
        slopes = self._mean_coefficients.reshape(clr.shape)[:, :, first:]
        return slopes - np.median(slopes, axis=-1, keepdims=True)

    def _effects(
        self, scale: str, treated_weight: float, judged: bool, delta: float | None
    ) -> pd.DataFrame:
        require_known(scale, effects.SCALES, "a scale")
        dataset, taxa, kinds = self.model.dataset, self._taxa.taxa, self.model.effect_keys
        first, moved = dataset.covariates.shape[1], effects.causal_slopes(self.draws, dataset)[1]
        least: Delta | None = delta
        if scale == "proportion":
            draws = effects.effects_between(self._scenario_proportions, treated_weight)
            untreated = self._scenario_proportions[:, :, 0, 0].mean(axis=(0, 1))
            least = None if delta is None else delta * np.tile(untreated, len(kinds))
        else:
            draws = effects.linear_effects(slopes := self._slopes(scale, first), moved)
        rows = kinds.loc[kinds.index.repeat(taxa)].to_dict("list")
        keys = {"effect": rows.pop("effect"), "mediator": rows.pop("mediator"), "scale": scale}
        keys |= self._taxon_keys(len(kinds)) | rows
        keys["comparison"] = list(map("{} against {}".format, rows["treatment"], rows["control"]))
        table = with_fold_changes(labelled(keys, by_quantity(draws), least), scale != "proportion")
        if not judged or delta is not None:
            return table
        generator = self._generator()
        sparse_moves = true_zeros.sparse_moves(moved, generator)
        if scale == "proportion":
            return true_zeros.with_proportion_errors(table, sparse_moves)
        if scale == ABUNDANCE:
            units = np.eye(len(self.model.formula_terms.names))[first:]
            sparse = np.stack([self._abundance.change(unit).sparse for unit in units], axis=1)
        else:
            sparse = true_zeros.sparse_slopes(slopes, generator)
        sparse = effects.linear_effects(sparse[None], sparse_moves[None])[0]
        return with_signs(table, [Signs.of_draws(sparse.reshape(len(sparse), -1))])
