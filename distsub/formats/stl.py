"""STL, binary and text."""

import numpy as np

from distsub import limits
from distsub.arrays import Array
from distsub.errors import BadFileError
from distsub.formats.polygons import polygon_mesh
from distsub.formats.text import plain_text, scan
from distsub.geometry.mesh import Mesh

_HEADER = 84
_FACET = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])
_KEYWORDS = ("vertex", "endloop", "endfacet", "endsolid", "solid")
_VERTEX, _END_LOOP, _END_FACET, _END_SOLID, _SOLID = range(5)


def read(data: bytes) -> Mesh:
    # Binary files may start with "solid" too, but their count always holds a byte that text does not.
    binary = min(data[80:_HEADER], default=255) < ord("\t") and b"\0f\0a\0c\0e\0t" not in data[:400]
    vertices, sizes = _binary(data) if binary else _text(plain_text(data))
    return polygon_mesh(vertices, np.arange(len(vertices), dtype=np.int32), sizes)


def _binary(data: bytes) -> tuple[Array, Array]:
    promised = int.from_bytes(data[80:_HEADER], "little")
    present, left = divmod(max(len(data) - _HEADER, 0), _FACET.itemsize)
    if present < promised:
        raise BadFileError(f"is cut short: it promises {promised:,} triangles but holds {present:,}")
    if promised == 0 and left == 0:  # a streaming writer never went back to fill in the count
        promised = present
    elif present > promised and left == 0 and any(data[_HEADER + promised * _FACET.itemsize :]):
        raise BadFileError(f"holds {present:,} triangles but its header counts {promised:,}")
    limits.check(promised, limits.FACES, "faces")
    facets = np.frombuffer(data, _FACET, promised, min(_HEADER, len(data)))
    return facets["corners"].astype(np.float64).reshape(-1, 3), np.broadcast_to(3, promised)


def _text(text: bytes) -> tuple[Array, Array]:
    lines = scan(text, _KEYWORDS)
    is_vertex = lines.tags == _VERTEX
    if not is_vertex.any() and _SOLID not in lines.tags[:1]:
        raise BadFileError("is not an STL file: it has neither facets as text nor a binary header")
    closed = np.flatnonzero(lines.tags == _END_SOLID)
    tail = lines[closed[-1] :] if len(closed) else lines
    if _VERTEX in tail.tags or not len(closed):
        tail[-1:].require(np.isin(tail.tags[-1:], (_END_FACET, _SOLID)), "is the last, so the file is cut short")
    ends = lines.tags == _END_LOOP
    sizes = np.diff(np.cumsum(is_vertex)[ends], prepend=0)
    lines[ends].require(sizes >= 3, "ends a facet of fewer than three vertices")
    if sizes.sum() != is_vertex.sum():
        raise BadFileError("has vertices outside any facet")
    return lines[is_vertex].points(), sizes
