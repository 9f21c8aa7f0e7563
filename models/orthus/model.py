"""The classes that users construct."""

from typing import Any, ClassVar, Self, Unpack

import numpy as np
import xarray as xr

from biomezoo.data.community import Community, CommunityOptions, assemble
from biomezoo.data.errors import InputError, require_known
from biomezoo.data.prior_file import PriorLike
from biomezoo.data.tables import TableLike
from biomezoo.inference.convergence import Monitored
from biomezoo.inference.inputs import Inputs
from biomezoo.inference.kernel import Draws, Program
from biomezoo.inference.model import Model
from biomezoo.inference.resources import require_memory
from biomezoo.inference.summary import by_quantity
from biomezoo.models.orthus.kernel import KERNEL, prepare
from biomezoo.models.orthus.prior import resolve_prior
from biomezoo.models.orthus.results import OrthusFit, PibbleFit
from biomezoo.models.shared.conjugate import ConjugatePrior
from biomezoo.models.shared.covariance import (
    CovariancePosterior,
    InverseWishartCovariance,
    StoredCovariance,
)
from biomezoo.models.shared.responses import Responses
from biomezoo.models.shared.stored_community import community_from, community_inputs

_MONITORED_TAXA = 50
_MONITORED_FEATURES = 10
_BYTES_PER_RESPONSE_PAIR = 120  # Dense priors and their roots, and a table row for half the pairs.
_PRIOR_DIMS = ConjugatePrior(("term", "response"), ("term", "root"), ("response", "response_b"), ())


class _LogisticNormal[F: PibbleFit](Model[F]):
    kernel = KERNEL
    dims: ClassVar = {
        "coefficients": ("term", "feature"),
        "covariance": ("feature", "feature_b"),
        "clr": ("sample_id", "taxon"),
    }

    def _build(
        self, counts: TableLike, gaussian: TableLike, prior: PriorLike, options: CommunityOptions
    ) -> None:
        for name in options:
            require_known(
                name, [*CommunityOptions.__annotations__, "prior"], f"an option of {self.name}"
            )
        community = assemble(counts, gaussian, **options)
        taxa, features = community.counts.shape[1], community.gaussian.shape[1]
        require_memory(
            _BYTES_PER_RESPONSE_PAIR * (taxa + features) ** 2,
            f"A fit of {taxa:,} taxa and {features:,} Gaussian features",
            "Merge rare taxa with min_prevalence (--min-prevalence), or keep fewer features.",
        )
        self._set(community, resolve_prior(community, prior))

    def _set(self, community: Community, prior: ConjugatePrior) -> None:
        self.community, self.prior, self.notes = community, prior, community.notes
        self.data = prepare(*self._arrays(), prior)
        taxa, features = list(community.counts.columns), list(community.gaussian.columns)
        self.coords = {
            "sample_id": list(community.counts.index),
            "term": list(community.design.matrix.columns),
            "taxon": taxa,
            "feature": taxa + features,
            "feature_b": taxa + features,
        }

    def _arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        tables = self.community.counts, self.community.gaussian, self.community.design.matrix
        counts, gaussian, design = (np.ascontiguousarray(table, float) for table in tables)
        return counts, gaussian, design

    def describe(self) -> str:
        (samples, taxa), design = self.community.counts.shape, self.community.design
        features = self.community.gaussian.shape[1]
        return (
            f"{samples:,} samples, {taxa:,} taxa, "
            + (f"{features:,} Gaussian features, " if features else "")
            + str(design)
        )

    def program(self) -> tuple[Program, Any]:
        # Imported here because the kernel does not need numpyro.
        from biomezoo.models.orthus.cross_check import PROGRAM
        from biomezoo.models.orthus.program import Problem

        counts, gaussian, design = self._arrays()
        counts = counts.astype(np.int64)
        return PROGRAM, Problem(design, counts.sum(axis=1), self.prior, counts, gaussian)

    def covariance(self, draws: Draws, seed: int, responses: Responses) -> CovariancePosterior:
        """The posterior of Σ in the coordinates of `responses`."""
        if "covariance" in draws:
            return StoredCovariance(responses.of(responses.of(draws["covariance"]), axis=-2))
        return InverseWishartCovariance(
            prior_root=responses.of(np.asarray(self.data.prior_root), axis=0),
            varying_root=responses.of(draws["scatter_root"], axis=-2),
            fixed_root=np.asarray(self.data.gaussian_root),
            coefficient_noise=responses.of(draws["coefficient_noise"]),
            degrees_of_freedom=float(self.data.collapsed.exponent),
            seed=seed,
        )

    def monitor(self, draws: Draws, seed: int) -> list[Monitored]:
        """Every coefficient and variance, and the covariances among an even spread of responses."""
        responses = Responses.in_clr(self.community)
        names, taxa = responses.names, responses.taxa
        chosen = np.concatenate(
            [_spread(taxa, _MONITORED_TAXA), taxa + _spread(len(names) - taxa, _MONITORED_FEATURES)]
        )
        first, second = (chosen[side] for side in np.triu_indices(len(chosen), 1))
        covariance = self.covariance(draws, seed, responses)
        return [
            Monitored(
                [f"coefficient[{term}, {name}]" for term in self.coords["term"] for name in names],
                by_quantity(draws["coefficients"]),
            ),
            Monitored([f"variance[{name}]" for name in names], covariance.variances()),
            Monitored(
                [f"covariance[{names[a]}, {names[b]}]" for a, b in zip(first, second, strict=True)],
                covariance.entries(first, second, correlation=False)[:],
            ),
        ]

    def inputs(self) -> Inputs:
        prior = dict(
            zip(self.prior._fields, zip(_PRIOR_DIMS, self.prior, strict=True), strict=True)
        )
        return community_inputs(self.community).including({"prior_parameters": xr.Dataset(prior)})

    @classmethod
    def from_inputs(cls, inputs: Inputs) -> Self:
        stored = inputs.groups["prior_parameters"]
        prior = ConjugatePrior(*(stored[name].to_numpy() for name in ConjugatePrior._fields))
        model = cls.__new__(cls)
        model._set(community_from(inputs), prior)
        return model


class Pibble(_LogisticNormal[PibbleFit]):
    """Multinomial logistic-normal regression: how does composition depend on covariates?

    Tables may be paths, DataFrames, arrays, AnnData or BIOM tables, and are joined by sample id.

    Args:
        counts: Read counts, samples by taxa.
        metadata: The covariates that `formula` names.
        formula: Such as "~ diagnosis + age". By default, an intercept alone.
        reference_level: For each factor, the level that the others are compared with.
        taxonomy: Names for the taxa, shown beside their ids.
        taxa_are_rows: Needed only if no other table's ids settle the orientation.
        min_prevalence: Merge taxa seen in a smaller share of the samples into "other".
        prior: Settings that replace the defaults, as a mapping or a JSON or TOML file.
    """

    name = "pibble"
    fit_class = PibbleFit

    def __init__(
        self, counts: TableLike, *, prior: PriorLike = None, **options: Unpack[CommunityOptions]
    ) -> None:
        self._build(counts, None, prior, options)


class Orthus(_LogisticNormal[OrthusFit]):
    """Pibble with a second, Gaussian table: which taxa vary with which measurements?

    `gaussian` holds measurements on a roughly Gaussian scale, such as log metabolite intensities.
    The other arguments are those of `Pibble`; in a prior, the features follow the taxa.
    """

    name = "orthus"
    fit_class = OrthusFit

    def __init__(
        self,
        counts: TableLike,
        gaussian: TableLike,
        *,
        prior: PriorLike = None,
        **options: Unpack[CommunityOptions],
    ) -> None:
        if gaussian is None:
            raise InputError("Orthus needs a Gaussian table. Without one, use Pibble.")
        self._build(counts, gaussian, prior, options)


def _spread(available: int, wanted: int) -> np.ndarray:
    return np.linspace(0, available - 1, min(available, wanted)).round().astype(int)
