"""The prior's settings and their defaults. Weights are for standardised terms."""

from typing import Any, NamedTuple

import numpy as np

from biomezoo.data.prior_file import PriorLike, read_prior


class Prior(NamedTuple):
    intercept_sd: Any = 5.0
    covariate_sd: Any = 1.0
    spike_sd: Any = 0.05
    """Of the treatment's and mediators' weights, for taxa that do not respond."""
    slab_sd: Any = 0.7
    """The median of the learned sd for those that do."""
    responding: Any = 0.2
    """The median of their learned share. 1 gives a plain Gaussian prior."""
    residual_sd: Any = 1.0
    technical_sd: Any = 0.3
    subject_sd: Any = 1.0
    loading_sd: Any = 0.5
    scale_spread: Any = 1.0
    """The sd of the log of each learned sd."""
    absence: Any = 0.1
    """The median of a taxon's chance of being absent."""
    share_spread: Any = 1.5
    """The sd of the logit of that chance, and of the share that respond."""
    carry_over_sd: Any = 0.5
    """About 1, for the weight of the baseline in later samples."""
    mediator_weight_sd: Any = 1.0
    mediator_variance: Any = 0.25
    """The mean of each mediator's residual variance, and of that between subjects."""
    mediator_freedom: Any = 1.0
    """The degrees of freedom of their inverse Wisharts, beyond mediators + 1."""


_CERTAIN = 1e-12  # Keeps a share of 1 inside the logit's domain.


def resolve_prior(prior: PriorLike) -> Prior:
    settings = read_prior(prior, Prior._fields)
    resolved = Prior(
        *(
            settings.positive(name, default, or_zero=name == "carry_over_sd")
            for name, default in Prior()._asdict().items()
        )
    )
    if resolved.responding > 1 or resolved.absence >= 1:
        raise settings.error("responding or absence", "is a share, and must not reach beyond 1")
    return resolved._replace(responding=np.minimum(resolved.responding, 1 - _CERTAIN))
