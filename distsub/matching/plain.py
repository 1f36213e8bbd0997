"""Matching of one vector a model."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from distsub.arrays import Array, aligned_zeros, unit
from distsub.kernels.jit import inline, kernel
from distsub.kernels.simd import LANES, Vector, fma, lane_sum, load, magnitude, splat, square_root
from distsub.matching import Distances

#: Features a pass, so that a run of targets stays in the cache however long the vectors are.
_SLICE = 96 * LANES * 3
_TARGET_RUN = 32
_L1, _SQUARES, _POINTS = range(3)
#: What the kernel sums for each metric.
_SUMS = {"cosine": _SQUARES, "l1": _L1, "l2": _SQUARES, "squared": _SQUARES, "points": _POINTS}


@inline
def _add(metric: int, a: Array, i: int, b: Array, j: int, total: Vector) -> Vector:
    difference = load(a, i) - load(b, j)
    if metric == _L1:
        return total + magnitude(difference)
    if metric == _SQUARES:
        return fma(difference, difference, total)
    y, z = load(a, i + LANES) - load(b, j + LANES), load(a, i + 2 * LANES) - load(b, j + 2 * LANES)
    return total + square_root(fma(difference, difference, fma(y, y, z * z)))


@inline
def _accumulate(metric: int, queries: Array, targets: Array, sums: Array) -> None:
    size, step = queries.shape[1], LANES * (3 if metric == _POINTS else 1)
    for run in range(0, len(targets), _TARGET_RUN):
        for start in range(0, size, _SLICE):
            for q in range(0, len(queries), 2):
                for t in range(run, min(run + _TARGET_RUN, len(targets)), 2):
                    s00 = s01 = s10 = s11 = splat(0)
                    for k in range(start, min(start + _SLICE, size), step):
                        i, j = q * size + k, t * size + k
                        s00 = _add(metric, queries, i, targets, j, s00)
                        s01 = _add(metric, queries, i, targets, j + size, s01)
                        s10 = _add(metric, queries, i + size, targets, j, s10)
                        s11 = _add(metric, queries, i + size, targets, j + size, s11)
                    sums[q, t] += lane_sum(s00)
                    sums[q, t + 1] += lane_sum(s01)
                    sums[q + 1, t] += lane_sum(s10)
                    sums[q + 1, t + 1] += lane_sum(s11)


@kernel
def _differences(metric: int, queries: Array, targets: Array, sums: Array) -> None:
    """Sums over differences, which lose nothing for close pairs. Both counts of rows are even."""
    if metric == _L1:
        _accumulate(_L1, queries, targets, sums)
    elif metric == _SQUARES:
        _accumulate(_SQUARES, queries, targets, sums)
    else:
        _accumulate(_POINTS, queries, targets, sums)


@dataclass(frozen=True)
class PlainMatcher:
    """Metrics: cosine, l1, l2, squared (l2 squared), and points (the summed distances of 3D points)."""

    metric: str
    dimension: int

    @property
    def pair_seconds(self) -> float:
        return 6e-9 + 3e-11 * self.dimension

    @property
    def row_bytes(self) -> int:
        return 4 * self.dimension

    def pack(self, features: Array) -> Array:
        """An even number of rows, each in whole runs of LANES entries. A run of points is all x, all y, all z."""
        count = len(features)
        coordinates = 3 if self.metric == "points" else 1
        entries = self.dimension // coordinates
        rows = features.reshape(count, self.dimension)
        if self.metric == "cosine":
            rows = unit(rows)

        even_count = count + count % 2
        runs = math.ceil(entries / LANES)
        padded = aligned_zeros((even_count, runs * LANES, coordinates))
        padded[:count, :entries] = rows.reshape(count, entries, coordinates)
        by_coordinate = padded.reshape(even_count, runs, LANES, coordinates).swapaxes(2, 3)
        return by_coordinate.reshape(even_count, runs * LANES * coordinates)

    def against(self, targets: Array) -> Distances:
        return partial(self._distances, self.pack(targets), len(targets))

    def _distances(self, packed_targets: Array, count: int, queries: Array) -> Array:
        packed_queries = self.pack(queries)
        padded_sums = np.zeros((len(packed_queries), len(packed_targets)), np.float32)
        _differences(_SUMS[self.metric], packed_queries, packed_targets, padded_sums)
        sums = padded_sums[: len(queries), :count]
        if self.metric == "l2":
            return np.sqrt(sums)
        if self.metric == "cosine":
            return sums / 2  # for unit vectors, |a - b|^2 = 2 (1 - cos)
        return sums
