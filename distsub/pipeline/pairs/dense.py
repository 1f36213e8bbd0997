"""Dense distance matrices, written by the workers a tile at a time. A run that was stopped is resumed."""

from collections.abc import Iterator
from functools import partial
from typing import Protocol

import numpy as np

from distsub.arrays import Array, spans
from distsub.matching import Matcher
from distsub.pipeline.pairs.tiles import Tile, Tiling
from distsub.runtime.cluster import Cluster

#: What to do about a matrix that is too large for its disk.
ADVICE = "--top-k K keeps only each model's K nearest"
#: A tile's first row and column.
Corner = tuple[int, int]
_TRANSPOSED_ROWS = 64


class Sink(Protocol):
    def write(self, row: int, column: int, values: Array) -> None: ...


def _transposed(values: Array) -> Array:
    """A few rows at a time: one plain transposing copy of a large tile misses the cache at every step."""
    out = np.empty(values.shape[::-1], values.dtype)
    for rows in spans(len(values), _TRANSPOSED_ROWS):
        out[:, rows] = values[rows].T
    return out


def _write_tile(matcher: Matcher, sink: Sink, tile: Tile) -> Corner:
    values = np.empty((len(tile.queries), len(tile.targets)), np.float32)
    for strip in tile.strips(matcher):
        values[strip.rows, strip.columns] = strip.distances
        if tile.diagonal and strip.mirrored:
            values[strip.columns, strip.rows] = _transposed(strip.distances)
    row, column = tile.corner
    if tile.symmetric and not tile.diagonal:
        sink.write(column, row, _transposed(values))
    sink.write(row, column, values)  # last, since it stands for both when resuming
    return tile.corner


def write_tiles(tiling: Tiling, sink: Sink, done: set[Corner], cluster: Cluster) -> Iterator[Corner]:
    """Write the tiles that are not `done`, and give the corner of each once it is written."""
    if tiling.symmetric:
        done = {(row, column) for row, column in done if row <= column}
    count = len(tiling) - len(done)
    missing = (tile for tile in tiling if tile.corner not in done)
    work = partial(_write_tile, tiling.matcher, sink)
    for _, corner in cluster.map(work, missing, tiling.seconds * count / len(tiling), count):
        yield corner
