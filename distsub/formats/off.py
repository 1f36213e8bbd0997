"""Geomview OFF, with its colour and normal variants and ModelNet's glued header."""

import re

import numpy as np

from distsub import limits
from distsub.errors import BadFileError
from distsub.formats.polygons import polygon_mesh
from distsub.formats.text import Lines, plain_text, split_lines
from distsub.geometry.mesh import Mesh

# Blank space and comments, then the keyword with its prefixes, or else the counts at once.
_HEADER = re.compile(rb"(?:\s|#[^\r\n]*+)*+(?:(?:ST)?C?N?OFF|(?=\d))", re.IGNORECASE)


def read(data: bytes) -> Mesh:
    text = plain_text(data)
    lines = split_lines(text, start=_header_end(text))
    vertex_count, face_count = _counts(lines[:1])
    body = lines[1:]
    if len(body) < vertex_count + face_count:
        raise BadFileError(
            f"is cut short: it promises {vertex_count:,} vertices and {face_count:,} faces "
            f"but has {len(body):,} lines of data"
        )
    vertices = body[:vertex_count].points()
    faces = body[vertex_count : vertex_count + face_count]
    faces.require(faces.lengths > 0, "is not a face")
    sizes = faces.indices(0, np.ones(face_count, np.int64))
    faces.require((sizes >= 0) & (sizes < faces.lengths), "is cut short or is not a face")
    trailing = body[vertex_count + face_count :]
    trailing.require(trailing.lengths < 4, "is a face beyond those that the header counts")
    return polygon_mesh(vertices, faces.indices(1, sizes), sizes)


def _header_end(text: bytes) -> int:
    header = _HEADER.match(text)
    if not header:
        raise BadFileError("is not a 3D OFF file: it starts with neither OFF nor the counts")
    following = text[header.end() : header.end() + 20]
    if following.lstrip().upper().startswith(b"BINARY"):
        raise BadFileError("is binary OFF, which is not supported; save it as text")
    return header.end()


def _counts(line: Lines) -> tuple[int, int]:
    """The numbers of vertices and of faces."""
    if not len(line):
        raise BadFileError("is cut short: the counts are missing")
    line.require(line.lengths >= 2, "does not give the counts of vertices and faces")
    counts = line.indices(0, np.array([2]))
    line.require(counts.min(keepdims=True) >= 0, "has a negative count")
    vertex_count, face_count = counts.tolist()
    limits.check(face_count, limits.FACES, "faces, by its header")
    return vertex_count, face_count
