"""A small simulated data set and its fit for each model, to try things on."""

from collections.abc import Callable
from functools import cache, partial

from biomezoo.data.errors import require_known
from biomezoo.inference.fit import Fit
from biomezoo.inference.model import Model
from biomezoo.models.registry import find_model
from biomezoo.sim import covariance_regression, graphs, logistic_normal, mediated, networks
from biomezoo.sim.simulation import Simulation

_SIMULATORS: dict[str, Callable[[], Simulation]] = {
    "pibble": partial(logistic_normal.pibble, samples=40, taxa=6, visits=2),
    "orthus": partial(logistic_normal.orthus, samples=24, taxa=5, features=2, zeros=0.2, seed=3),
    "micore": partial(covariance_regression.micore, samples=30, taxa=4, seed=3),
    "bnr": partial(networks.bnr, samples=30, nodes=5, present=4, seed=3),
    "rgm": partial(graphs.rgm, environments=2, samples=20, taxa=4, zeros=0.3, seed=3),
    "mediation": partial(mediated.mediation, samples=24, taxa=5, factors=1, seed=3),
}


def example(model: str) -> Simulation:
    """A small simulated data set for a model.

    Args:
        model: "pibble", "orthus", "micore", "bnr", "rgm" or "mediation".

    Returns:
        Its tables, the model's options for them, and the truth.

    Example:
        >>> simulation = bz.sim.example("orthus")
        >>> model = bz.Orthus(**simulation.inputs, **simulation.options)
    """
    require_known(model, _SIMULATORS, "a model")
    return _SIMULATORS[model]()


@cache
def example_fit(model: str) -> Fit[Model]:
    """The fit of `example(model)`. It is sampled at the first call, and kept for later ones.

    Args:
        model: As for `example`.

    Returns:
        The fit, of that model's own class.

    Example:
        >>> bz.sim.example_fit("orthus").converged
        True
    """
    simulation = example(model)
    return find_model(model)(**simulation.inputs, **simulation.options).fit(progress=False)
