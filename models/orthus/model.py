"""The classes that users construct."""

from dataclasses import replace
from functools import cached_property
from typing import Self

from biomezoo.data.declaration import takes
from biomezoo.data.errors import InputError
from biomezoo.data.prior_file import PriorSettings, read_prior
from biomezoo.data.samples.community import Community, assemble
from biomezoo.inference.mcmc.kernel import AnyKernel, PyTree
from biomezoo.models.orthus.figures import OrthusFit
from biomezoo.models.orthus.kernel import JOINT_KERNEL, KERNEL, Data, prepare
from biomezoo.models.orthus.options import OrthusOptions, PibbleOptions
from biomezoo.models.regression.definition import RegressionModel
from biomezoo.models.regression.figures import RegressionFit
from biomezoo.models.regression.prior import SETTINGS, resolve_prior
from biomezoo.models.regression.sampler import joint
from biomezoo.models.regression.validation import RegressionValidation

_LARGE_SCATTER = 50_000  # Numbers per draw.


class _LogisticNormal[F: RegressionFit](RegressionModel[F]):
    _given: tuple[PriorSettings, bool | None] | None = None

    def _build(
        self, community: Community, options: PibbleOptions, absences_by_default: bool
    ) -> None:
        settings, asked = read_prior(options.prior, SETTINGS), options.zero_inflation
        has_absences = absences_by_default if asked is None else asked
        self._require_room(community)
        self._adopt(community, *resolve_prior(community, settings, has_absences))
        self._given = settings, asked

    def validation(self) -> RegressionValidation[Self]:
        return RegressionValidation(self)

    def for_method(self, method: str) -> Self:
        """The model that `fit(method=...)` fits.

        Laplace's method has only the published model, so it drops the true absences and the learned
        prior unless they were asked for.

        Args:
            method: "exact" or "laplace".

        Returns:
            This model, or the published one for the same data.

        Example:
            >>> model = bz.sim.example_fit("pibble").model
            >>> model.for_method("exact") is model
            True
        """
        if method == "exact" or self.kernel is KERNEL or self._given is None:
            return self
        settings, zero_inflation = self._given
        note = "Laplace's method fits the published model: no absences, and a fixed prior."
        community = replace(self.community, notes=(*self.notes, note))
        prior, extras = resolve_prior(community, settings, bool(zero_inflation), may_learn=False)
        published = self.of(community, prior, extras)
        published.options = self.options
        return published

    def _prepare(self) -> None:
        if not (self.problem.terms or self.problem.presence or self.problem.shrinkage):
            self.kernel = KERNEL
            return
        self.kernel = JOINT_KERNEL
        responses, samples = len(self.coords["feature"]), len(self.design)
        if responses * min(responses, samples) > _LARGE_SCATTER:
            self.kernel = replace(self.kernel, kept_draws=self.kernel.kept_draws // 2)

    @cached_property
    def data(self) -> joint.Data | Data:
        """The arrays that the sampler is given. They are made when first needed."""
        problem = self.problem
        if self.kernel is not KERNEL:
            return joint.prepare(problem)
        return prepare(problem.counts, problem.gaussian, problem.design, problem.prior)

    def approximation(self) -> tuple[AnyKernel, PyTree]:
        from biomezoo.models.orthus import laplace

        if not isinstance(self.data, Data):
            raise InputError(
                "Laplace's method allows no group=, depth noise, missing values or zero inflation. "
                "Use the exact one."
            )
        return laplace.KERNEL, laplace.approximate(self.data)


class Pibble(_LogisticNormal[RegressionFit]):
    """Multinomial logistic-normal regression: how does composition depend on covariates?

    Tables may be paths, DataFrames, arrays, AnnData or BIOM tables, and are joined by sample id.
    Taxa that a filter leaves out are merged into "other". Zero inflation is on by default.

    Example:
        >>> simulation = bz.sim.example("pibble")
        >>> model = bz.Pibble(**simulation.inputs, **simulation.options)
        >>> model.name
        'pibble'
    """

    name = "pibble"
    fit_class = RegressionFit

    @takes(PibbleOptions)
    def __init__(self, options: PibbleOptions) -> None:
        self._build(assemble(options.counts, options), options, absences_by_default=True)


class Orthus(_LogisticNormal[OrthusFit]):
    """Pibble with a second, Gaussian table: which taxa vary with which measurements?

    Missing measurements are sampled. Zero inflation is off by default, so that a taxon's absence
    counts as low abundance and can be related to the features. In a prior, the features follow the
    taxa.

    Example:
        >>> simulation = bz.sim.example("orthus")
        >>> model = bz.Orthus(**simulation.inputs, **simulation.options)
        >>> model.name
        'orthus'
    """

    name = "orthus"
    fit_class = OrthusFit

    @takes(OrthusOptions)
    def __init__(self, options: OrthusOptions) -> None:
        if options.gaussian is None:
            raise InputError("Orthus needs a Gaussian table. Without one, use Pibble.")
        community = assemble(options.counts, options, options.gaussian, options)
        self._build(community, options, absences_by_default=False)
