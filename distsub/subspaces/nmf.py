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
_COEFFICIENT_UPDATES, _COMPONENT_UPDATES = 60, 16
# Multiplicative updates cannot leave zero, and denormal numbers are slow.
_FLOOR = 1e-9


def _improve(factor: Array, gram: Array, target: Array, updates: int) -> Array:
    """Multiplicative updates of `factor`, (dimension, anything), towards gram @ factor == target."""
    floor = _FLOOR * factor.max(0) + 1e-20
    for _ in range(updates):
        factor = np.maximum(factor * target / (gram @ factor), floor)
    return factor


def coefficients(components: Array, gram: Array, block: Array, updates: int = _COEFFICIENT_UPDATES) -> Array:
    """(dimension, row), non-negative: least squares, clipped, then improved."""
    target = components @ block.T
    rough = (np.linalg.pinv(gram.astype(np.float64), 1e-7, hermitian=True) @ target).astype(block.dtype)
    return _improve(np.maximum(rough, 0.01 * rough.max(0).clip(1e-20)), gram, target, updates)


def _statistics(components: Array, gram: Array, block: Array) -> list[Array]:
    weights = coefficients(components, gram, block)
    return [weights @ weights.T, weights @ block]


def fit_nmf(rows: Stream, dimension: int, seed: int = 0, passes: int = PASSES) -> Subspace:
    """Non-negative components of non-negative rows. Features come from their pseudo-inverse, as in the thesis."""
    first = rows.peek()
    components = unit(np.random.default_rng(seed).random((dimension, first.shape[1]), first.dtype) + 0.01)
    for _ in range(passes):
        gram, target = rows.total(partial(_statistics, components, components @ components.T))
        for span in spans(components.shape[1], 1024):  # a slice at a time stays in the cache
            components[:, span] = _improve(components[:, span], gram, target[:, span], _COMPONENT_UPDATES)
        components = unit(components)
    precise = components.astype(np.float64)
    inverse = precise.T @ np.linalg.pinv(precise @ precise.T, 1e-10, hermitian=True)
    return Subspace(np.zeros_like(components[0]), inverse.astype(components.dtype), components)
