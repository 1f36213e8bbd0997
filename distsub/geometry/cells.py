"""Points gathered into the cubic cells of a grid. One cell is centred on the origin, so the 48 poses keep the grid."""

import numpy as np

from distsub.arrays import Array
from distsub.kernels.jit import inline, kernel
from distsub.kernels.vectors import row

#: A cell's three coordinates are packed into one word, and points further out share the outermost cells.
_BITS = 20
_MIDDLE = 1 << _BITS - 1
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_FREE = -1


@inline
def _place(coordinate: float) -> int:
    return int(min(max(coordinate + (_MIDDLE + 0.5), 0.0), 2.0 * _MIDDLE - 1))


@kernel
def _number_cells(points: Array, size: float, table: Array, keys: Array, cells: Array) -> int:
    """`table` holds the cells' numbers by hash, with linear probing; its length is a power of two."""
    mask, count, last_key, last_cell, scale = np.uint64(len(table) - 1), 0, -1, 0, 1 / size
    for at in range(len(points)):
        x, y, z = row(points, at)
        key = _place(x * scale) << 2 * _BITS | _place(y * scale) << _BITS | _place(z * scale)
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
    """The number of each point's cell among those that hold any, and their count."""
    table = np.full(1 << (2 * len(points)).bit_length(), _FREE, np.int32)
    keys = np.empty(len(points), np.int64)
    cells = np.empty(len(points), np.int32)
    return cells, _number_cells(points, size, table, keys, cells)
