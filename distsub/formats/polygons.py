"""Polygons, strips and fans as triangles."""

from dataclasses import replace

import mapbox_earcut
import numpy as np

from distsub import limits
from distsub.arrays import Array, for_kernel, groups, ragged_range
from distsub.geometry.mesh import Mesh, check_indices
from distsub.geometry.repeats import first_listings
from distsub.kernels.jit import inline, kernel
from distsub.kernels.vectors import cross, dot, minus, plus, row


@inline
def _fan_normal(vertices: Array, ring: Array, corner: int) -> tuple[float, float, float]:
    hub = row(vertices, ring[0])
    return cross(minus(row(vertices, ring[corner]), hub), minus(row(vertices, ring[corner + 1]), hub))


@kernel
def _folded_fans(vertices: Array, corners: Array, starts: Array, sizes: Array, folded: Array, normals: Array) -> None:
    """Mark the polygons that a fan from their first corner would cover wrongly, and give their normals."""
    for polygon in range(len(sizes)):
        ring = corners[starts[polygon] : starts[polygon] + sizes[polygon]]
        normal = (0.0, 0.0, 0.0)
        for corner in range(1, len(ring) - 1):
            normal = plus(normal, _fan_normal(vertices, ring, corner))
        for corner in range(1, len(ring) - 1):
            if dot(_fan_normal(vertices, ring, corner), normal) < -1e-9 * dot(normal, normal):
                folded[polygon] = True
        normals[polygon, 0], normals[polygon, 1], normals[polygon, 2] = normal


def _clip_ears(vertices: Array, ring: Array, normal: Array) -> Array:
    """The triangles of one polygon, cut as seen along the axis that it faces most."""
    offsets = vertices[ring] - vertices[ring[0]]
    outline = np.delete(offsets, np.abs(normal).argmax(), axis=1)
    ears = mapbox_earcut.triangulate_float64(np.ascontiguousarray(outline), np.array([len(ring)], np.uint32))
    triangles: Array = ring[ears].reshape(-1, 3)
    return triangles


def fans(corners: Array, starts: Array, sizes: Array) -> Array:
    """The triangles that fan out from the first corner of each polygon."""
    counts = np.maximum(sizes - 2, 0)
    hubs = np.repeat(starts, counts)
    seconds = ragged_range(starts + 1, counts)
    return np.stack([corners[hubs], corners[seconds], corners[seconds + 1]], axis=1)


def strip(corners: Array) -> Array:
    """The triangles of a strip; a negative index starts a new one."""
    triangles = np.stack([corners[:-2], corners[1:-1], corners[2:]], axis=1)
    whole: Array = triangles[(triangles >= 0).all(1)]
    return whole


def polygon_mesh(vertices: Array, corners: Array, sizes: Array) -> Mesh:
    """A mesh from polygons, concave ones too, given as their corners end to end. Lines and points drop out."""
    if (sizes == 3).all():
        return Mesh.checked(vertices, corners.reshape(-1, 3))
    limits.check(int(sizes.max()), limits.POLYGON_CORNERS, "corners in one polygon")
    limits.check(int(np.maximum(sizes - 2, 0).sum()), limits.FACES, "faces")
    check_indices(corners, len(vertices))
    vertices = for_kernel(vertices, np.float64)
    return Mesh.checked(vertices, _triangulate(vertices, corners.astype(np.int64), sizes.astype(np.int64)))


def objects_mesh(vertices: Array, corners: Array, sizes: Array, objects: Array) -> Mesh:
    """As `polygon_mesh`, with each polygon's object. Two objects that touch both keep the polygon between them."""
    if (sizes == 3).all():
        return replace(polygon_mesh(vertices, corners, sizes), objects=objects)
    starts = np.cumsum(sizes) - sizes
    faces = []
    for polygons in groups(objects):
        used, own_corners = np.unique(corners[ragged_range(starts[polygons], sizes[polygons])], return_inverse=True)
        check_indices(used, len(vertices))
        faces.append(used[polygon_mesh(vertices[used], own_corners, sizes[polygons]).faces])
    numbers = np.arange(len(faces)).repeat([len(each) for each in faces])
    return replace(Mesh.checked(vertices, np.concatenate(faces)), objects=numbers)


def _triangulate(vertices: Array, corners: Array, sizes: Array) -> Array:
    starts = np.cumsum(sizes) - sizes
    # A polygon's reversed twin would be cut along other diagonals, after which it could not be recognised.
    first = first_listings(vertices, corners, sizes)
    starts = starts[first]
    sizes = sizes[first]
    folded = np.zeros(len(sizes), bool)
    normals = np.empty((len(sizes), 3))
    _folded_fans(vertices, corners, starts, sizes, folded, normals)
    triangles = [fans(corners, starts[~folded], sizes[~folded])]
    for start, size, normal in zip(starts[folded], sizes[folded], normals[folded], strict=True):
        triangles.append(_clip_ears(vertices, corners[start : start + size], normal))
    return np.concatenate(triangles)
