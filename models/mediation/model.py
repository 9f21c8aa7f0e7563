"""The class that users construct."""

from numbers import Integral
from typing import Self

from biomezoo.data.declaration import takes
from biomezoo.data.errors import InputError, require_known
from biomezoo.models.mediation.dataset import assemble_mediation
from biomezoo.models.mediation.definition import MediationModel
from biomezoo.models.mediation.figures import MediationFit
from biomezoo.models.mediation.options import MediationOptions
from biomezoo.models.mediation.prior import Components, resolve_prior
from biomezoo.models.mediation.validation import MediationValidation


class LNMMediation(MediationModel[MediationFit]):
    """Does a treatment change the microbiome directly, or through mediators?

    The formula's covariates, and any subject effects, enter the equations of both the mediators and
    the taxa. The chance of being present depends on the covariates, treatment and mediators.

    Example:
        >>> simulation = bz.sim.example("mediation")
        >>> model = bz.LNMMediation(**simulation.inputs, **simulation.options)
        >>> model.name
        'mediation'
    """

    fit_class = MediationFit

    @takes(MediationOptions)
    def __init__(self, options: MediationOptions) -> None:
        dataset = assemble_mediation(options)
        taxa = dataset.community.counts.columns
        factors, reference = options.factors, options.reference
        if not isinstance(factors, Integral) or not 0 <= factors <= len(taxa) - 2:
            raise InputError(
                f"factors must be a whole number from 0 to {len(taxa) - 2} here, not {factors!r}."
            )
        if reference is not None:
            require_known(str(reference), taxa, "a taxon")
        components = Components(
            factors=int(factors),
            zero_inflation=bool(options.zero_inflation),
            reference=None if reference is None else list(taxa).index(str(reference)),
        )
        prior, absences = resolve_prior(options.prior, options.zero_inflation)
        self._adopt(dataset, components, prior, absences, None)

    def validation(self) -> MediationValidation[Self]:
        return MediationValidation(self)
