"""Each model's input, read from keywords as its constructor does, with no model built on it."""

from biomezoo.data.samples import community
from biomezoo.models.bnr import dataset as bnr
from biomezoo.models.bnr.options import BNROptions
from biomezoo.models.orthus.options import OrthusOptions
from biomezoo.models.rgm import dataset as rgm
from biomezoo.models.rgm.options import RGMOptions


def assemble(counts, gaussian=None, **keywords):
    options = OrthusOptions(counts, gaussian, **keywords)
    return community.assemble(counts, options, gaussian, options)


def assemble_networks(*arguments, **keywords):
    return bnr.assemble_networks(BNROptions(*arguments, **keywords))


def assemble_environments(*arguments, **keywords):
    return rgm.assemble_environments(RGMOptions(*arguments, **keywords))
