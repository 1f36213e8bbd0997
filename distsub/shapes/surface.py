"""A mesh as a measure: centred, scaled to mean radius one, and covered with quadrature points."""

from dataclasses import dataclass

import numpy as np

from distsub.arrays import Array
from distsub.errors import BadFileError
from distsub.geometry.mesh import Mesh
from distsub.kernels.jit import kernel
from distsub.kernels.vectors import corners, cross, dot, minus, plus, times

#: Points spread by area. Every triangle gets at least one, so that no thin part is missed.
SAMPLES = 8192
#: And by length, for slivers: so many to a spread, within a budget for the whole mesh.
_ALONG, _MOST_ALONG = 10, 40_000
_GOLDEN = (np.sqrt(5) - 1) / 2
_STRIPS = np.arange(SAMPLES + _MOST_ALONG + 2)
# Cut a triangle into strips of equal area from its apex: the centroid of each, times sqrt(strips).
_STRIP_CENTRES = 2 / 3 * ((_STRIPS + 1) ** 1.5 - _STRIPS**1.5)


@dataclass(frozen=True)
class Surface:
    vertices: Array  #: normalised: (file's vertices - centre) / radius
    faces: Array  #: only those with area
    normals: Array  #: (face, 3) float32, of unit length
    weights: Array  #: (face,) shares of the area
    points: Array  #: (point, 4) float32: position and share of the area
    first_points: Array  #: (face + 1,) where each face's points start
    covariance: Array  #: (3, 3), integrated exactly
    centre: Array  #: in the file's units, like radius and area
    radius: float
    area: float


@kernel
def _measure(vertices: Array, faces: Array, kept: Array, normals: Array, sizes: Array, moments: Array) -> int:
    """Keep the faces with area, with their areas and lengths as `sizes`.

    `moments` gets the integrals of x x^T (three rows) and of x (one row), about the point in its last row.
    """
    count = 0
    origin = (moments[4, 0], moments[4, 1], moments[4, 2])
    first = x = y = z = (0.0, 0.0, 0.0)
    for face in range(len(faces)):
        a, b, c = corners(vertices, faces, face)
        a, b, c = minus(a, origin), minus(b, origin), minus(c, origin)
        ab, ac, bc = minus(b, a), minus(c, a), minus(c, b)
        normal = cross(ab, ac)
        squared = dot(normal, normal)
        if not np.isfinite(squared):
            return -1
        if squared <= 1e-24 * dot(ab, ab) * dot(ac, ac):  # its corners are in line, up to rounding
            continue
        area = np.sqrt(squared) / 2
        for axis in range(3):
            kept[count, axis] = faces[face, axis]
        normals[count, 0], normals[count, 1], normals[count, 2] = times(normal, 0.5 / area)
        sizes[0, count], sizes[1, count] = area, np.sqrt(max(dot(ab, ab), dot(ac, ac), dot(bc, bc)))
        count += 1
        total = plus(plus(a, b), c)
        first = plus(first, times(total, area / 3))
        for point in (a, b, c, total):
            scaled = times(point, area / 12)
            x, y, z = (
                plus(x, times(scaled, point[0])),
                plus(y, times(scaled, point[1])),
                plus(z, times(scaled, point[2])),
            )
    for at, integral in enumerate((x, y, z, first)):
        moments[at, 0], moments[at, 1], moments[at, 2] = integral
    return count


@kernel
def _spread(vertices: Array, faces: Array, weights: Array, first_points: Array, points: Array) -> float:
    """Lay out each face's points, and return their mean distance from the origin."""
    radius = 0.0
    for face in range(len(faces)):
        a, b, c = corners(vertices, faces, face)
        # Strips run from the corner opposite the shortest side, so that they follow a sliver's length.
        bc, ca, ab = minus(b, c), minus(c, a), minus(a, b)
        if dot(ca, ca) < min(dot(bc, bc), dot(ab, ab)):
            a, b, c = b, c, a
        elif dot(ab, ab) < dot(bc, bc):
            a, b, c = c, a, b
        count = first_points[face + 1] - first_points[face]
        weight, reach, across = weights[face] / count, 1 / np.sqrt(count), 0.5
        for strip in range(count):
            if strip % 2:  # mirrored pairs cancel each other's error across the strip
                across = 1 - across
            elif strip < count - 1:
                across = (0.25 + strip // 2 * _GOLDEN / 2) % 0.5
            else:
                across = 0.5
            base = plus(minus(b, a), times(minus(c, b), across))
            point = plus(a, times(base, _STRIP_CENTRES[strip] * reach))
            at = first_points[face] + strip
            points[at, 0], points[at, 1], points[at, 2] = point
            points[at, 3] = weight
            radius += weight * np.sqrt(dot(point, point))
    return radius


def normalise(mesh: Mesh) -> Surface:
    count = len(mesh.faces)
    faces, normals, sizes = np.empty((count, 3), np.int32), np.empty((count, 3), np.float32), np.empty((2, count))
    moments = np.zeros((5, 3))
    # Moments about a far origin cancel badly, and the first face may be a far sliver: move there and look again.
    for _ in range(3):
        count = _measure(mesh.vertices, mesh.faces, faces, normals, sizes, moments)
        if count < 0:
            raise BadFileError("has a coordinate that is not a number, or is absurdly large")
        if count == 0:
            raise BadFileError("has no surface: all its faces have zero area")
        area = float(sizes[0, :count].sum())
        offset = moments[3] / area
        covariance = moments[:3] / area - np.outer(offset, offset)
        moments[4] += offset
        if offset @ offset < 1e4 * np.trace(covariance):
            break
    faces, weights, centre = faces[:count], sizes[0, :count] / area, moments[4]
    spread, lengths = float(np.sqrt(np.trace(covariance))), sizes[1, :count]
    by_length = lengths * min(_ALONG / spread, _MOST_ALONG / lengths.sum())
    first_points = np.append(0, np.cumsum(np.maximum(weights * SAMPLES, by_length).astype(np.int64) + 1))
    points = np.empty((first_points[-1], 4), np.float32)
    vertices = (mesh.vertices - centre) / spread  # near unit size, so that float32 points hold any scale
    relative = _spread(vertices, faces, weights, first_points, points)
    vertices /= relative
    points *= np.array([1 / relative] * 3 + [1], np.float32)
    radius = spread * relative
    return Surface(
        vertices, faces, normals[:count], weights, points, first_points, covariance / radius**2, centre, radius, area
    )
