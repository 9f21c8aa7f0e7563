"""Moving all chains forward in compiled code, on every core or device.

The key of a transition depends only on the seed, the chain and the iteration, so draws do not
depend on where the work is cut into chunks.
"""

import inspect
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Int

from biomezoo.inference.mcmc.kernel import AnyKernel, Draws, Kernel, PyTree, full_precision
from biomezoo.inference.run import lockstep
from biomezoo.inference.run.compilation import compiled, outlined, plain_shapes
from biomezoo.inference.run.resources import map_on_cores
from biomezoo.inference.run.settings import FEW_CHAINS, superchains_of

BUFFER_DRAWS = 25
_CHAINS_PER_GPU = 64


class Chunk(NamedTuple):
    states: PyTree
    """A pytree of host arrays, chains first."""
    draws: Draws
    stats: Draws


class _Batch(NamedTuple):
    """The chains that one compiled call moves together."""

    chains: Int[np.ndarray, " chain"]
    device: jax.Device
    data: PyTree


class Chains:
    def __init__(
        self, kernel: AnyKernel, data: PyTree, *, seed: int, chains: int, warmup: int
    ) -> None:
        self._kernel, self._seed, self._warmup = kernel, seed, warmup
        self._starts = np.arange(chains) % superchains_of(chains)
        self._lockstep = lockstep.CURRENT.get()
        devices = _devices(kernel)[: 1 if self._lockstep else chains]
        with full_precision():
            placed = [(device, jax.device_put(data, device)) for device in devices]
        self.device_kind = devices[0].device_kind
        # A thread that drives an accelerator only waits, and needs no core of its own.
        self._threads = None if devices[0].platform == "cpu" else len(devices)
        if len(devices) == 1 and devices[0].platform == "cpu" and not self._lockstep:
            # A core gains nothing from vmap, and single chains balance the load best.
            placed *= chains
        shares = np.array_split(np.arange(chains), len(placed))
        self._batches = [_Batch(ids, *place) for ids, place in zip(shares, placed, strict=True)]

    def start(self) -> PyTree:
        with full_precision():
            start = partial(_start, self._kernel, self._seed)
            states = [start(self._starts[batch.chains], batch.data) for batch in self._batches]
        return _joined(states, axis=0)

    def compile(self, states: PyTree) -> None:
        """Threads that all met uncompiled code would each compile it."""
        self._advance_batch(states, 0, 0, self._batches[0])

    def advance(self, states: PyTree, first: int, count: int) -> Chunk:
        """Run iterations `first` to `first + count`. Warm-up iterations record zeros."""
        work = partial(self._advance_batch, states, first, count)
        return _joined(map_on_cores(work, self._batches, self._threads), axis=0)

    def _advance_batch(self, states: PyTree, first: int, count: int, batch: _Batch) -> Chunk:
        records = []
        with full_precision():
            own = jax.device_put(jax.tree.map(lambda x: x[batch.chains], states), batch.device)
            for done in range(0, max(count, 1), BUFFER_DRAWS):
                size = min(BUFFER_DRAWS, count - done)
                span = np.array([first + done, size, self._warmup])
                arguments = self._kernel, self._seed, batch.chains, own, batch.data, span
                if self._lockstep:
                    own, buffers = self._lockstep.call(_advance_together, *arguments)
                else:
                    own, buffers = _advance(*arguments)
                records.append(jax.tree.map(partial(_filled, size), buffers))
        return Chunk(jax.device_get(own), *_joined(records, axis=1))


def transition[S, D, I](
    kernel: Kernel[S, D, I], key: Array, state: S, data: D, iteration: Array, warmup: Array
) -> tuple[S, I]:
    """One step, followed by tuning if it is part of warm-up."""
    state, info = kernel.step(key, state, data)
    if kernel.tune is not None:
        operands = state, info, iteration, warmup
        state = jax.lax.cond(iteration < warmup, kernel.tune, lambda state, *_: state, *operands)
    return state, info


def outline(kernel: AnyKernel, data: PyTree) -> tuple[PyTree, dict[str, jax.ShapeDtypeStruct]]:
    """The shapes of one chain's state and of one draw."""
    with full_precision():
        return _outline(kernel, data)


def default_chains(kernel: AnyKernel) -> int:
    """A GPU moves many chains in the time of a few, so they can be short."""
    devices = _devices(kernel)
    return FEW_CHAINS if devices[0].platform == "cpu" else _CHAINS_PER_GPU * len(devices)


def _devices(kernel: AnyKernel) -> list[jax.Device]:
    chosen = jax.config.jax_default_device or (None if kernel.suits_accelerators else "cpu")
    if chosen is None or isinstance(chosen, str):
        return jax.local_devices(backend=chosen)
    return [chosen]


def _chain_keys(seed: Array, chain: Array) -> Array:
    """One key for the chain's start and one for its transitions."""
    return jax.random.split(jax.random.fold_in(jax.random.key(seed), chain))


def _over_chains(function: Callable[..., PyTree], chains: Array, *batched: PyTree) -> PyTree:
    if len(chains) > 1:
        return jax.vmap(function)(chains, *batched)
    # A vmap of one would still turn every branch and loop into a select.
    alone = function(*jax.tree.map(lambda x: x[0], (chains, *batched)))
    return jax.tree.map(lambda x: x[None], alone)


@outlined
def _outline(kernel: AnyKernel, data: PyTree) -> PyTree:
    # Jitted here and below, so that each function is traced once for all its callers.
    key = jax.random.key(0)
    state = plain_shapes(jax.jit(kernel.init).eval_shape(key, data))
    draw = jax.jit(kernel.record).eval_shape(key, state, data)
    return _zeros((state, draw))


@compiled
def _start(kernel: AnyKernel, seed: Array, chains: Array, data: PyTree) -> PyTree:
    init = jax.jit(kernel.init)
    return _over_chains(lambda chain: init(_chain_keys(seed, chain)[0], data), chains)


@compiled
def _advance(
    kernel: AnyKernel, seed: Array, chains: Array, states: PyTree, data: PyTree, span: Array
) -> PyTree:
    first, count, warmup = span
    step, record = jax.jit(partial(transition, kernel)), jax.jit(kernel.record)

    def run_chain(chain: Array, state: PyTree) -> PyTree:
        key = _chain_keys(seed, chain)[1]
        draw_shapes = record.eval_shape(key, state, data)
        stat_shapes = step.eval_shape(key, state, data, first, warmup)[1]._asdict()

        def iterate(slot: Array, carry: PyTree) -> PyTree:
            state, buffers = carry
            iteration = first + slot
            step_key, record_key = jax.random.split(jax.random.fold_in(key, iteration))
            state, info = step(step_key, state, data, iteration, warmup)
            draw = jax.lax.cond(
                iteration < warmup,
                lambda: _zeros(draw_shapes),
                lambda: record(record_key, state, data),
            )
            values = draw, info._asdict()
            return state, jax.tree.map(lambda buffer, x: buffer.at[slot].set(x), buffers, values)

        buffers = _zeros((draw_shapes, stat_shapes), BUFFER_DRAWS)
        return jax.lax.fori_loop(0, count, iterate, (state, buffers))

    return _over_chains(run_chain, chains, states)


@compiled
def _advance_together(kernel: AnyKernel, *stacked: PyTree) -> PyTree:
    return jax.vmap(partial(inspect.unwrap(_advance), kernel))(*stacked)


def _zeros(shapes: PyTree, *leading: int) -> PyTree:
    return jax.tree.map(lambda x: jnp.zeros((*leading, *x.shape), x.dtype), shapes)


def _filled(size: int, buffer: Array) -> np.ndarray:
    return np.asarray(buffer)[:, :size]


def _joined[Tree](trees: list[Tree], axis: int) -> Tree:
    return jax.tree.map(lambda *parts: np.concatenate(parts, axis=axis), *trees)
