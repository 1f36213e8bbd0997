"""Face scans as points in millimetres, from columns of text, range images or meshes."""

import re
import struct

import numpy as np

from distsub.arrays import Array
from distsub.errors import BadFileError
from distsub.formats import columns, read_geometry
from distsub.formats.names import format_of, unpacked
from distsub.formats.text import plain_text, split_lines
from distsub.geometry.mesh import Mesh

_LEAST_POINTS = 500
#: A scan that is narrower than this cannot be in millimetres.
_METRES_BELOW = 10
#: A mesh with fewer vertices gets this many points on its faces.
_SURFACE_POINTS = 100_000
_FRGC_HEADER = re.compile(rb"\s*(\d+) rows\s+(\d+) columns\s+pixels[^\r\n]*")


def _read_columns(data: bytes) -> Array:
    return columns.read(data).vertices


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
        height, width, background, name_length = struct.unpack_from("<HHdH", data)
        (count,) = struct.unpack_from("<I", data, 14 + name_length)
        planes = np.frombuffer(data, "<f8", count, 18 + name_length).reshape(5, height * width)  # x, y, z, u, v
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
