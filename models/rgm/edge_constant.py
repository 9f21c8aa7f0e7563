"""How the constant I_G of GWishart(3, I) changes when an edge joins G.

I_{G+e} / I_G = √(2π v), where v is about the prior variance of the edge's entry. If both graphs
are decomposable, v = 2 Γ((4+d)/2)² / Γ((3+d)/2)² for d common neighbours of the edge's ends
(Mohammadi, Massam and Letac 2023). Otherwise chordless cycles through the edge raise v, and we add
to d. A first cycle of four adds about 1/5. Very many, between a and b other neighbours of the two
ends, add √(ab)/4, the variance at which the semicircle law keeps the matrix positive definite.

Sets of nodes are bits in 64-bit words.
"""

import jax.numpy as jnp
from jax import Array, lax

from biomezoo.inference.mcmc.indexing import at, fold_where

_WORD = 64
_FRACTION_DEPTH = 8


def as_bits(is_member: Array) -> Array:
    """Pack the last axis."""
    *leading, nodes = is_member.shape
    padded = jnp.pad(is_member, [(0, 0)] * len(leading) + [(0, -nodes % _WORD)])
    words = padded.reshape(*leading, -1, _WORD).astype(jnp.uint64)
    return jnp.sum(words << jnp.arange(_WORD, dtype=jnp.uint64), axis=-1)


def only(node: Array, words: int) -> Array:
    """The set that holds just `node`."""
    node = node.astype(jnp.uint64)
    word = jnp.arange(words, dtype=jnp.uint64)
    return jnp.where(word == node >> 6, jnp.uint64(1) << (node & (_WORD - 1)), 0)


def cycle_allowance(neighbours: Array, node: Array) -> Array:
    """What chordless cycles add to d, for the edge from `node` to each other node."""
    places, words = jnp.arange(len(neighbours), dtype=jnp.int32), neighbours.shape[1]
    near = at(neighbours, node)
    far = (neighbours & ~near & ~only(node, words)).T
    is_near, common = _holds(near, places), _size((neighbours & near).T)

    def add_cycles_through(middle: Array, cycles: Array) -> Array:
        onward = at(neighbours, middle)
        is_chordless = ~_holds(onward, places) & (places != middle)
        return cycles + jnp.where(is_chordless, _size(far & onward[:, None]), 0)

    cycles = fold_where(is_near, add_cycles_through, jnp.zeros_like(common))
    many = jnp.sqrt(((_size(near) - is_near - common) * _size(far)).astype(float))
    return cycles * many / jnp.maximum(many + 4 * cycles, 1)


def edge_variance(first: Array, second: Array, allowance: Array) -> Array:
    """v for an edge whose ends have the neighbours `first` and `second`."""
    return _gamma_ratio(_size(first & second) + allowance)


def _holds(nodes: Array, places: Array) -> Array:
    word = sum(jnp.where(places >> 6 == i, bits, 0) for i, bits in enumerate(nodes))
    return (word >> (places & (_WORD - 1)).astype(jnp.uint64)) & 1 > 0


def _size(nodes: Array) -> Array:
    return jnp.asarray(sum(lax.population_count(word) for word in nodes), jnp.int64)


def _gamma_ratio(common: Array) -> Array:
    """2 Γ((4+d)/2)² / Γ((3+d)/2)² by Brouncker's continued fraction, to 1 part in a million."""
    centre = common + 2.5
    above, below = 2 * centre + _FRACTION_DEPTH / 2, jnp.ones(())
    for k in range(_FRACTION_DEPTH, 1, -1):
        above, below = 2 * centre * above + (k - 0.5) ** 2 * below, above
    return centre + below / (4 * above)
