"""What the program and the kernel are both given, and the prior's parts that both need."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import logit
from jaxtyping import Float, Int

from biomezoo.inference.mcmc.kernel import Numbers, Values
from biomezoo.models.counts.absences import Presence
from biomezoo.models.mediation.prior import Prior
from biomezoo.models.regression.nested_errors import group_sums

PARAMETERS = (
    *("mediator_weights", "mediator_covariance", "mediator_subject_covariance"),
    *("covariate_weights", "learned_weights", "slab_scores"),
    *("residual_sd", "technical_sd", "subject_sd", "carry_over_score"),
    *("presence_spreads", "absence_logit", "presence_scores", "presence_factor_scores"),
)
"""The program's sites that a fit keeps: those that are not per specimen or subject."""
_EVERY_TAXON = 40.0  # As a logit.


@jax.tree_util.register_static
@dataclass(frozen=True)
class Shape:
    taxa: int
    mediators: int
    subjects: int = 0
    factors: int = 0
    reference: int | None = None
    learns_slabs: bool = True
    """False if every learned weight has one fixed normal prior."""

    @property
    def free_taxa(self) -> int:
        return self.taxa - (self.reference is not None)

    def free(self, values: Array) -> Array:
        """The last axis, without a reference taxon."""
        return values if self.reference is None else jnp.delete(values, self.reference, axis=-1)

    def padded[A: Numbers](self, values: A) -> A:
        """The last axis, with zero for a reference taxon."""
        if self.reference is None:
            return values
        xp, place = values.__array_namespace__(), self.reference
        parts = [values[..., :place], xp.zeros_like(values[..., :1]), values[..., place:]]
        return xp.concat(parts, axis=-1)


class Units(NamedTuple):
    """The way back to the user's own."""

    terms: Float[np.ndarray, "term term"]
    """Turns the weights of standardised terms into coefficients."""
    mediator_means: Float[np.ndarray, " mediator"]
    mediator_sds: Float[np.ndarray, " mediator"]


class Problem(NamedTuple):
    """Rows of counts are replicates of specimens."""

    shape: Shape
    prior: Prior
    covariates: Float[np.ndarray, "specimen covariate"]
    """Orthogonal columns of mean square 1, the first of them constant."""
    arms: Float[np.ndarray, "specimen arm"]
    """Centred."""
    depths: Int[np.ndarray, " row"]
    units: Units
    specimen: Int[np.ndarray, " row"] | None = None
    """Each row's specimen, if there are replicates."""
    subject: Int[np.ndarray, " specimen"] | None = None
    is_follow_up: Float[np.ndarray, " specimen"] | None = None
    mediators: Float[np.ndarray, "specimen mediator"] | None = None
    """Standardised. None to draw from the prior predictive."""
    counts: Int[np.ndarray, "row taxon"] | None = None
    presence: Presence | None = None
    """If taxa may be truly absent."""

    @property
    def given_mediators(self) -> np.ndarray:
        assert self.mediators is not None
        return self.mediators

    @property
    def sparse_terms(self) -> int:
        return self.arms.shape[1] + self.shape.mediators

    def by_row[A: (Array, np.ndarray)](self, of_specimens: A) -> A:
        return of_specimens if self.specimen is None else of_specimens[self.specimen]

    def by_specimen(self, of_rows: Array) -> Array:
        """Summed over replicates."""
        if self.specimen is None:
            return of_rows
        return jnp.asarray(group_sums(of_rows, self.specimen, len(self.arms)))


def scale_names(problem: Problem) -> list[str]:
    """The sds that each taxon has."""
    levels = {"residual_sd": True, "technical_sd": problem.specimen, "subject_sd": problem.subject}
    return [name for name, level in levels.items() if level is not None]


def slab_of(scores: Float[Array, "... learned 2"], problem: Problem) -> tuple[Array, Array]:
    """For each sparse term and factor: the logit of the share of taxa in its slab, and its sd.

    `scores` are standard normal under the prior.
    """
    prior, is_sparse = problem.prior, jnp.arange(scores.shape[-2]) < problem.sparse_terms
    share = logit(prior.responding) + prior.share_spread * scores[..., 0]
    median = jnp.where(is_sparse, prior.slab_sd, prior.loading_sd)
    spread = jnp.where(is_sparse, prior.slab_spread, prior.scale_spread)
    sd = jnp.hypot(prior.spike_sd, median * jnp.exp(spread * scores[..., 1]))
    return jnp.where(is_sparse, share, _EVERY_TAXON), sd


def covariate_sds(problem: Problem) -> Array:
    is_intercept = jnp.arange(problem.covariates.shape[1])[:, None] == 0
    return jnp.where(is_intercept, problem.prior.intercept_sd, problem.prior.covariate_sd)


def mediator_covariance_prior(problem: Problem) -> tuple[float, Array]:
    """An inverse Wishart's degrees of freedom and scale."""
    size, extra = problem.shape.mediators, problem.prior.mediator_freedom
    return size + 1 + extra, extra * problem.prior.mediator_variance * jnp.eye(size)


def recorded(sites: Values, problem: Problem) -> Values:
    """The parameters among `sites`, and the coefficients in CLR and the user's units."""
    to_user, means, sds = problem.units
    free = jnp.vstack([sites["covariate_weights"], sites["learned_weights"]])
    weights = problem.shape.padded(free)
    weights -= weights.mean(axis=1, keepdims=True)
    of_mediators = (sites["mediator_weights"] * sds).at[0].add(means)
    kept = {name: sites[name] for name in PARAMETERS if name in sites}
    kept["coefficients"] = to_user @ weights[: len(to_user)]
    kept["mediator_coefficients"] = to_user[: len(of_mediators), : len(of_mediators)] @ of_mediators
    return kept | ({"loadings": weights[len(to_user) :]} if problem.shape.factors else {})
