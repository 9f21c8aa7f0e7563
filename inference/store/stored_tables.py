"""Tables and designs as a model's stored inputs, and back. Loading evaluates no formula."""

from typing import Any

import pandas as pd
import xarray as xr

from biomezoo.data.design.formula import Design
from biomezoo.inference.store.inputs import Inputs


def design_inputs(design: Design) -> Inputs:
    covariates = {name: _plain(values) for name, values in design.covariates.items()}
    return Inputs(
        {"constant_data": xr.Dataset({"design": to_array(design.matrix, "term")})},
        {"formula": design.formula, "covariates": covariates},
    )


def design_from(inputs: Inputs) -> Design:
    matrix = to_frame(inputs.groups["constant_data"]["design"])
    covariates = {name: _column(**stored) for name, stored in inputs.settings["covariates"].items()}
    return Design(inputs.settings["formula"], matrix, pd.DataFrame(covariates, index=matrix.index))


def to_array(table: pd.DataFrame, columns: str) -> xr.DataArray:
    # ArviZ reserves the name "sample".
    coords = {"sample_id": table.index.to_numpy(object), columns: table.columns.to_numpy(object)}
    return xr.DataArray(table.to_numpy(), coords)


def to_frame(array: xr.DataArray) -> pd.DataFrame:
    rows, columns = (list(map(str, array[dim].to_numpy())) for dim in array.dims)
    return pd.DataFrame(array.to_numpy(), rows, columns)


def _plain(values: pd.Series) -> dict[str, Any]:
    is_factor = isinstance(values.dtype, pd.CategoricalDtype)
    return {"values": values.tolist(), "levels": list(values.cat.categories) if is_factor else None}


def _column(values: list[Any], levels: list[str] | None) -> Any:
    return values if levels is None else pd.Categorical(values, levels)
