"""Running a numpyro program forwards."""

from collections.abc import Callable
from typing import Any

from jax import Array
from numpyro import handlers


def draw_sites(key: Array, program: Callable[..., Any], *arguments: Any) -> dict[str, Array]:
    """One draw of every site of a program. Observed sites keep their values."""
    trace = handlers.trace(handlers.seed(program, key)).get_trace(*arguments)
    return {name: site["value"] for name, site in trace.items() if site["type"] != "plate"}
