"""Responses at chosen covariates, one joint draw of the parameters at a time."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from biomezoo.data.columns import factor_column
from biomezoo.data.community import Community
from biomezoo.data.errors import InputError, require_known
from biomezoo.data.formula import Design
from biomezoo.data.tables import TableLike, as_metadata
from biomezoo.models.counts.absences import ABSENT
from biomezoo.models.shared.sample_scales import NewScales

type Profile = Mapping[str, Any]
"""Values for some of the formula's columns."""


class Rows(NamedTuple):
    """Samples to predict."""

    ids: pd.Index
    design: np.ndarray
    subjects: np.ndarray
    """Numbers past the fit's subjects stand for new ones."""

    @classmethod
    def of(cls, community: Community, metadata: TableLike | None) -> "Rows":
        """The fitted samples, or new ones. Without the group's column, each is a new subject."""
        known = community.subjects
        if metadata is None:
            matrix = community.design.matrix
            subjects = np.arange(len(matrix)) if known is None else known.cat.codes.to_numpy(int)
            return cls(matrix.index, matrix.to_numpy(), subjects)
        table = as_new_metadata(metadata)
        subjects = np.arange(len(table))
        if known is not None and known.name in table:
            given = factor_column(table, str(known.name), "group").astype(str)
            subjects = known.cat.categories.append(pd.Index(given)).unique().get_indexer(given)
        elif known is not None:
            subjects += len(known.cat.categories)
        return cls(table.index, community.design.at(table).to_numpy(), subjects)


class Parameters(NamedTuple):
    """One joint draw. Responses are the taxa in CLR, then any Gaussian features."""

    coefficients: np.ndarray
    root: np.ndarray
    """Of the residual covariance."""
    scales: NewScales
    loadings: np.ndarray
    """Rank × terms × responses: how covariates add to that covariance."""
    subject_effects: np.ndarray
    group_scale: float
    log_odds: Callable[..., np.ndarray] | None = None
    """With absences: `presence_log_odds` for this draw, given rows of the design."""
    presence_subject_sd: float = 0

    def means(self, rows: Rows) -> np.ndarray:
        means, is_known = rows.design @ self.coefficients, rows.subjects < len(self.subject_effects)
        means[is_known] += self.subject_effects[rows.subjects[is_known]]
        return means

    def spreads(self, rows: Rows, generator: np.random.Generator) -> np.ndarray:
        """Each row's sd about its mean, in residual sds: a new subject's own effect is unknown."""
        is_new = rows.subjects >= len(self.subject_effects)
        return np.hypot(self.scales.draw(rows.design, generator), is_new * self.group_scale)

    def simulate(self, rows: Rows, generator: np.random.Generator) -> np.ndarray:
        samples, size = len(rows.design), self.root.shape[1]
        normal = generator.normal(size=(samples, size))
        normal *= self.scales.draw(rows.design, generator)[:, None]
        if self.group_scale:
            effects = self.group_scale * generator.normal(size=(rows.subjects.max() + 1, size))
            effects[: len(self.subject_effects)] = 0
            normal += effects[rows.subjects]
        factors = generator.normal(size=(len(self.loadings), samples, 1))
        return (
            self.means(rows)
            + normal @ self.root.T
            + np.sum(factors * (rows.design @ self.loadings), axis=0)
        )

    def simulate_with_absences(self, rows: Rows, generator: np.random.Generator) -> np.ndarray:
        responses = self.simulate(rows, generator)
        if self.log_odds is not None:
            log_odds = self.log_odds(rows.design)
            is_absent = generator.logistic(size=log_odds.shape) > log_odds
            responses[:, : log_odds.shape[1]] += ABSENT * is_absent
        return responses

    def explained(self, design: np.ndarray, taxa: int, *, with_subjects: bool) -> np.ndarray:
        """R² of all taxa together, then of each response."""
        residual = np.sum(self.root**2, axis=1)
        subjects = self.group_scale**2 * residual
        fitted = np.var(design @ self.coefficients, axis=0)
        total = (
            fitted
            + subjects
            + residual
            + np.mean((design @ self.loadings) ** 2, axis=1).sum(axis=0)
        )
        part = fitted + with_subjects * subjects
        return np.r_[part[:taxa].sum() / total[:taxa].sum(), part / total]


def as_new_metadata(metadata: TableLike | Mapping[str, Any]) -> pd.DataFrame:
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
        if np.ndim(value):
            raise InputError(
                f"A profile gives one value for each column, and {name!r} has several."
            )
    changed = design.covariates.assign(**profile)
    changed.attrs = {"source": "the profile"}
    return design.at(changed).to_numpy()


def terms_set_by(design: Design, profile: Profile) -> np.ndarray:
    """Which terms have one value in all samples once they are given the profile's values."""
    return np.ptp(_with_profile(design, profile), axis=0) == 0


def _broadcast(columns: Mapping[str, Any]) -> dict[str, np.ndarray]:
    try:
        return dict(
            zip(columns, np.broadcast_arrays(*map(np.asarray, columns.values())), strict=True)
        )
    except ValueError as error:
        raise InputError("The new covariates' columns differ in length.") from error


def profile_name(profile: Profile) -> str:
    return ", ".join(
        f"{name} = {x:.4g}" if isinstance(x, float) else f"{name} = {x}"
        for name, x in profile.items()
    )
