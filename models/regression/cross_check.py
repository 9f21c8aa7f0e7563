"""Running the regression's numpyro program itself: by NUTS in the kernel's place, or forwards."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float
from numpyro import handlers

from biomezoo.inference.mcmc.forwards import draw_sites, start_sites
from biomezoo.inference.mcmc.kernel import Program, Values
from biomezoo.models.counts.absence_program import present_taxa, recorded_sites
from biomezoo.models.counts.absences import ABSENT
from biomezoo.models.counts.latent_counts import prepare_reads, start_latents
from biomezoo.models.counts.log_ratios import to_clr
from biomezoo.models.regression.covariance.shrinkage import learned_at, recorded_shrinkage
from biomezoo.models.regression.problem import Problem
from biomezoo.models.regression.program import equation_of, log_abundances, regression
from biomezoo.models.regression.sampler.conjugate import compressed, scatter_of
from biomezoo.models.regression.term import Effects


@jax.jit
def prior_draw(key: Array, problem: Problem) -> tuple[Values, Float[Array, "sample response"]]:
    """As NUTS would record it, and its responses in CLR, with absent taxa far down."""

    def program() -> None:
        present_taxa(log_abundances(problem, observed=False), problem.presence)

    sites, taxa = draw_sites(key, program), problem.counts.shape[1]
    responses = to_clr(sites["responses"].T, taxa).T
    responses = responses.at[:, :taxa].add(ABSENT * (1 - sites.get("present", 1)))
    return _record(sites, problem, observed=False), responses


def _start(key: Array, problem: Problem) -> Values:
    latent_key, site_key = jax.random.split(key)
    reads = prepare_reads(problem.counts, problem.design)
    clr, scale = start_latents(latent_key, reads).clr(reads), problem.prior.covariance_scale
    sites, ratios = start_sites(site_key, PROGRAM.model, problem), len(clr) - 1
    sds = jnp.sqrt(jnp.diag(scale))
    factors = dict.fromkeys(["whitened_coefficients", "whitened_subject_effects"], sds)
    factors["whitened_slopes"] = sds[ratios:]
    known = {
        "log_ratios": (clr[:-1] - clr[-1]).T,
        "covariance": scale,
        "taxon_covariance": scale[:ratios, :ratios],
        "error_covariance": scale[ratios:, ratios:],
    }
    return {
        name: jnp.asarray(known.get(name, x * factors.get(name, 1))) for name, x in sites.items()
    }


def _record(sites: Values, problem: Problem, observed: bool = True) -> Values:
    taxa, terms = problem.counts.shape[1], problem.design.shape[1]

    def in_clr(rows: Array) -> Array:
        return to_clr(rows.T, taxa).T

    equation = handlers.substitute(equation_of, sites)(problem, observed)
    blocks = in_clr(sites["coefficients"]).reshape(-1, terms, len(sites["covariance"]) + 1)
    subjects = in_clr(sites.get("subject_effects", sites["coefficients"][:0]))
    kept = equation.record(Effects(blocks[1:], subjects)) | recorded_sites(sites, problem.presence)
    if problem.shrinkage is not None:
        kept |= recorded_shrinkage(learned_at(sites, problem.shrinkage, taxa))
        if len(blocks) == 1:
            scatter_root = to_clr(scatter_of(sites["responses"], equation.errors, problem), taxa)
            kept["scatter_root"] = compressed(jnp.asarray(scatter_root)).astype(jnp.float32)
    return kept | {
        "coefficients": blocks[0],
        "covariance": in_clr(to_clr(sites["covariance"], taxa)),
        "clr": in_clr(sites["log_ratios"]).astype(jnp.float32),
    }


PROGRAM = Program(partial(regression, sum_out=True), _start, _record, thinned=("clr",))
