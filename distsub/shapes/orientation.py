"""The orientation field: how much surface lies in each cell and faces each of a cube's 13 axes."""

import itertools

import numpy as np

from distsub.arrays import Array, Number, aligned_zeros, unit
from distsub.geometry.poses import pose_volume
from distsub.kernels.jit import inline, kernel
from distsub.kernels.simd import LANES, fma, load, store
from distsub.shapes.pooling import pooling
from distsub.shapes.surface import Surface

#: Area is gathered on GRID^3 nodes in the cube that reaches BOX mean radii from the centre, and pooled to CELLS^3.
BOX = 2.25
GRID = 16
CELLS = 8
_NEIGHBOURS = np.array(list(itertools.product((-1.0, 0.0, 1.0), repeat=3)))
#: Through opposite faces, edges and corners: one of each opposite pair of a voxel's 26 neighbours.
#: Axes have no sign, so a file's winding, which is often wrong, does not matter.
_AXES = unit(_NEIGHBOURS[14:])
#: The axes, padded to whole vectors.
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


def _area_by_node(surface: Surface, frame: Array) -> Array:
    """(x, y, z, channel), flat."""
    turn = np.eye(4, dtype=np.float32)  # the fourth column of the points is their area
    turn[:3, :3] = frame
    # Turning 13 axes back is cheaper than turning every normal.
    axes = np.zeros((3, _CHANNELS), np.float32)
    axes[:, : len(_AXES)] = frame @ _AXES.T
    shares = aligned_zeros((_CHANNELS,))
    grid = aligned_zeros((GRID**3 * _CHANNELS,))
    _splat(surface.points @ turn, surface.first_points, surface.normals, axes, shares, grid)
    return grid


def orientation_field(surface: Surface, frame: Array) -> Array:
    """(axis, x, y, z), from 0 to 1: the square roots of shares of the area."""
    grid = _area_by_node(surface, frame)
    for pooled_axes in range(3):
        grid = _POOLING @ grid.reshape(CELLS**pooled_axes, GRID, -1)
    cells = grid.reshape(CELLS, CELLS, CELLS, _CHANNELS)[..., : len(_AXES)]
    shares: Array = np.moveaxis(cells, -1, 0) / cells.sum()
    return np.sqrt(shares)


def pose_orientation(field: Array, matrix: Array) -> Array:
    """A pose moves the cells, and takes each of the 13 axes to another."""
    source_axes = np.abs(_AXES @ matrix @ _AXES.T).argmax(1)
    posed: Array = pose_volume(field, matrix)[source_axes]
    return posed
