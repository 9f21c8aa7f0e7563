"""The class that users construct."""

from typing import Self

from biomezoo.data.declaration import takes
from biomezoo.data.errors import require_known
from biomezoo.inference.run.resources import require_memory
from biomezoo.models.rgm.dataset import assemble_environments
from biomezoo.models.rgm.definition import RGMModel
from biomezoo.models.rgm.figures import RGMFit
from biomezoo.models.rgm.kernel import KERNELS
from biomezoo.models.rgm.options import RGMOptions
from biomezoo.models.rgm.prior import resolve_prior
from biomezoo.models.rgm.validation import RGMValidation

_BYTES_PER_EDGE = 4 * 4 * 250  # Four chains of the fewest draws that a fit keeps.


class RGM(RGMModel[RGMFit]):
    """The random graphical copula model: a graph of direct dependence for each environment.

    Give either `counts` or `gaussian`. The effects of the formula's covariates are removed from
    each node, and a `taxonomy` makes "same genus" and the like edge covariates.

    Example:
        >>> inputs = bz.sim.example("rgm").inputs
        >>> bz.RGM(inputs["counts"], metadata=inputs["metadata"], environment="environment")
        rgm: 40 samples, 4 taxa, 2 environments of 20 samples, ...
    """

    fit_class = RGMFit

    @takes(RGMOptions)
    def __init__(self, options: RGMOptions) -> None:
        require_known(options.link, KERNELS, "a link")
        prior, dataset = resolve_prior(options.prior), assemble_environments(options)
        graphs, nodes = dataset.environment.nunique(), dataset.table.shape[1]
        require_memory(
            _BYTES_PER_EDGE * graphs * nodes**2,
            f"A fit of {graphs:,} graphs of {nodes:,} nodes",
            "Keep fewer taxa (min_prevalence).",
        )
        self._adopt(dataset, options.link, prior)
        if dataset.sizes is None:
            _ = self.data  # Quick for Gaussian data, and it can refuse them.

    def validation(self) -> RGMValidation[Self]:
        return RGMValidation(self)
