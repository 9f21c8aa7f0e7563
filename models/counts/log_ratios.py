"""Log-ratios along the first axis, as the kernels hold them, for NumPy or JAX arrays."""

import numpy as np
from jax import Array

from biomezoo.inference.mcmc.kernel import Numbers


def centred[A: (Array, np.ndarray)](log_abundance: A) -> A:
    return log_abundance - log_abundance.mean(axis=0)


def to_clr[A: Numbers](responses: A, taxa: int) -> A:
    """Turn the leading log-ratios of the first axis into CLR, and keep the rest."""
    xp = responses.__array_namespace__()
    with_reference = xp.concat([responses[: taxa - 1], xp.zeros_like(responses[:1])])
    return xp.concat([centred(with_reference), responses[taxa - 1 :]])


def to_alr[A: Numbers](responses: A, taxa: int) -> A:
    """The reverse of `to_clr`, with the last taxon as the reference."""
    xp = responses.__array_namespace__()
    return xp.concat([responses[: taxa - 1] - responses[taxa - 1], responses[taxa:]])
