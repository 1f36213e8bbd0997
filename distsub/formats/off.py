"""Geomview OFF, with its colour and normal variants and ModelNet's glued header."""

import re

import numpy as np

from distsub import limits
from distsub.errors import BadFileError
from distsub.formats.polygons import polygon_mesh
from distsub.formats.text import plain_text, scan
from distsub.geometry.mesh import Mesh

_HEADER = re.compile(rb"(?:\s|#[^\r\n]*+)*+(?:(?:ST)?C?N?OFF|(?=\d))", re.IGNORECASE)


def read(data: bytes) -> Mesh:
    text = plain_text(data)
    if not (header := _HEADER.match(text)):
        raise BadFileError("is not a 3D OFF file: it starts with neither OFF nor the counts")
    if text[header.end() :][:20].lstrip().upper().startswith(b"BINARY"):
        raise BadFileError("is binary OFF, which is not supported; save it as text")
    lines = scan(text, start=header.end())
    if not len(lines):
        raise BadFileError("is cut short: the counts are missing")
    lines[:1].require(lines.lengths[:1] >= 2, "does not give the counts of vertices and faces")
    counts = lines[:1].indices(0, np.array([2]))
    lines[:1].require(counts.min(keepdims=True) >= 0, "has a negative count")
    vertex_count, face_count = counts.tolist()
    limits.check(face_count, limits.FACES, "faces, by its header")
    if len(lines) - 1 < vertex_count + face_count:
        raise BadFileError(
            f"is cut short: it promises {vertex_count:,} vertices and {face_count:,} faces "
            f"but has {len(lines) - 1:,} lines of data"
        )
    vertices = lines[1 : 1 + vertex_count].points()
    faces = lines[1 + vertex_count : 1 + vertex_count + face_count]
    faces.require(faces.lengths > 0, "is not a face")
    sizes = faces.indices(0, np.ones(face_count, np.int64))
    faces.require((sizes >= 0) & (sizes < faces.lengths), "is cut short or is not a face")
    extra = lines[1 + vertex_count + face_count :]
    extra.require(extra.lengths < 4, "is a face beyond those that the header counts")
    return polygon_mesh(vertices, faces.indices(1, sizes), sizes)
