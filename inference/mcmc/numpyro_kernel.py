"""A biomezoo kernel as a numpyro `MCMCKernel`."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpyro  # noqa: F401  # First, or its submodules load twice if ArviZ has deferred it.
from jax import Array
from numpyro.infer.mcmc import MCMCKernel
from numpyro.util import is_prng_key

from biomezoo.data.errors import InputError
from biomezoo.inference.mcmc.kernel import AnyKernel, PyTree, Values
from biomezoo.inference.run.chains import transition


class AdapterState(NamedTuple):
    z: Values
    state: PyTree
    iteration: Array
    warmup: Array
    rng_key: Array


class NumpyroKernel(MCMCKernel):
    """Runs under `numpyro.infer.MCMC`, inside `with jax.enable_x64(True)`."""

    sample_field = "z"

    def __init__(self, kernel: AnyKernel, data: PyTree) -> None:
        self._kernel, self._data = kernel, data

    def init(
        self,
        rng_key: Array,
        num_warmup: int,
        init_params: object,
        model_args: object,
        model_kwargs: object,
    ) -> AdapterState:
        if not jax.config.jax_enable_x64:
            raise InputError("biomezoo's kernels need float64: run inside jax.enable_x64(True).")

        def start(key: Array) -> AdapterState:
            init_key, record_key, key = jax.random.split(key, 3)
            data = jax.tree.map(jnp.asarray, self._data)
            state = self._kernel.init(init_key, data)
            draw = self._kernel.record(record_key, state, data)
            return AdapterState(draw, state, jnp.int64(0), jnp.int64(num_warmup), key)

        return jax.jit(start if is_prng_key(rng_key) else jax.vmap(start))(rng_key)

    def sample(self, state: AdapterState, model_args: object, model_kwargs: object) -> AdapterState:
        is_one_chain = is_prng_key(state.rng_key)
        return self._advance(state) if is_one_chain else jax.vmap(self._advance)(state)

    def _advance(self, old: AdapterState) -> AdapterState:
        step_key, record_key, key = jax.random.split(old.rng_key, 3)
        data = jax.tree.map(jnp.asarray, self._data)
        state, _ = transition(self._kernel, step_key, old.state, data, old.iteration, old.warmup)
        draw = self._kernel.record(record_key, state, data)
        return AdapterState(draw, state, old.iteration + 1, old.warmup, key)
