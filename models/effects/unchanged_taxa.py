"""The two-group model of one term's effects on abundance, with the change in total load in it.

    y_j = θ_j − S + F_j f + e_j       θ_j = F_j g, plus for a share π of the taxa N(S + μ, τ²)

y is the posterior mean effect on log proportion, and θ that on log abundance. The shift S is the
change in log load less the error that all of y shares. The slab has a centre of its own, so only a
tight cluster of unchanged taxa can move S from its prior. F holds the main axes of the other
errors. Real effects often lie along those too, so g may be other than zero. It counts for a taxon
only where it outweighs that taxon's error.

Effects are per step of the term: from one level to another, or over two of its sds.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.special import softmax

from biomezoo.inference.summary.two_groups import Grid, Slab, log_bayes_factors

DRAWS = 4096
_CHAINS, _BURN_IN = 512, 16
_STRATA = (np.arange(_CHAINS) + 0.5) / _CHAINS
_NARROWEST_SLAB = 0.4  # Real effects differ, so a large tight cluster is of unchanged taxa.
_AXES = 10
_TAXA_PER_AXIS = 4
_LEAST_OWN_VARIANCE = 0.2
_AXIS_EFFECT_SDS = np.array([0, 1.5, 3, 6])  # The choices for g's sd, in sds of f.
_AXIS_EFFECT_PRIOR = np.array([0.7, 0.1, 0.1, 0.1])
_CENTRES = np.linspace(-3, 3, 13)
_MOST_SHIFTS = 400


class Errors(NamedTuple):
    """Draws of effects, split into their mean, the error that all share, and each one's own."""

    mean: Float[np.ndarray, " taxon"]
    shared: Float[np.ndarray, " draw"]
    own: Float[np.ndarray, "draw taxon"]
    sds: Float[np.ndarray, " taxon"]

    @classmethod
    def of(cls, draws: Float[np.ndarray, "draw taxon"]) -> "Errors":
        errors = draws - draws.mean(axis=0)
        variances = errors.var(axis=0)
        for _ in range(5):
            shared = np.average(errors, axis=1, weights=1 / variances)
            own = errors - shared[:, None]
            # The last term gives back what a precise taxon has lent to the shared error.
            variances = own.var(axis=0) + 1 / np.sum(1 / variances)
        return cls(draws.mean(axis=0), shared, own, np.sqrt(variances))

    def axes(self) -> tuple[Float[np.ndarray, "taxon axis"], Float[np.ndarray, " taxon"]]:
        """F, and the variance that it leaves each taxon."""
        scaled, taxa = self.own / self.sds, len(self.sds)
        values, vectors = np.linalg.eigh(scaled.T @ scaled / len(scaled))
        # Independent errors alone give eigenvalues of 1, or by chance somewhat more.
        leading = slice(taxa - min(_AXES, taxa // _TAXA_PER_AXIS), taxa)
        axes = self.sds[:, None] * vectors[:, leading] * np.sqrt(np.maximum(values[leading] - 1, 0))
        left = self.sds**2 - np.sum(axes**2, axis=1)
        return axes, np.maximum(left, _LEAST_OWN_VARIANCE * self.sds**2)


def infer_shift(
    errors: Errors, prior_sd: float, generator: np.random.Generator
) -> tuple[Float[np.ndarray, " draw"], Float[np.ndarray, "draw taxon"]]:
    """Draws of S and of θ."""
    points = int(np.clip(14 * prior_sd / np.median(errors.sds), 121, _MOST_SHIFTS))
    shifts = np.linspace(-3.5, 3.5, points) * prior_sd
    # Chains seldom pass from one cluster to another, so they start in proportion to each.
    weights = softmax(_log_evidence(errors, shifts) - (shifts / prior_sd) ** 2 / 2)
    starts = shifts[np.searchsorted(np.cumsum(weights), _STRATA)]
    return _sample(errors, starts, prior_sd, generator)


def effects_given_shift(
    errors: Errors, shifts: np.ndarray, generator: np.random.Generator
) -> Float[np.ndarray, "draw taxon"]:
    """Draws of θ, given draws of S that these effects may not revise."""
    return _sample(errors, np.quantile(shifts, _STRATA), None, generator)[1]


def _log_evidence(errors: Errors, shifts: np.ndarray) -> np.ndarray:
    """For each S, on a coarse grid of the rest and with no axes."""
    grid, variances = Grid.of(errors.mean, errors.sds, _NARROWEST_SLAB, points=5), errors.sds**2
    estimates, total = errors.mean + shifts[:, None], np.full(len(shifts), -np.inf)
    for centre in _CENTRES:
        factors = log_bayes_factors(
            estimates, variances, grid.widths[:, None, None], centre + shifts[:, None]
        )
        evidence = np.logaddexp.reduce(grid.log_evidence(factors), axis=(0, 2))
        total = np.logaddexp(total, evidence - centre**2 / 2)
    return total - np.sum(estimates**2 / variances, axis=1) / 2


def _sample(
    errors: Errors, shifts: np.ndarray, shift_sd: float | None, generator: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Gibbs sampling, of many short chains at once. Without `shift_sd`, each keeps its S."""
    grid, (axes, variances) = Grid.of(errors.mean, errors.sds, _NARROWEST_SLAB), errors.axes()
    (taxa, count), chains = axes.shape, np.arange(_CHAINS)
    # The unknowns that enter linearly are S over its prior sd, f + g, and μ.
    of_shift = np.full((taxa, 1), -(shift_sd or 0))
    if_unchanged = np.hstack([of_shift, axes, np.zeros((taxa, 1))])
    if_changed = np.hstack([0 * of_shift, axes, np.ones((taxa, 1))])
    held = (shifts * (shift_sd is None))[:, None]
    shifted = np.add.outer(shifts, errors.mean)
    is_changed = np.abs(shifted) > 2 * errors.sds
    width, axis_sd = np.full((_CHAINS, 1), np.median(grid.widths)), np.zeros((_CHAINS, 1))

    def choose(log_weights: np.ndarray) -> np.ndarray:
        return np.argmax(log_weights + generator.gumbel(size=log_weights.shape), axis=1)

    kept = []
    for _ in range(_BURN_IN + DRAWS // _CHAINS):
        design = np.where(is_changed[..., None], if_changed, if_unchanged)
        weighted = design / (variances + is_changed * width**2)[..., None]
        prior = np.pad(np.tile(1 / (1 + axis_sd**2), count), ((0, 0), (1, 1)), constant_values=1)
        precision = weighted.mT @ design + prior[:, None] * np.eye(prior.shape[1])
        pull = weighted.mT @ (errors.mean + held * ~is_changed)[..., None]
        noise = np.linalg.cholesky(precision) @ generator.normal(size=pull.shape)
        linear = np.linalg.solve(precision, pull + noise)[..., 0]

        along, spreads = linear[:, 1:-1], 1 + _AXIS_EFFECT_SDS**2
        squares = np.sum(along**2, axis=1, keepdims=True)
        choices = np.log(_AXIS_EFFECT_PRIOR) - (squares / spreads + count * np.log(spreads)) / 2
        axis_sd = _AXIS_EFFECT_SDS[choose(choices), None]
        estimates = errors.mean + held - linear @ if_unchanged.T
        centres = held + linear @ (if_changed - if_unchanged).T
        factors = log_bayes_factors(estimates, variances, grid.widths[:, None, None], centres)
        by_width = np.sum(factors * is_changed, axis=2).T
        width = grid.widths[(place := choose(by_width)), None]
        share = grid.shares[choose(grid.log_evidence(factors[place, chains])), None]
        effects = Slab.of(estimates, variances, share, width, centres).draw(generator)
        is_changed = effects != 0
        real = axis_sd**2 / (1 + axis_sd**2)
        along_axes = generator.normal(real * along, np.sqrt(real)) @ axes.T
        effects += along_axes * (np.abs(along_axes) > errors.sds)
        kept.append(np.c_[held + (shift_sd or 0) * linear[:, :1], effects])
    draws = generator.permutation(np.concatenate(kept[_BURN_IN:]))
    return draws[:, 0], draws[:, 1:]
