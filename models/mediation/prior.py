"""The prior's settings and their defaults. Weights are for standardised terms."""

from typing import NamedTuple, TypedDict

import numpy as np

from biomezoo.data.options import PriorLike
from biomezoo.data.prior_file import read_prior
from biomezoo.models.counts.absences import AbsencePrior, resolve_absences

type _Stored = dict[str, dict[str, float]]


class Components(TypedDict):
    """The options that choose the model's parts, as they are stored."""

    factors: int
    zero_inflation: bool
    reference: int | None


class Prior(NamedTuple):
    intercept_sd: float = 5.0
    covariate_sd: float = 1.0
    spike_sd: float = 0.05
    """Of the treatment's and mediators' weights, for taxa that do not respond."""
    slab_sd: float = 1.5
    """The median of the sd for those that do."""
    responding: float = 1.0
    """The median of their learned share. 1 gives a plain Gaussian prior."""
    residual_sd: float = 1.0
    technical_sd: float = 0.3
    subject_sd: float = 1.0
    loading_sd: float = 0.5
    scale_spread: float = 1.0
    """The sd of the log of each learned sd."""
    absence: float = 0.1
    """As in `AbsencePrior`."""
    share_spread: float = 1.5
    """The sd of the logit of the share that respond."""
    carry_over_sd: float = 0.5
    """About 1, for the weight of the baseline in later samples."""
    mediator_weight_sd: float = 1.0
    mediator_variance: float = 0.25
    """The mean of each mediator's residual variance, and of that between subjects."""
    mediator_freedom: float = 1.0
    """The degrees of freedom of their inverse Wisharts, beyond mediators + 1."""
    slab_spread: float = 0.0
    """The sd of the log of the slab's sd."""

    @property
    def is_plain(self) -> bool:
        """Do the treatment's and mediators' weights have one fixed normal prior?"""
        return bool(self.responding >= 1 - _CERTAIN and not self.slab_spread)


_CERTAIN = 1e-12  # Keeps a share of 1 inside the logit's domain.


def resolve_prior(prior: PriorLike, zero_inflation: bool) -> tuple[Prior, AbsencePrior | None]:
    settings = read_prior(prior, list(dict.fromkeys(Prior._fields + AbsencePrior._fields)))
    defaults = Prior()
    if settings.values.keys() & {"spike_sd", "slab_sd", "responding"}:
        spread = settings.positive("scale_spread", defaults.scale_spread)
        defaults = defaults._replace(slab_sd=0.7, responding=0.2, slab_spread=spread)
    resolved = Prior._make(
        settings.positive(name, default, or_zero=name in ("carry_over_sd", "slab_spread"))
        for name, default in defaults._asdict().items()
    )
    if resolved.responding > 1 or resolved.absence >= 1:
        raise settings.error("responding or absence", "is a share, and must not reach beyond 1")
    resolved = resolved._replace(responding=np.minimum(resolved.responding, 1 - _CERTAIN))
    return resolved, resolve_absences(settings, zero_inflation)


def stored_priors(prior: Prior, absences: AbsencePrior | None) -> _Stored:
    """Whatever format 2 implied is left out, so that its checkpoints still know their model."""
    stored = {"prior": {name: float(value) for name, value in prior._asdict().items()}}
    if prior.slab_spread == prior.scale_spread:
        del stored["prior"]["slab_spread"]
    if absences is not None and absences != _absences_of_format_2(prior):
        stored["absences"] = {name: float(value) for name, value in absences._asdict().items()}
    return stored


def priors_from(stored: _Stored, zero_inflation: bool) -> tuple[Prior, AbsencePrior | None]:
    values = {"slab_spread": stored["prior"]["scale_spread"]} | stored["prior"]
    prior = Prior(**{name: np.float64(value) for name, value in values.items()})
    if "absences" in stored:
        return prior, AbsencePrior(**{k: np.float64(x) for k, x in stored["absences"].items()})
    return prior, _absences_of_format_2(prior) if zero_inflation else None


def _absences_of_format_2(prior: Prior) -> AbsencePrior:
    """They ignored the terms, and learned nothing across taxa."""
    return AbsencePrior(*np.array([prior.absence, 0, prior.share_spread, 0, 0, 0, 0]))
