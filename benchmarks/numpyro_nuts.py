"""numpyro's NUTS on a model's own program, judged on the same quantities as the model's kernel.

Usage: python benchmarks/numpyro_nuts.py MODEL SIZE SEED CPU_SECONDS. Prints its figures as JSON.
"""

import json
import sys
import time
from functools import partial
from typing import Any, NamedTuple

import jax
from numpyro.infer.hmc import hmc
from numpyro.infer.util import constrain_fn, potential_energy, unconstrain_fn
from sizes import SIZES

import biomezoo as bz
from biomezoo.inference.diagnostics.convergence import assess
from biomezoo.inference.mcmc.kernel import Kernel, Program
from biomezoo.inference.run.chains import Chains
from biomezoo.inference.run.history import History
from biomezoo.inference.run.resources import one_blas_thread
from biomezoo.models.registry import find_model

CHAINS, WARMUP, DRAWS = 2, 200, 400
_FEWEST_JUDGED = 50


class Info(NamedTuple):
    n_steps: jax.Array


def numpyro_kernel(program: Program) -> Kernel:
    """With numpyro's default tuning. Our driver only spreads the chains over the cores."""
    start, advance = hmc(
        potential_fn_gen=lambda data: partial(potential_energy, program.model, (data,), {})
    )

    def init(key: jax.Array, data: Any) -> Any:
        position = unconstrain_fn(program.model, (data,), {}, program.start(key, data))
        own_key = jax.random.key_data(jax.random.fold_in(key, 1))
        return start(position, WARMUP, model_args=(data,), rng_key=own_key)

    def step(_: jax.Array, state: Any, data: Any) -> tuple[Any, Info]:
        state = advance(state, (data,))
        return state, Info(state.num_steps)

    def record(_: jax.Array, state: Any, data: Any) -> dict[str, jax.Array]:
        sites = constrain_fn(program.model, (data,), {}, state.z, return_deterministic=True)
        return program.record(sites, data)

    return Kernel(init, step, record)


def main(name: str, size: str, seed: int, allowance: float) -> dict[str, Any]:
    study = getattr(bz.sim, name)(**SIZES[name][size], seed=seed)
    model = find_model(name)(**study.inputs, **study.options)
    program, data = model.program()
    chains = Chains(numpyro_kernel(program), data, seed=seed, chains=CHAINS, warmup=WARMUP)
    states, history = chains.advance(chains.start(), 0, 0).states, History(None)
    started, done, count = time.process_time(), 0, 1
    while done < WARMUP + DRAWS and (used := time.process_time() - started) < allowance:
        count = min(
            1 + int(done / (1 + used)), WARMUP - done if done < WARMUP else WARMUP + DRAWS - done
        )
        states, draws, _ = chains.advance(states, done, count)
        history, done = history.extended(draws) if done >= WARMUP else history, done + count
    figures = {"cpu_s": time.process_time() - started, "iterations": done}
    if history.seen < _FEWEST_JUDGED:
        return figures
    verdict = assess(model.monitor(history.draws(), seed))
    return figures | {x: getattr(verdict, x) for x in ("min_ess", "median_ess", "max_r_hat")}


if __name__ == "__main__":
    with one_blas_thread():
        print(json.dumps(main(sys.argv[1], sys.argv[2], int(sys.argv[3]), float(sys.argv[4]))))
