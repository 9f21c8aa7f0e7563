"""Library sizes by the geometric mean of pairwise ratios (GMPR; Chen et al. 2018)."""

import numpy as np
from jaxtyping import Bool, Float, Int

FEWEST_SHARED_TAXA = 2  # The usual 10 leaves most samples of a sparse table with no partner.


def gmpr(
    counts: Int[np.ndarray, "sample taxon"],
) -> tuple[Float[np.ndarray, " sample"], Bool[np.ndarray, " sample"]]:
    """Each sample's size, and whether it had no partner and was sized by its total instead.

    A pair's ratio is the median over the taxa in both samples. A sample's size is the geometric
    mean of its ratios with its partners and itself. Every sample must have reads.
    """
    values = np.where(counts > 0, counts, np.nan).astype(np.float32)
    log_ratios, partners = np.zeros(len(counts)), np.ones(len(counts))
    for sample, own in enumerate(values[:-1]):
        present, later = np.flatnonzero(counts[sample]), slice(sample + 1, None)
        ratios = own[present] / values[later].take(present, axis=1)
        shared = np.count_nonzero(ratios > 0, axis=1)
        ratios.sort(axis=1)  # Missing ratios go last.
        is_partner = shared >= FEWEST_SHARED_TAXA
        rows = np.flatnonzero(is_partner)
        middle = ratios[rows, [(shared[rows] - 1) // 2, shared[rows] // 2]].astype(float)
        log_ratios[sample] += np.log(middle.mean(axis=0)).sum()
        log_ratios[later][rows] += np.log((1 / middle).mean(axis=0))
        partners[sample] += len(rows)
        partners[later] += is_partner
    sizes, totals, is_alone = np.exp(log_ratios / partners), counts.sum(axis=1), partners == 1
    per_read = 1 / np.median(totals) if is_alone.all() else np.median((sizes / totals)[~is_alone])
    return np.where(is_alone, per_read * totals, sizes), is_alone
