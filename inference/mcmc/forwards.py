"""Running a numpyro program forwards."""

from collections.abc import Callable

from jax import Array
from numpyro import handlers
from numpyro.infer import init_to_uniform

from biomezoo.inference.mcmc.kernel import Values

_START_RADIUS = 0.1


def draw_sites[*A](key: Array, program: Callable[[*A], object], *arguments: *A) -> Values:
    """One draw of every site of a program. Observed sites keep their values."""
    trace = handlers.trace(handlers.seed(program, key)).get_trace(*arguments)
    return {name: site["value"] for name, site in trace.items() if site["type"] != "plate"}


def start_sites[*A](key: Array, program: Callable[[*A], object], *arguments: *A) -> Values:
    """Each latent site at a point near zero on its unconstrained scale."""
    start = init_to_uniform(radius=_START_RADIUS)
    trace = handlers.trace(handlers.substitute(handlers.seed(program, key), substitute_fn=start))
    sites = trace.get_trace(*arguments).values()
    return {x["name"]: x["value"] for x in sites if x["type"] == "sample" and not x["is_observed"]}
