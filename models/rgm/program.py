"""The definition of the random graphical copula model.

For environments k, edges e with covariates w_e, taxa j and samples i with covariates x_i:

    α_k, β ~ Normal(0, sd)                              sparsity, edge_effects
    τ² ~ InverseGamma(1, 0.1), unless it is fixed       location_variance
    c_k ~ Normal(0, τ² I) in the plane                  locations
    P(e ∈ G_k | other graphs) = link⁻¹(α_k + w_e′β + Σ_{l≠k} c_k′c_l 1[e ∈ G_l])      graphs
    D_kj ~ Gamma(shape, mean 3), unless it is fixed     rates
    Ω_k ~ GWishart(G_k, 3, diag(D_k))                   precisions
    z_i ~ Normal(0, Ω_k⁻¹) in i's environment           scores: the data, if they are Gaussian
    η_j, γ_j ~ Normal(0, sd)                            marginal_coefficients
    u_i, λ_k / depth_sd ~ Normal(0, 1)                  depth_errors, depth_loadings
    y_ij = F⁻¹(Φ(z_ij + λ_k u_i))
    F(y) = 1 - q^((y+1)^b),   logit q = x_i′η_j,   log b = x_i′γ_j

The G-Wishart's constant is exact for decomposable graphs, which include all graphs of three nodes,
and approximate for the rest (see `edge_constant`). The graphs have a joint distribution under the
logit link; under the probit link their density is a pseudo-likelihood.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array
from jaxtyping import Bool, Float, Int

from biomezoo.models.rgm.g_wishart import GWishart
from biomezoo.models.rgm.latent_network import EdgeCovariates, Network, RelatedGraphs
from biomezoo.models.rgm.marginals import coefficient_sds
from biomezoo.models.rgm.prior import LOCATION_SCALE, LOCATION_SHAPE, RATE_MEAN, Prior
from biomezoo.models.rgm.weibull import regression


class Problem(NamedTuple):
    link: str
    nodes: int
    environment: Int[np.ndarray, " sample"]
    """Each sample's, numbered from zero."""
    covariates: EdgeCovariates
    prior: Prior
    design: Float[Array, "sample term"] | None = None
    """The marginals' covariates. None means that the data are Gaussian."""


def rgm(problem: Problem, observed: Array | None = None) -> None:
    link, nodes, environment, covariates, prior, design = problem
    environments = environment.max() + 1

    def normal(name: str, sd: Array | float, *shape: int) -> Array:
        return numpyro.sample(name, dist.Normal(0, sd).expand(shape).to_event())

    location_sd: Array | float | None = prior.location_sd
    if location_sd is None:
        variance = dist.InverseGamma(LOCATION_SHAPE, LOCATION_SCALE)
        location_sd = jnp.sqrt(numpyro.sample("location_variance", variance))
    network = Network(
        normal("sparsity", prior.sparsity_sd, environments),
        normal("edge_effects", prior.edge_effect_sd, len(covariates.values)),
        normal("locations", location_sd, environments, 2),
    )
    graphs = numpyro.sample("graphs", RelatedGraphs(link, network, covariates))
    if prior.precision_rate is None:
        shape = prior.precision_rate_shape
        learned = dist.Gamma(shape, shape / RATE_MEAN).expand((environments, nodes))
        rates = numpyro.sample("rates", learned.to_event())
    else:
        rates = jnp.full((environments, nodes), prior.precision_rate)
    precisions = numpyro.sample("precisions", GWishart(adjacency(graphs, nodes), rates).to_event())

    copula = dist.MultivariateNormal(precision_matrix=precisions[environment]).to_event()
    scores = numpyro.sample("scores", copula, obs=observed if design is None else None)
    if design is not None:
        terms = design.shape[1]
        sds = coefficient_sds(terms, prior)
        coefficients = normal("marginal_coefficients", sds, nodes, 2, terms)
        loadings = prior.depth_sd * normal("depth_loadings", jnp.ones(()), environments)
        shifts = loadings[environment] * normal("depth_errors", jnp.ones(()), len(environment))
        counts = regression(design, coefficients).at_normal_score(scores.T + shifts).T
        numpyro.sample("counts", dist.Delta(counts, event_dim=2), obs=observed)


def adjacency(
    graphs: Float[Array, "environment edge"], nodes: int
) -> Bool[Array, "environment node node"]:
    first, second = np.triu_indices(nodes, 1)
    upper = jnp.zeros((len(graphs), nodes, nodes), bool).at[:, first, second].set(graphs > 0)
    return upper | upper.mT
