"""Tables and designs as a model's stored inputs, and back. Loading evaluates no formula."""

import pandas as pd
import xarray as xr

from biomezoo.data.declaration import Json
from biomezoo.data.design.formula import Design
from biomezoo.inference.store.inputs import Inputs


def design_inputs(design: Design) -> Inputs:
    covariates = {name: _plain(values) for name, values in design.covariates.items()}
    matrix = xr.Dataset({"design": to_array(design.matrix, "term")})
    return Inputs({"constant_data": matrix}, {"formula": design.formula, "covariates": covariates})


def design_from(inputs: Inputs) -> Design:
    matrix = to_frame(inputs.groups["constant_data"]["design"])
    covariates = {name: _column(**stored) for name, stored in inputs.settings["covariates"].items()}
    return Design(inputs.settings["formula"], matrix, pd.DataFrame(covariates, index=matrix.index))


def to_array(table: pd.DataFrame, columns: str) -> xr.DataArray:
    """Turn a table of samples into a labelled array, for a model's `inputs`.

    Args:
        table: Numbers, with a row for each sample.
        columns: What the columns are, such as "taxon".

    Returns:
        An array with the dimensions `sample_id` and `columns`.

    Example:
        >>> from biomezoo import extend
        >>> table = pd.DataFrame({"a": [3, 0], "b": [1, 5]}, index=["s1", "s2"])
        >>> extend.to_array(table, "taxon").dims
        ('sample_id', 'taxon')
    """
    # ArviZ reserves the name "sample".
    coords = {"sample_id": table.index.to_numpy(object), columns: table.columns.to_numpy(object)}
    return xr.DataArray(table.to_numpy(), coords)


def to_frame(array: xr.DataArray) -> pd.DataFrame:
    """Undo `to_array`, for a model's `from_inputs`.

    Args:
        array: An array with two labelled dimensions.

    Returns:
        The table, with the array's labels as text.

    Example:
        >>> from biomezoo import extend
        >>> table = pd.DataFrame({"a": [3, 0], "b": [1, 5]}, index=["s1", "s2"])
        >>> list(extend.to_frame(extend.to_array(table, "taxon")))
        ['a', 'b']
    """
    rows, columns = (list(map(str, array[dim].to_numpy())) for dim in array.dims)
    return pd.DataFrame(array.to_numpy(), rows, columns)


def _plain(values: pd.Series) -> dict[str, Json]:
    is_factor = isinstance(values.dtype, pd.CategoricalDtype)
    return {"values": values.tolist(), "levels": list(values.cat.categories) if is_factor else None}


def _column(values: list[Json], levels: list[str] | None) -> list[Json] | pd.Categorical:
    return values if levels is None else pd.Categorical(values, levels)
