"""Sets of a mesh's faces, measured all at once: a plate may hold thousands."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from distsub.arrays import Array, ragged_range
from distsub.geometry.mesh import Mesh
from distsub.kernels.jit import inline, kernel
from distsub.kernels.vectors import Point, corners, cross, dot, minus, plus, row, times

#: The label of a face that belongs to no piece.
NOWHERE = -1
#: The volume is signed by the faces' winding. The last three depend on the tessellation too.
MEASURES = np.dtype(
    [
        ("low", float, 3),
        ("high", float, 3),
        ("centre", float, 3),
        ("covariance", float, (3, 3)),
        ("area", float),
        ("volume", float),
        ("corner_reach", float),  # the root mean square distance of the faces' corners from the centre
        ("edge_length", float),  # the root mean square
        ("twist", float),  # changes its sign in a mirror
    ]
)


@inline
def _normal(a: Point, b: Point, c: Point) -> Point:
    """As long as the triangle's area."""
    return times(cross(minus(b, a), minus(c, a)), 0.5)


@inline
def _add(sums: Array, point: Point, weight: float) -> None:
    for axis in range(3):
        sums[axis] += weight * point[axis]


@kernel
def _locate(vertices: Array, faces: Array, owners: Array, measures: Array) -> None:
    """Add up boxes and areas, and centres times areas."""
    for face in range(len(faces)):
        piece = measures[owners[face]]
        a, b, c = corners(vertices, faces, face)
        normal = _normal(a, b, c)
        area = np.sqrt(dot(normal, normal))
        piece.area += area
        _add(piece.centre, plus(plus(a, b), c), area / 3)
        for axis in range(3):
            piece.low[axis] = min(piece.low[axis], a[axis], b[axis], c[axis])
            piece.high[axis] = max(piece.high[axis], a[axis], b[axis], c[axis])


@kernel
def _integrate(vertices: Array, faces: Array, owners: Array, centres: Array, moments: Array, sums: Array) -> None:
    """About each piece's centre, add up second moments; and volumes, squared corners and squared edges."""
    for face in range(len(faces)):
        piece = owners[face]
        a, b, c = corners(vertices, faces, face)
        centre = row(centres, piece)
        a, b, c = minus(a, centre), minus(b, centre), minus(c, centre)
        ab, bc, ca = minus(b, a), minus(c, b), minus(a, c)
        normal = _normal(a, b, c)
        area = np.sqrt(dot(normal, normal))
        for point in (a, b, c, plus(plus(a, b), c)):  # the exact second moment of a triangle
            for axis in range(3):
                _add(moments[piece, axis], point, point[axis] * area / 12)
        sums[piece, 0] += dot(a, normal) / 3
        sums[piece, 1] += dot(a, a) + dot(b, b) + dot(c, c)
        sums[piece, 2] += dot(ab, ab) + dot(bc, bc) + dot(ca, ca)


@kernel
def _twist(vertices: Array, faces: Array, owners: Array, centres: Array, covariances: Array, twists: Array) -> None:
    """Add up n.(x cross Cx) n.Cx over the area: a pseudoscalar that needs no winding, and that a helix has too."""
    for face in range(len(faces)):
        piece = owners[face]
        a, b, c = corners(vertices, faces, face)
        normal = _normal(a, b, c)
        area = np.sqrt(dot(normal, normal))
        covariance = covariances[piece]
        for corner in (a, b, c):
            x = minus(corner, row(centres, piece))
            image = (dot(row(covariance, 0), x), dot(row(covariance, 1), x), dot(row(covariance, 2), x))
            if area > 0:
                twists[piece] += dot(normal, cross(x, image)) * dot(normal, image) / (3 * area)


def _measured(vertices: Array, faces: Array, sizes: Array) -> Array:
    """Of pieces that have so many of these faces each, in turn."""
    count = len(sizes)
    owners = np.arange(count).repeat(sizes)
    measures = np.zeros(count, MEASURES)
    measures["low"] = np.inf
    measures["high"] = -np.inf
    _locate(vertices, faces, owners, measures)
    areas = np.maximum(measures["area"], np.finfo(float).tiny)
    centres = measures["centre"] / areas[:, None]

    covariances = np.zeros((count, 3, 3))
    sums = np.zeros((count, 3))
    _integrate(vertices, faces, owners, centres, covariances, sums)
    covariances /= areas[:, None, None]
    twists = np.zeros(count)
    _twist(vertices, faces, owners, centres, covariances, twists)

    measures["centre"] = centres
    measures["covariance"] = covariances
    measures["volume"] = sums[:, 0]
    measures["corner_reach"], measures["edge_length"] = np.sqrt(sums[:, 1:].T / (3 * sizes))
    measures["twist"] = twists / areas
    return measures


@dataclass(frozen=True)
class Pieces:
    mesh: Mesh
    faces: Array  #: the numbers of each piece's faces, end to end
    sizes: Array  #: how many faces each has
    measures: Array

    @classmethod
    def labelled(cls, mesh: Mesh, labels: Array) -> "Pieces":
        """One piece for each label that the faces have, but for NOWHERE."""
        faces = np.argsort(labels, kind="stable")[np.count_nonzero(labels == NOWHERE) :]
        sizes = np.bincount(labels[faces])
        sizes = sizes[sizes > 0]
        return cls(mesh, faces, sizes, _measured(mesh.vertices, mesh.faces[faces], sizes))

    @classmethod
    def joined(cls, several: Sequence["Pieces"]) -> "Pieces":
        """Of one mesh. They may share faces."""
        columns = zip(*((each.faces, each.sizes, each.measures) for each in several), strict=True)
        return cls(several[0].mesh, *map(np.concatenate, columns))

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, which: Array) -> "Pieces":
        return Pieces(self.mesh, self.faces_of(which), self.sizes[which], self.measures[which])

    def faces_of(self, which: Array | list[int]) -> Array:
        starts = np.cumsum(self.sizes) - self.sizes
        faces: Array = self.faces[ragged_range(starts[which], self.sizes[which])]
        return faces

    def mesh_of(self, piece: int) -> Mesh:
        return self.mesh.subset(self.faces_of([piece]))

    def merged(self, labels: Array) -> "Pieces":
        """Those with one label as one piece, in the order of the labels."""
        by_face = np.full(len(self.mesh.faces), NOWHERE)
        by_face[self.faces] = labels.repeat(self.sizes)
        return Pieces.labelled(self.mesh, by_face)

    @property
    def areas(self) -> Array:
        return self.measures["area"]

    @property
    def spreads(self) -> Array:
        """(piece, 3): the standard deviations along the principal axes, smallest first."""
        return np.asarray(np.sqrt(np.linalg.eigvalsh(self.measures["covariance"]).clip(0)))

    @property
    def radii(self) -> Array:
        """The root mean square distances from the centres."""
        return np.asarray(np.sqrt(np.trace(self.measures["covariance"], axis1=1, axis2=2)))
