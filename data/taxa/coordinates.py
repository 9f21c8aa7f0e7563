"""Log-ratio coordinates. Each system is a linear map from centred log-ratios (CLR)."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, get_args

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.linalg import helmert
from scipy.special import softmax

from biomezoo.data.errors import InputError, require_known

if TYPE_CHECKING:
    import jax

type Coordinates = (
    Literal["abundance", "log_proportion", "clr", "alr", "ilr", "iqlr", "proportions"]
    | pd.DataFrame
)
"""A system's name, or a table of log contrasts (coordinates by taxa) whose rows sum to zero."""

_NAMES = get_args(get_args(Coordinates.__value__)[0])


def contrasts(
    coordinates: Coordinates,
    taxa: Sequence[str],
    *,
    reference: str | None = None,
    clr_variances: Float[np.ndarray, " taxon"] | None = None,
) -> pd.DataFrame:
    """The weights, coordinates by taxa, that turn log abundances into `coordinates`.

    ALR divides by `reference` (the last taxon by default). IQLR divides by the geometric mean
    of the taxa whose `clr_variances` lie between the quartiles.
    """
    taxa = list(taxa)
    if isinstance(coordinates, pd.DataFrame):
        return _checked_contrasts(coordinates, taxa)
    require_known(coordinates, _NAMES, "a coordinate system")
    if reference is not None and coordinates != "alr":
        raise InputError("reference applies to coordinates='alr' only.")
    identity = pd.DataFrame(np.eye(len(taxa)), taxa, taxa)
    match coordinates:
        case "clr":
            return identity - 1 / len(taxa)
        case "alr":
            reference = taxa[-1] if reference is None else str(reference)
            require_known(reference, taxa, "a taxon")
            return (identity - identity.loc[reference]).drop(index=reference)
        case "ilr":
            return pd.DataFrame(helmert(len(taxa)), [f"ilr_{i}" for i in range(1, len(taxa))], taxa)
        case "iqlr":
            if clr_variances is None:
                raise InputError("IQLR needs each taxon's CLR variance.")
            lower, upper = np.quantile(clr_variances, [0.25, 0.75], method="nearest")
            typical = (clr_variances >= lower) & (clr_variances <= upper)
            return identity - typical / typical.sum()
    raise InputError(
        f"The scale {coordinates!r} is not linear in the log-ratios, so this result does not exist "
        "for it. Choose 'clr', 'alr', 'ilr' or 'iqlr'."
    )


def proportions(
    log_abundance: Float[np.ndarray, "*batch taxon"],
) -> Float[np.ndarray, "*batch taxon"]:
    """Compositions from CLR values or any other log abundances."""
    return softmax(log_abundance, axis=-1)


def rough_clr[A: np.ndarray | jax.Array](counts: A) -> A:
    """Centred log(count + ½) along the last axis: for starts, scales and checks, not fits."""
    logs = counts.__array_namespace__().log(counts + 0.5)
    return logs - logs.mean(axis=-1, keepdims=True)


def _checked_contrasts(weights: pd.DataFrame, taxa: list[str]) -> pd.DataFrame:
    weights = weights.rename(index=str, columns=str)
    for taxon in weights.columns:
        require_known(taxon, taxa, "a taxon")
    weights = weights.reindex(columns=taxa).fillna(0).astype(float)
    if not np.allclose(weights.sum(axis=1), 0) or not weights.any(axis=1).all():
        raise InputError("Each row of a table of log contrasts needs weights that sum to zero.")
    return weights
