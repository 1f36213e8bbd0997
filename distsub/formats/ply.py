"""Stanford PLY, text and binary of either byte order."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from distsub import limits
from distsub.arrays import Array
from distsub.errors import BadFileError
from distsub.formats.polygons import polygon_mesh, strip
from distsub.formats.text import NUMBERS, plain_text, scan
from distsub.geometry.mesh import Mesh
from distsub.kernels.jit import kernel

_OLD_NAMES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4"}
_TYPES = _OLD_NAMES | {"float": "f4", "double": "f8"}
_ORDERS = {"ascii": "", "binary_little_endian": "<", "binary_big_endian": ">"}
_END = re.compile(rb"^[ \t]*end_header[ \t]*(\r\n|\n|\r)|\rend_header\r", re.MULTILINE | re.IGNORECASE)


@dataclass
class _Element:
    name: str
    count: int
    #: name -> (type of its items, bytes of its length if it is a list, else 0)
    properties: dict[str, tuple[np.dtype[np.generic], int]] = field(default_factory=dict)


def _parse_header(header: str) -> tuple[str, list[_Element]]:
    order, elements = "", list[_Element]()
    for line in header.lower().splitlines():
        try:
            match line.split():
                case ["format", encoding, *_]:
                    order = _ORDERS[encoding]
                case ["element", name, count]:
                    elements.append(_Element(name, int(np.uint64(count))))
                case ["property", *types, name]:
                    *length, item = (np.dtype(_TYPES.get(word, word)) for word in types if word != "list")
                    prefix = length[0].itemsize if length else 0
                    elements[-1].properties[name] = item.newbyteorder(">" if order == ">" else "<"), prefix
        except (LookupError, OverflowError, TypeError, ValueError):
            raise BadFileError(f"has a header line that makes no sense: {line[:60]!r}") from None
    return order, elements


@kernel
def _extract(
    stream: Array, at: int, count: int, lines: Array, layout: Array, wanted: int, big_endian: bool
) -> tuple[Array, Array, int]:
    """One property of `count` records: its raw items, their number per record, and the end (-1 if cut short).

    `layout` holds, per property, the width of an item and of a list's length, in items of `stream`.
    `lines`, unless empty, bounds each record; otherwise they follow each other from `at`.
    """
    items, lengths = np.empty(len(stream), stream.dtype), np.empty(count, np.int64)
    filled, end = 0, len(stream)
    for record in range(count):
        if len(lines):
            at, end = lines[record], lines[record + 1]
        for column in range(len(layout)):
            width, prefix = layout[column, 0], layout[column, 1]
            if at + prefix > end:
                return items, lengths, -1
            length = 0.0 if prefix else 1.0
            for digit in range(prefix):
                length = length * 256 + stream[at + (digit if big_endian else prefix - 1 - digit)]
            at += prefix
            if not 0 <= length * width <= end - at:
                return items, lengths, -1
            size = int(length) * width
            if column == wanted:
                for offset in range(size):
                    items[filled + offset] = stream[at + offset]
                lengths[record], filled = int(length), filled + size
            at += size
    return items[:filled], lengths, at


class _Body:
    """The records after the header, taken one element at a time."""

    def __init__(self, data: bytes, start: int, order: str, records: int) -> None:
        self.order, self.at, self.lines = order, 0, np.empty(0, np.int64)
        self.stream: Array = np.frombuffer(data, np.uint8)[start:]
        if not order:
            lines = scan(data, start=start)
            lines.require(lines.tags == NUMBERS, "starts with something that is not a number")
            self.stream = lines.values
            if len(lines) == records:  # some writers add values that their header does not declare
                self.lines = np.append(lines.starts, len(lines.values))

    def take(self, element: _Element, names: Sequence[str]) -> list[tuple[Array, Array]]:
        """Per named property: its items end to end, and how many each record has."""
        layout = np.array([(item.itemsize, prefix) for item, prefix in element.properties.values()], np.int64)
        layout = (layout if self.order else np.minimum(layout, 1)).reshape(-1, 2)
        count = min(element.count, len(self.stream) + 1) if element.properties else 0
        columns = []
        for wanted in [list(element.properties).index(name) for name in names] or [-1]:
            *column, end = _extract(self.stream, self.at, count, self.lines, layout, wanted, self.order == ">")
            if end < 0:
                raise BadFileError(f"is cut short or damaged in its {element.count:,} '{element.name}' records")
            columns.append(column)
        self.at, self.lines = end, self.lines[element.count :]
        return [
            (items.view(element.properties[name][0]) if self.order else items, lengths)
            for name, (items, lengths) in zip(names, columns, strict=False)
        ]


def read(data: bytes) -> Mesh:
    data = plain_text(data)
    if not data[:100].lstrip().lower().startswith(b"ply"):
        raise BadFileError("is not a PLY file: it does not start with 'ply'")
    if not (end := _END.search(data)):
        raise BadFileError("is cut short: its header does not end")
    order, elements = _parse_header(data[: end.start()].decode("latin-1"))
    limits.check(sum(each.count for each in elements if each.name == "face"), limits.FACES, "faces")
    body = _Body(data, end.end(), order, sum(each.count for each in elements))
    vertices, corners, sizes = np.empty((0, 3)), np.empty(0), np.empty(0, np.int64)
    for element in elements:
        lists = [name for name in ("vertex_indices", "vertex_index") if name in element.properties]
        if element.name == "vertex":
            if any(element.properties.get(axis, (None, 1))[1] for axis in "xyz"):
                raise BadFileError("has vertices without x, y and z")
            vertices = np.stack([items for items, _ in body.take(element, [*"xyz"])], 1, dtype=np.float64)
        elif element.name in ("face", "tristrips") and lists and element.count:
            [(corners, sizes)] = body.take(element, lists[:1])
            if element.name == "tristrips":
                corners = strip(np.insert(corners.astype(np.float64), np.cumsum(sizes), -1)).ravel()
                sizes = np.full(len(corners) // 3, 3)
        else:
            body.take(element, [])
    if corners.dtype.kind == "f" and not (corners == np.rint(corners)).all():
        raise BadFileError("has a vertex index that is not a whole number")
    return polygon_mesh(vertices, corners, sizes)
