"""STL, binary and text."""

import numpy as np

from distsub import limits
from distsub.arrays import Array
from distsub.errors import BadFileError
from distsub.formats.polygons import polygon_mesh
from distsub.formats.text import Lines, plain_text, split_lines
from distsub.geometry.mesh import Mesh

_COUNT = slice(80, 84)
_FACET = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])
_UTF16_FACET = "facet".encode("utf-16-be")
_KEYWORDS = ("vertex", "endloop", "endfacet", "endsolid", "solid")
_VERTEX, _END_LOOP, _END_FACET, _END_SOLID, _SOLID = range(5)


def read(data: bytes) -> Mesh:
    if _is_binary(data):
        return _read_binary(data)
    return _read_text(plain_text(data))


def _is_binary(data: bytes) -> bool:
    """Binary files may start with "solid" too, but their count always holds a byte that text does not."""
    has_control_byte = any(byte < ord("\t") for byte in data[_COUNT])
    return has_control_byte and _UTF16_FACET not in data[:400]


def _read_binary(data: bytes) -> Mesh:
    body = memoryview(data)[_COUNT.stop :]
    count = _facet_count(int.from_bytes(data[_COUNT], "little"), body)
    limits.check(count, limits.FACES, "faces")
    corners = np.frombuffer(body, _FACET, count)["corners"]
    return _unshared(corners.astype(np.float64).reshape(-1, 3), np.broadcast_to(3, count))


def _facet_count(promised: int, body: memoryview) -> int:
    present, spare_bytes = divmod(len(body), _FACET.itemsize)
    if present < promised:
        raise BadFileError(f"is cut short: it promises {promised:,} triangles but holds {present:,}")
    if spare_bytes:  # what follows the promised facets is something else
        return promised
    if promised == 0:  # a streaming writer never went back to fill in the count
        return present
    if any(body[promised * _FACET.itemsize :]):
        raise BadFileError(f"holds {present:,} triangles but its header counts {promised:,}")
    return promised


def _read_text(text: bytes) -> Mesh:
    lines = split_lines(text, _KEYWORDS)
    is_vertex = lines.tags == _VERTEX
    if not is_vertex.any() and _SOLID not in lines.tags[:1]:
        raise BadFileError("is not an STL file: it has neither facets as text nor a binary header")
    _check_ending(lines)
    ends_loop = lines.tags == _END_LOOP
    sizes = np.diff(np.cumsum(is_vertex)[ends_loop], prepend=0)
    lines[ends_loop].require(sizes >= 3, "ends a facet of fewer than three vertices")
    if sizes.sum() != is_vertex.sum():
        raise BadFileError("has vertices outside any facet")
    return _unshared(lines[is_vertex].points(), sizes)


def _check_ending(lines: Lines) -> None:
    """Some writers never end their solid, but then they stop between two facets."""
    solid_ends = np.flatnonzero(lines.tags == _END_SOLID)
    if len(solid_ends) and _VERTEX not in lines.tags[solid_ends[-1] :]:
        return
    last = lines[-1:]
    last.require(np.isin(last.tags, (_END_FACET, _SOLID)), "is the last, so the file is cut short")


def _unshared(vertices: Array, sizes: Array) -> Mesh:
    """A mesh whose polygons each have vertices of their own."""
    return polygon_mesh(vertices, np.arange(len(vertices), dtype=np.int32), sizes)
