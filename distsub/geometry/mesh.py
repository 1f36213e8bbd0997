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

    @classmethod
    def checked(cls, vertices: Array, faces: Array) -> "Mesh":
        """A mesh that kernels, which do not check bounds, can safely walk."""
        limits.check(len(faces), limits.FACES, "faces")
        limits.check(len(vertices), limits.VERTICES, "vertices")
        check_indices(faces, len(vertices))
        return cls(for_kernel(vertices, np.float64).reshape(-1, 3), for_kernel(faces, np.int32).reshape(-1, 3))

    @classmethod
    def joined(cls, meshes: Iterable["Mesh"]) -> "Mesh":
        parts = [cls(np.empty((0, 3)), np.empty((0, 3), np.int32)), *meshes]
        starts = np.cumsum([0] + [len(part.vertices) for part in parts])
        faces = [part.faces + start for part, start in zip(parts, starts.tolist(), strict=False)]
        return cls.checked(np.concatenate([part.vertices for part in parts]), np.concatenate(faces))

    def transformed(self, matrix: Array) -> "Mesh":
        """The mesh under a 4 x 4 affine transform."""
        return Mesh(self.vertices @ matrix[:3, :3].T + matrix[:3, 3], self.faces)


def check_indices(indices: Array, vertices: int) -> None:
    if indices.size and not (indices.min() >= 0 and indices.max() < vertices):
        raise BadFileError(f"a face uses a vertex index out of range (there are {vertices:,} vertices)")


def affine(linear: Array, shift: Array | float = 0.0) -> Array:
    """The 4 x 4 matrix of x -> linear @ x + shift."""
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = linear, shift
    return matrix
