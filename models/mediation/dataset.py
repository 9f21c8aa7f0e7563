"""The input of a mediation analysis: a treatment, mediators and counts, and how rows relate."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from biomezoo.data.design.formula import check_full_rank
from biomezoo.data.design.formula_syntax import formula_columns
from biomezoo.data.errors import InputError, listing, require_known
from biomezoo.data.samples.community import Community, columns_used, community_of
from biomezoo.data.samples.joining import load_samples
from biomezoo.data.tables.checked import refuse_values, source_of
from biomezoo.data.tables.columns import factor_column, level_name, numeric_column
from biomezoo.models.mediation.options import TrialOptions

type Columns = str | Sequence[str]
"""Column names, as a list or separated by commas."""

ALL_MEDIATORS = "all"
AFTER_BASELINE = "after baseline"
_INDEPENDENT = "none"
_MOST_ARMS = 10


@dataclass(frozen=True)
class MediationDataset:
    """Series have one value per row of the counts. A specimen is a set of replicate rows."""

    community: Community
    mediators: pd.DataFrame
    treatment: pd.Series
    """Its first category is the control."""
    specimens: pd.Series | None
    is_follow_up: pd.Series | None
    """With a baseline: is the row from after it?"""

    @cached_property
    def first_rows(self) -> np.ndarray:
        """The row that stands for each specimen."""
        if self.specimens is None:
            return np.arange(len(self.treatment))
        return np.unique(self.specimens, return_index=True)[1]

    @cached_property
    def covariates(self) -> pd.DataFrame:
        """The formula's terms, and one for the passing of time if they do not already hold it."""
        matrix = self.community.design.matrix
        if self.is_follow_up is None or _spans(matrix, self.is_follow_up):
            return matrix
        return matrix.assign(**{AFTER_BASELINE: self.is_follow_up.astype(float)})

    @cached_property
    def arms(self) -> pd.DataFrame:
        """An indicator per level but the control. Nobody has been treated yet at baseline."""
        arms = pd.get_dummies(self.treatment, drop_first=True, dtype=float)
        arms = arms.rename(columns=lambda level: f"{self.treatment.name}[T.{level}]")
        return arms if self.is_follow_up is None else arms.mul(self.is_follow_up, axis=0)

    @cached_property
    def terms(self) -> pd.DataFrame:
        """Specimens by the covariates, the arms and the mediators."""
        parts = [self.covariates, self.arms, self.mediators]
        return pd.concat(parts, axis=1).iloc[self.first_rows]

    @property
    def as_stored(self) -> Community:
        """Saved fits and predictive checks hold the mediators where orthus has its features."""
        return replace(self.community, gaussian=self.mediators)

    def as_keywords(self) -> dict[str, Any]:
        """The same rows and terms as a model's keywords, with no subjects or replicates."""
        community, control = self.community, self.treatment.cat.categories[0]
        given = self.treatment
        if self.is_follow_up is not None:
            given = given.where(self.is_follow_up, control)
        metadata = pd.concat([community.design.covariates, self.mediators, given], axis=1)
        formula = community.design.formula
        if AFTER_BASELINE in self.covariates:
            metadata[AFTER_BASELINE] = self.covariates[AFTER_BASELINE]
            formula += f" + `{AFTER_BASELINE}`"
        return {
            "counts": community.counts,
            "metadata": metadata,
            "treatment": self.treatment.name,
            "mediators": list(self.mediators),
            "formula": formula,
            "replicates": _INDEPENDENT,
        }


def assemble_mediation(options: TrialOptions) -> MediationDataset:
    treatment, mediators = options.treatment, options.mediators
    replicates, baseline = options.replicates, options.baseline

    def used(metadata: pd.DataFrame) -> list[str | None]:
        names = _column_names(mediators, metadata)
        _check_roles(treatment, names, formula_columns(options.formula, metadata), options.group)
        names += [] if replicates in (None, _INDEPENDENT) else _column_names(replicates, metadata)
        names += [] if baseline is None else [_baseline_visit(baseline)[0]]
        return [treatment, *names, *columns_used(metadata, options)]

    samples = load_samples(options.counts, options, used)
    if (metadata := samples.metadata) is None:
        raise InputError("A mediation analysis needs metadata, with the treatment and mediators.")
    names = _column_names(mediators, metadata)
    references = dict(options.reference_level or {})
    control = references.pop(treatment, None)
    community = community_of(samples, replace(options, reference_level=references))
    if not _spans(community.design.matrix, np.ones(len(metadata))):
        raise InputError(f"The formula {community.design.formula!r} needs its intercept here.")

    dataset = MediationDataset(
        community,
        _mediators(metadata, names),
        _treatment(metadata, treatment, control),
        None,
        None if baseline is None else _follow_up(metadata, baseline, community.subjects),
    )
    if replicates is None:
        _refuse_hidden_replicates(dataset, source_of(metadata))
    elif replicates != _INDEPENDENT:
        dataset = _with_specimens(dataset, metadata, _column_names(replicates, metadata))
    dataset.terms.attrs = {"source": source_of(metadata)}
    check_full_rank(dataset.terms)
    notes = *community.notes, *_notes(dataset)
    return replace(dataset, community=replace(community, notes=notes))


def _column_names(columns: Columns, metadata: pd.DataFrame) -> list[str]:
    if not isinstance(columns, str):
        return list(map(str, columns))
    return [columns] if columns in metadata else [name.strip() for name in columns.split(",")]


def _check_roles(
    treatment: str, mediators: list[str], covariates: list[str], group: str | None
) -> None:
    if not mediators or ALL_MEDIATORS in mediators:
        raise InputError(f"mediators must name at least one column, and none {ALL_MEDIATORS!r}.")
    roles = {
        "the treatment": [treatment],
        "a mediator": mediators,
        "a covariate in the formula": covariates,
    }
    seen = {group: "the group"}
    for role, names in roles.items():
        for name in names:
            if name in seen:
                raise InputError(f"{name!r} is both {seen[name]} and {role}. Give it one role.")
            seen[name] = role


def _mediators(metadata: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    table = pd.DataFrame({name: numeric_column(metadata, name, "mediators") for name in names})
    table.attrs = metadata.attrs
    refuse_values(table, ~np.isfinite(table.to_numpy()), "is not a finite number", "Correct it.")
    return table


def _treatment(metadata: pd.DataFrame, name: str, control: object | None) -> pd.Series:
    treatment = factor_column(metadata, name, "treatment", control)
    levels, where = treatment.cat.categories, f"{source_of(metadata)}, column {name!r}"
    if len(levels) < 2:
        raise InputError(
            f"{where}: the treatment has only one level ({listing(levels)}) in these samples. It "
            "needs a control and at least one other."
        )
    if len(levels) > _MOST_ARMS:
        raise InputError(
            f"{where}: has {len(levels)} values, and a treatment may have up to {_MOST_ARMS} "
            "levels. Group a dose into levels."
        )
    return treatment


def _baseline_visit(baseline: str | Mapping[str, object]) -> tuple[str, str]:
    pairs = [baseline.split("=", 1)] if isinstance(baseline, str) else list(baseline.items())
    if len(pairs) != 1 or len(pairs[0]) != 2:
        raise InputError(f"baseline takes one COLUMN=LEVEL, such as 'visit=1', not {baseline!r}.")
    return str(pairs[0][0]), level_name(pairs[0][1])


def _follow_up(
    metadata: pd.DataFrame, baseline: str | Mapping[str, object], subjects: pd.Series | None
) -> pd.Series:
    name, level = _baseline_visit(baseline)
    visits = factor_column(metadata, name, "baseline")
    where = f"{source_of(metadata)}, column {name!r}"
    require_known(level, visits.cat.categories, f"a level that can be the baseline ({where})")
    if subjects is None:
        raise InputError("baseline needs group (--group), the column that names each subject.")
    is_follow_up = (visits != level).rename(f"{name} = {level}")
    if not (is_follow_up.groupby(subjects, observed=True).nunique() == 2).any():
        raise InputError(f"{where}: no subject has samples both at {level!r} and after it.")
    return is_follow_up


def _with_specimens(
    dataset: MediationDataset, metadata: pd.DataFrame, columns: list[str]
) -> MediationDataset:
    keys = pd.DataFrame({name: factor_column(metadata, name, "replicates") for name in columns})
    specimens = keys.groupby(columns, observed=True, sort=False).ngroup().rename(", ".join(columns))
    community = dataset.community
    shared = [dataset.treatment, community.subjects, dataset.is_follow_up]
    for table in (dataset.mediators, community.design.covariates):
        shared += [table[name] for name in table]
    for values in shared:
        if values is not None and (differs := values.groupby(specimens).nunique() > 1).any():
            raise InputError(
                f"{source_of(metadata)}: {listing(specimens.index[specimens == differs.idxmax()])} "
                f"agree in {listing(columns)} but differ in {values.name!r}. replicates should "
                "name the columns that identify one biological sample."
            )
    subjects = community.subjects
    if subjects is not None and subjects.nunique() == specimens.nunique():
        raise InputError(
            f"{source_of(metadata)}: each {subjects.name} has one biological sample, so replicates "
            "already allows for it. Leave out group."
        )
    return dataset if specimens.is_unique else replace(dataset, specimens=specimens)


def _refuse_hidden_replicates(dataset: MediationDataset, source: str) -> None:
    """Coarse scales repeat by chance too, so compare with columns that are shuffled apart."""
    values = dataset.mediators.assign(**{str(dataset.treatment.name): dataset.treatment})
    generator = np.random.default_rng(0)
    columns = {name: generator.permutation(x.sort_values()) for name, x in values.items()}
    shuffled = pd.DataFrame(columns)
    repeated, by_chance = (table.duplicated(keep=False).mean() for table in (values, shuffled))
    if repeated > 0.5 and by_chance < repeated / 2:
        raise InputError(
            f"{source}: {repeated:.0%} of the rows repeat another's treatment and mediators, so "
            "they look like replicates, which would make intervals too narrow. Name the columns "
            "that identify a biological sample with --replicates COL,COL (replicates= in Python), "
            f"or give {_INDEPENDENT!r} if every row is a sample of its own."
        )


def _notes(dataset: MediationDataset) -> list[str]:
    if dataset.is_follow_up is None:
        return []
    notes = [f"Samples at the baseline ({dataset.is_follow_up.name}) count as not yet treated."]
    has_none = dataset.is_follow_up.groupby(dataset.community.subjects, observed=True).all()
    if has_none.any():
        names = listing(has_none.index[has_none])
        notes.append(f"Subjects with no baseline, who are kept: {names}.")
    return notes


def _spans(matrix: pd.DataFrame, column: pd.Series | np.ndarray) -> bool:
    basis, values = np.linalg.qr(matrix.to_numpy())[0], np.asarray(column, float)
    return np.allclose(basis @ (basis.T @ values), values, atol=1e-6)
