"""Wavefront OBJ. Materials and textures are never opened."""

import numpy as np

from distsub.errors import BadFileError
from distsub.formats.polygons import polygon_mesh
from distsub.formats.text import plain_text, split_lines
from distsub.geometry.mesh import Mesh

_VERTEX, _FACE, _SURFACE = range(3)


def read(data: bytes) -> Mesh:
    lines = split_lines(plain_text(data), ("v", "f", "surf"))
    lines.require(lines.tags != _SURFACE, "is a free-form surface; export the model as polygons")
    is_vertex = lines.tags == _VERTEX
    is_face = lines.tags == _FACE
    if not is_vertex.any():
        raise BadFileError("is not an OBJ mesh: it has no vertex lines")
    vertices = lines[is_vertex].points()
    faces = lines[is_face]
    if is_face[-1] and not data.endswith((b"\n", b"\r")):
        last = faces[-1:]
        last.require(last.lengths >= 3, "is cut short")
    corners = faces.indices(0, faces.lengths)
    counts_back = corners < 0  # from the last vertex so far
    if counts_back.any():
        vertices_so_far = np.repeat(np.cumsum(is_vertex)[is_face], faces.lengths)
        corners[counts_back] += vertices_so_far[counts_back] + 1
    return polygon_mesh(vertices, corners - 1, faces.lengths)
