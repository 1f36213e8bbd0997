"""Connected components. SciPy's take longer to import than a query takes."""

import numpy as np

from distsub.arrays import Array, for_kernel
from distsub.kernels.jit import inline, kernel


@inline
def root(parents: Array, node: int) -> int:
    """In a union-find forest, whose paths it halves."""
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


@kernel
def _label(firsts: Array, seconds: Array, labels: Array) -> None:
    parents = np.arange(len(labels))
    for link in range(len(firsts)):
        one, other = root(parents, firsts[link]), root(parents, seconds[link])
        parents[max(one, other)] = min(one, other)
    count = 0
    for node in range(len(labels)):
        if parents[node] == node:
            labels[node] = count
            count += 1
        else:
            labels[node] = labels[parents[node]]


def components(count: int, firsts: Array, seconds: Array) -> Array:
    """A label for each of `count` nodes, from zero up, which is the same for those that these links connect.

    >>> components(4, np.array([3]), np.array([1]))
    array([0, 1, 2, 1])
    """
    labels = np.empty(count, np.int64)
    _label(for_kernel(firsts, np.int64), for_kernel(seconds, np.int64), labels)
    return labels
