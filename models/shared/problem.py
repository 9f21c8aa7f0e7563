"""What a regression's program and kernels are both given."""

from typing import Any, NamedTuple


class Prior(NamedTuple):
    coefficient_mean: Any
    """Θ: terms × responses."""
    coefficient_root: Any
    """G. Unlike Γ = G G′ it stays accurate when covariates are far from zero."""
    covariance_scale: Any
    """Ξ."""
    degrees_of_freedom: Any
    """υ."""


class Problem(NamedTuple):
    design: Any
    depths: Any
    prior: Prior
    counts: Any = None
    """None to draw from the prior predictive."""
    gaussian: Any = None
    membership: Any = None
    """Subjects × samples, if each subject has an effect."""
    group_scale: Any = None
    """The half-normal scale of those effects' sd, in residual sds."""
    missing: Any = None
    """The rows and the columns of any gaps in `gaussian`."""
    limits: Any = None
    """For each gap, the detection limit that it lies below, or ∞. None if no gap has one."""
    term_freedom: Any = None
    """If Γ is learned, its inverse Wishart's degrees of freedom."""
    presence: Any = None
    """A `Presence`, if taxa may be truly absent."""
    shrinkage: Any = None
    """A `Shrinkage`, if Ξ and υ are learned. The prior's own then only set units and starts."""
