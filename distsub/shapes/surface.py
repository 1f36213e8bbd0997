"""A mesh or a point cloud as a measure: centred, scaled to mean radius one, and covered with quadrature points."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from distsub.arrays import Array
from distsub.errors import BadFileError
from distsub.geometry.mesh import Mesh
from distsub.geometry.repeats import without_repeats
from distsub.kernels.jit import kernel
from distsub.kernels.vectors import corners, cross, dot, minus, plus, times

#: Points spread by area. Every triangle gets at least one, so that no thin part is missed.
SAMPLES = 8192
#: Slivers get points by length: so many to the surface's spread, within a budget for the whole mesh.
_SAMPLES_A_SPREAD = 10
_MOST_BY_LENGTH = 40_000
#: Multiples of this, modulo one, cover an interval evenly however many are taken.
GOLDEN = (np.sqrt(5) - 1) / 2
_STRIPS = np.arange(SAMPLES + _MOST_BY_LENGTH + 2)
#: Cut a triangle into strips of equal area from its apex: the centroid of each, times sqrt(strips).
_STRIP_CENTRES = 2 / 3 * ((_STRIPS + 1) ** 1.5 - _STRIPS**1.5)
#: Below this squared sine of an angle, a triangle's corners are in line, up to rounding.
_IN_LINE = 1e-24
#: Moments about an origin more than 100 spreads away cancel badly, and are taken again about the centre they gave.
_FAR_SQUARED = 1e4
_MOST_PASSES = 3


@dataclass(frozen=True)
class Surface:
    """It is integrated patch by patch. A mesh's patches are its faces, and a cloud's are its vertices."""

    vertices: Array  #: normalised: (file's vertices - centre) / radius
    faces: Array  #: only those with area, and each once
    normals: Array  #: (patch, 3) float32, of unit length
    weights: Array  #: (patch,) shares of the area
    points: Array  #: (point, 4) float32: position and share of the area
    first_points: Array  #: (patch + 1,) where each patch's points start
    covariance: Array  #: (3, 3), integrated exactly
    centre: Array  #: in the file's units, like radius and area
    radius: float
    area: float

    @cached_property
    def columns(self) -> Array:
        """(4, point): the points again, in the layout in which NumPy sweeps them several times faster."""
        return np.ascontiguousarray(self.points.T)


@dataclass(frozen=True)
class _Measured:
    """The faces that have area, and their moments, in the file's units."""

    faces: Array
    normals: Array
    areas: Array
    longest_edges: Array
    centre: Array
    covariance: Array

    @property
    def spread(self) -> float:
        """The root mean square distance from the centre."""
        return float(np.sqrt(np.trace(self.covariance)))


@kernel
def _integrate(
    vertices: Array, faces: Array, about: Array, kept: Array, normals: Array, sizes: Array, moments: Array
) -> int:
    """Keep the faces with area, with their areas and longest edges as `sizes`. Returns their count, or -1 on overflow.

    `moments` gets the integrals of x x^T (three rows) and of x (one row), about `about`.
    """
    count = 0
    origin = (about[0], about[1], about[2])
    first = x = y = z = (0.0, 0.0, 0.0)
    for face in range(len(faces)):
        a, b, c = corners(vertices, faces, face)
        a, b, c = minus(a, origin), minus(b, origin), minus(c, origin)
        ab, ac, bc = minus(b, a), minus(c, a), minus(c, b)
        normal = cross(ab, ac)
        squared = dot(normal, normal)
        if not np.isfinite(squared):
            return -1
        if squared <= _IN_LINE * dot(ab, ab) * dot(ac, ac):
            continue
        area = np.sqrt(squared) / 2
        for axis in range(3):
            kept[count, axis] = faces[face, axis]
        normals[count, 0], normals[count, 1], normals[count, 2] = times(normal, 0.5 / area)
        sizes[0, count], sizes[1, count] = area, np.sqrt(max(dot(ab, ab), dot(ac, ac), dot(bc, bc)))
        count += 1
        total = plus(plus(a, b), c)
        first = plus(first, times(total, area / 3))
        for point in (a, b, c, total):  # the exact second moment of a triangle
            scaled = times(point, area / 12)
            x, y, z = (
                plus(x, times(scaled, point[0])),
                plus(y, times(scaled, point[1])),
                plus(z, times(scaled, point[2])),
            )
    for at, integral in enumerate((x, y, z, first)):
        moments[at, 0], moments[at, 1], moments[at, 2] = integral
    return count


def _measured(mesh: Mesh) -> _Measured:
    faces = np.empty((len(mesh.faces), 3), np.int32)
    normals = np.empty((len(mesh.faces), 3), np.float32)
    sizes = np.empty((2, len(mesh.faces)))
    moments = np.empty((4, 3))
    centre = np.zeros(3)  # not a vertex, which might belong to a far sliver
    for _ in range(_MOST_PASSES):
        count = _integrate(mesh.vertices, mesh.faces, centre, faces, normals, sizes, moments)
        if count < 0:
            raise BadFileError("has a coordinate that is not a number, or is absurdly large")
        if count == 0:
            raise BadFileError("has no surface: all its faces have zero area")
        areas, longest_edges = sizes[:, :count]
        area = areas.sum()
        offset = moments[3] / area
        covariance = moments[:3] / area - np.outer(offset, offset)
        centre += offset
        if offset @ offset < _FAR_SQUARED * np.trace(covariance):
            break
    return _Measured(faces[:count], normals[:count], areas, longest_edges, centre, covariance)


def _first_points(measured: _Measured, weights: Array) -> Array:
    """Where each face's points start, when it gets as many as its area or its length asks for."""
    lengths = measured.longest_edges
    density = min(_SAMPLES_A_SPREAD / measured.spread, _MOST_BY_LENGTH / lengths.sum())
    counts = np.maximum(weights * SAMPLES, lengths * density).astype(np.int64) + 1
    return np.append(0, np.cumsum(counts))


@kernel
def _lay_points(vertices: Array, faces: Array, weights: Array, first_points: Array, points: Array) -> float:
    """Lay out each face's points, and return their mean distance from the origin."""
    radius = 0.0
    for face in range(len(faces)):
        a, b, c = corners(vertices, faces, face)
        # Strips run from the corner opposite the shortest edge, so that they follow a sliver's length.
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
                across = (0.25 + strip // 2 * GOLDEN / 2) % 0.5
            else:
                across = 0.5
            base = plus(minus(b, a), times(minus(c, b), across))
            point = plus(a, times(base, _STRIP_CENTRES[strip] * reach))
            at = first_points[face] + strip
            points[at, 0], points[at, 1], points[at, 2] = point
            points[at, 3] = weight
            radius += weight * np.sqrt(dot(point, point))
    return radius


def _normalised_cloud(cloud: Array) -> Surface:
    from distsub.shapes.clouds import skin_of

    skin = skin_of(cloud)
    area = float(skin.areas.sum())
    weights = skin.areas / area
    centre = weights @ skin.points
    radius = float(weights @ np.linalg.norm(skin.points - centre, axis=1))
    vertices = (skin.points - centre) / radius
    return Surface(
        vertices=vertices,
        faces=skin.faces,
        normals=skin.normals.astype(np.float32),
        weights=weights,
        points=np.column_stack([vertices, weights]).astype(np.float32),
        first_points=np.arange(len(vertices) + 1),
        covariance=(vertices.T * weights) @ vertices,
        centre=centre,
        radius=radius,
        area=area,
    )


def with_faces(mesh: Mesh) -> Mesh:
    """A mesh as it is, and a cloud as its skin."""
    if len(mesh.faces):
        return mesh
    surface = _normalised_cloud(mesh.vertices)
    return Mesh(surface.centre + surface.radius * surface.vertices, surface.faces)


def normalise(mesh: Mesh) -> Surface:
    if not len(mesh.faces):
        return _normalised_cloud(mesh.vertices)
    measured = _measured(without_repeats(mesh))
    area = float(measured.areas.sum())
    weights = measured.areas / area
    first_points = _first_points(measured, weights)

    # The mean radius comes from the points. Scale by the spread first, so that float32 holds them at any size.
    spread = measured.spread
    vertices = (mesh.vertices - measured.centre) / spread
    points = np.empty((first_points[-1], 4), np.float32)
    radius_in_spreads = _lay_points(vertices, measured.faces, weights, first_points, points)
    vertices /= radius_in_spreads
    shrink = 1 / radius_in_spreads
    points *= np.array([shrink, shrink, shrink, 1], np.float32)
    radius = spread * radius_in_spreads

    return Surface(
        vertices=vertices,
        faces=measured.faces,
        normals=measured.normals,
        weights=weights,
        points=points,
        first_points=first_points,
        covariance=measured.covariance / radius**2,
        centre=measured.centre,
        radius=radius,
        area=area,
    )
