"""What pibble, orthus and MiCoRe have in common before they are fitted."""

from abc import abstractmethod
from dataclasses import replace
from typing import ClassVar, Self

import numpy as np
import xarray as xr

from biomezoo.data.samples.community import Community
from biomezoo.inference.diagnostics.convergence import Monitored, spread
from biomezoo.inference.fit import Fit
from biomezoo.inference.mcmc.kernel import Draws, Program
from biomezoo.inference.run.footprint import Footprint
from biomezoo.inference.run.resources import require_memory
from biomezoo.inference.store.inputs import Inputs
from biomezoo.inference.summary.posterior import by_quantity
from biomezoo.models.counts import absences
from biomezoo.models.counts.stored_community import community_from, community_inputs
from biomezoo.models.effects.community_model import CommunityModel
from biomezoo.models.effects.formula_terms import FormulaTerms
from biomezoo.models.effects.tables import monitored_presence
from biomezoo.models.regression.covariance.posterior import (
    CovariancePosterior,
    InverseWishartCovariance,
    StoredCovariance,
)
from biomezoo.models.regression.covariance.shrinkage import Shrinkage
from biomezoo.models.regression.covariance.two_tables import TwoTableCovariance
from biomezoo.models.regression.prediction import rows_of
from biomezoo.models.regression.problem import Problem
from biomezoo.models.regression.responses import Responses
from biomezoo.models.regression.sampler.joint_draws import WATCHED_FEATURES, WATCHED_TAXA
from biomezoo.models.regression.term import Extras, Prior, Term
from biomezoo.models.regression.terms import TERMS

_SHORT_WARMUP = 100  # With absences or the learned prior, chains start nearer the posterior.
_BYTES_PER_RESPONSE_PAIR = 120  # Dense priors and their roots, and a table row for half the pairs.
_STATE_BYTES_PER_COUNT, _DATA_BYTES_PER_PAIR = 64, 10
_PRIOR_DIMS = {
    "coefficient_mean": ("term", "response"),
    "coefficient_root": ("term", "root"),
    "covariance_scale": ("response", "response_b"),
    "degrees_of_freedom": (),
}


class RegressionModel[F: Fit](CommunityModel[F, [Community, Prior, Extras]]):
    sampler_version = 2
    how_to_shrink = "Keep fewer with min_prevalence (--min-prevalence), max_taxa or max_features."
    term_types: ClassVar[tuple[type[Term], ...]] = TERMS
    dims: ClassVar[dict[str, tuple[str, ...]]] = {
        "coefficients": ("term", "feature"),
        "covariance": ("feature", "feature_b"),
        "clr": ("sample_id", "taxon"),
        **{name: dims for term in TERMS for name, dims in term.dims.items()},
        **absences.DIMS,
    }

    @abstractmethod
    def _prepare(self) -> None:
        """Set the kernel, from `problem`. Its data take time, and wait until they are needed."""

    def rough_footprint(self) -> Footprint:
        (samples, taxa), responses = self.community.counts.shape, len(self.coords["feature"])
        return Footprint(
            self.kernel,
            draw=4 * taxa * min(samples, taxa),
            thinned_draw=4 * samples * taxa,
            state=_STATE_BYTES_PER_COUNT * samples * taxa,
            data=_DATA_BYTES_PER_PAIR * responses**2,
        )

    def _require_room(self, community: Community) -> Community:
        taxa, features = community.counts.shape[1], community.gaussian.shape[1]
        require_memory(
            _BYTES_PER_RESPONSE_PAIR * (taxa + features) ** 2,
            f"A fit of {taxa:,} taxa and {features:,} Gaussian features",
            self.how_to_shrink,
        )
        return community

    def _adopt(self, community: Community, prior: Prior, extras: Extras) -> None:
        self.community, self.prior, self.extras = community, prior, extras
        self.design, self.notes = community.design.matrix, community.notes
        self.formula_terms = FormulaTerms.of(self.design, community.design.covariates)
        tables = community.counts, community.gaussian, self.design
        counts, gaussian, design = (np.ascontiguousarray(table, float) for table in tables)
        given = {name: np.array(x, float) for name, x in extras.items()}
        subjects, self.presence, shrinkage = community.subjects, None, None
        if "absence" in given:
            of_absences = absences.AbsencePrior._make(
                given[x] for x in absences.AbsencePrior._fields
            )
            codes = None if subjects is None else subjects.cat.codes.to_numpy()
            self.presence = absences.Presence.of(design, of_absences, codes)
        if "median_variances" in given:
            shrinkage = Shrinkage(given["median_variances"], given["spent_samples"])
        terms = tuple(filter(None, (term.of(community, prior, extras) for term in self.term_types)))
        counts, gaps = counts.astype(np.int64), np.nonzero(~np.isfinite(gaussian))
        self.problem = Problem(
            design, counts.sum(axis=1), prior, counts, gaussian, terms, self.presence, shrinkage
        )
        samples, taxa = list(community.counts.index), list(community.counts)
        features = list(community.gaussian)
        self.coords = {
            "sample_id": samples,
            "term": list(community.design.matrix.columns),
            "taxon": taxa,
            "feature": taxa + features,
            "feature_b": taxa + features,
            "subject": [] if subjects is None else list(subjects.cat.categories),
            "gap": [f"{samples[i]}, {features[j]}" for i, j in zip(*gaps, strict=True)],
        }
        if self.problem.presence is not None or self.problem.shrinkage is not None:
            self.default_warmup = _SHORT_WARMUP
        self._prepare()

    def describe(self) -> str:
        (samples, taxa), subjects = self.community.counts.shape, self.community.subjects
        features = self.community.gaussian.shape[1]
        return (
            f"{samples:,} samples"
            + ("" if subjects is None else f" of {subjects.nunique():,} subjects ({subjects.name})")
            + f", {taxa:,} taxa, "
            + (f"{features:,} Gaussian features, " if features else "")
            + str(self.community.design)
            + ("" if self.problem.presence is None else ", with true absences")
        )

    def independent_units(self) -> tuple[np.ndarray, np.ndarray]:
        subjects = rows_of(self.community, None)[1].subjects
        return subjects, np.ones(len(subjects))

    def program(self) -> tuple[Program[Problem], Problem]:
        from biomezoo.models.regression.cross_check import PROGRAM  # Kernels do without numpyro.

        return PROGRAM, self.problem

    def covariance(self, draws: Draws, seed: int, responses: Responses) -> CovariancePosterior:
        """The posterior of the residual covariance Σ, from which a fit makes its tables.

        Args:
            draws: The draws of a fit of this model.
            seed: For the draws of Σ, which the sampler integrates out.
            responses: The taxa and features, in the coordinates that are wanted.

        Returns:
            An object that draws Σ's variances, chosen entries or whole matrices on demand.

        Example:
            >>> fit = bz.sim.example_fit("pibble")
            >>> from biomezoo.models.regression.responses import Responses
            >>> responses = Responses.in_clr(fit.model.community)
            >>> len(fit.model.covariance(fit.draws, 0, responses).variances())
            6
        """
        if "covariance" in draws:
            return StoredCovariance(responses.of(responses.of(draws["covariance"]), axis=-2))
        if "slope_sds" in draws:
            return TwoTableCovariance.of(draws, self.problem, seed, responses)
        scatter_root, size = draws["scatter_root"], len(self.prior.covariance_scale)
        freedom: float | np.ndarray = self.prior.degrees_of_freedom
        if (learned := self.problem.shrinkage) is not None:
            freedom = draws["prior_worth"] + size + 1 - learned.spent_samples
        return InverseWishartCovariance(
            prior_root=responses.of(np.asarray(self.data.prior_root), axis=0),
            varying_root=responses.of(scatter_root, axis=-2),
            fixed_root=getattr(self.data, "gaussian_root", scatter_root[0, 0, :0]),
            coefficient_noise=responses.of(draws["coefficient_noise"]),
            degrees_of_freedom=np.broadcast_to(freedom + len(self.design), scatter_root.shape[:2]),
            dimension=size,
            prior_scales=draws.get("prior_scales"),
            seed=seed,
        )

    def monitor(self, draws: Draws, seed: int) -> list[Monitored]:
        terms, names = self.coords["term"], self.coords["feature"]
        taxa, features = self.coords["taxon"], list(self.community.gaussian)
        groups = {
            "coefficients": [f"coefficient[{term}, {name}]" for term in terms for name in names],
            **{name: [name] for name, dims in self.dims.items() if not dims},
            "unexplained_variances": [f"variance[{name}] given the taxa" for name in features],
            "watched_slopes": [
                f"slope[{taxa[a]}, {features[b]}]"
                for a in spread(len(taxa), WATCHED_TAXA)
                for b in spread(len(features), WATCHED_FEATURES)
            ],
        }
        recorded = [
            Monitored(labels, by_quantity(draws[x])) for x, labels in groups.items() if x in draws
        ]
        recorded += monitored_presence(draws, self.formula_terms, self.coords["taxon"])
        return recorded + self._monitor_covariances(draws, seed)

    def _monitor_covariances(self, draws: Draws, seed: int) -> list[Monitored]:
        responses = Responses.in_clr(self.community)
        covariance = self.covariance(draws, seed, responses)
        if isinstance(covariance, TwoTableCovariance):
            # The sampler's own draws of slopes and variances stand in for the features.
            covariance = covariance.taxa
            responses = replace(responses, names=responses.names[: responses.taxa])
        return monitored_covariances(covariance, responses, WATCHED_TAXA)

    def _stored_parts(self) -> Inputs:
        prior = {name: (_PRIOR_DIMS[name], x) for name, x in self.prior._asdict().items()}
        extras = {name: (("own_response",) * np.ndim(x), x) for name, x in self.extras.items()}
        groups = {"prior_parameters": xr.Dataset(prior | extras)}
        return community_inputs(self.community).including(groups)

    @classmethod
    def _of_stored(cls, inputs: Inputs) -> Self:
        stored = {str(name): x.to_numpy() for name, x in inputs.groups["prior_parameters"].items()}
        prior = Prior._make(map(stored.pop, Prior._fields))
        return cls.of(community_from(inputs), prior, dict(stored))


def monitored_covariances(
    covariance: CovariancePosterior, responses: Responses, most_taxa: int, where: str = ""
) -> list[Monitored]:
    """Every variance, and the covariances among an even spread of responses."""
    names, taxa = responses.names, responses.taxa
    chosen = np.r_[spread(taxa, most_taxa), taxa + spread(len(names) - taxa, WATCHED_FEATURES)]
    first, second = (chosen[side] for side in np.triu_indices(len(chosen), 1))
    pairs = [f"covariance[{names[a]}, {names[b]}]{where}" for a, b in np.c_[first, second]]
    return [
        Monitored([f"variance[{name}]{where}" for name in names], covariance.variances()),
        Monitored(pairs, covariance.entries(first, second, correlation=False)[:]),
    ]
