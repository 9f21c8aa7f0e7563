"""What NUTS needs to sample the orthus program in the kernel's place."""

import jax
import jax.numpy as jnp
from jax import Array

from biomezoo.inference.kernel import Program
from biomezoo.models.orthus.kernel import to_clr
from biomezoo.models.orthus.program import Problem, orthus
from biomezoo.models.shared.latent_counts import prepare_cells, start_latents


def start(key: Array, problem: Problem) -> dict[str, Array]:
    latent_key, coefficient_key = jax.random.split(key)
    cells = prepare_cells(problem.counts, problem.design)
    clr = start_latents(latent_key, cells).clr(cells)
    scale = problem.prior.covariance_scale
    noise = jax.random.normal(coefficient_key, problem.prior.coefficient_mean.shape)
    return {
        "covariance": scale,
        "whitened_coefficients": 0.1 * noise * jnp.sqrt(jnp.diag(scale)),
        "log_ratios": (clr[:-1] - clr[-1]).T,
    }


def record(sites: dict[str, Array], problem: Problem) -> dict[str, Array]:
    taxa = problem.counts.shape[1]
    return {
        "coefficients": to_clr(sites["coefficients"].T, taxa).T,
        "covariance": to_clr(to_clr(sites["covariance"], taxa).T, taxa),
        "clr": to_clr(sites["log_ratios"].T, taxa).T.astype(jnp.float32),
    }


PROGRAM = Program(orthus, start, record, thinned=frozenset({"clr"}))
