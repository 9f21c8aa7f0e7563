"""A `Community` as a model's stored inputs, and back. Loading evaluates no formula."""

from typing import Any

import pandas as pd
import xarray as xr

from biomezoo.data.community import Community
from biomezoo.data.formula import Design
from biomezoo.inference.inputs import Inputs


def community_inputs(community: Community) -> Inputs:
    design = community.design
    observed = {"counts": _array(community.counts, "taxon")}
    if community.gaussian.shape[1]:
        observed["gaussian"] = _array(community.gaussian, "gaussian_feature")
    groups = {
        "observed_data": xr.Dataset(observed),
        "constant_data": xr.Dataset({"design": _array(design.matrix, "term")}),
    }
    settings = {
        "formula": design.formula,
        "covariates": {name: _plain(values) for name, values in design.covariates.items()},
        "labels": community.labels,
        "notes": list(community.notes),
    }
    return Inputs(groups, settings)


def community_from(inputs: Inputs) -> Community:
    observed, settings = inputs.groups["observed_data"], inputs.settings
    counts = _frame(observed["counts"])
    gaussian = _frame(observed["gaussian"]) if "gaussian" in observed else counts.iloc[:, :0]
    covariates = {name: _column(**stored) for name, stored in settings["covariates"].items()}
    design = Design(
        settings["formula"],
        _frame(inputs.groups["constant_data"]["design"]),
        pd.DataFrame(covariates, index=counts.index),
    )
    return Community(
        counts, gaussian.astype(float), design, settings["labels"], tuple(settings["notes"])
    )


def _array(table: pd.DataFrame, columns: str) -> xr.DataArray:
    # ArviZ reserves the name "sample".
    coords = {"sample_id": table.index.to_numpy(object), columns: table.columns.to_numpy(object)}
    return xr.DataArray(table.to_numpy(), coords)


def _frame(array: xr.DataArray) -> pd.DataFrame:
    rows, columns = (list(map(str, array[dim].to_numpy())) for dim in array.dims)
    return pd.DataFrame(array.to_numpy(), rows, columns)


def _plain(values: pd.Series) -> dict[str, Any]:
    is_factor = isinstance(values.dtype, pd.CategoricalDtype)
    return {"values": values.tolist(), "levels": list(values.cat.categories) if is_factor else None}


def _column(values: list[Any], levels: list[str] | None) -> Any:
    return values if levels is None else pd.Categorical(values, levels)
