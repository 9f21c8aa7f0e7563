"""What a model of your own is built from. The manual's "Adding a model" has a whole one."""

from biomezoo.inference.diagnostics.convergence import Monitored
from biomezoo.inference.fit import Fit
from biomezoo.inference.mcmc.kernel import Kernel, Program
from biomezoo.inference.model import Model
from biomezoo.inference.store.inputs import Inputs
from biomezoo.inference.store.stored_tables import to_array, to_frame
from biomezoo.inference.summary.posterior import by_quantity, labelled
from biomezoo.inference.summary.results import Result
from biomezoo.inference.validation import Validation

__all__ = [
    "Fit",
    "Inputs",
    "Kernel",
    "Model",
    "Monitored",
    "Program",
    "Result",
    "Validation",
    "by_quantity",
    "labelled",
    "to_array",
    "to_frame",
]
