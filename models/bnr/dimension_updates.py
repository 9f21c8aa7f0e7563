"""Moves of whole latent dimensions, which carry a chain between patterns of signs.

M is integrated out, which leaves the latents U the prior |I + U′U|^(−(ν + active) / 2).
"""

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from biomezoo.inference.mcmc.exact import cholesky
from biomezoo.models.bnr.node_updates import latent_conditional
from biomezoo.models.bnr.prior import Prior
from biomezoo.models.bnr.problem import LATENT_SIGNS, Layout, Nodes, Regression

_LOG_STRETCH_SD = 0.5
_BOOST_SD = 0.3


def latent_log_prior(nodes: Nodes, prior: Prior) -> Array:
    freedom, scale = latent_conditional(nodes, prior)
    return -freedom * jnp.sum(jnp.log(jnp.diag(cholesky(scale))))


def dimension_fits(
    nodes: Nodes, whitened: Regression, layout: Layout, tied: bool
) -> Float[Array, "rank row"]:
    """The fitted values that each dimension would add with a sign of one."""
    latents = nodes.latents
    edges = latents[layout.edges[:, 0]] * latents[layout.edges[:, 1]]
    mains = tied * latents[layout.valued_nodes] ** 2
    return jnp.vstack([edges, mains, jnp.zeros_like(nodes.signs)]).T @ whitened.weights


def stretch_log_jacobian(log_stretch: Array, nodes: Nodes) -> Array:
    return nodes.active.sum() * log_stretch


def update_signs(
    key: Array, nodes: Nodes, fits: Array, residuals: Array, noise: Array, prior: Prior
) -> tuple[Nodes, Array]:
    """Stretch each dimension with its sign summed out, then give birth to it, kill it or flip it.

    The stretch lets a dimension be born small, or shrink as it dies. Returns the residuals too.
    """
    rank = len(nodes.signs)
    stretch_key, choice_key = jax.random.split(key)
    log_stretches = _LOG_STRETCH_SD * jax.random.normal(stretch_key, (rank,))
    gumbels = jax.random.gumbel(choice_key, (rank, 2, len(LATENT_SIGNS)))
    options = jnp.array(LATENT_SIGNS, float)
    gram = fits @ fits.T / noise
    signals = fits @ residuals / noise + gram @ nodes.signs

    def update(r: Array, carry: tuple[Nodes, Array, Array]) -> tuple[Nodes, Array, Array]:
        nodes, weights, log_prior = carry
        stretches = jnp.exp(jnp.array([0, log_stretches[r]]))
        stretched = nodes._replace(latents=nodes.latents.at[:, r].multiply(stretches[1]))
        log_priors = jnp.array([log_prior, latent_log_prior(stretched, prior)])
        jacobians = stretch_log_jacobian(jnp.log(stretches), nodes)
        candidates = stretches[:, None] ** 2 * options
        signal = signals[r] - gram[r] @ weights.at[r].set(0)
        log_densities = (
            candidates * (signal - candidates * gram[r, r] / 2)
            + (log_priors + jacobians)[:, None]
            + jnp.log(prior.sign_weights[r])
        )
        which, sign = jnp.divmod(jnp.argmax(log_densities + gumbels[r]), len(options))
        nodes = nodes._replace(
            latents=jnp.where(which, stretched.latents, nodes.latents),
            signs=nodes.signs.at[r].set(options[sign]),
        )
        return nodes, weights.at[r].set(candidates[which, sign]), log_priors[which]

    start = nodes, nodes.signs, latent_log_prior(nodes, prior)
    moved, weights, _ = jax.lax.fori_loop(0, rank, update, start)
    return moved, residuals + (nodes.signs - weights) @ fits


def turn_dimensions(key: Array, nodes: Nodes, prior: Prior) -> Nodes:
    """Mix two live dimensions, and swap any two, in ways that keep every u′Λu.

    Like signs are rotated and opposite ones boosted, so that either dimension can be emptied.
    """
    rank = len(nodes.signs)
    uniforms = jax.random.uniform(key, (2 * rank + 3,))
    (angle, mix_chance, swap_chance), ranks = uniforms[:3], uniforms[3:].reshape(2, rank)

    pair = jax.lax.top_k(ranks[0] + jnp.abs(nodes.signs), 2)[1]
    likeness = nodes.signs[pair].prod()
    turn, boost = 2 * jnp.pi * angle, _BOOST_SD * jax.scipy.special.ndtri(angle)
    rotation = jnp.array([[jnp.cos(turn), -jnp.sin(turn)], [jnp.sin(turn), jnp.cos(turn)]])
    boosting = jnp.array([[jnp.cosh(boost), jnp.sinh(boost)], [jnp.sinh(boost), jnp.cosh(boost)]])
    mixed = nodes.latents[:, pair] @ jnp.where(likeness > 0, rotation, boosting)
    proposed = nodes._replace(latents=nodes.latents.at[:, pair].set(mixed))
    gain = latent_log_prior(proposed, prior) - latent_log_prior(nodes, prior)
    accepted = (likeness != 0) & (jnp.log(mix_chance) < gain)
    latents = jnp.where(accepted, proposed.latents, nodes.latents)

    pair = jax.lax.top_k(ranks[1], 2)[1]
    swapped = jnp.arange(rank).at[pair].set(pair[::-1])
    gain = _sign_log_prior(nodes.signs[swapped], prior) - _sign_log_prior(nodes.signs, prior)
    order = jnp.where(jnp.log(swap_chance) < gain, swapped, jnp.arange(rank))
    return nodes._replace(latents=latents[:, order], signs=nodes.signs[order])


def _sign_log_prior(signs: Array, prior: Prior) -> Array:
    return jnp.sum(jnp.log(prior.sign_weights) * (signs[:, None] == jnp.array(LATENT_SIGNS)))
