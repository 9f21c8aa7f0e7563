"""A `Community` as a model's stored inputs, and back."""

import pandas as pd
import xarray as xr

from biomezoo.data.community import Community
from biomezoo.inference.inputs import Inputs
from biomezoo.inference.stored_tables import design_from, design_inputs, to_array, to_frame


def community_inputs(community: Community) -> Inputs:
    observed = {"counts": to_array(community.counts, "taxon")}
    if community.gaussian.shape[1]:
        observed["gaussian"] = to_array(community.gaussian, "gaussian_feature")
    subjects, grouping = community.subjects, {}
    if subjects is not None:
        grouping["variant"] = {
            "group": subjects.name,
            "levels": list(subjects.cat.categories),
            "codes": subjects.cat.codes.tolist(),
        }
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
    notes = tuple(settings["notes"])
    subjects = None
    if "group" in (grouping := settings.get("variant", {})):
        coded = pd.Categorical.from_codes(grouping["codes"], grouping["levels"])
        subjects = pd.Series(coded, counts.index, name=grouping["group"])
    return Community(
        counts, gaussian.astype(float), design_from(inputs), settings["labels"], notes, subjects
    )
