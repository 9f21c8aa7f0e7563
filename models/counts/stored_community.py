"""A `Community` as a model's stored inputs, and back."""

import numpy as np
import pandas as pd
import xarray as xr

from biomezoo.data.declaration import Json
from biomezoo.data.samples.community import Community
from biomezoo.inference.store.inputs import Inputs
from biomezoo.inference.store.stored_tables import design_from, design_inputs, to_array, to_frame


def community_inputs(community: Community) -> Inputs:
    observed = {"counts": to_array(community.counts, "taxon")}
    is_low = community.gaussian == -np.inf
    if community.gaussian.shape[1]:
        observed["gaussian"] = to_array(community.gaussian.mask(is_low), "gaussian_feature")
    if is_low.any(axis=None):
        observed["undetected"] = to_array(is_low.astype(np.int8), "gaussian_feature")
    subjects = community.subjects
    grouping: dict[str, Json] = {}
    if subjects is not None:
        grouping["variant"] = {
            "group": subjects.name,
            "levels": list(subjects.cat.categories),
            "codes": subjects.cat.codes.tolist(),
        }
    # Not part of the variant: the load changes no draw, only the tables.
    if community.load is not None:
        grouping["load"] = {"column": community.load.name, "values": community.load.tolist()}
    if community.spike_in is not None:
        grouping["spike_in"] = community.spike_in
    if community.transform is not None:
        grouping["transform"] = community.transform
    if community.unused_features:
        grouping["unused_features"] = community.unused_features
    return design_inputs(community.design).including(
        {"observed_data": xr.Dataset(observed)},
        labels=community.labels,
        notes=community.notes,
        **grouping,
    )


def community_from(inputs: Inputs) -> Community:
    observed, settings = inputs.groups["observed_data"], inputs.settings
    counts = to_frame(observed["counts"])
    gaussian = to_frame(observed["gaussian"]) if "gaussian" in observed else counts.iloc[:, :0]
    if "undetected" in observed:
        gaussian = gaussian.mask(to_frame(observed["undetected"]) > 0, -np.inf)
    notes = tuple(settings["notes"])
    subjects = None
    if "group" in (grouping := settings.get("variant", {})):
        coded = pd.Categorical.from_codes(grouping["codes"], grouping["levels"])
        subjects = pd.Series(coded, counts.index, name=grouping["group"])
    load = settings.get("load")
    return Community(
        counts,
        gaussian.astype(float),
        design_from(inputs),
        settings["labels"],
        notes,
        subjects,
        load and pd.Series(load["values"], counts.index, name=load["column"]),
        settings.get("spike_in"),
        settings.get("transform"),
        tuple(settings.get("unused_features", ())),
    )
