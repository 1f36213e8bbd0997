"""The representations of thesis chapters 4 and 5, from a block of stored fields."""

from collections.abc import Callable

import numpy as np

from distsub.arrays import Array, unit
from distsub.faces import grid
from distsub.geometry.volumes import distance_function

#: The voxel grid's resolution, and a voxel's edge: 176 mm in all, which holds the crop.
_VOXELS = 64
_VOXEL_MM = 2.75
#: A raised cosine falls from one to zero within this share of its half-width, either way from its edge.
_ROLL_OFF = 0.5


def _raised_cosine(offset: Array) -> Array:
    fallen = ((offset - 1 + _ROLL_OFF) / (2 * _ROLL_OFF)).clip(0, 1)
    return np.asarray(0.5 + 0.5 * np.cos(np.pi * fallen))


#: name -> the weight at offsets across and up, in half-widths.
_MASKS: dict[str, Callable[[Array, Array], Array]] = {
    "none": lambda u, _: np.ones_like(u),
    "ellipse": lambda u, v: u**2 + v**2 <= 1,
    "gaussian": lambda u, v: np.exp(-(u**2) - v**2),
    "super-gaussian": lambda u, v: np.exp(-(u**3) - v**3),
    "raised-cosine": lambda u, v: _raised_cosine(u) * _raised_cosine(v),
}


def mask(kind: str, centre: float, a: float, b: float) -> Array:
    """Thesis 5.2: `centre` mm above the nose tip, with half-widths a and b mm."""
    across = np.abs(grid.X / a)
    up = np.abs((grid.Y - centre) / b)
    return np.asarray(_MASKS[kind](across, up), np.float32)


def voxel_distances(points: Array) -> Array:
    """(sample, 64, 64, 64): the Manhattan distance to the point cloud, centred on its barycentre."""
    clouds = points[:, grid.INSIDE]
    centred = clouds - clouds.mean(1, keepdims=True)
    cells = (centred / _VOXEL_MM + _VOXELS / 2).astype(int).clip(0, _VOXELS - 1)
    samples = np.arange(len(points))[:, None]
    x, y, z = np.moveaxis(cells, -1, 0)
    occupied = np.zeros((len(points), _VOXELS, _VOXELS, _VOXELS), bool)
    occupied[samples, x, y, z] = True
    bits = np.packbits(occupied.reshape(len(points), -1), axis=1)
    return distance_function(bits, "dt", metric="manhattan")


def _tangents(points: Array, sigma: float) -> tuple[Array, Array]:
    """Two of (sample, 3, row, column): the smoothed surface's derivatives along the grid's x and y."""
    coordinates = np.moveaxis(points, -1, 1)
    return grid.slopes(grid.blurred(coordinates, sigma))


def _normals(u: Array, v: Array) -> Array:
    """(sample, row, column, 3), from the tangents."""
    return unit(np.moveaxis(np.cross(u, v, axis=1), 1, -1))


def _dot(a: Array, b: Array) -> Array:
    return np.asarray((a * b).sum(1))


def surface_normals(points: Array, sigma: float = 1.0) -> Array:
    """(sample, row, column, 3)."""
    return _normals(*_tangents(points, sigma))


def curvatures(points: Array, sigma: float = 2.0) -> dict[str, Array]:
    """Mean and Gaussian curvature, shape index, and the principal direction as (cos 2a, sin 2a), which has no sign."""
    u, v = _tangents(points, sigma)
    uu, uv = grid.slopes(u)
    _, vv = grid.slopes(v)
    normal = np.moveaxis(_normals(u, v), -1, 1)

    # The first and second fundamental forms in their usual letters, the second positive where the face is convex.
    E, F, G = _dot(u, u), _dot(u, v), _dot(v, v)
    L, M, N = -_dot(uu, normal), -_dot(uv, normal), -_dot(vv, normal)

    squared_area = np.maximum(E * G - F * F, 1e-6)
    mean = (L * G - 2 * M * F + N * E) / (2 * squared_area)
    gaussian = (L * N - M**2) / squared_area
    half_difference = np.sqrt(np.maximum(mean**2 - gaussian, 0))  # of the two principal curvatures
    doubled_direction = np.stack([L * G - N * E, M * (E + G) - F * (L + N)], -1)
    return {
        "mean-curvature": mean,
        "gaussian-curvature": gaussian,
        "shape-index": np.arctan2(mean, half_difference) * (2 / np.pi),
        "principal-directions": unit(doubled_direction),
    }
