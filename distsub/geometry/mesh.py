"""The triangle mesh that every reader returns."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from distsub import limits
from distsub.arrays import Array, for_kernel
from distsub.errors import BadFileError


@dataclass(frozen=True)
class Mesh:
    vertices: Array  #: (vertex, 3) float64
    faces: Array  #: (face, 3) int32
    #: The file's unit in metres, where its format states one.
    metres: float | None = None
    #: (face,) the number of each face's object or solid, where the format has those. Each instance is one of its own.
    objects: Array | None = None

    @classmethod
    def checked(cls, vertices: Array, faces: Array) -> "Mesh":
        """A mesh that kernels, which do not check bounds, can safely walk."""
        limits.check(len(faces), limits.FACES, "faces")
        limits.check(len(vertices), limits.VERTICES, "vertices")
        check_indices(faces, len(vertices))
        vertices = for_kernel(vertices, np.float64).reshape(-1, 3)
        faces = for_kernel(faces, np.int32).reshape(-1, 3)
        return cls(vertices, faces)

    @classmethod
    def of_points(cls, points: Array) -> "Mesh":
        """A mesh without faces."""
        return cls.checked(points, np.empty((0, 3), np.int32))

    @classmethod
    def joined(cls, meshes: Iterable["Mesh"]) -> "Mesh":
        """The meshes as one, each keeping its own vertices."""
        vertices = [np.empty((0, 3))]
        faces = [np.empty((0, 3), np.int32)]
        first_vertex = 0
        for mesh in meshes:
            vertices.append(mesh.vertices)
            faces.append(mesh.faces + first_vertex)
            first_vertex += len(mesh.vertices)
        return cls.checked(np.concatenate(vertices), np.concatenate(faces))

    def subset(self, faces: Array | slice) -> "Mesh":
        """These faces, with only the vertices that they use."""
        used, corners = np.unique(self.faces[faces], return_inverse=True)
        return Mesh(self.vertices[used], corners.reshape(-1, 3).astype(np.int32), self.metres)

    def transformed(self, matrix: Array) -> "Mesh":
        """The mesh under a 4 x 4 affine transform."""
        return Mesh(self.vertices @ matrix[:3, :3].T + matrix[:3, 3], self.faces)


def check_indices(indices: Array, vertex_count: int) -> None:
    if indices.size and not (indices.min() >= 0 and indices.max() < vertex_count):
        raise BadFileError(f"a face uses a vertex index out of range (there are {vertex_count:,} vertices)")


def affine(linear: Array, shift: Array | float = 0.0) -> Array:
    """The 4 x 4 matrix of x -> linear @ x + shift."""
    matrix = np.eye(4)
    matrix[:3, :3] = linear
    matrix[:3, 3] = shift
    return matrix
