"""What is written by hand, beside optax's and blackjax's ways of doing the same.

Usage: python benchmarks/libraries.py [optimisers] [adaptation]
"""

import sys
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from blackjax.adaptation.step_size import dual_averaging_adaptation
from processes import print_table
from sizes import SIZES

import biomezoo as bz
from biomezoo.inference.mcmc.kernel import Kernel, full_precision
from biomezoo.inference.run.resources import one_blas_thread
from biomezoo.models.registry import find_model
from biomezoo.models.rgm import marginals
from biomezoo.sim.quantile_regression import LEVELS, Quantiles

STEP_SIZES = {
    "pibble": (("tuning", "step_size"), 0.8),
    "bnr": (("rescale_step",), 0.65),
    "rgm": (("step_size",), 0.8),
}
"""Where each kernel keeps its step size, and the acceptance rate that it aims at."""


def timed(function: Callable[[], Any]) -> tuple[Any, dict[str, float]]:
    seconds = []
    for _ in range(2):
        started = time.process_time()
        result = jax.block_until_ready(function())
        seconds.append(time.process_time() - started)
    return result, {"first call": seconds[0], "CPU s": seconds[1]}


def by_optax(loss: Callable[..., Any], tolerance: float, most: int) -> Callable[..., Any]:
    """L-BFGS until no gradient exceeds the tolerance."""

    def minimise(start: jax.Array, *data: Any) -> jax.Array:
        solver, own = optax.lbfgs(memory_size=5), lambda x: loss(x, *data)

        def step(carry: tuple) -> tuple:
            point, state = carry
            value, gradient = optax.value_and_grad_from_state(own)(point, state=state)
            change, state = solver.update(
                gradient, state, point, value=value, grad=gradient, value_fn=own
            )
            return point + change, state

        def goes_on(carry: tuple) -> jax.Array:
            count, gradient = (optax.tree.get(carry[1], name) for name in ("count", "grad"))
            return (count == 0) | ((count < most) & (jnp.abs(gradient).max() > tolerance))

        return jax.lax.while_loop(goes_on, step, (start, solver.init(start)))[0]

    return jax.jit(minimise)


def optimisers() -> list[dict[str, Any]]:
    rows = []

    def add(job: str, loss: Callable[[Any], float], **ways: Callable[[], Any]) -> None:
        for way, function in ways.items():
            result, seconds = timed(function)
            rows.append({"job": job, "by": way, **seconds, "loss": f"{float(loss(result)):.2f}"})

    study = bz.sim.rgm(environments=5, samples=200, taxa=30, zeros=0.5)
    model = bz.RGM(**study.inputs, **study.options)
    counts, design = model.dataset.table.to_numpy(float).T, model.design
    sds = marginals.coefficient_sds(design.shape[1], model.prior)

    def marginal_loss(coefficients: jax.Array, own: jax.Array) -> jax.Array:
        return -marginals.log_density(coefficients, own, design, sds)

    newton, fit = jax.jit(marginals.mode_of), by_optax(marginal_loss, 1e-2, 2000)
    starts = [jnp.zeros(sds.shape).at[0, 0].set(np.log(x.mean() + 0.01)) for x in counts]
    add(
        "RGM's marginals",
        lambda modes: sum(map(marginal_loss, modes, counts)),
        ours=lambda: [newton(x, design, sds)[0] for x in counts],
        optax=lambda: list(map(fit, starts, counts)),
    )

    generator = np.random.default_rng(0)
    terms = np.c_[np.ones(200), generator.normal(size=(200, 5))]
    values = terms @ generator.normal(size=(6, 50)) + generator.standard_t(3, (200, 50))

    def check_loss(coefficients: jax.Array, own: jax.Array, smoothing: float = 0) -> jax.Array:
        residuals = own - coefficients @ terms.T
        tilts = (2 * LEVELS[:, None] - 1) * residuals
        return jnp.sum(jnp.sqrt(residuals**2 + smoothing**2) + tilts) / 2

    smoothed = by_optax(partial(check_loss, smoothing=0.02), 0.1, 2000)
    add(
        "Quantile regressions",
        lambda fits: sum(map(check_loss, fits, values.T)),
        ours=lambda: Quantiles.fit(terms, values, np.ones(values.shape, bool), 0).coefficients,
        optax=lambda: [smoothed(np.zeros((len(LEVELS), 6)), x) for x in values.T],
    )
    return rows


def with_dual_averaging(kernel: Kernel, path: tuple[str, ...], target: float) -> Kernel:
    """The same kernel, but for how warm-up sets its step size."""
    start, update, final = dual_averaging_adaptation(target)

    def placed(state: Any, size: jax.Array, rest: tuple[str, ...] = path) -> Any:
        own = placed(getattr(state, rest[0]), size, rest[1:]) if rest[1:] else size
        return state._replace(**{rest[0]: own})

    def init(key: jax.Array, data: Any) -> Any:
        state = kernel.init(key, data)
        averages = start(reduce(getattr, path, state))
        return state, jax.tree.map(lambda x: jnp.asarray(x, float), averages)

    def step(key: jax.Array, both: Any, data: Any) -> Any:
        state, info = kernel.step(key, both[0], data)
        return (state, both[1]), info

    def tune(both: Any, info: Any, iteration: jax.Array, warmup: jax.Array) -> Any:
        averages = update(both[1], info.acceptance_rate)
        size = jnp.where(iteration + 1 == warmup, final(averages), jnp.exp(averages.log_step_size))
        return placed(kernel.tune(both[0], info, iteration, warmup), size), averages

    def record(key: jax.Array, both: Any, data: Any) -> Any:
        return kernel.record(key, both[0], data)

    return replace(kernel, init=init, step=step, tune=tune, record=record)


def adaptation() -> list[dict[str, Any]]:
    rows = []
    for name, (path, target) in STEP_SIZES.items():
        study = getattr(bz.sim, name)(**SIZES[name]["small"])
        model = find_model(name)(**study.inputs, **study.options)
        kernels = {
            "ours": model.kernel,
            "blackjax": with_dual_averaging(model.kernel, path, target),
        }
        for way, model.kernel in kernels.items():
            fits = [model.fit(seed=seed, progress=False) for seed in range(5)][1:]
            rows.append(
                {
                    "model": name,
                    "by": way,
                    "CPU s": np.mean([fit.run.cpu_seconds for fit in fits]),
                    "draws": np.mean([fit.run.draws for fit in fits]),
                    "acceptance": np.mean([fit.stats["acceptance_rate"].mean() for fit in fits]),
                }
            )
    return rows


if __name__ == "__main__":
    with full_precision(), one_blas_thread():
        for job in (optimisers, adaptation):
            if job.__name__ in (sys.argv[1:] or [job.__name__]):
                print_table(job.__name__.capitalize(), job())
