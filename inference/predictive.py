"""A model's simulations and log densities as labelled arrays, worked out when first read."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

from biomezoo.data.errors import InputError
from biomezoo.inference.compare.folds import common_units, rows_in
from biomezoo.inference.run.resources import one_blas_thread, require_memory
from biomezoo.inference.sampled import Sampled
from biomezoo.inference.validation import Validation

_BYTES_PER_VALUE = 16  # Stacking the draws copies them.


def simulated_tables[F: Sampled[object]](
    validation: Validation[object, F], observed: xr.Dataset, fit: F | None, draws: int, seed: int
) -> xr.Dataset:
    """A data set like `observed` for every draw of `fit`, or else `draws` from the prior."""
    if not validation.simulated:
        raise InputError("This model's validation names no simulated tables, so it has none.")
    shape, observed = fit.shape if fit else (1, draws), observed[list(validation.simulated)]

    @cache
    def tables() -> dict[str, np.ndarray]:
        size = math.prod(shape) * sum(x.size for x in observed.values())
        require_memory(_BYTES_PER_VALUE * size, "Simulating these data", "Give fewer draws.")
        with one_blas_thread():
            made_up = list(validation.simulate(fit, math.prod(shape), seed))
        return {name: np.array([x[name] for x in made_up]) for name in validation.simulated}

    def variable(name: str) -> xr.Variable:
        return _deferred(lambda: tables()[name], shape, observed[name].variable)

    coords = {**observed.coords, **draw_coords(shape, fit.run.stride if fit else 1)}
    return xr.Dataset({name: variable(name) for name in validation.simulated}, coords)


def log_densities[F: Sampled[object]](validation: Validation[object, F], fit: F) -> xr.DataArray:
    """At every draw of `fit`. A unit is a sample, or the samples that depend on each other."""
    place = validation.observed.index.get_loc
    # In the data's order, so that the units line up with `observed_data`.
    units = sorted(common_units([validation])[1], key=lambda ids: min(map(place, ids)))
    names = [ids[0] for ids in units]
    dim = "sample_id" if max(map(len, units)) == 1 else "unit"

    def densities() -> np.ndarray:
        with one_blas_thread():
            rows = rows_in(validation, units)[1]
            return validation.log_predictive(fit, rows, math.prod(fit.shape))

    values = _deferred(densities, fit.shape, xr.Variable(dim, np.zeros(len(units))))
    name = next(iter(validation.simulated), "y")  # ArviZ pairs the groups' variables by name.
    return xr.DataArray(values, {dim: names, **draw_coords(fit.shape, fit.run.stride)}, name=name)


def draw_coords(shape: tuple[int, ...], stride: int) -> dict[str, np.ndarray]:
    """`draw` counts iterations after warm-up."""
    return {"chain": np.arange(shape[0]), "draw": stride * np.arange(shape[1])}


def _deferred(
    compute: Callable[[], np.ndarray], draws: tuple[int, ...], like: xr.Variable
) -> xr.Variable:
    array = indexing.LazilyIndexedArray(_Deferred(compute, (*draws, *like.shape), like.dtype))
    return xr.Variable(("chain", "draw", *like.dims), indexing.MemoryCachedArray(array))


class _Deferred(BackendArray):
    """What xarray has for a file that is yet to be read, with a computation in the file's place."""

    def __init__(
        self, compute: Callable[[], np.ndarray], shape: tuple[int, ...], dtype: np.dtype
    ) -> None:
        self.shape, self.dtype = shape, dtype
        self._values = cache(lambda: compute().reshape(shape).astype(dtype, copy=False))

    def __getitem__(self, key: indexing.ExplicitIndexer) -> np.ndarray:
        return indexing.explicit_indexing_adapter(
            key, self.shape, indexing.IndexingSupport.BASIC, lambda at: self._values()[at].copy()
        )

    def __deepcopy__(self, _: object) -> "_Deferred":
        return self

    def __reduce__(self) -> tuple[type, tuple[np.ndarray]]:
        return indexing.NumpyIndexingAdapter, (self._values(),)
