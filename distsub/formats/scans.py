"""Face scans as points in millimetres, from columns of text, range images or meshes."""

import re
import struct

import numpy as np

from distsub.arrays import Array
from distsub.errors import BadFileError
from distsub.formats import read_geometry
from distsub.formats.names import format_of, unpacked
from distsub.formats.text import NUMBERS, OTHER, Lines, plain_text, split_lines
from distsub.geometry.mesh import Mesh

_LEAST_POINTS = 500
#: A scan that is narrower than this cannot be in millimetres.
_METRES_BELOW = 10
#: A mesh with fewer vertices gets this many points on its faces.
_SURFACE_POINTS = 100_000
_AXES = (b"x", b"y", b"z")
_UNIT_IN_HEADING = re.compile(rb"[(\[].*?[)\]]|_mm?\b")
_FRGC_HEADER = re.compile(rb"\s*(\d+) rows\s+(\d+) columns\s+pixels[^\r\n]*")


def _read_columns(data: bytes) -> Array:
    """Three columns or more, under any header. A header that names x, y and z says which they are."""
    text = _space_separated(plain_text(data))
    lines = split_lines(text, ("nan", "-nan", "inf"))
    body = lines[_first_point(lines) :]
    columns = _coordinate_columns(_column_names(text[: body.offsets[0]]), body)
    body = body[np.isin(body.tags, (NUMBERS, OTHER))]  # rows that start with nan are missing points
    body.require((body.tags == NUMBERS) & (body.lengths > max(columns)), "is cut short or is not a point")
    points: Array = body.values[body.starts[:, None] + np.array(columns, int)]
    if b"nan" not in text.lower():
        body.require(np.isfinite(points).all(1), "has a coordinate that is not a number")
    return points


def _space_separated(text: bytes) -> bytes:
    text = text.replace(b'"', b"")
    late_rows = text[-2000:].splitlines()[-5:-1]
    sample = max(late_rows, key=len, default=b"")
    separators = b";|"
    # Commas separate the columns only if nothing else does; otherwise they are decimal marks.
    if len(re.split(rb"[\s;|]+", sample.strip())) < 3:
        separators += b","
    return text.translate(bytes.maketrans(separators, b" " * len(separators)))


def _first_point(lines: Lines) -> int:
    is_point = (lines.tags == NUMBERS) & (lines.lengths >= 3)
    # A title may start with a number too, but it goes on in words.
    is_point[is_point] = np.isfinite(lines.values[lines.starts[is_point] + 1])
    if not is_point.any():
        raise BadFileError("has no lines of x, y and z")
    return int(is_point.argmax())


def _column_names(header: bytes) -> list[bytes]:
    """The words of a header's last line, without units such as (mm)."""
    last_line = re.split(rb"[\r\n]", header.strip())[-1]
    return re.findall(rb"[a-z]\w*", _UNIT_IN_HEADING.sub(b"", last_line.lower()))


def _coordinate_columns(names: list[bytes], body: Lines) -> list[int]:
    width = int(body.lengths[0])
    if len(names) > width or not set(names) >= set(_AXES):
        return [0, 1, 2]
    first_column = body.values[body.starts[:5]]
    if len(names) == width - 1 and (np.diff(first_column) == 1).all():
        names = [b"row counter", *names]
    return [names.index(axis) for axis in _AXES]


def _read_frgc(data: bytes) -> Array:
    text = plain_text(data)
    header = _FRGC_HEADER.match(text)
    if not header:
        raise BadFileError("is not an FRGC range image: it does not start with its rows and columns")
    pixels = int(header[1]) * int(header[2])
    values = split_lines(text, start=header.end()).values
    if len(values) != 4 * pixels:
        raise BadFileError(f"is cut short or damaged: it has {len(values):,} of {4 * pixels:,} numbers")
    planes = values.reshape(4, pixels)  # flag, x, y, z
    points: Array = planes[1:, planes[0] != 0].T
    return points


def _read_bosphorus(data: bytes) -> Array:
    try:
        rows, columns, background, name_length = struct.unpack_from("<HHdH", data)
        (count,) = struct.unpack_from("<I", data, 14 + name_length)
        planes = np.frombuffer(data, "<f8", count, 18 + name_length).reshape(5, rows * columns)  # x, y, z, u, v
    except (struct.error, ValueError):
        raise BadFileError("is cut short or is not a Bosphorus range image") from None
    points: Array = planes[:3, planes[2] > background].T
    return points


def _surface_points(mesh: Mesh) -> Array:
    """A mesh's vertices and, if they are few, points on its faces too."""
    if not len(mesh.faces) or len(mesh.vertices) > _SURFACE_POINTS:
        return mesh.vertices
    corners = mesh.vertices[mesh.faces]
    areas = np.linalg.norm(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]), axis=1)
    even_steps = np.arange(_SURFACE_POINTS) / _SURFACE_POINTS * areas.sum()
    drawn = np.searchsorted(np.cumsum(areas), even_steps).clip(max=len(areas) - 1)
    barycentric = np.random.default_rng(0).dirichlet(np.ones(3), len(drawn))
    return np.vstack([mesh.vertices, np.einsum("pc,pcd->pd", barycentric, corners[drawn])])


#: Extension -> its reader, beside the mesh formats.
READERS = {
    **dict.fromkeys((".xyz", ".asc", ".pts", ".txt", ".csv"), _read_columns),
    ".abs": _read_frgc,
    ".bnt": _read_bosphorus,
}


def read_points(name: str, data: bytes) -> tuple[Array, float]:
    """(point, 3) in millimetres, and the millimetres in the file's unit."""
    if format_of(name).removesuffix(".gz") in READERS:
        extension, data = unpacked(name, data)
        points = READERS[extension](data)
    else:
        points = _surface_points(read_geometry(name, data))
    points = points[np.isfinite(points).all(1) & points.any(1)]  # scanners write NaN or zeros where they saw nothing
    if len(points) < _LEAST_POINTS:
        raise BadFileError(f"has only {len(points)} points; a face needs at least {_LEAST_POINTS}")
    millimetres = _guess_unit(points)
    return points * millimetres, millimetres


def _guess_unit(points: Array) -> float:
    """Millimetres or metres, in millimetres."""
    sample = points[:: len(points) // _LEAST_POINTS]
    low, high = np.percentile(sample, (5, 95), axis=0)
    if (high - low).max() < _METRES_BELOW:
        return 1000.0
    return 1.0
