"""STL, binary and text."""

import re

import numpy as np

from distsub import limits
from distsub.arrays import Array
from distsub.errors import BadFileError
from distsub.formats.polygons import objects_mesh, polygon_mesh
from distsub.formats.text import Lines, plain_text, split_lines
from distsub.geometry.mesh import Mesh

_COUNT = slice(80, 84)
_FACET = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])
_UTF16_FACET = "facet".encode("utf-16-be")
_VERTEX = 0
_BEFORE_VERTEX = re.compile(rb"[ \t](?=vertex[ \t]+[-+.\d])", re.IGNORECASE)
_BEFORE_END = re.compile(rb"(?<=[\d.])[ \t]+(?=end)", re.IGNORECASE)
_SOLID = re.compile(rb"solid|SOLID|Solid")
#: Some writers never end their solid, but then they stop between two facets.
_PROPER_ENDING = re.compile(rb"end[\s_-]*solid|end[\s_-]*facet[\0- ]*\Z", re.IGNORECASE)


def read(data: bytes) -> Mesh:
    if _is_binary(data):
        return _read_binary(data)
    return _read_text(plain_text(data))


def read_objects(data: bytes) -> Mesh:
    """With a number for each solid of a text file."""
    if _is_binary(data):
        return _read_binary(data)
    lines = _vertex_a_line(plain_text(data))
    starts, sizes = _facets(lines)
    solid_starts = [found.start() for found in _SOLID.finditer(lines.text)]
    solids = np.searchsorted(solid_starts, lines.offsets[starts])
    vertices = lines[lines.tags == _VERTEX].points()
    return objects_mesh(vertices, np.arange(len(vertices)), sizes, solids)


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
    lines = _vertex_a_line(text)
    _, sizes = _facets(lines)
    return _unshared(lines[lines.tags == _VERTEX].points(), sizes)


def _facets(lines: Lines) -> tuple[Array, Array]:
    """The first line and the length of each run of vertex lines. The words around those are spelt in many ways."""
    is_vertex = lines.tags == _VERTEX
    if not is_vertex.any():
        if not lines.text[:200].lstrip().lower().startswith(b"solid"):
            raise BadFileError("is not an STL file: it has neither facets as text nor a binary header")
        return np.empty(0, int), np.empty(0, int)
    edges = np.flatnonzero(np.diff(is_vertex, prepend=False, append=False))
    starts, stops = edges.reshape(-1, 2).T
    ends_properly = _PROPER_ENDING.search(lines.text, lines.offsets[stops[-1] - 1]) is not None
    lines[-1:].require(np.array([ends_properly]), "is the last, so the file is cut short")
    sizes = stops - starts
    lines[starts].require(sizes >= 3, "starts a facet of fewer than three vertices")
    return starts, sizes


def _vertex_a_line(text: bytes) -> Lines:
    """The lines of the text, broken anew if its writer has put a whole facet on one."""
    lines = split_lines(text, ("vertex",))
    numbers = lines.lengths[lines.tags == _VERTEX]
    if len(numbers) and numbers.max() <= 3:
        return lines
    text = _BEFORE_VERTEX.sub(b"\n", text)
    text = _BEFORE_END.sub(b"\n", text)
    return split_lines(text, ("vertex",))


def _unshared(vertices: Array, sizes: Array) -> Mesh:
    """A mesh whose polygons each have vertices of their own."""
    return polygon_mesh(vertices, np.arange(len(vertices), dtype=np.int32), sizes)
