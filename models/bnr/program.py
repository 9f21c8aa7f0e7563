"""Bayesian network regression as a numpyro program."""

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist

from biomezoo.models.bnr.problem import LATENT_SIGNS, Problem, low_rank_effects


def bnr(problem: Problem, nodes: int, tied: bool) -> None:
    """A response y regressed on each sample's network, whose upper triangle is a row of X.

        y = C δ + X γ + ε,  ε ~ N(0, τ² I)        τ² ~ InverseGamma
        γ_kl ~ N(u_k′ Λ u_l, τ² s_kl)             s_kl ~ Exponential(θ / 2),  θ ~ Gamma
        u_k = ξ_k v_k,  v_k ~ N(0, M)             ξ_k ~ Bernoulli(Δ),  Δ ~ Beta
        λ_r ∈ {0, 1, −1} ~ π_r ~ Dirichlet        M ~ InverseWishart(I, ν)

    Free main effects are γ_kk = ξ_k b_k, with b_k ~ N(0, σ_b²) and σ_b² ~ InverseGamma. Tied
    ones follow the edges' prior, with l = k. C holds the intercept.

    δ is `covariate_effects`, γ `shrunk_effects`, τ² `noise_variance`, s `edge_scales`, θ
    `edge_rate`, v `latents`, ξ `node_is_active`, Δ `active_share`, λ `signs`, M
    `latent_covariance`, ν `latent_freedom`, b `main_slabs` and σ_b² `main_variance`. Each π_r
    has only λ_r to explain, so it is integrated out.
    """
    weights, edges, valued, covariates, prior, response = problem
    rank = len(prior.sign_weights)
    pairs = jnp.vstack([edges, jnp.c_[valued, valued]]) if tied else edges

    share = numpyro.sample("active_share", dist.Beta(*prior.active_share))
    inverse_wishart = dist.InverseWishart(prior.latent_freedom, jnp.eye(rank))
    covariance = numpyro.sample("latent_covariance", inverse_wishart)
    chances = prior.sign_weights / prior.sign_weights.sum(axis=1, keepdims=True)
    sign_index = numpyro.sample("sign_index", dist.Categorical(chances).to_event(1))
    signs = numpyro.deterministic("signs", jnp.array(LATENT_SIGNS, float)[sign_index])
    with numpyro.plate("node", nodes):
        active = numpyro.sample("node_is_active", dist.Bernoulli(share))
        latents = numpyro.sample("latents", dist.MultivariateNormal(jnp.zeros(rank), covariance))

    noise = numpyro.sample("noise_variance", dist.InverseGamma(*prior.noise_variance))
    rate = numpyro.sample("edge_rate", dist.Gamma(*prior.edge_rate))
    with numpyro.plate("edge", len(pairs)):
        scales = numpyro.sample("edge_scales", dist.Exponential(rate / 2))
        centre = low_rank_effects(active[:, None] * latents, signs, pairs)
        effects = numpyro.sample("shrunk_effects", dist.Normal(centre, jnp.sqrt(noise * scales)))
    if not tied:
        variance = numpyro.sample("main_variance", dist.InverseGamma(*prior.main_variance))
        slab = dist.Normal(0, jnp.sqrt(variance)).expand([nodes]).to_event(1)
        effects = jnp.r_[effects, (active * numpyro.sample("main_slabs", slab))[valued]]
    numpyro.deterministic("effects", effects)

    if prior.covariate_precision is None:
        each = dist.ImproperUniform(dist.constraints.real, (), ())
    else:
        each = dist.Normal(0, jnp.sqrt(noise / prior.covariate_precision))
    slopes = numpyro.sample("covariate_effects", each.expand([covariates.shape[1]]).to_event(1))
    mean = covariates @ slopes + weights @ effects
    numpyro.sample("response", dist.Normal(mean, jnp.sqrt(noise)).to_event(1), obs=response)
