"""A mesh or a cloud made ready to be laid on others."""

from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from distsub.arrays import Array
from distsub.geometry.mesh import Mesh, affine
from distsub.kernels.jit import kernel
from distsub.kernels.vectors import row
from distsub.shapes.copies.chords import Chords, chord_errors
from distsub.shapes.copies.rounding import rounding_error
from distsub.shapes.copies.tree import FaceTree, point_faces
from distsub.shapes.copies.widths import Widths
from distsub.shapes.frames import principal_frame, rectilinear_frame
from distsub.shapes.surface import GOLDEN, normalise, with_faces

_PROBES = 256
#: In mean radii. It is well under the least rounding, so no copy can tell such a part from its mirror image.
_SYMMETRIC = 5e-6
#: The same draws for every mesh, in an order in which any first few are well spread.
_DRAWS = np.arange(1, _PROBES + 1) * GOLDEN % 1


class Solid:
    """Its coordinates are in mean radii, about its centroid and along its principal axes, where boxes fit best."""

    def __init__(self, mesh: Mesh, quantised: bool = False) -> None:
        self.surface = surface = normalise(mesh)
        self.radius = surface.radius
        self._find_rounding = partial(rounding_error, mesh.vertices, surface, quantised)

        self._align(surface.centre, surface.covariance)
        self.vertices = surface.vertices @ self._axes
        self.faces = surface.faces
        # All faces: one without area here may be a sliver in a copy that was saved with fewer digits.
        self.all_faces = mesh.faces

        self.samples = surface.points[:, :3] @ self._axes
        #: The points at which deviations are measured.
        self.points = _face_by_face(self.vertices, self.faces, self.samples, surface.first_points)
        shares = np.cumsum(surface.points[:, 3], dtype=float)
        #: A few of them, drawn by area.
        self.probes = self.samples[np.searchsorted(shares, _DRAWS * shares[-1])]

    def _align(self, centre: Array, covariance: Array) -> None:
        variances, axes = np.linalg.eigh(covariance)
        self._axes = axes[:, ::-1] * -np.sign(np.linalg.det(axes))  # the longest first, and right-handed
        self.spreads = np.sqrt(variances[::-1].clip(0))
        self.from_file = affine(self._axes.T / self.radius, -centre @ self._axes / self.radius)

    @property
    def drawn(self) -> Mesh:
        return Mesh(self.vertices, self.faces)

    @property
    def nbytes(self) -> int:
        """Roughly, once all that is cached has been made."""
        return 64 * len(self.points) + 200 * len(self.all_faces)

    @cached_property
    def rounding(self) -> float:
        return self._find_rounding()

    @cached_property
    def tree(self) -> FaceTree:
        return FaceTree(self.vertices, self.all_faces)

    @cached_property
    def outer_radius(self) -> float:
        return float(np.sqrt(np.einsum("ij,ij->i", self.points, self.points).max()))

    @cached_property
    def widths(self) -> Widths:
        return Widths.of(self.vertices, self.faces, self.all_faces)

    @cached_property
    def frames(self) -> Array:
        frames: Array = self._axes.T @ np.array([principal_frame(self.surface), rectilinear_frame(self.surface)])
        return frames

    @cached_property
    def is_symmetric(self) -> bool:
        """Whether it is its own mirror image in a plane of its principal frame."""
        mirrors = (affine(np.eye(3) - 2 * np.outer(axis, axis)) for axis in self.frames[0].T)
        return any(self.tree.farthest(self.points, mirror, _SYMMETRIC)[1] <= _SYMMETRIC for mirror in mirrors)

    @cached_property
    def normals(self) -> Array:
        normals: Array = self.surface.normals @ self._axes
        return normals

    @cached_property
    def face_tree(self) -> FaceTree:
        """Of the faces with area, so that its answers number them as `faces` does."""
        if len(self.faces) == len(self.all_faces):
            return self.tree
        return FaceTree(self.vertices, self.faces)

    @cached_property
    def chords(self) -> Chords:
        return chord_errors(self.vertices, self.faces)


class CloudSolid(Solid):
    """All of a cloud's own points, each as a face without area: only a cloud with the same points is a copy."""

    def __init__(self, cloud: Mesh) -> None:
        from distsub.shapes.clouds import without_far_points

        self.surface = normalise(cloud)
        points = without_far_points(cloud.vertices[np.isfinite(cloud.vertices).all(1)])
        self.faces = self.all_faces = point_faces(len(points))
        self._find_rounding = partial(rounding_error, points, replace(self.surface, faces=self.faces), False)

        # The points' own moments are exact, where the skin's depend on a grid and on a sample.
        centre = points.mean(0)
        offsets = points - centre
        self.radius = float(np.linalg.norm(offsets, axis=1).mean())
        offsets /= self.radius
        self._align(centre, offsets.T @ offsets / len(points))
        self.vertices = self.samples = self.points = offsets @ self._axes
        self.probes = self.points[(_DRAWS * len(points)).astype(int)]

    @property
    def drawn(self) -> Mesh:
        return with_faces(Mesh.of_points(self.vertices))

    @cached_property
    def frames(self) -> Array:
        return np.concatenate([np.eye(3)[None], super().frames])


def solid_of(mesh: Mesh, quantised: bool = False) -> Solid:
    return Solid(mesh, quantised) if len(mesh.faces) else CloudSolid(mesh)


@kernel
def _face_by_face(vertices: Array, faces: Array, samples: Array, first_samples: Array) -> Array:
    """Each face's samples and then its corners that are new, so that one face of a copy answers for them all."""
    points, count = np.empty((len(samples) + len(vertices), 3)), 0
    seen = np.zeros(len(vertices), np.bool_)
    for face in range(len(faces)):
        for sample in range(first_samples[face], first_samples[face + 1]):
            points[count, 0], points[count, 1], points[count, 2] = row(samples, sample)
            count += 1
        for corner in range(3):
            vertex = faces[face, corner]
            if not seen[vertex]:
                seen[vertex] = True
                points[count, 0], points[count, 1], points[count, 2] = row(vertices, vertex)
                count += 1
    return points[:count]
