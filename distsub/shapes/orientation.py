"""The orientation field: how much surface lies in each cell and faces each of a cube's 13 axes."""

import numpy as np

from distsub.arrays import Array, Number, aligned_zeros, unit
from distsub.geometry.poses import pose_volume
from distsub.kernels.jit import inline, kernel
from distsub.kernels.simd import LANES, fma, load, store
from distsub.shapes.pooling import pooling
from distsub.shapes.surface import Surface

BOX, GRID, CELLS = 2.25, 16, 8
#: Through opposite faces, edges and corners. A file's winding, which is often wrong, does not matter.
_AXES = unit(np.array(list(np.ndindex(3, 3, 3)))[14:] - 1.0)
_CHANNELS = 16
_POOLING = pooling(GRID, CELLS)
SHAPE = (len(_AXES), CELLS, CELLS, CELLS)


@inline
def _cell(coordinate: Number) -> tuple[int, Number]:
    """The grid node below a coordinate, and the share of the next one. Outliers fall on the border."""
    position: Number = min(max(coordinate * np.float32(GRID / 2 / BOX) + np.float32(GRID / 2 - 0.5), 0), GRID - 1)
    node = min(int(position), GRID - 2)
    return node, np.float32(position - node)


@kernel
def _splat(points: Array, first_points: Array, normals: Array, axes: Array, shares: Array, grid: Array) -> None:
    """Add each point's area to its eight nodes, shared among the axes by the 16th power of the cosine."""
    one = np.float32(1)
    for face in range(len(normals)):
        for at in range(0, _CHANNELS, LANES):
            power = load(axes, at) * normals[face, 0]
            power = fma(load(axes, _CHANNELS + at), normals[face, 1], power)
            power = fma(load(axes, 2 * _CHANNELS + at), normals[face, 2], power)
            for _ in range(4):
                power = power * power
            store(shares, at, power)
        for point in range(first_points[face], first_points[face + 1]):
            (x, u), (y, v), (z, w) = _cell(points[point, 0]), _cell(points[point, 1]), _cell(points[point, 2])
            for corner in range(8):
                i, j, k = corner >> 2, corner >> 1 & 1, corner & 1
                weight = points[point, 3] * (u if i else one - u) * (v if j else one - v) * (w if k else one - w)
                node = (((x + i) * GRID + y + j) * GRID + z + k) * _CHANNELS
                for at in range(0, _CHANNELS, LANES):
                    store(grid, node + at, fma(weight, load(shares, at), load(grid, node + at)))


def orientation_field(surface: Surface, frame: Array) -> Array:
    """SHAPE, from 0 to 1: the square roots of shares of the area."""
    turn, axes = np.eye(4, dtype=np.float32), np.zeros((3, _CHANNELS), np.float32)
    turn[:3, :3], axes[:, : len(_AXES)] = frame, frame @ _AXES.T
    grid = aligned_zeros((GRID**3 * _CHANNELS,))
    _splat(surface.points @ turn, surface.first_points, surface.normals, axes, aligned_zeros((_CHANNELS,)), grid)
    for done in range(3):
        grid = _POOLING @ grid.reshape(CELLS**done, GRID, -1)
    cells = grid.reshape(CELLS, CELLS, CELLS, _CHANNELS)[..., : len(_AXES)]
    roots: Array = np.sqrt(np.moveaxis(cells, -1, 0) / cells.sum())
    return roots


def pose_orientation(field: Array, matrix: Array) -> Array:
    posed: Array = pose_volume(field, matrix)[np.abs(_AXES @ matrix @ _AXES.T).argmax(1)]
    return posed
