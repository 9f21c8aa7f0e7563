"""The classes that users construct."""

from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Self, Unpack

from biomezoo.data.community import CommunityOptions, PairedOptions
from biomezoo.data.errors import InputError
from biomezoo.data.prior_file import PriorLike, PriorSettings, read_prior
from biomezoo.data.tables import TableLike
from biomezoo.inference.kernel import Kernel
from biomezoo.models.orthus.kernel import JOINT_KERNEL, KERNEL, prepare
from biomezoo.models.orthus.results import OrthusFit
from biomezoo.models.shared import joint
from biomezoo.models.shared.regression_fit import RegressionFit
from biomezoo.models.shared.regression_model import RegressionModel
from biomezoo.models.shared.regression_prior import SETTINGS, resolve_prior

_LARGE_SCATTER = 50_000  # Numbers per draw.


class _LogisticNormal[F: RegressionFit](RegressionModel[F]):
    program_name = "biomezoo.models.orthus.program:orthus"
    _has_absences_by_default: ClassVar[bool]
    _given: tuple[PriorSettings, bool | None] | None = None

    def _build(
        self,
        counts: TableLike,
        gaussian: TableLike,
        zero_inflation: bool | None,
        prior: PriorLike,
        options: CommunityOptions,
    ) -> None:
        community = self._assemble(counts, gaussian, options)
        settings = read_prior(prior, SETTINGS)
        has_absences = self._has_absences_by_default if zero_inflation is None else zero_inflation
        self._set(community, *resolve_prior(community, settings, has_absences))
        self._given = settings, zero_inflation

    def for_method(self, method: str) -> Self:
        """Laplace's method has only the published model, so it drops what was not asked for."""
        if method == "exact" or self.kernel is KERNEL or self._given is None:
            return self
        settings, zero_inflation = self._given
        note = "Laplace's method fits the published model: no absences, and a fixed prior."
        community = replace(self.community, notes=(*self.notes, note))
        prior, extras = resolve_prior(community, settings, bool(zero_inflation), may_learn=False)
        return self.of(community, prior, extras)

    def _prepare(self) -> None:
        problem = self.problem
        terms = problem.membership, problem.missing, problem.presence, problem.shrinkage
        if all(term is None for term in terms):
            self.kernel = KERNEL
            return
        self.kernel = JOINT_KERNEL
        responses, samples = len(self.coords["feature"]), len(self.design)
        if responses * min(responses, samples) > _LARGE_SCATTER:
            self.kernel = replace(self.kernel, kept_draws=self.kernel.kept_draws // 2)

    @cached_property
    def data(self) -> Any:
        problem = self.problem
        if self.kernel is not KERNEL:
            return joint.prepare(problem)
        return prepare(problem.counts, problem.gaussian, problem.design, problem.prior)

    def approximation(self) -> tuple[Kernel, Any]:
        from biomezoo.models.orthus import laplace

        if self.kernel is not KERNEL:
            raise InputError(
                "Laplace's method allows no group=, missing values or zero inflation. Use the "
                "exact one."
            )
        return laplace.KERNEL, laplace.approximate(self.data)


class Pibble(_LogisticNormal[RegressionFit]):
    """Multinomial logistic-normal regression: how does composition depend on covariates?

    Tables may be paths, DataFrames, arrays, AnnData or BIOM tables, and are joined by sample id.

    Args:
        counts: Read counts, samples by taxa.
        metadata: The covariates that `formula` names.
        formula: Such as "~ diagnosis + age". By default, an intercept alone.
        reference_level: For each factor, the level that the others are compared with.
        group: The column that names each sample's subject, for repeated measures.
        load: The column of measured total loads, such as cells per gram. Without it or a
            spike-in, changes in load are inferred.
        spike_in: A taxon that was added to every sample in the same amount.
        zero_inflation: Let a taxon be truly absent from a sample, as is the default. With False,
            as in the published model, every zero is a taxon too rare to be read.
        taxonomy: Names for the taxa, shown beside their ids.
        taxa_are_rows: Needed only if no other table's ids settle the orientation.
        min_prevalence: Merge taxa seen in a smaller share of the samples into "other".
        max_taxa: Merge all but this many of the most abundant taxa into "other".
        depth: For relative abundances, the metadata's column of each sample's reads, or one number.
        ranks: The rank of each level of the taxonomy's lineages, if they have no prefixes.
        id_column: The metadata's column of sample ids, if it is not found unaided.
        prior: Settings that replace the defaults, as a mapping or a JSON or TOML file.
    """

    name = "pibble"
    fit_class = RegressionFit
    _has_absences_by_default = True

    def __init__(
        self,
        counts: TableLike,
        *,
        zero_inflation: bool | None = None,
        prior: PriorLike = None,
        **options: Unpack[CommunityOptions],
    ) -> None:
        self._build(counts, None, zero_inflation, prior, options)


class Orthus(_LogisticNormal[OrthusFit]):
    """Pibble with a second, Gaussian table: which taxa vary with which measurements?

    Args:
        gaussian: Measurements of the same samples, such as metabolites. Missing values are sampled.
        transform: "log" for raw intensities or concentrations, whose zeros are then below the
            detection limit; "none" for values that are roughly Gaussian already.
        max_features: Keep this many of the best measured features.
        zero_inflation: Off by default here, so that a taxon's absence counts as low abundance
            and can be related to the features.

    The other arguments are those of `Pibble`. In a prior, the features follow the taxa.
    """

    name = "orthus"
    fit_class = OrthusFit
    _has_absences_by_default = False

    def __init__(
        self,
        counts: TableLike,
        gaussian: TableLike,
        *,
        zero_inflation: bool | None = None,
        prior: PriorLike = None,
        **options: Unpack[PairedOptions],
    ) -> None:
        if gaussian is None:
            raise InputError("Orthus needs a Gaussian table. Without one, use Pibble.")
        self._build(counts, gaussian, zero_inflation, prior, options)
