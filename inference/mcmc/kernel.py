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
    """Pure JAX functions of one chain. Data are arguments, so equal shapes share compiled code."""

    init: Callable[[Array, Data], State]
    """(key, data) -> a dispersed starting state."""
    step: Callable[[Array, State, Data], tuple[State, Info]]
    """(key, state, data) -> (state, info). `info` is a NamedTuple of scalars."""
    record: Callable[[Array, State, Data], Values]
    """(key, state, data) -> the arrays kept as this draw."""
    tune: Callable[[State, Info, Array, Array], State] | None = None
    """(state, info, iteration, warmup) -> state. Called after each warm-up step only."""
    thinned: tuple[str, ...] = ()
    """Recorded arrays that are too large to keep for every draw."""
    kept_draws: int = 1000
    """The most draws per chain to keep when running until converged."""
    suits_accelerators: bool = True
    """If false, the kernel runs on the CPU unless the user has set JAX's default device."""


@dataclass(frozen=True)
class Program[Data]:
    """A numpyro program with what NUTS needs to run it in a kernel's place."""

    model: Callable[[Data], None]
    """(data) -> None: the numpyro program, conditioned on its observations."""
    start: Callable[[Array, Data], Values]
    """(key, data) -> a value for each latent site."""
    record: Callable[[Values, Data], Values]
    """(sites, data) -> the arrays kept as this draw."""
    thinned: tuple[str, ...] = ()


@contextmanager
def full_precision() -> Iterator[None]:
    """Float64, and no TensorFloat-32 on GPUs, for this thread and this block only."""
    with jax.enable_x64(True), jax.default_matmul_precision("highest"):
        yield
