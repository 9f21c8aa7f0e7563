"""The effects of a regression's terms, and of contrasts between profiles, on any scale."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from biomezoo.data.errors import InputError
from biomezoo.data.taxa.coordinates import Coordinates, proportions
from biomezoo.inference.summary.posterior import by_quantity, labelled
from biomezoo.inference.summary.selection import check_delta, with_errors, with_z_errors
from biomezoo.inference.summary.two_groups import Signs
from biomezoo.models.effects.tables import ABUNDANCE, LOG_PROPORTION, with_fold_changes, with_signs
from biomezoo.models.regression.definition import RegressionModel
from biomezoo.models.regression.prediction import Profile, profile_name, profile_row, terms_set_by
from biomezoo.models.regression.tables.parameters import ParameterTables, is_named

MEASUREMENT = "measurement"


class _Asked(NamedTuple):
    coordinates: Coordinates
    reference: str | None
    when_present: bool
    fdr: float | None
    delta: float | None


class CoefficientTables[M: RegressionModel](ParameterTables[M]):
    def coefficients(
        self,
        coordinates: Coordinates = ABUNDANCE,
        *,
        reference: str | None = None,
        when_present: bool = False,
        fdr: float | None = None,
        delta: float | None = None,
    ) -> pd.DataFrame:
        """Each term's effect on each taxon and Gaussian feature, per unit of the term.

        Args:
            coordinates: "abundance" is the change in log proportion plus that in log total load.
                "log_proportion" leaves the load out. Log-ratios such as "clr" are of the taxa where
                they are present. In "proportions", a term's row is the composition that one unit of
                it would make of an even one.
            reference: The taxon in the denominator, for "alr".
            when_present: For "abundance" and "log_proportion", leave out the change in the chance
                of being present.
            fdr: Select rows at this false discovery rate, within each term.
            delta: The smallest effect of interest. Smaller ones count as false discoveries.

        Returns:
            A row for each `term` and `feature`, with `mean`, `sd`, and the 95% interval from
            `lower` to `upper`. `comparison` says what the term compares, `scale` what changes, and
            `fold_change` gives an effect on a log scale as a factor.

        Example:
            >>> fit = bz.sim.example_fit("pibble")
            >>> table = fit.coefficients(fdr=0.05)
            >>> findings = table[table["selected"]]
            >>> len(table)
            18
        """
        check_delta(delta, fdr)
        asked = _Asked(coordinates, reference, when_present, fdr, delta)
        if is_named(coordinates, "proportions") and fdr is not None:
            raise InputError("Proportions are never zero, so fdr= needs log-ratio coordinates.")
        terms, parts = self.model.formula_terms, []
        for place, unit in enumerate(np.eye(len(terms.names))):
            taxa = None
            if is_named(coordinates, "proportions"):
                taxa = proportions(self.draws["coefficients"][:, :, place, : self._taxa])
            keys = {"term": terms.names[place]}, {"comparison": terms.comparisons[place]}
            parts.append(self._effect_rows(keys, unit, asked, taxa, terms.is_effect[place]))
        table = pd.concat(parts, ignore_index=True)
        if is_named(coordinates, "proportions"):
            table = table[table["scale"] != MEASUREMENT].reset_index(drop=True)
        return self._finished_effects(table, fdr, ["term"])

    def contrast(
        self,
        first: Profile,
        second: Profile,
        coordinates: Coordinates = ABUNDANCE,
        *,
        reference: str | None = None,
        when_present: bool = False,
        fdr: float | None = None,
        delta: float | None = None,
    ) -> pd.DataFrame:
        """The expected responses at one profile of covariates minus those at another.

        A profile sets some of the formula's columns. The rest are averaged over the fitted samples.

        Args:
            first: A profile, such as {"diet": "vegan", "age": 40}.
            second: The profile that is subtracted.
            coordinates: As for `coefficients`. In "proportions" it is the change in mean
                proportion.
            reference: The taxon in the denominator, for "alr".
            when_present: For "abundance" and "log_proportion", leave out the change in the chance
                of being present.
            fdr: Select rows at this false discovery rate. It adds the columns `error_probability`
                and `selected`.
            delta: The smallest effect of interest. Smaller ones count as false discoveries.

        Returns:
            A row for each `feature`, with the columns of `coefficients` but `term`.

        Example:
            >>> fit = bz.sim.example_fit("pibble")
            >>> len(fit.contrast({"age": 60}, {"age": 30}))
            6
        """
        check_delta(delta, fdr)
        asked = _Asked(coordinates, reference, when_present, fdr, delta)
        design = self.model.community.design
        rows = np.array([profile_row(design, x) for x in (first, second)])
        if np.array_equal(*rows):
            raise InputError("The two profiles are the same to this formula. Change a value.")
        taxa = None
        if is_named(coordinates, "proportions"):
            is_set = terms_set_by(design, first) | terms_set_by(design, second)
            means = self._mean_proportions(rows, is_set)
            taxa = means[:, :, 0] - means[:, :, 1]
        comparison = " against ".join(profile_name(x) or "the mean" for x in (first, second))
        weights = rows[0] - rows[1]
        table = self._effect_rows(({}, {"comparison": comparison}), weights, asked, taxa, True)
        return self._finished_effects(table, fdr, [])

    @property
    def _taxa(self) -> int:
        return len(self.model.coords["taxon"])

    def _effect_rows(
        self,
        keys: tuple[dict[str, str], dict[str, str]],
        weights: np.ndarray,
        asked: _Asked,
        of_proportions: np.ndarray | None,
        is_effect: bool,
    ) -> pd.DataFrame:
        """The rows for one combination of the terms. `keys` go before and after their names."""
        scale = asked.coordinates if isinstance(asked.coordinates, str) else "log contrast"
        is_log_ratio = scale not in (ABUNDANCE, LOG_PROPORTION, "proportions")
        responses = self._responses(asked.coordinates if is_log_ratio else "clr", asked.reference)
        draws, sparse = responses.of(weights @ self.draws["coefficients"]), None
        if scale == ABUNDANCE:
            change = self._abundance.change(weights, is_effect, when_present=asked.when_present)
            draws[..., : self._taxa], sparse = change.abundance, change.sparse
        elif scale == LOG_PROPORTION:
            draws[..., : self._taxa] = self._abundance.log_proportion(
                weights, when_present=asked.when_present
            )
        elif of_proportions is not None:
            draws[..., : self._taxa] = of_proportions

        name = self._scale_of(scale, is_effect)
        if asked.when_present and scale in (ABUNDANCE, LOG_PROPORTION):
            name += " when present"
        places = np.arange(len(responses.names))
        is_taxon = places < responses.taxa
        scales = {"scale": np.where(is_taxon, name, MEASUREMENT)}
        labels = keys[0] | responses.keys("feature", places) | keys[1] | scales
        table = labelled(labels, by_quantity(draws), asked.delta if is_effect else None)
        has_folds = is_effect and scale not in ("proportions", "ilr")
        table = with_fold_changes(table, is_taxon & has_folds)
        if asked.fdr is None or asked.delta is not None or not is_effect:
            return table
        taxa, features = table[is_taxon], table[~is_taxon]
        if sparse is not None:
            taxa = with_signs(taxa, [Signs.of_draws(sparse)])
        elif scale == "proportions":
            taxa = with_z_errors(taxa)
        else:
            taxa = with_errors(taxa, taxa["mean"], taxa["sd"])
        return pd.concat([taxa, with_z_errors(features)])

    def _finished_effects(
        self, table: pd.DataFrame, fdr: float | None, within: list[str]
    ) -> pd.DataFrame:
        if fdr is not None and "error_probability" not in table:
            table = table.assign(error_probability=np.nan)
        return self.finished_table(table, fdr, [*within, "scale"])
