"""Exact surface voxelisation."""

import numpy as np

from distsub.arrays import Array
from distsub.kernels.jit import inline, kernel
from distsub.kernels.vectors import Point, corners, cross, dot, minus

#: A voxel reaches this far (in voxels) past its walls, so that a flat part that lies in a wall fills
#: both layers, whichever way it was rounded.
MARGIN = 1e-4


@inline
def _shadow(a: Point, b: Point, c: Point, axis: Point, half: float) -> tuple[Point, float, float]:
    """An axis, with the range along it of the centres of voxels that touch the triangle."""
    reach = half * (abs(axis[0]) + abs(axis[1]) + abs(axis[2]))
    p, q, r = dot(a, axis), dot(b, axis), dot(c, axis)
    return axis, min(p, q, r) - reach, max(p, q, r) + reach


@inline
def _span(p: float, q: float, r: float, half: float, size: int) -> tuple[int, int]:
    """The first and last voxel along an axis whose centre, a whole number, is near enough to the triangle."""
    low, high = max(min(p, q, r) - half, 0.0), min(max(p, q, r) + half, size - 1.0)
    return int(np.ceil(min(low, size))), int(np.floor(max(high, -1.0)))


@inline
def _narrow(shadow: tuple[Point, float, float], x: int, y: int, low: float, high: float) -> tuple[float, float]:
    """Narrow a range of z, in column (x, y), to where this axis does not separate voxel from triangle."""
    axis, least, most = shadow
    at = axis[0] * x + axis[1] * y
    if axis[2] == 0:
        return (low, high) if least <= at <= most else (1.0, 0.0)
    first, second = (least - at) / axis[2], (most - at) / axis[2]
    return max(low, min(first, second)), min(high, max(first, second))


@inline
def _within_grid(a: Point, b: Point, c: Point, size: int) -> bool:
    least = min(a[0], a[1], a[2], b[0], b[1], b[2], c[0], c[1], c[2])
    most = max(a[0], a[1], a[2], b[0], b[1], b[2], c[0], c[1], c[2])
    return least >= -0.5 and most <= size - 0.5


@kernel
def _mark(vertices: Array, faces: Array, half: float, grid: Array) -> None:
    """The separating-axis test, solved for a whole column of voxels at once."""
    size = len(grid)
    for face in range(len(faces)):
        a, b, c = corners(vertices, faces, face)
        x0, x1 = _span(a[0], b[0], c[0], half, size)
        y0, y1 = _span(a[1], b[1], c[1], half, size)
        z0, z1 = _span(a[2], b[2], c[2], half, size)
        if (x0 == x1) + (y0 == y1) + (z0 == z1) >= 2 and _within_grid(a, b, c, size):
            for x in range(x0, x1 + 1):  # a triangle within one row of voxels touches all that it spans
                for y in range(y0, y1 + 1):
                    for z in range(z0, z1 + 1):
                        grid[x, y, z] = True
            continue
        e, f, g = minus(b, a), minus(c, b), minus(a, c)
        # The spans have tested the grid's axes. Left are the normal, and each edge crossed with each of those axes.
        # The three without z come first, since they can rule out a whole column.
        shadows = (
            _shadow(a, b, c, (-e[1], e[0], 0.0), half),
            _shadow(a, b, c, (-f[1], f[0], 0.0), half),
            _shadow(a, b, c, (-g[1], g[0], 0.0), half),
            _shadow(a, b, c, cross(e, f), half),
            _shadow(a, b, c, (0.0, -e[2], e[1]), half),
            _shadow(a, b, c, (0.0, -f[2], f[1]), half),
            _shadow(a, b, c, (0.0, -g[2], g[1]), half),
            _shadow(a, b, c, (e[2], 0.0, -e[0]), half),
            _shadow(a, b, c, (f[2], 0.0, -f[0]), half),
            _shadow(a, b, c, (g[2], 0.0, -g[0]), half),
        )
        for x in range(x0, x1 + 1):
            for y in range(y0, y1 + 1):
                low, high = float(z0), float(z1)
                for shadow in shadows:
                    low, high = _narrow(shadow, x, y, low, high)
                    if low > high:
                        break
                else:
                    for z in range(int(np.ceil(low)), int(high) + 1):
                        grid[x, y, z] = True


def voxelise(vertices: Array, faces: Array, resolution: int, box: float, margin: float = MARGIN) -> Array:
    """(R, R, R) booleans: the voxels of the cube [-box, box]^3 that the triangles pass through."""
    grid = np.zeros((resolution,) * 3, bool)
    in_voxels = vertices * (resolution / (2 * box)) + (resolution - 1) / 2  # centres are at whole numbers
    _mark(in_voxels, faces, 0.5 + margin, grid)
    return grid
