"""The thesis's 48 x 48 pose matrix and its greedy assignment, one pair at a time and all in the nearest cache."""

import numpy as np

from distsub.arrays import Array, Number
from distsub.geometry.poses import COUNT
from distsub.kernels.jit import inline, kernel
from distsub.kernels.simd import (
    LANES,
    Vector,
    fma,
    greater,
    if_less,
    least_lane,
    lesser,
    load,
    magnitude,
    splat,
    square_root,
    store,
    truncate,
)

COSINE, L1, L2 = range(3)
#: A distance becomes a whole number of this many steps, which leaves six bits of a key for a pose.
STEPS = float(2**25 - 64)
_TAKEN = np.int32(2**31 - 1)
_POSES = np.arange(COUNT, dtype=np.int32)
_TARGET_RUN = 8


@inline
def _add(metric: int, a: float, b: tuple[Vector, ...], sums: tuple[Vector, ...]) -> tuple[Vector, ...]:
    if metric == COSINE:
        return fma(a, b[0], sums[0]), fma(a, b[1], sums[1]), fma(a, b[2], sums[2])
    d0, d1, d2 = a - b[0], a - b[1], a - b[2]
    if metric == L1:
        return sums[0] + magnitude(d0), sums[1] + magnitude(d1), sums[2] + magnitude(d2)
    return fma(d0, d0, sums[0]), fma(d1, d1, sums[1]), fma(d2, d2, sums[2])


@inline
def _keep(metric: int, keys: Array, at: int, sums: tuple[Vector, ...], scale: Number) -> None:
    for part in range(3):
        distance = sums[part]
        if metric == COSINE:
            distance = 1 - distance
        elif metric == L2:
            distance = square_root(distance)
        store(keys, at + part * LANES, truncate(lesser(greater(distance * scale, 0), STEPS)) << 6)


@inline
def _pose_matrix(metric: int, query: Array, target: Array, scale: Number, keys: Array) -> None:
    """Keys of all distances between query (pose, feature) and target (feature, pose), 4 x 3 registers at a time."""
    for column in range(0, COUNT, 3 * LANES):
        for row in range(0, COUNT, 4):
            s0 = s1 = s2 = s3 = (splat(0), splat(0), splat(0))
            for k in range(len(target)):
                at = k * COUNT + column
                b = load(target, at), load(target, at + LANES), load(target, at + 2 * LANES)
                s0, s1 = _add(metric, query[row, k], b, s0), _add(metric, query[row + 1, k], b, s1)
                s2, s3 = _add(metric, query[row + 2, k], b, s2), _add(metric, query[row + 3, k], b, s3)
            _keep(metric, keys, row * COUNT + column, s0, scale)
            _keep(metric, keys, (row + 1) * COUNT + column, s1, scale)
            _keep(metric, keys, (row + 2) * COUNT + column, s2, scale)
            _keep(metric, keys, (row + 3) * COUNT + column, s3, scale)


@inline
def _greedy(keys: Array, work: Array) -> int:
    """The cost of table 6.1, in steps.

    Taking the least entry again and again gives the one stable matching of rows to columns. So every free
    row bids, all at once, for its best column among those it would win; nothing is sorted or searched twice.
    """
    held, free, bids = work[0], work[1], work[2]
    for pose in range(COUNT):
        held[pose], free[pose] = _TAKEN, pose
    waiting = COUNT
    while waiting:
        for turn in range(waiting):
            row = free[turn]
            best = truncate(splat(0)) | _TAKEN
            for at in range(0, COUNT, LANES):
                key = load(keys, row * COUNT + at)
                best = lesser(best, if_less(key | row, load(held, at), key | load(_POSES, at), _TAKEN))
            bids[turn] = least_lane(best)
        left = 0
        for turn in range(waiting):
            column = np.uint64(bids[turn] & 63)
            offer, standing = (bids[turn] & ~63) | free[turn], held[column]
            held[column] = min(offer, standing)
            free[np.uint64(left)] = max(offer, standing) & 63
            left += standing != _TAKEN
        waiting = left
    cost = 0
    for pose in range(COUNT):
        cost += held[pose] >> 6
    return cost


@inline
def _least(keys: Array) -> int:
    best = load(keys, 0)
    for at in range(LANES, COUNT * COUNT, LANES):
        best = lesser(best, load(keys, at))
    return int(least_lane(best) >> 6)


@kernel
def greedy_cost(keys: Array, work: Array) -> int:
    return _greedy(keys, work)


@kernel
def pose_distances(
    queries: Array, targets: Array, reach: tuple[Array, Array], metric: int, assign: bool, work: Array, out: Array
) -> None:
    """out[q, t]: the mean assigned distance, or the least. No distance exceeds reach[0][q] + reach[1][t]."""
    keys = work[3:]
    for run in range(0, len(targets), _TARGET_RUN):
        for q in range(len(queries)):
            for t in range(run, min(run + _TARGET_RUN, len(targets))):
                scale = np.float32(STEPS / (reach[0][q] + reach[1][t]))
                if metric == COSINE:  # a constant in each branch, so that each gets its own inner loop
                    _pose_matrix(COSINE, queries[q], targets[t], scale, keys)
                elif metric == L1:
                    _pose_matrix(L1, queries[q], targets[t], scale, keys)
                else:
                    _pose_matrix(L2, queries[q], targets[t], scale, keys)
                out[q, t] = (_greedy(keys, work) / COUNT if assign else _least(keys)) / scale
