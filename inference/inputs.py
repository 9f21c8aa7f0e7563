"""A model's data and prior in a form that can be stored and compared."""

import hashlib
import json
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
