"""What MiCoRe adds to the regression's prior: Γ is learned unless it is given."""

from biomezoo.data.options import PriorLike
from biomezoo.data.prior_file import read_prior
from biomezoo.data.samples.community import Community
from biomezoo.models.regression import prior as regression_prior
from biomezoo.models.regression.term import Extras, Prior

_FIXED = "coefficient_covariance"
_SCALE = "coefficient_scale"
_FREEDOM = "coefficient_degrees_of_freedom"


def resolve_prior(
    community: Community, given: PriorLike, zero_inflation: bool, rank: int
) -> tuple[Prior, Extras]:
    settings = read_prior(given, (*regression_prior.SETTINGS, _SCALE, _FREEDOM))
    if _FIXED in settings.values:
        if settings.values.keys() & {_SCALE, _FREEDOM}:
            raise settings.error(_FIXED, f"fixes Γ, so give neither {_SCALE} nor {_FREEDOM}")
        return regression_prior.resolve_prior(community, settings, zero_inflation, rank)
    prior, extras = regression_prior.resolve_prior(
        community, settings, zero_inflation, rank, _SCALE
    )
    size = len(prior.coefficient_root)
    freedom = settings.array(_FREEDOM, {(): "a number"})
    if freedom is not None and freedom <= size - 1:
        raise settings.error(_FREEDOM, f"must exceed {size - 1} for this formula and rank")
    return prior, extras | {"term_freedom": size + 2.0 if freedom is None else float(freedom)}
