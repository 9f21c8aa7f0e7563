"""Bayesian models for microbiome data, on JAX.

The public names, listed in `__init__.pyi`, are imported when first used, so that the command
line starts without JAX.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
