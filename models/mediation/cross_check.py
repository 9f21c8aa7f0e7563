"""Running the numpyro program itself: by NUTS in the kernel's place, or forwards."""

from functools import partial

import jax
import jax.numpy as jnp
import numpyro
from jax import Array
from numpyro import handlers

from biomezoo.data.taxa.coordinates import rough_clr
from biomezoo.inference.mcmc.forwards import draw_sites, start_sites
from biomezoo.inference.mcmc.kernel import Program, Values
from biomezoo.models.counts.absence_program import present_taxa, recorded_sites
from biomezoo.models.counts.log_ratios import centred
from biomezoo.models.mediation import program
from biomezoo.models.mediation.problem import Problem, recorded


@jax.jit
def draw_given(key: Array, parameters: Values, problem: Problem) -> tuple[Values, Array]:
    """A draw as a fit records it, and its rows' responses, for new subjects and mediators.

    The parameters that are not given come from the prior.
    """
    program = handlers.substitute(_responses, parameters)
    sites = draw_sites(key, program, problem._replace(mediators=None))
    return _record(sites, problem), sites["responses"]


def _responses(problem: Problem) -> None:
    """The program up to its counts: each row's log abundances, then its mediators."""
    mediators = program.mediators(problem)
    logs = program.log_abundances(problem, mediators)
    logits, _ = present_taxa(logs, problem.presence, problem.specimen)
    in_units = problem.units.mediator_means + problem.units.mediator_sds * mediators
    numpyro.deterministic("responses", jnp.hstack([logits, problem.by_row(in_units)]))


def _start(key: Array, problem: Problem) -> Values:
    sites = start_sites(key, PROGRAM.model, problem)
    logs, place = rough_clr(jnp.asarray(problem.counts)), problem.shape.reference
    if place is not None:
        logs = problem.shape.free(logs - logs[:, place, None])
    if problem.specimen is None:
        return sites | {"log_abundance": logs}
    of_specimens = sites["log_abundance"].at[problem.specimen].set(logs)
    return sites | {"measured": logs, "log_abundance": of_specimens}


def _record(sites: Values, problem: Problem) -> Values:
    logs = sites.get("measured", sites["log_abundance"])
    clr = centred(problem.shape.padded(logs).T).T.astype(jnp.float32)
    return recorded(sites, problem) | recorded_sites(sites, problem.presence) | {"clr": clr}


PROGRAM = Program(partial(program.mediation, sum_out=True), _start, _record, thinned=("clr",))
