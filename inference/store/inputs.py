"""A model's data and prior in a form that can be stored and compared."""

import copy
import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from biomezoo.data.declaration import Json


@dataclass(frozen=True)
class Inputs:
    """Everything that defines a model's posterior, as plain data.

    Args:
        groups: ArviZ groups by name, such as `observed_data`.
        settings: Anything else, as JSON. What changes the posterior goes under "variant".

    Example:
        >>> import xarray as xr
        >>> from biomezoo import extend
        >>> observed = xr.Dataset({"y": ("sample_id", [0.3, 1.2])})
        >>> inputs = extend.Inputs({"observed_data": observed}, {"variant": {"prior_sd": 2}})
    """

    groups: dict[str, xr.Dataset]
    settings: dict[str, Any]

    def including(self, groups: dict[str, xr.Dataset], **settings: object) -> "Inputs":
        """Add groups and settings.

        Args:
            groups: Further groups, by name.
            settings: Further JSON values.

        Returns:
            New inputs, in which those given replace any of the same name.

        Example:
            >>> inputs = bz.sim.example_fit("bnr").model.inputs()
            >>> inputs.including({}, site="gut").settings["site"]
            'gut'
        """
        return Inputs(self.groups | groups, self.settings | settings)

    def packed(self) -> tuple[Json, dict[str, np.ndarray]]:
        """Split the inputs into text and numbers, as a checkpoint holds them.

        Returns:
            A layout in JSON, and the arrays of numbers that it refers to.

        Example:
            >>> inputs = bz.sim.example_fit("bnr").model.inputs()
            >>> layout, arrays = inputs.packed()
        """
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
        """Undo `packed`.

        Args:
            layout: The JSON from `packed`.
            arrays: The arrays from `packed`.

        Returns:
            The inputs.

        Example:
            >>> from biomezoo import extend
            >>> inputs = bz.sim.example_fit("bnr").model.inputs()
            >>> extend.Inputs.unpacked(*inputs.packed()).digest() == inputs.digest()
            True
        """
        groups = copy.deepcopy(layout["groups"])
        for key, variable in _variables(groups):
            if text := variable.get("text"):
                variable["data"] = np.array(text["values"], object).reshape(text["shape"])
            else:
                variable["data"] = arrays[key]
        return cls({k: xr.Dataset.from_dict(x) for k, x in groups.items()}, layout["settings"])

    def digest(self) -> str:
        """Hash the groups and the "variant", to tell whether a checkpoint is of this posterior.

        The hash is blind to the numbers' last bits, which vary between machines.

        Returns:
            A SHA-256 hash in hexadecimal.

        Example:
            >>> inputs = bz.sim.example_fit("bnr").model.inputs()
            >>> len(inputs.digest())
            64
        """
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
