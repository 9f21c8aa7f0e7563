"""The class that users construct."""

from collections.abc import Mapping
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar, Self, Unpack

import numpy as np
import pandas as pd
import xarray as xr

from biomezoo.data.community import CommunityOptions
from biomezoo.data.errors import InputError, require_known
from biomezoo.data.mediation_study import Columns, MediationStudy, assemble_mediation
from biomezoo.data.prior_file import PriorLike
from biomezoo.data.tables import TableLike
from biomezoo.inference.convergence import Monitored, spread
from biomezoo.inference.inputs import Inputs
from biomezoo.inference.kernel import Draws, Program
from biomezoo.inference.model import Model
from biomezoo.inference.summary import by_quantity
from biomezoo.inference.validation import Validation
from biomezoo.models.counts.absences import DIMS, AbsencePrior
from biomezoo.models.effects.tables import monitored_presence
from biomezoo.models.effects.terms import Terms
from biomezoo.models.mediation.effects import causal_slopes, effect_keys, linear_effects
from biomezoo.models.mediation.kernel import KERNEL
from biomezoo.models.mediation.outcome import prepare_outcome
from biomezoo.models.mediation.prior import Prior, priors_from, resolve_prior, stored_priors
from biomezoo.models.mediation.problem import Units
from biomezoo.models.mediation.results import MediationFit
from biomezoo.models.mediation.scaling import standardise
from biomezoo.models.mediation.taxon_parameters import shared_covariances, taxon_parameters
from biomezoo.models.shared.stored_community import community_from, community_inputs
from biomezoo.plots.predictions import check_plot

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MONITORED_TAXA = 20


class LNMMediation(Model[MediationFit]):
    """Does a treatment change the microbiome directly, or through mediators?

    Args:
        counts: Read counts, samples by taxa.
        treatment: A column of `metadata`. Its first level is the control, unless
            `reference_level` names another.
        mediators: Numeric columns of `metadata` that the treatment may change.
        formula: Covariates of both the mediators and the taxa.
        replicates: The columns that identify a biological sample, or "none".
        group: The column of subjects, each of which gets an effect in both equations.
        zero_inflation: Let a taxon be truly absent from a sample, with a chance that depends on
            the covariates, the treatment and the mediators. False gives the published model.
        factors: The number of latent factors that taxa share.
        baseline: The visit before treatment, as "visit=1" or {"visit": 1}. It needs `group`.
        reference: A taxon whose log abundance is fixed at zero, as on the authors' slides.
        prior: Settings that replace the defaults, as a mapping or a JSON or TOML file.

    The other arguments are those of `Pibble`.
    """

    name = "mediation"
    fit_class = MediationFit
    kernel = KERNEL
    sampler_version = 2
    default_warmup = 80
    dims: ClassVar = {
        "coefficients": ("term", "taxon"),
        "mediator_coefficients": ("mediator_term", "mediator"),
        "loadings": ("factor", "taxon"),
        "residual_sd": ("free_taxon",),
        "technical_sd": ("free_taxon",),
        "subject_sd": ("free_taxon",),
        "carry_over_score": ("free_taxon",),
        "clr": ("sample_id", "taxon"),
        **DIMS,
    }

    def __init__(
        self,
        counts: TableLike,
        *,
        treatment: str,
        mediators: Columns,
        replicates: Columns | None = None,
        zero_inflation: bool = True,
        factors: int = 0,
        baseline: str | Mapping[str, object] | None = None,
        reference: str | None = None,
        prior: PriorLike = None,
        **options: Unpack[CommunityOptions],
    ) -> None:
        self._require_keywords(options)
        study = assemble_mediation(counts, treatment, mediators, replicates, baseline, **options)
        taxa = study.community.counts.columns
        if not isinstance(factors, Integral) or not 0 <= factors <= len(taxa) - 2:
            raise InputError(
                f"factors must be a whole number from 0 to {len(taxa) - 2} here, not {factors!r}."
            )
        if reference is not None:
            require_known(str(reference), taxa, "a taxon")
        components = {
            "factors": int(factors),
            "zero_inflation": bool(zero_inflation),
            "reference": None if reference is None else int(taxa.get_loc(str(reference))),
        }
        self._set(study, components, *resolve_prior(prior, zero_inflation))

    def _set(
        self,
        study: MediationStudy,
        components: dict[str, Any],
        prior: Prior,
        absences: AbsencePrior | None,
        units: Units | None = None,
    ) -> None:
        """`units` are those of an earlier model, whose standardisation of mediators is kept."""
        self.study, self.components, self.prior = study, components, prior
        self.community, self.notes = study.community, study.community.notes
        self.problem = standardise(study, components, prior, absences, units)
        self.absences = absences
        self.design = pd.concat([study.covariates, study.arms, study.community.gaussian], axis=1)
        factors = pd.concat([study.community.design.covariates, study.treatment], axis=1)
        self.terms = Terms.of(self.design, factors)
        self.data = prepare_outcome(self.problem)
        taxa, mediators = list(self.community.counts), list(self.community.gaussian)
        self.effect_keys = effect_keys(study.treatment.cat.categories, mediators)
        self.coords = {
            "sample_id": list(self.community.counts.index),
            "taxon": taxa,
            "free_taxon": [x for i, x in enumerate(taxa) if i != components["reference"]],
            "term": list(study.terms),
            "mediator_term": list(study.terms)[: -len(mediators)],
            "mediator": mediators,
        }

    def describe(self) -> str:
        study, shape, subjects = self.study, self.problem.shape, self.community.subjects
        control, *levels = study.treatment.cat.categories
        sizes = [f"{len(study.first_rows):,} samples"]
        if study.specimens is not None:
            sizes.append(f"in {len(study.specimens):,} replicate rows")
        if subjects is not None:
            sizes.append(f"of {shape.subjects:,} subjects ({subjects.name})")
        parts = [
            " ".join(sizes),
            f"{shape.taxa:,} taxa",
            f"{study.treatment.name} = {' or '.join(levels)} against {control} (the control)",
            f"through {', '.join(self.coords['mediator'])}",
            str(self.community.design),
            self.absences and "with true absences",
            shape.factors and f"{shape.factors} factors",
            shape.reference is not None and f"relative to {self.coords['taxon'][shape.reference]}",
        ]
        return ", ".join(str(part) for part in parts if part)

    def independent_units(self) -> tuple[np.ndarray, np.ndarray]:
        """The number of each row's subject, and the share of a sample after baseline that it is."""
        problem = self.problem
        specimen = problem.by_row(np.arange(len(problem.arms)))
        shares = 1 / np.bincount(specimen)[specimen]
        if problem.is_follow_up is not None:
            shares *= problem.is_follow_up[specimen]
        return specimen if problem.subject is None else problem.subject[specimen], shares

    def prior_predictive_check(self, *, draws: int = 200, seed: int = 0) -> pd.DataFrame:
        """As a fit's `predictive_check`, for tables drawn from the prior."""
        from biomezoo.models.mediation.cross_check import replicated_checks

        return replicated_checks(self.community, self.problem, {}, draws, seed)

    def plot_prior_predictive_check(self, **table: Any) -> "Figure":
        return check_plot(self.prior_predictive_check(**table))

    def program(self) -> tuple[Program, Any]:
        from biomezoo.models.mediation.cross_check import PROGRAM

        return PROGRAM, self.problem

    def validation(self) -> Validation:
        from biomezoo.models.mediation.validation import MediationValidation

        return MediationValidation(self)

    def monitor(self, draws: Draws, seed: int) -> list[Monitored]:
        coords, keys = self.coords, self.effect_keys
        # Direct effects are coefficients, and one mediator's effect is that of all.
        is_new = (keys["effect"] != "direct") & (
            (keys["mediator"] == "all") | (len(coords["mediator"]) > 1)
        )
        effects = [f"{x.effect}[{x.treatment}, {x.mediator}, " for x in keys[is_new].itertuples()]

        def group(rows: list[str], columns: list[str], values: np.ndarray) -> Monitored:
            return Monitored([f"{a}{b}]" for a in rows for b in columns], by_quantity(values))

        groups = [
            group(
                [f"{kind}[{term}, " for term in coords[terms]], coords[columns], draws[f"{kind}s"]
            )
            for kind, terms, columns in (
                ("coefficient", "term", "taxon"),
                ("mediator_coefficient", "mediator_term", "mediator"),
            )
        ]
        in_clr = linear_effects(*causal_slopes(draws, self.study))
        groups.append(group(effects, coords["taxon"], in_clr[:, :, is_new]))
        groups += monitored_presence(draws, self.terms, coords["taxon"])
        for name, (taxa, values) in taxon_parameters(draws, self).items():
            groups.append(Monitored([f"{name}[{taxon}]" for taxon in taxa], by_quantity(values)))
        if "loadings" in draws:
            taxa = coords["taxon"]
            chosen = np.isin(range(len(taxa)), spread(len(taxa), _MONITORED_TAXA))
            a, b = np.nonzero(np.eye(len(taxa)) + np.triu(np.outer(chosen, chosen)))
            names = [f"shared_covariance[{taxa[i]}, {taxa[j]}]" for i, j in zip(a, b, strict=True)]
            groups.append(Monitored(names, shared_covariances(draws, a, b)))
        return groups

    def inputs(self) -> Inputs:
        study, inputs = self.study, community_inputs(self.community)
        series = {
            "treatment": study.treatment.cat.codes.rename(study.treatment.name),
            "specimens": study.specimens,
            "is_follow_up": study.is_follow_up,
        }
        rows = {
            role: ("row", values.to_numpy(int), {"column": values.name})
            for role, values in series.items()
            if values is not None
        }
        variant = {
            "treatment_levels": list(study.treatment.cat.categories),
            "components": self.components,
            **stored_priors(self.prior, self.absences),
        }
        return inputs.including(
            {"study": xr.Dataset(rows)}, variant=inputs.settings.get("variant", {}) | variant
        )

    @classmethod
    def from_inputs(cls, inputs: Inputs) -> Self:
        community, variant = community_from(inputs), inputs.settings["variant"]
        rows = {
            role: pd.Series(x.to_numpy(), community.counts.index, name=x.attrs["column"])
            for role, x in inputs.groups["study"].items()
        }
        levels = pd.CategoricalDtype(variant["treatment_levels"])
        study = MediationStudy(
            community,
            rows["treatment"].map(dict(enumerate(levels.categories))).astype(levels),
            rows.get("specimens"),
            rows["is_follow_up"].astype(bool) if "is_follow_up" in rows else None,
        )
        components = variant["components"]
        return cls.of(study, components, *priors_from(variant, components["zero_inflation"]))
