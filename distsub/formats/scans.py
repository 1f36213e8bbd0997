"""Face scans as points in millimetres."""

import re
import struct

import numpy as np

from distsub.arrays import Array
from distsub.errors import BadFileError
from distsub.formats import read_geometry
from distsub.formats.names import format_of, unpacked
from distsub.formats.text import NUMBERS, plain_text, scan
from distsub.geometry.mesh import Mesh

_LEAST_POINTS = 500
#: A scan that is narrower than this cannot be in millimetres.
_METRES_BELOW = 10


def _text(data: bytes) -> Array:
    """Three columns or more, under any header. A header that names x, y and z says which they are."""
    text = plain_text(data).replace(b'"', b"")
    sample = max(text[-2000:].splitlines()[-5:-1] or [b""], key=len)
    # Commas separate the columns only if nothing else does; otherwise they are decimal marks.
    commas = b"," if len(re.split(rb"[\s;|]+", sample.strip())) < 3 else b""
    text = text.translate(bytes.maketrans(b";|" + commas, b" " * (2 + len(commas))))
    lines = scan(text, ("nan", "-nan", "inf"))
    is_point = (lines.tags == NUMBERS) & (lines.lengths >= 3)
    is_point[is_point] = np.isfinite(lines.values[lines.starts[is_point] + 1])
    if not is_point.any():
        raise BadFileError("has no lines of x, y and z")
    first = int(is_point.argmax())
    heading = text[: lines.offsets[first]].strip().rpartition(b"\n")[2].rpartition(b"\r")[2].lower()
    names = re.findall(rb"[a-z]\w*", re.sub(rb"[(\[].*?[)\]]|_mm?\b", b"", heading))
    body, width = lines[first:], int(lines.lengths[first])
    named = {b"x", b"y", b"z"} <= set(names) and len(names) <= width
    unnamed = int(width - len(names) == 1 and (np.diff(body.values[body.starts[:5]]) == 1).all())  # a row counter
    columns = [unnamed + names.index(axis) for axis in (b"x", b"y", b"z")] if named else [0, 1, 2]
    body = body[body.tags <= NUMBERS]  # rows that start with nan are missing points
    body.require((body.tags == NUMBERS) & (body.lengths > max(columns)), "is cut short or is not a point")
    points: Array = body.values[body.starts[:, None] + np.array(columns, int)]
    if b"nan" not in text.lower():
        body.require(np.isfinite(points).all(1), "has a coordinate that is not a number")
    return points


def _frgc(data: bytes) -> Array:
    if not (header := re.match(rb"\s*(\d+) rows\s+(\d+) columns\s+pixels[^\r\n]*", plain_text(data))):
        raise BadFileError("is not an FRGC range image: it does not start with its rows and columns")
    values, count = scan(plain_text(data), start=header.end()).values, int(header[1]) * int(header[2])
    if len(values) != 4 * count:
        raise BadFileError(f"is cut short or damaged: it has {len(values):,} of {4 * count:,} numbers")
    planes = values.reshape(4, count)
    points: Array = planes[1:, planes[0] != 0].T
    return points


def _bosphorus(data: bytes) -> Array:
    try:
        rows, columns, background, name_length = struct.unpack_from("<HHdH", data)
        (count,) = struct.unpack_from("<I", data, 14 + name_length)
        planes = np.frombuffer(data, "<f8", count, 18 + name_length).reshape(5, rows * columns)
    except (struct.error, ValueError):
        raise BadFileError("is cut short or is not a Bosphorus range image") from None
    points: Array = planes[:3, planes[2] > background].T
    return points


def _covering(mesh: Mesh) -> Array:
    """A mesh's vertices and, if they are few, points on its faces too."""
    if not len(mesh.faces) or len(mesh.vertices) > 100_000:
        return mesh.vertices
    corners = mesh.vertices[mesh.faces]
    areas = np.linalg.norm(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]), axis=1)
    drawn = np.searchsorted(np.cumsum(areas), np.arange(100_000) / 100_000 * areas.sum())
    shares = np.random.default_rng(0).dirichlet(np.ones(3), len(drawn))
    return np.vstack([mesh.vertices, np.einsum("pc,pcd->pd", shares, corners[drawn.clip(max=len(areas) - 1)])])


READERS = dict.fromkeys((".xyz", ".asc", ".pts", ".txt", ".csv"), _text) | {".abs": _frgc, ".bnt": _bosphorus}


def read_points(name: str, data: bytes) -> tuple[Array, float]:
    """(point, 3) in millimetres, and the millimetres in the file's unit."""
    if format_of(name).removesuffix(".gz") in READERS:
        extension, data = unpacked(name, data)
        points = READERS[extension](data)
    else:
        points = _covering(read_geometry(name, data))
    points = points[np.isfinite(points).all(1) & points.any(1)]  # scanners write NaN or zeros where they saw nothing
    if len(points) < _LEAST_POINTS:
        raise BadFileError(f"has only {len(points)} points; a face needs at least {_LEAST_POINTS}")
    low, high = np.percentile(points[:: len(points) // _LEAST_POINTS], (5, 95), axis=0)
    unit = 1000.0 if (high - low).max() < _METRES_BELOW else 1.0
    return points * unit, unit
