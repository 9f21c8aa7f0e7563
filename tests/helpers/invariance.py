"""Does a kernel leave the joint distribution of parameters and data unchanged?

Exact draws from the program go through a few kernel steps (Geweke 2004; Gandy and Scott 2020).
Before and after share their data, so the comparison is paired, which adds power.
"""

from dataclasses import dataclass

import jax
import numpy as np
from scipy import stats

FALSE_ALARM_RATE = 0.001


def repeat_steps(key, step, state, data, steps):
    def advance(state, key):
        return step(key, state, data)[0], None

    return jax.lax.scan(advance, state, jax.random.split(key, steps))[0]


@dataclass(frozen=True)
class Invariance:
    p_values: dict[str, float]
    """Per statistic, already corrected for the number of comparisons."""
    correlations: dict[str, float]
    """Between each statistic before and after."""

    @property
    def rejected(self):
        return min(self.p_values.values()) < FALSE_ALARM_RATE

    def assert_holds(self):
        assert not self.rejected, sorted(self.p_values.items(), key=lambda item: item[1])[:3]
        # A kernel that never moves would pass too.
        assert max(self.correlations.values()) < 0.98, self.correlations


def invariance_test(replicate, replicates=6000, seed=0):
    """Compile `replicate(key, *arguments) -> (before, after)`, two dicts of statistics.

    Returns a function of the further arguments, so that an error planted in them needs no
    second compilation.
    """

    @jax.jit
    def run(*arguments):
        keys = jax.random.split(jax.random.key(seed), replicates)
        return jax.vmap(lambda key: replicate(key, *arguments))(keys)

    return lambda *arguments: _compare(*run(*arguments))


def _compare(before, after):
    p_values, correlations = {}, {}
    for name in before:
        pair = np.stack([before[name], after[name]]).reshape(2, len(before[name]), -1)
        assert np.isfinite(pair).all(), name
        # Ranks tame heavy tails. Their squares test the spread.
        ranks = stats.rankdata(pair.reshape(-1, pair.shape[2]), axis=0).reshape(pair.shape)
        ranks = ranks / ranks[..., 0].size - 0.5
        changes = np.hstack([ranks[1] - ranks[0], ranks[1] ** 2 - ranks[0] ** 2])
        errors = np.maximum(changes.std(axis=0), 1e-12) / np.sqrt(len(changes))
        p_values[name] = 2 * stats.norm.sf(np.abs(changes.mean(axis=0) / errors))
        correlations[name] = float(stats.pearsonr(ranks[0], ranks[1]).statistic.max())
    comparisons = sum(map(len, p_values.values()))
    return Invariance({k: float(p.min() * comparisons) for k, p in p_values.items()}, correlations)
