"""A model with a known answer and a kernel that compiles at once, for testing the plumbing."""

from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr

from biomezoo.inference.diagnostics.convergence import Monitored
from biomezoo.inference.fit import Fit
from biomezoo.inference.mcmc.kernel import Kernel
from biomezoo.inference.model import Model
from biomezoo.inference.store.inputs import Inputs
from biomezoo.inference.summary.posterior import by_quantity, labelled


class State(NamedTuple):
    value: jax.Array
    tuned: jax.Array


class Info(NamedTuple):
    jump: jax.Array


def _init(key, persistence):
    return State(3 * jax.random.normal(key, (3,)), jnp.int64(0))


def _step(key, state, persistence):
    noise = jnp.sqrt(1 - persistence**2) * jax.random.normal(key, (3,))
    value = persistence * state.value + noise
    return state._replace(value=value), Info(jnp.abs(value - state.value).sum())


def _record(key, state, persistence):
    return {"value": state.value, "tuned": state.tuned, "copy": state.value}


def _tune(state, info, iteration, warmup):
    return state._replace(tuned=state.tuned + 1)


class AutoregressionFit(Fit):
    def values(self):
        return labelled({"axis": self.model.coords["axis"]}, by_quantity(self.draws["value"]))


class Autoregression(Model):
    """Three standard normals, sampled with a chosen autocorrelation."""

    name = "autoregression"
    kernel = Kernel(_init, _step, _record, _tune, thinned=("copy",))
    fit_class = AutoregressionFit
    dims: ClassVar = {"value": ("axis",)}
    coords: ClassVar = {"axis": ["x", "y", "z"]}

    def __init__(self, persistence):
        self.data = np.float64(persistence)

    def describe(self):
        return f"persistence {self.data}"

    def monitor(self, draws, seed):
        return [Monitored(self.coords["axis"], by_quantity(draws["value"]))]

    def inputs(self):
        return Inputs({"constant_data": xr.Dataset({"persistence": self.data})}, {})

    @classmethod
    def from_inputs(cls, inputs):
        return cls(inputs.groups["constant_data"]["persistence"].item())
