"""Stanford PLY, text and binary of either byte order."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from distsub import limits
from distsub.arrays import Array
from distsub.errors import BadFileError
from distsub.formats.polygons import polygon_mesh, strip
from distsub.formats.text import NUMBERS, plain_text, split_lines
from distsub.geometry.mesh import Mesh
from distsub.kernels.jit import kernel

#: PLY's older names for its types. NumPy knows the newer ones, such as float32.
_TYPES = {
    "char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4", "float": "f4", "double": "f8"
}  # fmt: skip
_ByteOrder = Literal["=", "<", ">"]
_TEXT: _ByteOrder = "="
_BYTE_ORDERS: dict[str, _ByteOrder] = {"ascii": _TEXT, "binary_little_endian": "<", "binary_big_endian": ">"}
_HEADER_END = re.compile(rb"^[ \t]*end_header[ \t]*(\r\n|\n|\r)|\rend_header\r", re.MULTILINE | re.IGNORECASE)
_CORNER_LISTS = ("vertex_indices", "vertex_index")
_NO_COLUMN = -1


class _Property(NamedTuple):
    item: np.dtype[np.generic]
    length_bytes: int  #: of the number that starts a list; 0 for a single item


@dataclass
class _Element:
    name: str
    count: int
    properties: dict[str, _Property] = field(default_factory=dict)


def _parse_header(header: str) -> tuple[_ByteOrder, list[_Element]]:
    """The byte order and the elements."""
    order = _TEXT
    elements: list[_Element] = []
    for line in header.lower().splitlines():
        try:
            match line.split():
                case ["format", encoding, *_]:
                    order = _BYTE_ORDERS[encoding]
                case ["element", name, count]:
                    elements.append(_Element(name, int(np.uint64(count))))
                case ["property", *types, name]:
                    elements[-1].properties[name] = _parse_property(types)
        except (LookupError, OverflowError, TypeError, ValueError):
            raise BadFileError(f"has a header line that makes no sense: {line[:60]!r}") from None
    return order, elements


def _parse_property(words: list[str]) -> _Property:
    types = [np.dtype(_TYPES.get(word, word)) for word in words if word != "list"]
    if len(types) == 1:
        return _Property(types[0], 0)
    return _Property(types[-1], types[0].itemsize)


@kernel
def _extract(
    stream: Array, at: int, lines: Array, layout: Array, wanted: int, big_endian: bool, items: Array, lengths: Array
) -> tuple[int, int]:
    """Fill in one property's raw items and their number per record. Returns their count, and the end (-1 if cut short).

    `layout` holds, per property, the width of an item and of a list's length, in items of `stream`.
    `lines`, unless empty, bounds each record; otherwise they follow each other from `at`.
    """
    filled, end = 0, len(stream)
    for record in range(len(lengths)):
        if len(lines):
            at, end = lines[record], lines[record + 1]
        for column in range(len(layout)):
            width, prefix = layout[column, 0], layout[column, 1]
            if at + prefix > end:
                return filled, -1
            length = 0.0 if prefix else 1.0
            for digit in range(prefix):
                length = length * 256 + stream[at + (digit if big_endian else prefix - 1 - digit)]
            at += prefix
            if not 0 <= length * width <= end - at:
                return filled, -1
            size = int(length) * width
            if column == wanted:
                for offset in range(size):
                    items[filled + offset] = stream[at + offset]
                lengths[record], filled = int(length), filled + size
            at += size
    return filled, at


class _Body:
    """The records after the header, taken one element at a time."""

    def __init__(self, data: bytes, start: int, order: _ByteOrder, record_count: int) -> None:
        self.order = order
        self.at = 0
        self.line_starts = np.empty(0, np.int64)
        #: Bytes, or the numbers of a text file.
        self.stream: Array = np.frombuffer(data, np.uint8)[start:]
        if order == _TEXT:
            lines = split_lines(data, start=start)
            lines.require(lines.tags == NUMBERS, "starts with something that is not a number")
            self.stream = lines.values
            if len(lines) == record_count:  # some writers add values that their header does not declare
                self.line_starts = np.append(lines.starts, len(lines.values))

    def take(self, element: _Element, names: Sequence[str]) -> list[tuple[Array, Array]]:
        """Per named property: its items end to end, and how many each record has."""
        columns = []
        for name in names:
            items, lengths, end = self._walk(element, list(element.properties).index(name))
            if self.order != _TEXT:
                items = items.view(element.properties[name].item.newbyteorder(self.order))
            columns.append((items, lengths))
        self._advance(element, end)
        return columns

    def take_table(self, element: _Element) -> Array:
        """Binary records without lists, which need no walk."""
        record = np.dtype([(name, each.item.newbyteorder(self.order)) for name, each in element.properties.items()])
        end = self.at + element.count * record.itemsize
        if end > len(self.stream):
            raise _cut_short(element)
        table = self.stream[self.at : end].view(record)
        self._advance(element, end)
        return table

    def skip(self, element: _Element) -> None:
        _, _, end = self._walk(element, _NO_COLUMN)
        self._advance(element, end)

    def _advance(self, element: _Element, end: int) -> None:
        self.at = end
        self.line_starts = self.line_starts[element.count :]

    def _walk(self, element: _Element, column: int) -> tuple[Array, Array, int]:
        widths = [(each.item.itemsize, each.length_bytes) for each in element.properties.values()]
        layout = np.array(widths, np.int64).reshape(-1, 2)
        if self.order == _TEXT:
            layout = np.minimum(layout, 1)
        # One record more than could fit shows the file to be cut short, whatever its header counts.
        count = min(element.count, len(self.stream) + 1) if widths else 0
        items = np.empty_like(self.stream)
        lengths = np.empty(count, np.int64)
        big_endian = self.order == ">"
        filled, end = _extract(self.stream, self.at, self.line_starts, layout, column, big_endian, items, lengths)
        if end < 0:
            raise _cut_short(element)
        return items[:filled], lengths, end


def _cut_short(element: _Element) -> BadFileError:
    return BadFileError(f"is cut short or damaged in its {element.count:,} '{element.name}' records")


def _take_vertices(body: _Body, element: _Element) -> Array:
    scalars = {name for name, each in element.properties.items() if not each.length_bytes}
    if not scalars >= {"x", "y", "z"}:
        raise BadFileError("has vertices without x, y and z")
    if body.order != _TEXT and len(scalars) == len(element.properties):
        table = body.take_table(element)
        return np.stack([table[axis] for axis in "xyz"], axis=1, dtype=np.float64)
    columns = body.take(element, ["x", "y", "z"])
    return np.stack([items for items, _ in columns], axis=1, dtype=np.float64)


def _take_polygons(body: _Body, element: _Element, name: str) -> tuple[Array, Array]:
    """Their corners end to end, and their sizes."""
    [(corners, sizes)] = body.take(element, [name])
    if element.name == "tristrips":
        separated = np.insert(corners.astype(np.float64), np.cumsum(sizes), -1)
        corners = strip(separated).ravel()
        sizes = np.full(len(corners) // 3, 3)
    if corners.dtype.kind == "f" and not (corners == np.rint(corners)).all():
        raise BadFileError("has a vertex index that is not a whole number")
    return corners, sizes


def _open(data: bytes) -> tuple[list[_Element], _Body]:
    if not data[:100].lstrip().lower().startswith(b"ply"):
        raise BadFileError("is not a PLY file: it does not start with 'ply'")
    header_end = _HEADER_END.search(data)
    if not header_end:
        raise BadFileError("is cut short: its header does not end")
    order, elements = _parse_header(data[: header_end.start()].decode("latin-1"))
    limits.check(sum(each.count for each in elements if each.name == "face"), limits.FACES, "faces")
    return elements, _Body(data, header_end.end(), order, sum(each.count for each in elements))


def read(data: bytes) -> Mesh:
    elements, body = _open(plain_text(data))
    vertices = np.empty((0, 3))
    corners = np.empty(0)
    sizes = np.empty(0, np.int64)
    for element in elements:
        corner_lists = [name for name in _CORNER_LISTS if name in element.properties]
        if element.name == "vertex":
            vertices = _take_vertices(body, element)
        elif element.name in ("face", "tristrips") and corner_lists and element.count:
            corners, sizes = _take_polygons(body, element, corner_lists[0])
        else:
            body.skip(element)
    return polygon_mesh(vertices, corners, sizes)
