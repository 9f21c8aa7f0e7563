"""True absences: a taxon may be missing from a specimen, whatever its latent log abundance.

    present_ik ~ Bernoulli(logit⁻¹(a_k′ x_i + b_ks))
    a_k0 ~ N(m, s²)      a_kt ~ N(0, τ² λ_k²)      b_ks ~ N(0, κ²), if specimen i has a subject s

The terms x are orthonormal, and the first is constant. m, s, τ and κ are learned across the taxa,
and a log-normal λ lets a few taxa come and go with a term while the rest do not.

Presence is summed out, which changes only the likelihood of a specimen with no read of a taxon: it
is absent, or present and missed. A specimen is a row of counts, or a set of replicate rows.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import expit, logit
from jaxtyping import Float, Int

from biomezoo.data.design.formula import least_squares
from biomezoo.data.prior_file import PriorSettings
from biomezoo.inference.mcmc.kernel import Draws, Numbers, Values

ABSENT = -1e9  # A finite log of zero, so that no count times it is NaN.
DIMS = {
    "absence_logit": ("taxon",),
    "presence_slopes": ("term", "taxon"),
    "prevalence_coefficients": ("term", "taxon"),
    "log_prevalence_coefficients": ("term", "taxon"),
}
_MAY_BE_ZERO = (
    "absence_sd",
    "absence_effect_sd",
    "absence_effect_spread",
    "absence_subject_sd",
    "absence_scale_spread",
)
_LARGEST_LOGIT = 30  # Beyond it, float32 could not hold the gradient.
_PROBIT_SLOPE = 0.588
SPREADS = 4
_LEAPS = 1.2, 1.0, 3.0, 1.0  # For m, s, τ and κ, in prior sds, if there were one taxon.


class AbsencePrior(NamedTuple):
    absence: float = 0.1
    """The median of the typical taxon's chance of being absent."""
    absence_sd: float = 1.5
    """The sd of the logit of its excess over half that."""
    absence_spread: float = 2.0
    """The median of s, the sd of the logits between taxa."""
    absence_effect_sd: float = 0.3
    """The median of τ, the sd of a standardised term's effect on a logit."""
    absence_effect_spread: float = 0.8
    """The sd of the log of λ."""
    absence_subject_sd: float = 1.5
    """The median of κ, the sd of a subject's."""
    absence_scale_spread: float = 0.5
    """The sd of the logs of s, τ and κ."""


class Presence(NamedTuple):
    """What a program is given."""

    prior: AbsencePrior
    terms: Float[np.ndarray, "row specimen"]
    """Orthogonal rows of mean square 1, then one that marks each subject."""
    centre: Float[np.ndarray, " term"]
    """The mean of each of the user's terms."""
    to_slopes: Float[np.ndarray, "term orthogonal"]
    """Turns the orthogonal rows' weights into slopes on the user's terms, about that mean."""
    estimator: Float[np.ndarray, "term specimen"]
    """The least-squares regression of a value per specimen on the user's terms."""

    @classmethod
    def of(
        cls, design: np.ndarray, prior: AbsencePrior, subjects: np.ndarray | None = None
    ) -> "Presence":
        terms, centre = orthogonal_from_constant(design), design.mean(axis=0)
        terms = terms if prior.absence_effect_sd else terms[:, :1]
        sds = np.where(np.ptp(design, axis=0) > 0, design.std(axis=0), np.inf)
        to_slopes = np.linalg.lstsq((design - centre) / sds, terms, rcond=1e-10)[0] / sds[:, None]
        if subjects is not None and prior.absence_subject_sd:
            terms = np.c_[terms, np.equal.outer(subjects, np.arange(subjects.max() + 1))]
        return cls(prior, terms.T, centre, to_slopes, least_squares(design))

    @property
    def fixed_terms(self) -> int:
        """How many rows come before the subjects'."""
        return self.to_slopes.shape[1]


class Absences(NamedTuple):
    """What a kernel is given."""

    presence: Presence
    rates: Float[Array, "taxon row"]
    """The Poisson means at offset zero, in the rows of a specimen with no read of the taxon."""
    is_seen: Float[Array, "taxon specimen"]
    has_reads: Float[Array, " specimen"]
    specimen: Int[Numbers, " row"] | None
    """Each row's specimen, if there are replicates."""

    def expected_reads(self, offset: Float[Array, "taxon row"]) -> Float[Array, "taxon specimen"]:
        """Of each taxon in each specimen that has none, if it were present."""
        of_rows = self.rates * jnp.exp(offset)
        if self.specimen is None:
            return of_rows
        specimens = len(self.has_reads)
        return jax.ops.segment_sum(of_rows.T, self.specimen, specimens, mode="promise_in_bounds").T


def orthogonal_from_constant(design: np.ndarray) -> np.ndarray:
    """Columns of mean square 1 that span the design and a constant, which comes first."""
    basis = np.linalg.qr(design)[0]
    constant = np.full((len(basis), 1), len(basis) ** -0.5)
    if np.linalg.norm(constant.T @ basis) < 1 - 1e-9:
        basis = np.linalg.qr(np.c_[constant, basis])[0]
    rest = basis @ np.linalg.svd(basis.sum(axis=0)[None])[2][1:].T
    return np.c_[np.ones(len(basis)), rest * len(basis) ** 0.5]


def weight_prior(spreads: Array, presence: Presence) -> tuple[Array, Array]:
    """The mean and sd of each term's weights before λ, and last of log λ.

    `spreads` are m, s, τ and κ as standard normals.
    """
    prior, places = presence.prior, np.arange(len(presence.terms) + 1)
    # With no floor on the chance of absence, chains seldom find a rare taxon's true absences.
    floor = prior.absence / 2
    excess = expit(logit(floor / (1 - floor)) + prior.absence_sd * spreads[0])
    centre = -logit(floor + (1 - floor) * excess)
    medians = jnp.array([prior.absence_spread, prior.absence_effect_sd, prior.absence_subject_sd])
    sds = medians * jnp.exp(prior.absence_scale_spread * spreads[1:])
    kinds = np.searchsorted([1, presence.fixed_terms, len(presence.terms)], places, "right")
    return (places == 0) * centre, jnp.append(sds, prior.absence_effect_spread)[kinds]


def presence_weights(
    scores: Array, spreads: Array, presence: Presence
) -> Float[Array, "taxon row"]:
    """From `scores` that are standard normal under the prior."""
    mean, sds = weight_prior(spreads, presence)
    weights, log_factors = jnp.split(mean + sds * scores, [len(presence.terms)], axis=1)
    return weights * jnp.exp(log_factors * _is_slope(presence)[:-1])


def odds_of_presence(
    scores: Array, spreads: Array, presence: Presence
) -> Float[Array, "taxon specimen"]:
    return odds_from(presence_weights(scores, spreads, presence) @ presence.terms)


def odds_from(log_odds: Array) -> Array:
    return jnp.exp(jnp.clip(log_odds, -_LARGEST_LOGIT, _LARGEST_LOGIT))


def presence_log_likelihood(offset: Array, odds: Array, absences: Absences) -> Array:
    """Taxa × specimens: what absences add to the Poisson likelihood of the other counts."""
    missed = 1 + odds * jnp.exp(-absences.expected_reads(offset))
    return absences.has_reads * jnp.log(jnp.where(absences.is_seen > 0, odds, missed) / (1 + odds))


def start_presence(key: Array, absences: Absences) -> tuple[Array, Array]:
    """Scores and spreads. Chains disagree on how many of each taxon's zeros are absences."""
    score_key, constant_key, spread_key = jax.random.split(key, 3)
    presence, seen = absences.presence, absences.is_seen.sum(axis=1)
    log_odds = jnp.log((seen + 0.5) / (absences.has_reads.sum() - seen + 0.5))
    log_odds += jax.random.uniform(constant_key, seen.shape)
    spreads = jax.random.uniform(spread_key, (SPREADS,), minval=-1)
    mean, sds = weight_prior(spreads, presence)
    scores = jax.random.normal(score_key, (len(seen), len(sds))) / 2
    return scores.at[:, 0].set((log_odds - mean[0]) / sds[0]), spreads


def update_spreads(
    key: Array, scores: Array, spreads: Array, offset: Array, absences: Absences
) -> tuple[Array, Array]:
    """Move each λ, and m, s, τ and κ, with the taxa's weights held; then the last four again with
    the scores held.

    The first suits weights that the data fix, and the second those that follow their prior.
    """
    presence, (factor_key, first_key, second_key) = absences.presence, jax.random.split(key, 3)
    taxa, slopes = len(scores), presence.fixed_terms - 1
    per_taxon = np.array([1, 1, slopes, len(presence.terms) - presence.fixed_terms])
    scores = _move_factors(factor_key, scores, presence)
    mean, sds = weight_prior(spreads, presence)

    def scores_at(spreads: Array) -> tuple[Array, Array]:
        """With the log of the Jacobian."""
        new_mean, new_sds = weight_prior(spreads, presence)
        ratios = jnp.append(sds[:-1] / new_sds[:-1], 1)
        shifted = scores + jnp.append((mean - new_mean)[:-1] / sds[:-1], 0)
        return shifted * ratios, taxa * jnp.log(ratios).sum()

    def with_weights_held(spreads: Array) -> Array:
        moved, log_jacobian = scores_at(spreads)
        return log_jacobian - jnp.sum(moved**2) / 2

    leaps = np.tile(np.diag(3 / np.sqrt(taxa * np.maximum(per_taxon, 1))), (3, 1))
    spreads = _metropolis(first_key, spreads, with_weights_held, leaps)
    held = scores_at(spreads)[0]

    def with_scores_held(spreads: Array) -> Array:
        odds = odds_of_presence(held, spreads, presence)
        return presence_log_likelihood(offset, odds, absences).sum()

    leaps = np.diag(_LEAPS)[per_taxon > 0] / taxa**0.5
    return held, _metropolis(second_key, spreads, with_scores_held, leaps)


def _move_factors(key: Array, scores: Array, presence: Presence) -> Array:
    leap_key, accept_key = jax.random.split(key)
    leaps = jax.random.normal(leap_key, (len(scores), 1))
    log_ratios = -presence.prior.absence_effect_spread * leaps * _is_slope(presence)
    moved = (scores * jnp.exp(log_ratios)).at[:, -1:].add(leaps)
    gain = jnp.sum(log_ratios + (scores**2 - moved**2) / 2, axis=1, keepdims=True)
    return jnp.where(jnp.log(jax.random.uniform(accept_key, gain.shape)) < gain, moved, scores)


def _is_slope(presence: Presence) -> np.ndarray:
    places = np.arange(len(presence.terms) + 1)
    return (places > 0) & (places < presence.fixed_terms)


def recorded_presence(scores: Array, spreads: Array, presence: Presence) -> Values:
    """The program's sites, and the terms' effects on the log odds, the chance and its log."""
    weights = presence_weights(scores, spreads, presence)
    fixed, sds = presence.fixed_terms, weight_prior(spreads, presence)[1]
    kept = {"presence_spreads": spreads, "absence_logit": -weights[:, 0]}
    if len(presence.terms) > fixed:
        kept["presence_subject_sd"] = sds[fixed]
    if fixed == 1:
        return kept
    log_odds = _over_subjects(weights[:, :fixed] @ presence.terms[:fixed], kept)
    log_chances = jax.nn.log_sigmoid(log_odds).T
    return kept | {
        "presence_scores": scores[:, 1:fixed],
        "presence_factor_scores": scores[:, -1:],
        "presence_effect_sd": sds[1] * jnp.exp(sds[-1] * scores[:, -1]),
        "presence_slopes": presence.to_slopes @ weights[:, :fixed].T,
        "prevalence_coefficients": presence.estimator @ jnp.exp(log_chances),
        "log_prevalence_coefficients": presence.estimator @ log_chances,
    }


def presence_log_odds(
    draw: Draws, design: Float[np.ndarray, "row term"], presence: Presence, *, averaged: bool = True
) -> Float[np.ndarray, "row taxon"]:
    """For rows of the user's terms, from one recorded draw.

    They are `averaged` over new subjects, or else those of a subject with no effect of its own.
    """
    slopes = draw.get("presence_slopes", np.zeros((design.shape[1], 1)))
    log_odds = (design - presence.centre) @ slopes - draw["absence_logit"]
    return _over_subjects(log_odds, draw) if averaged else log_odds


def _over_subjects[A: (Array, np.ndarray)](log_odds: A, draw: Mapping[str, A]) -> A:
    """The log odds of the mean chance over subjects, taking the logistic curve for a probit."""
    return log_odds / (1 + _PROBIT_SLOPE**2 * draw.get("presence_subject_sd", 0) ** 2) ** 0.5


def resolve_absences(settings: PriorSettings, is_wanted: bool) -> AbsencePrior | None:
    if not is_wanted:
        return None
    prior = AbsencePrior._make(
        settings.positive(name, default, or_zero=name in _MAY_BE_ZERO)
        for name, default in AbsencePrior._field_defaults.items()
    )
    if prior.absence >= 1:
        raise settings.error("absence", "is a share, and must be below 1")
    return prior


def _metropolis(
    key: Array, start: Array, log_likelihood: Callable[[Array], Array], leaps: np.ndarray
) -> Array:
    """A random walk along each of `leaps` in turn, under a standard normal prior."""

    def log_density(point: Array) -> Array:
        return log_likelihood(point) - point @ point / 2

    def step(carry: tuple[Array, Array], turn: tuple[Array, Array]) -> tuple:
        (point, density), (leap, threshold) = carry, turn
        proposed = log_density(point + leap)
        accepted = threshold < proposed - density
        return (point + accepted * leap, jnp.where(accepted, proposed, density)), None

    leap_key, accept_key = jax.random.split(key)
    turns = (
        leaps * jax.random.normal(leap_key, (len(leaps), 1)),
        jnp.log(jax.random.uniform(accept_key, (len(leaps),))),
    )
    return jax.lax.scan(step, (start, log_density(start)), turns)[0][0]
