"""A model's data and prior in a form that can be stored and compared."""

import copy
import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr


@dataclass(frozen=True)
class Inputs:
    """Everything that defines a model's posterior, as plain data."""

    groups: dict[str, xr.Dataset]
    """ArviZ groups, such as `observed_data`."""
    settings: dict[str, Any]
    """Anything else, as JSON. What changes the posterior goes under "variant"."""

    def including(self, groups: dict[str, xr.Dataset], **settings: Any) -> "Inputs":
        return Inputs(self.groups | groups, self.settings | settings)

    def packed(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """As JSON, and the arrays of numbers that it refers to."""
        groups = {name: group.to_dict(data="array") for name, group in self.groups.items()}
        arrays = {}
        for key, variable in _variables(groups):
            values = np.asarray(variable.pop("data"))
            if values.dtype.kind in "OUT":
                variable["text"] = {"shape": values.shape, "values": values.ravel().tolist()}
            else:
                arrays[key] = values
        plain = json.loads(json.dumps(groups, default=lambda x: x.tolist()))  # Of attributes.
        return {"groups": plain, "settings": self.settings}, arrays

    @classmethod
    def unpacked(cls, layout: dict[str, Any], arrays: dict[str, np.ndarray]) -> "Inputs":
        groups = copy.deepcopy(layout["groups"])
        for key, variable in _variables(groups):
            if text := variable.get("text"):
                variable["data"] = np.array(text["values"], object).reshape(text["shape"])
            else:
                variable["data"] = arrays[key]
        return cls({k: xr.Dataset.from_dict(x) for k, x in groups.items()}, layout["settings"])

    def digest(self) -> str:
        """A hash of names and numbers, blind to the last bits, which vary between machines."""
        digest = hashlib.sha256(json.dumps(self.settings.get("variant")).encode())
        for _, group in sorted(self.groups.items()):
            for name in sorted(map(str, group.variables)):
                values = group[name].to_numpy()
                if values.dtype.kind in "OUT":
                    digest.update(json.dumps(values.tolist()).encode())
                else:
                    if (gaps := np.isnan(values)).any():
                        digest.update(gaps.tobytes())
                        values = np.where(gaps, 0, values)
                    largest = np.abs(values).max(initial=0) or 1
                    digest.update(np.float32(largest).tobytes())
                    digest.update(np.rint(1e10 * (values / largest)).astype(np.int64).tobytes())
        return digest.hexdigest()


def _variables(groups: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    for group, parts in groups.items():
        for name, variable in (parts["coords"] | parts["data_vars"]).items():
            yield f"{group}.{name}", variable
