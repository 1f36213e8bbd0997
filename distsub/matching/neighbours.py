"""Lists of the k nearest targets. Ties go to the lower index, whatever the order in which tiles arrive."""

from dataclasses import dataclass

import numpy as np

from distsub.arrays import Array, for_kernel
from distsub.kernels.jit import inline, kernel

#: The index in a place that no target fills. Its distance is infinite.
NOBODY = np.iinfo(np.int32).max
_ALL_BUT_SIGN = 0x7FFF_FFFF


@inline
def _insert(indices: Array, distances: Array, row: int, index: int, distance: float) -> None:
    """Put a target in its place in one sorted list, if it beats the last."""
    place = indices.shape[1] - 1
    if (distance, index) < (distances[row, place], indices[row, place]):
        while place > 0 and (distance, index) < (distances[row, place - 1], indices[row, place - 1]):
            indices[row, place], distances[row, place] = indices[row, place - 1], distances[row, place - 1]
            place -= 1
        indices[row, place], distances[row, place] = index, distance


@kernel
def _offer(
    tile: Array, rows: Array, columns: Array, by_row: tuple[Array, Array], by_column: tuple[Array, Array]
) -> None:
    """Offer each distance to its row's list and, if there are any, to its column's. Nothing lists itself."""
    bars = np.full(len(columns), -np.inf, np.float32)
    for j in range(len(by_column[1])):
        bars[j] = by_column[1][j, -1]
    for i in range(len(rows)):
        bar = by_row[1][i, -1]
        for j in range(len(columns)):
            distance = tile[i, j]
            if distance <= max(bar, bars[j]) and rows[i] != columns[j]:
                if distance <= bar:
                    _insert(by_row[0], by_row[1], i, columns[j], distance)
                    bar = by_row[1][i, -1]
                if distance <= bars[j]:
                    _insert(by_column[0], by_column[1], j, rows[i], distance)
                    bars[j] = by_column[1][j, -1]


@kernel
def _take(rows: Array, targets: Array, offered: Array, indices: Array, distances: Array) -> None:
    for at in range(len(rows)):
        row = rows[at]
        if offered[at] <= distances[row, -1] and targets[at] not in indices[row]:
            _insert(indices, distances, row, targets[at], offered[at])


@dataclass(frozen=True)
class Neighbours:
    """A list of the k nearest targets for each query."""

    indices: Array  #: (query, k) int32, nearest first
    distances: Array  #: (query, k) float32

    @classmethod
    def empty(cls, count: int, k: int) -> "Neighbours":
        return cls(np.full((count, k), NOBODY, np.int32), np.full((count, k), np.inf, np.float32))

    def __getitem__(self, rows: Array | slice) -> "Neighbours":
        return Neighbours(self.indices[rows], self.distances[rows])

    def offer(self, tile: Array, rows: Array, columns: Array, mirror: "Neighbours | None" = None) -> None:
        """Take in a tile with a row for each list. `mirror`, with a list for each column, takes its transpose."""
        mirror = mirror or Neighbours.empty(0, 1)
        by_row = (self.indices, self.distances)
        by_column = (mirror.indices, mirror.distances)
        _offer(tile, rows.astype(np.int32), columns.astype(np.int32), by_row, by_column)

    def take(self, rows: Array, targets: Array, distances: Array) -> None:
        """Take in single entries, each for one row. A list may be offered one target several times."""
        entries = (for_kernel(rows, np.int32), for_kernel(targets, np.int32), for_kernel(distances, np.float32))
        _take(*entries, self.indices, self.distances)

    def merge(self, rows: Array, other: "Neighbours") -> None:
        """Take in lists for these rows, drawn from targets that they have not met."""
        indices = np.hstack([self.indices[rows], other.indices])
        distances = np.hstack([self.distances[rows], other.distances])
        k = self.indices.shape[1]
        nearest = np.sort(sort_keys(distances, indices), axis=1)[:, :k]
        self.distances[rows], self.indices[rows] = split_keys(nearest)


def sort_keys(distances: Array, indices: Array) -> Array:
    """int64 keys in the order of (distance, index). Sorting keys is several times faster than an argsort."""
    bits = (distances + np.float32(0)).view(np.int32)  # adding zero turns -0.0 into 0.0
    keys: Array = _flip_negatives(bits).astype(np.int64) << 32 | indices
    return keys


def split_keys(keys: Array) -> tuple[Array, Array]:
    """The distances and indices that `sort_keys` made these keys of."""
    bits = (keys >> 32).astype(np.int32)
    return _flip_negatives(bits).view(np.float32), keys.astype(np.int32)


def _flip_negatives(bits: Array) -> Array:
    """A float's bits sort as the float does, except that negative ones run backwards. This is its own inverse."""
    flipped: Array = bits ^ (bits >> 31 & _ALL_BUT_SIGN)
    return flipped
