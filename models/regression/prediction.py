"""Responses at chosen covariates, one joint draw of the parameters at a time."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float

from biomezoo.data.design.formula import Design
from biomezoo.data.errors import InputError, require_known
from biomezoo.data.options import TableLike
from biomezoo.data.samples.community import Community
from biomezoo.data.tables.checked import as_metadata
from biomezoo.data.tables.columns import factor_column
from biomezoo.inference.mcmc.kernel import Draws
from biomezoo.models.counts.absences import ABSENT, presence_log_odds
from biomezoo.models.regression.problem import Problem
from biomezoo.models.regression.term import Prediction, Rows

type Profile = Mapping[str, object]
"""Values for some of the formula's columns."""


def rows_of(community: Community, metadata: TableLike | None) -> tuple[pd.Index, Rows]:
    """The fitted samples, or new ones. Without the group's column, each is a new subject."""
    known = community.subjects
    if metadata is None:
        matrix, places = community.design.matrix, np.arange(len(community.counts))
        subjects = places if known is None else known.cat.codes.to_numpy(int)
        return matrix.index, Rows(matrix.to_numpy(), subjects, places)
    table = as_new_metadata(metadata)
    subjects = np.arange(len(table))
    if known is not None and known.name in table:
        given = factor_column(table, str(known.name), "group").astype(str)
        subjects = known.cat.categories.append(pd.Index(given)).unique().get_indexer(given)
    elif known is not None:
        subjects += len(known.cat.categories)
    return table.index, Rows(community.design.at(table).to_numpy(), subjects)


def as_strangers(rows: Rows) -> Rows:
    """All the fitted rows, as if their subjects were new."""
    return rows._replace(subjects=rows.subjects + len(rows.subjects))


class JointDraw(NamedTuple):
    """One draw of all parameters. Responses are the taxa in CLR, then any Gaussian features."""

    values: Draws
    root: Float[np.ndarray, "response axis"]
    """Of the residual covariance."""
    problem: Problem

    def predict(self, rows: Rows, generator: np.random.Generator | None = None) -> Prediction:
        mean = rows.design @ self.values["coefficients"]
        prediction = Prediction(mean, np.ones(len(mean)), np.zeros(len(mean)), mean[None][:0])
        for term in self.problem.terms:
            prediction = term.predict(self.values, rows, prediction, generator)
        return prediction

    def log_odds(self, design: np.ndarray, *, averaged: bool = True) -> np.ndarray:
        """Of being present, in a fit with absences."""
        assert self.problem.presence is not None
        return presence_log_odds(self.values, design, self.problem.presence, averaged=averaged)

    def means(self, rows: Rows) -> Float[np.ndarray, "row response"]:
        return self.predict(rows).mean

    def spreads(self, rows: Rows, generator: np.random.Generator) -> Float[np.ndarray, " row"]:
        """Each row's sd about its mean, in residual sds: a new subject's own effect is unknown."""
        return np.hypot(*self.predict(rows, generator)[1:3])

    def simulate(self, rows: Rows, generator: np.random.Generator) -> np.ndarray:
        mean, scales, subject_sds, directions = self.predict(rows, generator)
        normal = scales[:, None] * generator.normal(size=(len(mean), self.root.shape[1]))
        if subject_sds.any():
            effects = generator.normal(size=(rows.subjects.max() + 1, normal.shape[1]))
            normal += subject_sds[:, None] * effects[rows.subjects]
        factors = generator.normal(size=(*directions.shape[:2], 1))
        return mean + normal @ self.root.T + np.sum(factors * directions, axis=0)

    def simulate_with_absences(self, rows: Rows, generator: np.random.Generator) -> np.ndarray:
        responses = self.simulate(rows, generator)
        if self.problem.presence is not None:
            log_odds = self.log_odds(rows.design)
            is_absent = generator.logistic(size=log_odds.shape) > log_odds
            responses[:, : log_odds.shape[1]] += ABSENT * is_absent
        return responses

    def explained(self, rows: Rows, taxa: int, *, with_subjects: bool) -> np.ndarray:
        """R² of all taxa together, then of each response, from the fitted rows."""
        mean, scales, subject_sds, directions = self.predict(as_strangers(rows))
        residual, fitted = np.sum(self.root**2, axis=1), np.var(mean, axis=0)
        subjects, added = np.mean(subject_sds**2) * residual, np.mean(directions**2, axis=1)
        total = fitted + subjects + np.mean(scales**2) * residual + added.sum(axis=0)
        part = fitted + with_subjects * subjects
        return np.r_[part[:taxa].sum() / total[:taxa].sum(), part / total]


def as_new_metadata(metadata: TableLike | Mapping[str, object]) -> pd.DataFrame:
    """A table, which may have no columns, or a dict of values and lists of them."""
    if isinstance(metadata, Mapping):
        columns = _broadcast(metadata)
        metadata = pd.DataFrame({name: np.atleast_1d(x) for name, x in columns.items()})
    return as_metadata(metadata) if len(getattr(metadata, "columns", [0])) else metadata


def profile_row(design: Design, profile: Profile | None) -> np.ndarray:
    """The design's mean row when every sample is given the profile's values."""
    return _with_profile(design, profile).mean(axis=0)


def _with_profile(design: Design, profile: Profile | None) -> np.ndarray:
    if not profile:
        return design.matrix.to_numpy()
    for name, value in profile.items():
        require_known(name, design.covariates.columns, "a column that the formula uses")
        if np.asarray(value, object).ndim:
            raise InputError(
                f"A profile gives one value for each column, and {name!r} has several."
            )
    changed = design.covariates.assign(**profile)
    changed.attrs = {"source": "the profile"}
    return design.at(changed).to_numpy()


def terms_set_by(design: Design, profile: Profile) -> np.ndarray:
    """Which terms have one value in all samples once they are given the profile's values."""
    return np.ptp(_with_profile(design, profile), axis=0) == 0


def _broadcast(columns: Mapping[str, object]) -> dict[str, np.ndarray]:
    try:
        arrays = np.broadcast_arrays(*map(np.asarray, columns.values()))
        return dict(zip(columns, arrays, strict=True))
    except ValueError as error:
        raise InputError("The new covariates' columns differ in length.") from error


def profile_name(profile: Profile) -> str:
    return ", ".join(
        f"{name} = {x:.4g}" if isinstance(x, float) else f"{name} = {x}"
        for name, x in profile.items()
    )
