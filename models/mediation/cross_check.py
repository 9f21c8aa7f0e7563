"""Running the numpyro program itself: by NUTS in the kernel's place, or forwards."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import pandas as pd
from jax import Array
from numpyro import handlers

from biomezoo.data.community import Community
from biomezoo.data.coordinates import rough_clr
from biomezoo.inference.forwards import draw_sites
from biomezoo.inference.kernel import Draws, Program, full_precision
from biomezoo.models.counts.absence_program import present_taxa, recorded_sites, starting_sites
from biomezoo.models.counts.log_ratios import centred
from biomezoo.models.mediation import program
from biomezoo.models.mediation.problem import Problem, recorded
from biomezoo.models.shared.predictive_checks import check_table


def replicated_checks(
    community: Community, problem: Problem, parameters: dict[str, np.ndarray], draws: int, seed: int
) -> pd.DataFrame:
    """Check the data against studies of new subjects, with new mediators.

    `parameters` has a row per draw. Those that it lacks come from the prior.
    """
    with full_precision():
        keys = jax.random.split(jax.random.key(seed), draws)
        responses = np.asarray(_forwards(keys, parameters, problem._replace(mediators=None)))
    return check_table(community, responses, np.random.default_rng(seed))


def prior_sites(problem: Problem, seed: int) -> tuple[Draws, np.ndarray]:
    """One draw from the prior, as a fit records it, and its rows' responses."""
    with full_precision():
        return jax.device_get(_one_draw(jax.random.key(seed), problem._replace(mediators=None)))


@jax.jit
def _one_draw(key: Array, problem: Problem) -> tuple[dict[str, Array], Array]:
    sites = draw_sites(key, _responses, problem)
    return _record(sites, problem), sites["responses"]


@jax.jit
def _forwards(keys: Array, parameters: dict[str, Array], problem: Problem) -> Array:
    def draw(given: tuple[Array, dict[str, Array]]) -> Array:
        return draw_sites(given[0], handlers.substitute(_responses, given[1]), problem)["responses"]

    return jax.lax.map(draw, (keys, parameters))


def _responses(problem: Problem) -> None:
    """The program up to its counts: each row's log abundances, then its mediators."""
    mediators = program.mediators(problem)
    logits, _ = present_taxa(
        program.log_abundances(problem, mediators), problem.presence, problem.specimen
    )
    in_units = problem.units.mediator_means + problem.units.mediator_sds * mediators
    numpyro.deterministic("responses", jnp.hstack([logits, problem.by_row(in_units)]))


def _start(key: Array, problem: Problem) -> dict[str, Array]:
    drawn = draw_sites(key, _responses, problem)
    sites = {k: x for k, x in drawn.items() if k not in ("mediators", "present", "responses")}
    sites |= starting_sites(problem.presence, problem.counts)
    logs, place = rough_clr(problem.counts), problem.shape.reference
    if place is not None:
        logs = problem.shape.free(logs - logs[:, place, None])
    if problem.specimen is None:
        return sites | {"log_abundance": logs}
    return sites | {
        "measured": logs,
        "log_abundance": sites["log_abundance"].at[problem.specimen].set(logs),
    }


def _record(sites: dict[str, Array], problem: Problem) -> dict[str, Array]:
    logs = sites.get("measured", sites["log_abundance"])
    clr = centred(problem.shape.padded(logs).T).T.astype(jnp.float32)
    return recorded(sites, problem) | recorded_sites(sites, problem.presence) | {"clr": clr}


PROGRAM = Program(partial(program.mediation, sum_out=True), _start, _record, thinned=("clr",))
