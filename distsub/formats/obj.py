"""Wavefront OBJ. Materials and textures are never opened."""

import numpy as np

from distsub.errors import BadFileError
from distsub.formats.polygons import polygon_mesh
from distsub.formats.text import plain_text, scan
from distsub.geometry.mesh import Mesh

_VERTEX, _FACE, _SURFACE = range(3)


def read(data: bytes) -> Mesh:
    lines = scan(plain_text(data), ("v", "f", "surf"))
    lines.require(lines.tags != _SURFACE, "is a free-form surface; export the model as polygons")
    is_vertex, is_face = lines.tags == _VERTEX, lines.tags == _FACE
    if not is_vertex.any():
        raise BadFileError("is not an OBJ mesh: it has no vertex lines")
    vertices, faces = lines[is_vertex].points(), lines[is_face]
    if len(faces) and is_face[-1] and not data.endswith((b"\n", b"\r")):
        faces[-1:].require(faces.lengths[-1:] >= 3, "is cut short")
    corners = faces.indices(0, faces.lengths)
    if (corners < 0).any():  # these count back from the last vertex so far
        seen = np.repeat(np.cumsum(is_vertex)[is_face], faces.lengths)
        corners = np.where(corners < 0, corners + seen + 1, corners)
    return polygon_mesh(vertices, corners - 1, faces.lengths)
