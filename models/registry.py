"""The models by name. Nothing here imports one until it is used."""

from typing import TYPE_CHECKING

from biomezoo.data.errors import InputError, require_known
from biomezoo.models.bnr.options import BNROptions
from biomezoo.models.entry import Entry
from biomezoo.models.mediation.options import MediationOptions
from biomezoo.models.micore.options import MiCoReOptions
from biomezoo.models.orthus.options import OrthusOptions, PibbleOptions
from biomezoo.models.rgm.options import RGMOptions

if TYPE_CHECKING:
    from biomezoo.data.files import PathLike
    from biomezoo.inference.fit import Fit
    from biomezoo.inference.model import Model

MODELS: "dict[str, Entry[type[Model]]]" = {
    name: Entry.declared(name, f"biomezoo.models.{target}", declaration)
    for name, target, declaration in (
        ("pibble", "orthus.model:Pibble", PibbleOptions),
        ("orthus", "orthus.model:Orthus", OrthusOptions),
        ("micore", "micore.model:MiCoRe", MiCoReOptions),
        ("bnr", "bnr.model:BNR", BNROptions),
        ("rgm", "rgm.model:RGM", RGMOptions),
        ("mediation", "mediation.model:LNMMediation", MediationOptions),
    )
}


def register[M: type[Model]](model: M) -> M:
    """Make a model of your own known by name, so that its saved fits can be loaded.

    A study's plan can then name it too.

    Args:
        model: A subclass of `extend.Model`, whose `name` is not that of a built-in model.

    Returns:
        The same class, so that this can be a decorator.

    Example:
        >>> @bz.register
        ... class MyRegression(bz.Pibble):
        ...     name = "my_regression"
    """
    if model.name in MODELS and isinstance(MODELS[model.name].target, str):
        raise InputError(f"{model.name!r} is the name of a built-in model. Choose another.")
    MODELS[model.name] = Entry(model.name, (model.__doc__ or "").split("\n")[0], model)
    return model


def find_model(name: str) -> "type[Model]":
    require_known(name, MODELS, "a registered model")
    return MODELS[name].load()


def load(path: "PathLike") -> "Fit[Model]":
    """Open a fit that `fit.save` or the command line wrote.

    Args:
        path: A saved fit, or the checkpoint of a run.

    Returns:
        The fit, of its model's own class.

    Example:
        >>> bz.sim.example_fit("pibble").save("fit.nc")
        >>> bz.load("fit.nc").model.name
        'pibble'
    """
    from biomezoo.inference.store.opening import read_fit

    return read_fit(path, find_model)
