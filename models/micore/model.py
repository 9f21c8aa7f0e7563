"""The class that users construct."""

from numbers import Integral
from typing import Self

from biomezoo.data.declaration import takes
from biomezoo.data.errors import InputError
from biomezoo.data.samples.community import assemble
from biomezoo.models.micore.definition import MiCoReModel
from biomezoo.models.micore.figures import MiCoReFit
from biomezoo.models.micore.options import MiCoReOptions
from biomezoo.models.micore.prior import resolve_prior
from biomezoo.models.regression.validation import RegressionValidation


class MiCoRe(MiCoReModel[MiCoReFit]):
    """Microbiome covariance regression: which associations change with a covariate?

    Both the mean and the covariance depend on the formula's covariates.

    Example:
        >>> simulation = bz.sim.example("micore")
        >>> model = bz.MiCoRe(**simulation.inputs, **simulation.options)
        >>> model.name
        'micore'
    """

    fit_class = MiCoReFit

    @takes(MiCoReOptions)
    def __init__(self, options: MiCoReOptions) -> None:
        community, rank = self._require_room(assemble(options.counts, options)), options.rank
        ratios = community.counts.shape[1] - 1
        if not isinstance(rank, Integral) or not 1 <= rank <= ratios:
            raise InputError(f"rank must be a whole number from 1 to {ratios} here, not {rank!r}.")
        if community.design.covariates.empty:
            raise InputError("MiCoRe needs a formula with a covariate. Without one, use Pibble.")
        if ratios < 2:
            raise InputError("MiCoRe needs at least three taxa, for a correlation that can change.")
        prior, extras = resolve_prior(community, options.prior, options.zero_inflation, rank)
        self._adopt(community, prior, extras)

    def validation(self) -> RegressionValidation[Self]:
        return RegressionValidation(self)
