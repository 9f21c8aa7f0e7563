"""Fits as ArviZ trees and netCDF files. A file holds arrays and JSON, never code."""

import io
import json
from dataclasses import asdict
from pathlib import Path

import numpy as np
import xarray as xr

from biomezoo.data.errors import InputError
from biomezoo.data.files import PathLike, reading, replacing
from biomezoo.data.limits import hdf5_bytes
from biomezoo.inference.diagnostics.convergence import Convergence
from biomezoo.inference.mcmc.kernel import Draws
from biomezoo.inference.model import Model
from biomezoo.inference.predictive import draw_coords
from biomezoo.inference.run.resources import require_memory
from biomezoo.inference.run.settings import RunRecord, Settings
from biomezoo.inference.sampled import Sampled
from biomezoo.inference.store.checksums import contradicts_its_trailer, sealed, trailer
from biomezoo.inference.store.claims import claimed_file, writing
from biomezoo.inference.store.inputs import Inputs

FORMAT = 3
_LARGE_BYTES = 2**25
_COMPRESSED = {"zlib": True, "complevel": 1, "shuffle": False}


def to_tree(fit: Sampled[Model]) -> xr.DataTree:
    inputs = fit.model.inputs()
    posterior = {name: x for name, x in fit.draws.items() if name in fit.model.dims}
    auxiliary = {name: x for name, x in fit.draws.items() if name not in posterior}
    groups = {
        "posterior": draws_dataset(fit, posterior),
        "sample_stats": draws_dataset(fit, fit.stats),
        "auxiliary": draws_dataset(fit, auxiliary),
        "posterior_thinned": draws_dataset(fit, fit.thinned, stride=fit.run.thinned_stride),
        **inputs.groups,
    }
    description = {
        "settings": asdict(fit.settings),
        "run": asdict(fit.run),
        "convergence": asdict(fit.convergence),
        "input_groups": list(inputs.groups),
        "input_settings": inputs.settings,
    }
    attributes = {"biomezoo_format": FORMAT, "model": fit.model.name, **_verdict(fit)}
    root = xr.Dataset(attrs=attributes | {"biomezoo": json.dumps(description)})
    return xr.DataTree.from_dict({"/": root} | {k: v for k, v in groups.items() if v.data_vars})


def draws_dataset(
    fit: Sampled[Model],
    draws: Draws,
    dims: dict[str, tuple[str, ...]] | None = None,
    coords: dict[str, list[str]] | None = None,
    stride: int | None = None,
) -> xr.Dataset:
    """Label draws with the model's dimensions. `draw` counts iterations after warm-up."""
    numbered = {name: tuple(f"{name}_{i}" for i in range(x.ndim - 2)) for name, x in draws.items()}
    dims = numbered | fit.model.dims | (dims or {})
    variables = {name: (("chain", "draw", *dims[name]), x) for name, x in draws.items()}
    dataset = xr.Dataset(variables, attrs=group_attributes(fit))
    shape = dataset.sizes.get("chain", 0), dataset.sizes.get("draw", 0)
    labels = draw_coords(shape, stride or fit.run.stride) | fit.model.coords | (coords or {})
    return dataset.assign_coords({dim: labels[dim] for dim in labels if dim in dataset.dims})


def write_tree(tree: xr.DataTree, path: PathLike) -> None:
    # Draws of sparse graphs shrink tenfold; other draws would only cost time.
    encoding = {
        group.path: {k: _COMPRESSED for k, x in group.data_vars.items() if _is_sparse(x.to_numpy())}
        for group in tree.subtree
    }
    # In memory first, because HDF5 crashes the process if a write to disk fails.
    content = io.BytesIO()
    sealed(tree).to_netcdf(content, engine="h5netcdf", encoding=encoding)
    content.seek(0, io.SEEK_END)
    content.write(trailer(content.getbuffer()))
    with claimed_file(Path(path)), writing(Path(path)), replacing(path) as scratch:
        scratch.write_bytes(content.getbuffer())


def _is_sparse(values: np.ndarray) -> bool:
    return values.nbytes > _LARGE_BYTES and 4 * np.count_nonzero(values[0]) < values[0].size


def read_tree(path: Path) -> xr.DataTree:
    with reading(path):
        file = path.open("rb")  # Given a name, HDF5 refuses a file that a writer has open.
    try:
        with file:
            if contradicts_its_trailer(file):
                raise InputError(f"{path}: is damaged or was edited. Its checksum fails.")
            require_memory(hdf5_bytes(file), f"Opening {path}", "Open it on a larger machine.")
            file.seek(0)
            with xr.open_datatree(file, engine="h5netcdf") as opened:
                tree = opened.load()
    except (InputError, MemoryError):
        raise
    except Exception as error:  # Damaged bytes can fail anywhere in three libraries.
        raise InputError(f"{path}: is damaged, cut short or not a saved fit.") from error
    if "biomezoo_format" not in tree.attrs:
        raise InputError(f"{path}: was not saved by biomezoo.")
    if tree.attrs["biomezoo_format"] > FORMAT:
        raise InputError(f"{path}: comes from a newer biomezoo. Upgrade to open it.")
    return tree


def from_tree[F: Sampled[object]](tree: xr.DataTree, model_class: type[Model[F]]) -> F:
    description = json.loads(tree.attrs["biomezoo"])
    groups = {name: tree[name].to_dataset() for name in description["input_groups"]}
    model = model_class.from_inputs(Inputs(groups, description["input_settings"]))

    def arrays(*names: str) -> Draws:
        present = (tree[name] for name in names if name in tree.children)
        return {str(k): v.to_numpy() for group in present for k, v in group.data_vars.items()}

    convergence = description["convergence"]
    return model.fit_class(
        model,
        Settings(**description["settings"]),
        RunRecord(**description["run"]),
        Convergence(**convergence | {"problems": tuple(convergence["problems"])}),
        draws=arrays("posterior", "auxiliary"),
        stats=arrays("sample_stats"),
        thinned=arrays("posterior_thinned"),
    )


def group_attributes(fit: Sampled[object]) -> dict[str, int | str]:
    return {"inference_library": "biomezoo", **_verdict(fit)}


def _verdict(fit: Sampled[object]) -> dict[str, int | str]:
    converged = int(fit.converged)  # netCDF has no boolean attributes.
    return {"converged": converged, "convergence": fit.verdict, "method": fit.settings.method}
