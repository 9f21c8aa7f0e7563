"""Counts with true absences, as numpyro statements for each model's program to call."""

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array
from jaxtyping import Float, Int

from biomezoo.inference.mcmc.kernel import Numbers, Values
from biomezoo.models.counts.absences import (
    ABSENT,
    SPREADS,
    Presence,
    recorded_presence,
    weight_prior,
)


def observe(
    logits: Float[Array, "row taxon"],
    depths: Int[Numbers, " row"],
    counts: Int[Numbers, "row taxon"] | None,
    presence: Presence | None,
    specimen: Int[Numbers, " row"] | None = None,
    *,
    sum_out: bool = False,
) -> None:
    """Each row's reads are multinomial over the taxa that are present. With none, it has no reads.

    `sum_out` gives the same posterior without discrete sites, for NUTS.
    """
    if presence is not None and sum_out:
        assert counts is not None
        return _observe_summed_out(logits, counts, presence, specimen)
    logits, has_reads = present_taxa(logits, presence, specimen)
    deepest = max(depths) if counts is None else None  # Needed only to draw.
    reads = dist.Multinomial(depths * has_reads, logits=logits, total_count_max=deepest)
    numpyro.sample("counts", reads.to_event(1), obs=counts)


def present_taxa(
    logits: Float[Array, "row taxon"],
    presence: Presence | None,
    specimen: Int[Numbers, " row"] | None = None,
) -> tuple[Array, Array | bool]:
    """The log abundances without those of absent taxa, and whether each row has any left."""
    if presence is None:
        return logits, True
    chances = dist.Bernoulli(logits=_log_odds(presence, logits.shape[1]))
    present = numpyro.sample("present", chances.to_event(2))
    present = present if specimen is None else present[specimen]
    return jnp.where(present, logits, ABSENT), present.any(axis=1)


def scores_of(sites: Values, presence: Presence) -> Float[Array, "taxon score"]:
    """The kernel's scores, from the program's sites."""
    mean, sds = weight_prior(sites["presence_spreads"], presence)
    constant = (-sites["absence_logit"] - mean[0]) / sds[0]
    return jnp.column_stack([constant, *(sites[x] for x in _score_shapes(presence, len(constant)))])


def recorded_sites(sites: Values, presence: Presence | None) -> Values:
    if presence is None:
        return {}
    return recorded_presence(scores_of(sites, presence), sites["presence_spreads"], presence)


def _score_shapes(presence: Presence, taxa: int) -> dict[str, tuple[int, ...]]:
    return {
        "presence_scores": (taxa, presence.fixed_terms - 1),
        "presence_subject_scores": (taxa, len(presence.terms) - presence.fixed_terms),
        "presence_factor_scores": (taxa, 1),
    }


def _log_odds(presence: Presence, taxa: int) -> Float[Array, "specimen taxon"]:
    spreads = numpyro.sample("presence_spreads", dist.Normal().expand((SPREADS,)).to_event())
    mean, sds = weight_prior(spreads, presence)
    of_taxa = dist.Normal(-mean[0], sds[0]).expand((taxa,))
    absence = numpyro.sample("absence_logit", of_taxa.to_event())
    shapes = _score_shapes(presence, taxa).items()
    of_terms, of_subjects, of_factor = (
        numpyro.sample(name, dist.Normal().expand(x).to_event()) for name, x in shapes
    )
    factors = jnp.exp(presence.prior.absence_effect_spread * of_factor)
    scores = jnp.hstack([of_terms * factors, of_subjects])
    return ((sds[1:-1] * scores) @ presence.terms[1:]).T - absence


def _observe_summed_out(
    logits: Array, counts: Numbers, presence: Presence, specimen: Numbers | None
) -> None:
    """Poisson counts, with a flat prior on each row's log rate, are multinomial given the depth."""
    log_odds, depths = _log_odds(presence, logits.shape[1]), counts.sum(axis=1, keepdims=True)
    flat = dist.ImproperUniform(dist.constraints.real, (), (len(counts),))
    log_rate = numpyro.sample("log_rate", flat)[:, None]
    shares = logits - jax.nn.logsumexp(logits, 1, where=(counts > 0) | (depths == 0), keepdims=True)
    log_rates = shares + log_rate + jnp.log(jnp.maximum(depths, 1))
    if_present = (depths > 0) * (counts * log_rates - jnp.exp(log_rates))
    if specimen is not None:
        if_present, counts = (
            jax.ops.segment_sum(x, specimen, len(log_odds)) for x in (if_present, counts)
        )
    if_absent = jnp.where(counts > 0, ABSENT, 0)
    either = jnp.logaddexp(if_present + log_odds, if_absent) - jax.nn.softplus(log_odds)
    # An empty row's rate touches nothing, so any proper density serves it.
    numpyro.factor("counts", either.sum() - jnp.sum((depths == 0) * log_rate**2) / 2)
