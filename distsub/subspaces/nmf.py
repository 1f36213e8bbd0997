"""NMF by Lee and Seung's multiplicative updates, over streamed blocks.

A row's coefficients are found again in each pass rather than kept, so nothing grows with the number of rows.
Both updates are repeated on small Gram matrices, which costs little beside a pass (Gillis and Glineur, 2012).
"""

from functools import partial

import numpy as np

from distsub.arrays import Array, spans, unit
from distsub.subspaces.linear import Subspace
from distsub.subspaces.streams import Stream

PASSES = 30
_COEFFICIENT_UPDATES = 60
_COMPONENT_UPDATES = 16
#: Multiplicative updates cannot leave zero, and denormal numbers are slow.
_FLOOR = 1e-9
#: Components are updated this many columns at a time, which stay in the cache.
_COLUMNS_AT_ONCE = 1024


def fit_nmf(rows: Stream, dimension: int, seed: int = 0, passes: int = PASSES) -> Subspace:
    """Non-negative components of non-negative rows. Features come from their pseudo-inverse, as in the thesis."""
    example = rows.peek()
    width = example.shape[1]
    rng = np.random.default_rng(seed)
    components = unit(rng.random((dimension, width), example.dtype) + 0.01)
    for _ in range(passes):
        gram, target = rows.total(partial(_normal_equations, components, components @ components.T))
        for span in spans(width, _COLUMNS_AT_ONCE):
            components[:, span] = _improve(components[:, span], gram, target[:, span], _COMPONENT_UPDATES)
        components = unit(components)
    return Subspace(np.zeros(width, components.dtype), _pseudo_inverse(components), components)


def _normal_equations(components: Array, gram: Array, block: Array) -> list[Array]:
    """A block's share of the least-squares problem for the components: a Gram matrix and a target."""
    weights = _coefficients(components, gram, block)
    return [weights @ weights.T, weights @ block]


def _coefficients(components: Array, gram: Array, block: Array) -> Array:
    """(dimension, row), non-negative: least squares, clipped, then improved."""
    target = components @ block.T
    inverse = np.linalg.pinv(gram.astype(np.float64), 1e-7, hermitian=True)
    unconstrained = (inverse @ target).astype(block.dtype)
    floor = 0.01 * unconstrained.max(0).clip(1e-20)
    return _improve(np.maximum(unconstrained, floor), gram, target, _COEFFICIENT_UPDATES)


def _improve(factor: Array, gram: Array, target: Array, updates: int) -> Array:
    """Multiplicative updates of `factor`, (dimension, anything), towards gram @ factor == target."""
    floor = _FLOOR * factor.max(0) + 1e-20
    for _ in range(updates):
        factor = np.maximum(factor * target / (gram @ factor), floor)
    return factor


def _pseudo_inverse(components: Array) -> Array:
    """Through the small Gram matrix, which squares the condition number and so needs float64."""
    precise = components.astype(np.float64)
    inverse: Array = precise.T @ np.linalg.pinv(precise @ precise.T, 1e-10, hermitian=True)
    return inverse.astype(components.dtype)
