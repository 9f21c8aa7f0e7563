"""What a model gives the driver: a Markov kernel, and the program that it targets."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax import Array

type Draws = dict[str, np.ndarray]
"""Arrays by name, each starting with the axes (chain, draw)."""
type Values = dict[str, Array]
"""The arrays of one draw or state, by name."""
type Numbers = Array | np.ndarray
"""For arithmetic that kernels and tables share."""
type PyTree = Any
"""Arrays in any nest of containers that JAX can flatten."""
type AnyKernel = Kernel[PyTree, PyTree, PyTree]


@jax.tree_util.register_static
@dataclass(frozen=True)
class Kernel[State, Data, Info]:
    """A Markov kernel, as pure JAX functions of one chain.

    The functions run in double precision. Data are an argument, so data sets of equal shapes share
    compiled code.

    Args:
        init: `(key, data)` gives a dispersed starting state.
        step: `(key, state, data)` gives the next state and `info`, a NamedTuple of scalars.
        record: `(key, state, data)` gives the arrays that are kept as this draw, by name.
        tune: `(state, info, iteration, warmup)` gives the state with its tuning updated. It is
            called after each step of warm-up only.
        thinned: The recorded arrays that are too large to keep for every draw.
        kept_draws: The most draws per chain to keep when running until converged.
        suits_accelerators: If false, the kernel runs on the CPU unless the user has set JAX's
            default device.

    Example:
        >>> from collections import namedtuple
        >>> import jax
        >>> from biomezoo import extend
        >>> Info = namedtuple("Info", "acceptance_rate")
        >>> def init(key, data):
        ...     return {"mean": data.mean() + jax.random.normal(key) / len(data) ** 0.5}
        >>> def step(key, state, data):
        ...     return init(key, data), Info(1.0)
        >>> kernel = extend.Kernel(init, step, record=lambda key, state, data: state)
    """

    init: Callable[[Array, Data], State]
    step: Callable[[Array, State, Data], tuple[State, Info]]
    record: Callable[[Array, State, Data], Values]
    tune: Callable[[State, Info, Array, Array], State] | None = None
    thinned: tuple[str, ...] = ()
    kept_draws: int = 1000
    suits_accelerators: bool = True


@dataclass(frozen=True)
class Program[Data]:
    """A numpyro program, with what NUTS needs to run it in a kernel's place.

    Args:
        model: `(data)` is the numpyro program, conditioned on its observations.
        start: `(key, data)` gives a starting value for each latent site.
        record: `(sites, data)` gives the arrays that are kept as this draw, by name.
        thinned: The recorded arrays that are too large to keep for every draw.

    Example:
        >>> import numpyro
        >>> from numpyro.distributions import Normal
        >>> from biomezoo import extend
        >>> def model(data):
        ...     mean = numpyro.sample("mean", Normal(0, 10))
        ...     numpyro.sample("y", Normal(mean, 1), obs=data)
        >>> def start(key, data):
        ...     return {"mean": Normal(0, 1).sample(key)}
        >>> program = extend.Program(model, start, record=lambda sites, data: sites)
    """

    model: Callable[[Data], None]
    start: Callable[[Array, Data], Values]
    record: Callable[[Values, Data], Values]
    thinned: tuple[str, ...] = ()


@contextmanager
def full_precision() -> Iterator[None]:
    """Float64, and no TensorFloat-32 on GPUs, for this thread and this block only."""
    with jax.enable_x64(True), jax.default_matmul_precision("highest"):
        yield
