"""The Point Cloud Library's PCD, as text, binary or compressed."""

import re
import struct
from dataclasses import dataclass

import lzf
import numpy as np

from distsub import limits
from distsub.arrays import Array
from distsub.errors import BadFileError
from distsub.formats.columns import points_in
from distsub.formats.text import plain_text
from distsub.geometry.mesh import Mesh

_HEADER_END = re.compile(rb"^[ \t]*DATA[ \t]+(\w+)[ \t]*(?:\r\n|\n|\r)", re.MULTILINE | re.IGNORECASE)
_MOST_HEADER_BYTES = 1 << 16
_SIZES = struct.Struct("<II")


@dataclass(frozen=True)
class _Layout:
    points: int
    types: list[np.dtype[np.generic]]  #: of each field's numbers
    counts: list[int]  #: of the numbers in each field
    coordinates: list[int]  #: which fields are x, y and z

    @classmethod
    def of(cls, header: str) -> "_Layout":
        entries = {words[0]: words[1:] for words in map(str.split, header.lower().splitlines()) if words}
        names = entries["fields"]
        if not {"x", "y", "z"} <= set(names):
            raise BadFileError("has points without x, y and z")
        types = [np.dtype(f"<{kind}{size}") for kind, size in zip(entries["type"], entries["size"], strict=True)]
        counts = [int(count) for count in entries.get("count", ["1"] * len(names))]
        points = int(np.uint64(entries["points"][0]))
        limits.check(points, limits.VERTICES, "points, by its header")
        return cls(points, types, counts, [names.index(axis) for axis in "xyz"])

    @property
    def widths(self) -> list[int]:
        """Of each field, in bytes."""
        return [each.itemsize * count for each, count in zip(self.types, self.counts, strict=True)]

    @property
    def total_bytes(self) -> int:
        return self.points * sum(self.widths)


def read(data: bytes) -> Mesh:
    data = plain_text(data)
    header_end = _HEADER_END.search(data, 0, _MOST_HEADER_BYTES)
    if not header_end:
        raise BadFileError("is cut short or is not a PCD file: its header has no DATA line")
    layout = _Layout.of(data[: header_end.start()].decode("latin-1"))
    body = memoryview(data)[header_end.end() :]
    match header_end[1].lower():
        case b"ascii":
            return Mesh.of_points(_text_points(data, header_end.end(), layout))
        case b"binary":
            return Mesh.of_points(_binary_points(body, layout, by_field=False))
        case b"binary_compressed":
            return Mesh.of_points(_binary_points(_decompressed(body), layout, by_field=True))
    raise BadFileError(f"has data of the unknown kind {header_end[1].decode()!r}")


def _text_points(text: bytes, start: int, layout: _Layout) -> Array:
    points = points_in(text, start, [sum(layout.counts[:field]) for field in layout.coordinates])
    if len(points) < layout.points:
        raise BadFileError(f"is cut short: it promises {layout.points:,} points but has {len(points):,}")
    return points


def _binary_points(body: memoryview, layout: _Layout, by_field: bool) -> Array:
    """The body lists point after point or, if it was compressed, field after field."""
    if len(body) < layout.total_bytes:
        raise BadFileError(f"is cut short: its points take {layout.total_bytes:,} bytes, and it has {len(body):,}")
    points = np.empty((layout.points, 3))
    for axis, field in enumerate(layout.coordinates):
        offset = sum(layout.widths[:field])
        stride = sum(layout.widths)
        if by_field:
            offset *= layout.points
            stride = layout.widths[field]
        points[:, axis] = np.ndarray(layout.points, layout.types[field], body, offset, (stride,))
    return points


def _decompressed(body: memoryview) -> memoryview:
    if len(body) < _SIZES.size:
        raise BadFileError("is cut short after its header")
    packed_size, size = _SIZES.unpack_from(body)
    limits.check(size, limits.UNPACKED_BYTES, "bytes when unpacked")
    packed = body[_SIZES.size : _SIZES.size + packed_size]
    if len(packed) < packed_size:
        raise BadFileError(f"is cut short: it has {len(packed):,} of {packed_size:,} compressed bytes")
    unpacked = lzf.decompress(bytes(packed), size)
    if unpacked is None:
        raise BadFileError("has compressed data that is damaged")
    return memoryview(unpacked)
