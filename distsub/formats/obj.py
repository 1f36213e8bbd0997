"""Wavefront OBJ. Materials and textures are never opened."""

import re

import numpy as np

from distsub.arrays import Array
from distsub.errors import BadFileError
from distsub.formats.polygons import objects_mesh, polygon_mesh
from distsub.formats.text import Lines, plain_text, split_lines
from distsub.geometry.mesh import Mesh

_VERTEX, _FACE, _SURFACE = range(3)


def read(data: bytes) -> Mesh:
    return polygon_mesh(*_polygons(_lines(data)))


def read_objects(data: bytes) -> Mesh:
    """With a number for each object or, in a file of one object, for each group."""
    lines = _lines(data)
    polygons = _polygons(lines)
    face_offsets = lines.offsets[lines.tags == _FACE]
    starts, _ = _statements(lines.text, b"o")  # not by name, since exporters give one name to many objects
    objects = np.searchsorted(starts, face_offsets)
    if len(np.unique(objects)) < 2:
        starts, names = _statements(lines.text, b"g")  # by name, since a file may come back to a group
        _, numbers = np.unique([b"", *names], return_inverse=True)
        objects = numbers[np.searchsorted(starts, face_offsets)]
    return objects_mesh(*polygons, objects)


def _statements(text: bytes, keyword: bytes) -> tuple[list[int], list[bytes]]:
    """Where the lines with this keyword start, and the names that they give."""
    found = list(re.finditer(rb"[\r\n][ \t]*%b[ \t]+([^\r\n]{0,200})" % keyword, b"\n" + text))
    return [each.start() for each in found], [each[1].strip() for each in found]


def _lines(data: bytes) -> Lines:
    return split_lines(plain_text(data), ("v", "f", "surf"))


def _polygons(lines: Lines) -> tuple[Array, Array, Array]:
    """The vertices, the polygons' corners end to end, and their sizes."""
    lines.require(lines.tags != _SURFACE, "is a free-form surface; export the model as polygons")
    is_vertex = lines.tags == _VERTEX
    is_face = lines.tags == _FACE
    if not is_vertex.any():
        raise BadFileError("is not an OBJ mesh: it has no vertex lines")
    vertices = lines[is_vertex].points()
    faces = lines[is_face]
    if is_face[-1] and not lines.text.endswith((b"\n", b"\r")):
        last = faces[-1:]
        last.require(last.lengths >= 3, "is cut short")
    corners = faces.indices(0, faces.lengths)
    counts_back = corners < 0  # from the last vertex so far
    if counts_back.any():
        vertices_so_far = np.repeat(np.cumsum(is_vertex)[is_face], faces.lengths)
        corners[counts_back] += vertices_so_far[counts_back] + 1
    return vertices, corners - 1, faces.lengths
