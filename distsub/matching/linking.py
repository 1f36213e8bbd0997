"""Sets of models that are linked by lying close, found through a tree rather than among all pairs.

A model has a few readings of a short key, and a few of a long signature. Two are close if some readings of their keys
differ by at most 1 in every number, and some of their signatures are within a Euclidean distance of 1.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from distsub.arrays import Array, for_kernel, groups
from distsub.kernels.jit import inline, kernel

#: A model within this distance of another needs no search of its own, if that one's reaches so much further.
_COVERED = 0.25
#: So that rounding never parts a close pair.
_ROUNDING = 1e-3
_FURTHEST = 1 + _COVERED + _ROUNDING
_TREE_AXES = 12
_LEAF = 16
_MOST_FOR_AXES = 2000


def main_axes(signatures: Array, count: int) -> Array:
    """(number, axis), orthonormal. No distance is longer along them alone, so they can rule a pair out."""
    some = signatures[:: math.ceil(len(signatures) / _MOST_FOR_AXES)].reshape(-1, signatures.shape[2]).astype(float)
    deviations = some - some.mean(0)
    axes: Array = np.linalg.eigh(deviations.T @ deviations)[1][:, ::-1][:, :count]
    return axes.astype(np.float32)


class _Tree(NamedTuple):
    """Over one point for each pair of a model's readings: the key, and then the signature along its main axes."""

    points: Array
    owners: Array
    #: The box of each node. The root is 1, the children of n are 2n and 2n + 1, and the second half are the leaves.
    lows: Array
    highs: Array
    leaf_size: int

    @classmethod
    def of(cls, points: Array, owners: Array) -> "_Tree":
        leaves = 1 << (len(points) // _LEAF).bit_length()
        leaf_size = math.ceil(len(points) / leaves)
        # With some points twice, the leaves are equally full, and every cut at a median falls between two of them.
        padded = np.resize(np.arange(len(points)), leaves * leaf_size)
        order = padded[KDTree(points[padded], leaf_size).indices]
        points = points[order]
        lows = [points.reshape(leaves, leaf_size, -1).min(1)]
        highs = [points.reshape(leaves, leaf_size, -1).max(1)]
        while len(lows[0]) > 1:
            lows.insert(0, np.minimum(lows[0][::2], lows[0][1::2]))
            highs.insert(0, np.maximum(highs[0][::2], highs[0][1::2]))
        return cls(points, owners[order], np.vstack([lows[0], *lows]), np.vstack([highs[0], *highs]), leaf_size)


@inline
def _may_hold(lows: Array, highs: Array, box: int, point: Array, key_size: int) -> bool:
    """Whether anything in the box may be within the furthest distance of the point."""
    squares = 0.0
    for axis in range(len(point)):
        gap = max(lows[box, axis] - point[axis], point[axis] - highs[box, axis], 0.0)
        if axis >= key_size:
            squares += gap * gap
        if gap > _FURTHEST or squares > _FURTHEST**2:
            return False
    return True


@inline
def _around(tree: _Tree, point: Array, key_size: int, model: int, seen_by: Array, found: Array, count: int) -> int:
    """Append the owners of the points around this one, each once for a model. Returns their new number."""
    leaves = len(tree.lows) // 2
    node = 1
    while node:
        if _may_hold(tree.lows, tree.highs, node, point, key_size):
            if node < leaves:
                node *= 2
                continue
            for at in range((node - leaves) * tree.leaf_size, (node - leaves + 1) * tree.leaf_size):
                if _may_hold(tree.points, tree.points, at, point, key_size) and seen_by[tree.owners[at]] != model:
                    seen_by[tree.owners[at]] = model
                    found[count] = tree.owners[at]
                    count += 1
        while node % 2:  # up from every right child, and then across
            node //= 2
        node += node > 0
    return count


@inline
def _gaps(readings: Array, first: int, second: int, is_euclidean: bool) -> tuple[float, float]:
    """The least distance between any of two models' readings, and the largest between like ones."""
    least, largest = np.inf, 0.0
    for ours in range(readings.shape[1]):
        for theirs in range(readings.shape[1]):
            gap = 0.0
            for at in range(readings.shape[2]):
                difference = abs(readings[first, ours, at] - readings[second, theirs, at])
                gap = gap + difference * difference if is_euclidean else max(gap, difference)
            gap = math.sqrt(gap) if is_euclidean else gap
            least = min(least, gap)
            largest = max(largest, gap) if ours == theirs else largest
    return least, largest


@inline
def _root(parents: Array, model: int) -> int:
    while parents[model] != model:
        parents[model] = parents[parents[model]]
        model = parents[model]
    return model


class _Work(NamedTuple):
    """An entry for each model. Allocating these in the kernel would take seconds more to compile."""

    parents: Array
    seen_by: Array
    covered_by: Array
    near: Array
    distances: Array

    @classmethod
    def of(cls, count: int) -> "_Work":
        return cls(np.arange(count), np.full(count, -1), np.full(count, -1), np.empty(count, int), np.empty(count))


@kernel
def _link(
    tree: _Tree, points: Array, starts: Array, keys: Array, signatures: Array, sides: Array, is_wide: bool, work: _Work
) -> None:
    """Leave each model's set in `parents`. The first of a crowd covers the rest, so their pairs are never listed."""
    parents, seen_by, covered_by, near, distances = work
    models = len(keys)
    across = sides[0] != sides[-1]
    for model in range(models):
        if covered_by[model] >= 0:
            continue
        count = 0
        for at in range(starts[model], starts[model + 1]):
            count = _around(tree, points[at], keys.shape[2], model, seen_by, near, count)
        slack = _COVERED if is_wide else 0.0
        meets_other_side = False
        for at in range(count):
            other = near[at]
            by_key, key_spread = _gaps(keys, model, other, False)
            by_signature, signature_spread = _gaps(signatures, model, other, True)
            distances[at] = max(by_key, by_signature)
            spread = max(key_spread, signature_spread)
            if sides[other] != sides[model]:
                meets_other_side |= distances[at] <= _FURTHEST
            elif spread <= _COVERED:
                covered_by[other] = model
                slack = max(slack, spread)
        if across and not meets_other_side:
            continue
        for at in range(count):
            other = near[at]
            counts = not across or sides[other] != sides[model] or covered_by[other] == model
            if counts and distances[at] <= 1 + slack + _ROUNDING:
                parents[_root(parents, other)] = _root(parents, model)
    for model in range(models):
        parents[model] = _root(parents, model)


def _points(keys: Array, signatures: Array) -> tuple[Array, Array]:
    """A point for each pair of readings, but none for a key that repeats the model's first; and the owner of each."""
    sketches = signatures @ main_axes(signatures, _TREE_AXES)
    is_new = (keys != keys[:, :1]).any(2)
    is_new[:, 0] = True
    owners, key_readings, readings = np.nonzero(is_new[:, :, None].repeat(signatures.shape[1], 2))
    return np.hstack([keys[owners, key_readings], sketches[owners, readings]], dtype=np.float32), owners


def linked_sets(keys: Array, signatures: Array, sides: Array | None = None, wide: bool = False) -> list[Array]:
    """Sets of two or more positions, such that every close pair is within one.

    Args:
        keys, signatures: (model, reading, number).
        sides: 0 for the first models and 1 for the rest, if only pairs of one from each side are to be linked.
        wide: Also link the pairs that are a quarter further apart.
    """
    if len(keys) < 2:
        return []
    points, owners = _points(keys, signatures)
    starts = np.searchsorted(owners, np.arange(len(keys) + 1))
    sides = np.zeros(len(keys), np.int64) if sides is None else for_kernel(sides, np.int64)
    readings = for_kernel(keys, np.float64), for_kernel(signatures, np.float32)
    work = _Work.of(len(keys))
    _link(_Tree.of(points, owners), points, starts, *readings, sides, wide, work)
    sets = work.parents
    in_company = np.flatnonzero(np.bincount(sets)[sets] > 1)
    return sorted((in_company[members] for members in groups(sets[in_company])), key=min)
