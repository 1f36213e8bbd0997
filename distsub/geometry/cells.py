"""Points gathered into the cubic cells of a grid. One cell is centred on the origin, so the 48 poses keep the grid."""

import numpy as np

from distsub.arrays import Array
from distsub.kernels.jit import kernel

#: A cell's three coordinates are packed into one word, and points further out share the outermost cells.
_BITS = 20
_FURTHEST = (1 << _BITS - 1) - 1
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_FREE = -1


@kernel
def _number_cells(points: Array, size: float, table: Array, keys: Array, cells: Array) -> int:
    """`table` holds the cells' numbers by hash, with linear probing; its length is a power of two."""
    mask, count, last_key, last_cell = np.uint64(len(table) - 1), 0, -1, 0
    for at in range(len(points)):
        key = 0
        for axis in range(3):
            key = key << _BITS | int(min(max(np.rint(points[at, axis] / size), -_FURTHEST), _FURTHEST)) + _FURTHEST
        if key != last_key:
            slot = np.uint64(key) * _MULTIPLIER >> np.uint64(40) & mask
            while table[slot] != _FREE and keys[table[slot]] != key:
                slot = (slot + np.uint64(1)) & mask
            if table[slot] == _FREE:
                table[slot], keys[count] = count, key
                count += 1
            last_key, last_cell = key, table[slot]
        cells[at] = last_cell
    return count


def cells_of(points: Array, size: float) -> tuple[Array, int]:
    """The number of each point's cell among those that hold any, and their count. Further columns are ignored."""
    table = np.full(1 << (2 * len(points)).bit_length(), _FREE, np.int32)
    keys = np.empty(len(points), np.int64)
    cells = np.empty(len(points), np.int32)
    return cells, _number_cells(points, size, table, keys, cells)
