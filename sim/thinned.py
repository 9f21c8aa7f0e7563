"""Known effects put into a real table, by throwing reads away (Gerard 2020, BMC Bioinformatics)."""

import numpy as np
import pandas as pd

from biomezoo.data.errors import InputError
from biomezoo.data.options import TableLike
from biomezoo.data.taxa.counts import as_counts
from biomezoo.sim.simulation import Simulation

_TERM = "group[T.treated]"


def thinning(
    counts: TableLike,
    samples: int | None = None,
    taxa: int | None = None,
    *,
    affected: float = 0.2,
    rising: float = 0.5,
    smallest_fold: float = 2,
    largest_fold: float = 8,
    lost: float = 0.0,
    loss: float = 0.6,
    depth: float = 1.0,
    taxa_are_rows: bool | None = None,
    seed: int = 0,
) -> Simulation:
    """Split real samples at random into two arms, and thin chosen taxa binomially in one of them.

    Args:
        counts: The real counts, as a file or a table.
        samples: Number of samples. They are drawn without replacement; by default, all that have
            reads.
        taxa: Keep this many of the most prevalent taxa. By default, all.
        affected: Share of taxa whose abundance changes. It changes where they are present.
        rising: Share of the changes that are rises. A rise, of abundance or of presence, is towards
            the treated arm.
        smallest_fold: The smallest fold change.
        largest_fold: The largest. Between the two, fold changes are uniform in their logs.
        lost: Share of taxa whose presence changes. These are other taxa than those affected.
        loss: Share of one arm's samples that each of those leaves.
        depth: Share of its reads that the treated arm keeps. This changes no abundance.
        taxa_are_rows: Whether `counts` has a row per taxon, if its format does not say.
        seed: The same seed gives the same data.

    Returns:
        The tables `counts` and `metadata`. The truth of `coefficients` is the log fold change in
        abundance, absences included. That of `prevalence_effects` takes a taxon to be present
        wherever the real table has a read of it.

    Example:
        >>> counts = bz.sim.example("pibble").inputs["counts"]
        >>> bz.sim.thinning(counts, samples=20, taxa=4).inputs["counts"].shape
        (20, 4)
    """
    shares = affected, rising, lost, loss, depth, affected + lost
    if not (0 <= min(shares) <= max(shares) <= 1 and 1 <= smallest_fold <= largest_fold):
        raise InputError("Shares must lie from 0 to 1, and folds rise from 1 or more.")
    generator, table = np.random.default_rng(seed), as_counts(counts, taxa_are_rows)
    by_prevalence = np.argsort(-np.count_nonzero(table, axis=0), kind="stable")
    table = table.iloc[:, np.sort(by_prevalence[:taxa])]
    table = table[table.any(axis=1)]
    samples = len(table) if samples is None else samples
    if not 4 <= samples <= len(table) or table.shape[1] < 2:
        raise InputError(f"Ask for at least two taxa, and 4 to {len(table):,} samples with reads.")
    table, taxa = table.iloc[generator.permutation(len(table))[:samples]], table.shape[1]
    is_treated = np.arange(samples) % 2 == 1

    order, changed = generator.permutation(taxa), round(affected * taxa)
    is_lost = (order >= changed) & (order < changed + round(lost * taxa))
    signs = np.where(generator.random(taxa) < rising, 1, -1)
    sizes = generator.uniform(np.log(smallest_fold), np.log(largest_fold), taxa) * (order < changed)
    is_lower = is_treated[:, None] != (signs > 0)
    is_removed = is_lower & is_lost & (generator.random(table.shape) < loss)
    kept = np.exp(-sizes * is_lower) * ~is_removed * np.where(is_treated, depth, 1)[:, None]

    with np.errstate(divide="ignore"):
        of_abundance = np.where(is_lost, -np.log1p(-loss), sizes)
    of_presence = is_lost * loss * (table > 0).mean().to_numpy()
    truth = {
        name: pd.DataFrame({"term": _TERM, "feature": table.columns, "truth": signs * x + 0.0})
        for name, x in (("coefficients", of_abundance), ("prevalence_effects", of_presence))
    }
    ids = table.index.rename("sample_id")
    inputs = {
        "counts": pd.DataFrame(generator.binomial(table, kept), ids, table.columns),
        "metadata": pd.DataFrame({"group": np.where(is_treated, "treated", "control")}, ids),
    }
    return Simulation(inputs, {"formula": "~ group"}, truth, "pibble")
