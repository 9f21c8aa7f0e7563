"""NUTS on a model's numpyro program, as a kernel for the shared driver."""

from functools import cache, partial
from typing import NamedTuple

import blackjax
import jax
import jax.numpy as jnp
import numpyro  # noqa: F401  # First, or its submodules load twice if ArviZ has deferred it.
from jax import Array
from jax.flatten_util import ravel_pytree
from numpyro.infer.util import constrain_fn, potential_energy, unconstrain_fn

from biomezoo.inference.mcmc.hmc import HMCInfo
from biomezoo.inference.mcmc.kernel import Kernel, Program, Values
from biomezoo.inference.mcmc.tuning import Tuning, start_tuning, tune


class NUTSState(NamedTuple):
    point: blackjax.mcmc.hmc.HMCState
    tuning: Tuning


@cache
def nuts_kernel[Data](program: Program[Data]) -> Kernel[NUTSState, Data, HMCInfo]:
    def log_density(data: Data, position: Values) -> Array:
        return -potential_energy(program.model, (data,), {}, position)

    def init(key: Array, data: Data) -> NUTSState:
        position = unconstrain_fn(program.model, (data,), {}, program.start(key, data))
        point = blackjax.nuts.init(position, partial(log_density, data))
        return NUTSState(point, start_tuning(jax.tree.map(jnp.ones_like, position), 0.02))

    def step(key: Array, state: NUTSState, data: Data) -> tuple[NUTSState, HMCInfo]:
        step_size = state.tuning.step_size
        inverse_mass = ravel_pytree(state.tuning.scales)[0] ** 2
        transition = blackjax.nuts(partial(log_density, data), step_size, inverse_mass).step
        point, info = transition(key, state.point)
        stats = info.acceptance_rate, info.num_integration_steps, step_size, info.is_divergent
        return state._replace(point=point), HMCInfo(*stats)

    def adapt(state: NUTSState, info: HMCInfo, iteration: Array, warmup: Array) -> NUTSState:
        position, _, gradient = state.point
        tuning = tune(state.tuning, position, gradient, info.acceptance_rate, iteration, warmup)
        return state._replace(tuning=tuning)

    def record(_: Array, state: NUTSState, data: Data) -> Values:
        position = state.point.position
        sites = constrain_fn(program.model, (data,), {}, position, return_deterministic=True)
        return program.record(sites, data)

    return Kernel(init, step, record, adapt, program.thinned)
