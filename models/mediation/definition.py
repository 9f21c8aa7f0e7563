"""Mediation once its input has been read: its kernel's data, what it monitors and stores."""

from dataclasses import replace
from typing import ClassVar, Self

import numpy as np
import pandas as pd
import xarray as xr

from biomezoo.inference.diagnostics.convergence import Monitored, spread
from biomezoo.inference.fit import Fit
from biomezoo.inference.mcmc.kernel import Draws, Program
from biomezoo.inference.store.inputs import Inputs
from biomezoo.inference.summary.posterior import by_quantity
from biomezoo.models.counts.absences import DIMS, AbsencePrior
from biomezoo.models.counts.stored_community import community_from, community_inputs
from biomezoo.models.effects.community_model import CommunityModel
from biomezoo.models.effects.formula_terms import FormulaTerms
from biomezoo.models.effects.tables import monitored_presence
from biomezoo.models.mediation.dataset import MediationDataset
from biomezoo.models.mediation.effects import causal_slopes, effect_keys, linear_effects
from biomezoo.models.mediation.kernel import KERNEL
from biomezoo.models.mediation.outcome import prepare_outcome
from biomezoo.models.mediation.prior import Components, Prior, priors_from, stored_priors
from biomezoo.models.mediation.problem import Problem, Units
from biomezoo.models.mediation.scaling import standardise
from biomezoo.models.mediation.taxon_parameters import shared_covariances, taxon_parameters

_MONITORED_TAXA = 20


class MediationModel[F: Fit](
    CommunityModel[F, [MediationDataset, Components, Prior, AbsencePrior | None, Units | None]]
):
    name = "mediation"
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

    def _adopt(
        self,
        dataset: MediationDataset,
        components: Components,
        prior: Prior,
        absences: AbsencePrior | None,
        units: Units | None,
    ) -> None:
        """`units` are those of an earlier model, whose standardisation of mediators is kept."""
        self.dataset, self.components, self.prior = dataset, components, prior
        self.community, self.notes = dataset.community, dataset.community.notes
        self.problem = standardise(dataset, components, prior, absences, units)
        self.absences, self.presence = absences, self.problem.presence
        self.design = pd.concat([dataset.covariates, dataset.arms, dataset.mediators], axis=1)
        factors = pd.concat([dataset.community.design.covariates, dataset.treatment], axis=1)
        self.formula_terms = FormulaTerms.of(self.design, factors)
        self.data = prepare_outcome(self.problem)
        taxa, mediators = list(self.community.counts), list(dataset.mediators)
        self.effect_keys = effect_keys(dataset.treatment.cat.categories, mediators)
        self.coords = {
            "sample_id": list(self.community.counts.index),
            "taxon": taxa,
            "free_taxon": [x for i, x in enumerate(taxa) if i != components["reference"]],
            "term": list(dataset.terms),
            "mediator_term": list(dataset.terms)[: -len(mediators)],
            "mediator": mediators,
        }

    def describe(self) -> str:
        dataset, shape, subjects = self.dataset, self.problem.shape, self.community.subjects
        control, *levels = dataset.treatment.cat.categories
        sizes = [f"{len(dataset.first_rows):,} samples"]
        if dataset.specimens is not None:
            sizes.append(f"in {len(dataset.specimens):,} replicate rows")
        if subjects is not None:
            sizes.append(f"of {shape.subjects:,} subjects ({subjects.name})")
        parts = [
            " ".join(sizes),
            f"{shape.taxa:,} taxa",
            f"{dataset.treatment.name} = {' or '.join(levels)} against {control} (the control)",
            f"through {', '.join(self.coords['mediator'])}",
            str(self.community.design),
            self.absences and "with true absences",
            shape.factors and f"{shape.factors} factors",
            shape.reference is not None and f"relative to {self.coords['taxon'][shape.reference]}",
        ]
        return ", ".join(str(part) for part in parts if part)

    def independent_units(self) -> tuple[np.ndarray, np.ndarray]:
        problem = self.problem
        specimen = problem.by_row(np.arange(len(problem.arms)))
        shares = 1 / np.bincount(specimen)[specimen]
        if problem.is_follow_up is not None:
            shares *= problem.is_follow_up[specimen]
        return specimen if problem.subject is None else problem.subject[specimen], shares

    def program(self) -> tuple[Program[Problem], Problem]:
        from biomezoo.models.mediation.cross_check import PROGRAM

        return PROGRAM, self.problem

    def monitor(self, draws: Draws, seed: int) -> list[Monitored]:
        coords, keys = self.coords, self.effect_keys
        # Direct effects are coefficients, and one mediator's effect is that of all.
        has_several = len(coords["mediator"]) > 1
        is_new = (keys["effect"] != "direct") & ((keys["mediator"] == "all") | has_several)
        effects = [f"{x.effect}[{x.treatment}, {x.mediator}, " for x in keys[is_new].itertuples()]

        def group(rows: list[str], columns: list[str], values: np.ndarray) -> Monitored:
            return Monitored([f"{a}{b}]" for a in rows for b in columns], by_quantity(values))

        groups = []
        for kind in ("coefficient", "mediator_coefficient"):
            terms, columns = (coords[dim] for dim in self.dims[f"{kind}s"])
            groups.append(group([f"{kind}[{x}, " for x in terms], columns, draws[f"{kind}s"]))
        in_clr = linear_effects(*causal_slopes(draws, self.dataset))
        groups.append(group(effects, coords["taxon"], in_clr[:, :, is_new]))
        groups += monitored_presence(draws, self.formula_terms, coords["taxon"])
        for name, (taxa, values) in taxon_parameters(draws, self.problem, coords).items():
            groups.append(Monitored([f"{name}[{taxon}]" for taxon in taxa], by_quantity(values)))
        if "loadings" in draws:
            taxa = coords["taxon"]
            chosen = np.isin(range(len(taxa)), spread(len(taxa), _MONITORED_TAXA))
            a, b = np.nonzero(np.eye(len(taxa)) + np.triu(np.outer(chosen, chosen)))
            names = [f"shared_covariance[{taxa[i]}, {taxa[j]}]" for i, j in zip(a, b, strict=True)]
            groups.append(Monitored(names, shared_covariances(draws, a, b)))
        return groups

    def _stored_parts(self) -> Inputs:
        dataset, inputs = self.dataset, community_inputs(self.dataset.as_stored)
        series = {
            "treatment": dataset.treatment.cat.codes.rename(dataset.treatment.name),
            "specimens": dataset.specimens,
            "is_follow_up": dataset.is_follow_up,
        }
        rows = {
            role: ("row", values.to_numpy(int), {"column": values.name})
            for role, values in series.items()
            if values is not None
        }
        variant = {
            "treatment_levels": list(dataset.treatment.cat.categories),
            "components": self.components,
            **stored_priors(self.prior, self.absences),
        }
        grouping = inputs.settings.get("variant", {})
        return inputs.including({"study": xr.Dataset(rows)}, variant=grouping | variant)

    @classmethod
    def _of_stored(cls, inputs: Inputs) -> Self:
        community, variant = community_from(inputs), inputs.settings["variant"]
        rows = {
            role: pd.Series(x.to_numpy(), community.counts.index, name=x.attrs["column"])
            for role, x in inputs.groups["study"].items()
        }
        levels = pd.CategoricalDtype(variant["treatment_levels"])
        dataset = MediationDataset(
            replace(community, gaussian=community.gaussian.iloc[:, :0]),
            community.gaussian,
            rows["treatment"].map(dict(enumerate(levels.categories))).astype(levels),
            rows.get("specimens"),
            rows["is_follow_up"].astype(bool) if "is_follow_up" in rows else None,
        )
        components = variant["components"]
        prior, absences = priors_from(variant, components["zero_inflation"])
        return cls.of(dataset, components, prior, absences, None)
