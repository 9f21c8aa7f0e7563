"""The models by name. Nothing here imports one until it is used."""

from typing import TYPE_CHECKING

from biomezoo.data.errors import InputError, require_known
from biomezoo.models import bnr, mediation, micore, orthus, rgm
from biomezoo.models.entry import Entry, Option

if TYPE_CHECKING:
    from biomezoo.data.files import PathLike
    from biomezoo.inference.fit import Fit
    from biomezoo.inference.model import Model

MODELS = {
    entry.name: entry
    for entry in (
        orthus.PIBBLE,
        orthus.ORTHUS,
        micore.MICORE,
        bnr.BNR,
        rgm.RGM,
        mediation.MEDIATION,
    )
}


def register[M: type[Model]](model: M, options: tuple[Option, ...] = ()) -> M:
    """Make a model of your own known under its `name`, so that its saved fits can be loaded."""
    if model.name in MODELS and isinstance(MODELS[model.name].target, str):
        raise InputError(f"{model.name!r} is the name of a built-in model. Choose another.")
    MODELS[model.name] = Entry(model.name, (model.__doc__ or "").split("\n")[0], model, options)
    return model


def find_model(name: str) -> "type[Model]":
    require_known(name, MODELS, "a registered model")
    return MODELS[name].load()


def load(path: "PathLike") -> "Fit":
    """Open a fit that `fit.save` or the command line wrote."""
    from biomezoo.inference.storage import read_fit

    return read_fit(path, find_model)
