"""The representations of thesis chapters 4 and 5, from a block of stored fields."""

import numpy as np

from distsub.arrays import Array, unit
from distsub.faces import grid
from distsub.geometry.volumes import distance_function

_VOXELS, _VOXEL_MM = 64, 2.75
_ROLL_OFF = 0.5


def mask(kind: str, centre: float, a: float, b: float) -> Array:
    """Thesis 5.2: `centre` mm above the nose tip, with half-widths a and b mm."""
    u, v = np.abs(grid.X / a), np.abs((grid.Y - centre) / b)

    def raised_cosine(t: Array) -> Array:
        return np.asarray(0.5 + 0.5 * np.cos(np.pi * ((t - 1 + _ROLL_OFF) / (2 * _ROLL_OFF)).clip(0, 1)))

    shapes = {
        "none": np.ones_like(u),
        "ellipse": u**2 + v**2 <= 1,
        "gaussian": np.exp(-(u**2) - v**2),
        "super-gaussian": np.exp(-(u**3) - v**3),
        "raised-cosine": raised_cosine(u) * raised_cosine(v),
    }
    return np.asarray(shapes[kind], np.float32)


def voxel_distances(points: Array) -> Array:
    """(sample, 64, 64, 64): the Manhattan distance to the point cloud, centred on its barycentre."""
    cloud = points[:, grid.INSIDE]
    cells = ((cloud - cloud.mean(1, keepdims=True)) / _VOXEL_MM + _VOXELS / 2).astype(int).clip(0, _VOXELS - 1)
    occupied = np.zeros((len(points), *(_VOXELS,) * 3), bool)
    occupied[np.arange(len(points))[:, None], *np.moveaxis(cells, -1, 0)] = True
    return distance_function(np.packbits(occupied.reshape(len(points), -1), axis=1), "dt", metric="manhattan")


def _tangents(points: Array, sigma: float) -> tuple[Array, Array]:
    along_x, along_y = grid.slopes(grid.blurred(np.moveaxis(points, -1, 1), sigma))
    return along_x, along_y


def surface_normals(points: Array, sigma: float = 1.0) -> Array:
    """(sample, row, column, 3)."""
    return unit(np.moveaxis(np.cross(*_tangents(points, sigma), axis=1), 1, -1))


def curvatures(points: Array, sigma: float = 2.0) -> dict[str, Array]:
    """Mean and Gaussian curvature, shape index, and the principal direction as (cos 2a, sin 2a), which has no sign."""
    (u, v), normal = _tangents(points, sigma), np.moveaxis(surface_normals(points, sigma), -1, 1)
    (uu, uv), (_, vv) = grid.slopes(u), grid.slopes(v)
    e, f, g = (u * u).sum(1), (u * v).sum(1), (v * v).sum(1)
    first, mixed, second = (-(each * normal).sum(1) for each in (uu, uv, vv))  # positive where convex
    area = np.maximum(e * g - f * f, 1e-6)
    mean, gaussian = (first * g - 2 * mixed * f + second * e) / (2 * area), (first * second - mixed**2) / area
    return {
        "mean-curvature": mean,
        "gaussian-curvature": gaussian,
        "shape-index": np.arctan2(mean, np.sqrt(np.maximum(mean**2 - gaussian, 0))) * (2 / np.pi),
        "principal-directions": unit(np.stack([first * g - second * e, mixed * (e + g) - f * (first + second)], -1)),
    }
