"""Running the numpyro program itself: by NUTS in the kernel's place, or forwards."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array
from numpyro import handlers

from biomezoo.data.community import Community
from biomezoo.inference.kernel import Program, full_precision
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


@jax.jit
def _forwards(keys: Array, parameters: dict[str, Array], problem: Problem) -> Array:
    def responses() -> Array:
        mediators = program.mediators(problem)
        logits, _ = program.present_taxa(problem, program.log_abundances(problem, mediators))
        in_units = problem.units.mediator_means + problem.units.mediator_sds * mediators
        return jnp.hstack([logits, problem.by_row(in_units)])

    def draw(given: tuple[Array, dict[str, Array]]) -> Array:
        return handlers.substitute(handlers.seed(responses, given[0]), given[1])()

    return jax.lax.map(draw, (keys, parameters))


def _start(key: Array, problem: Problem) -> dict[str, Array]:
    def latents() -> None:
        program.log_abundances(problem, program.mediators(problem))

    trace = handlers.trace(handlers.seed(latents, key)).get_trace()
    sites = {name: site["value"] for name, site in trace.items() if not site["is_observed"]}
    logs, place = jnp.log(problem.counts + 0.5), problem.shape.reference
    if place is not None:
        logs = jnp.delete(logs - logs[:, place, None], place, axis=1)
    else:
        logs -= logs.mean(axis=1, keepdims=True)
    if problem.specimen is None:
        return sites | {"log_abundance": logs}
    return sites | {
        "measured": logs,
        "log_abundance": sites["log_abundance"].at[problem.specimen].set(logs),
    }


PROGRAM = Program(program.mediation, _start, recorded)
