"""The class that users construct."""

from typing import Self

import numpy as np

from biomezoo.data.declaration import takes
from biomezoo.data.errors import require_known
from biomezoo.inference.run.resources import require_memory, usable_cores
from biomezoo.models.bnr.dataset import assemble_networks
from biomezoo.models.bnr.definition import BNRModel
from biomezoo.models.bnr.figures import BNRFit
from biomezoo.models.bnr.kernel import KERNELS
from biomezoo.models.bnr.options import BNROptions
from biomezoo.models.bnr.prior import resolve_prior
from biomezoo.models.bnr.scaling import standardise
from biomezoo.models.bnr.validation import BNRValidation

_COPIES_PER_CHAIN = 4


class BNR(BNRModel[BNRFit]):
    """Bayesian network regression: which microbes, and which links, drive a response?

    Give a `response`, and either `networks` or `counts` with a `meta_network` or `tree`. From
    counts, the nodes are those of the meta-network, or with a tree all taxa that pass
    `min_prevalence`. Without `metadata`, the formula's covariates come from the response's table.

    Example:
        >>> inputs = bz.sim.example("bnr").inputs
        >>> bz.BNR(inputs["networks"], inputs["response"])
        bnr: 30 samples, 5 nodes, ...
    """

    fit_class = BNRFit

    @takes(BNROptions)
    def __init__(self, options: BNROptions) -> None:
        require_known(options.main_effects, KERNELS, "a form of main_effects")
        dataset = assemble_networks(options)
        samples, columns = dataset.networks.weights.shape
        require_memory(
            8 * samples * columns * (4 + _COPIES_PER_CHAIN * min(usable_cores(), 4)),
            f"A fit of {samples:,} networks with {columns:,} distinct edges",
            self.how_to_shrink,
        )
        used, units = standardise(dataset, tied=options.main_effects == "tied")
        nodes = len(np.unique(dataset.networks.pairs[used]))
        prior = resolve_prior(options.prior, options.rank, samples, nodes)
        self._adopt(dataset, used, units, prior, options.main_effects)

    def validation(self) -> BNRValidation[Self]:
        return BNRValidation(self)
