"""Points as columns of text, as in XYZ and PTS files."""

import re
from collections.abc import Iterator

import numpy as np

from distsub.arrays import Array
from distsub.errors import BadFileError
from distsub.formats.text import NUMBERS, OTHER, Lines, plain_text, split_lines
from distsub.geometry.mesh import Mesh

_AXES = (b"x", b"y", b"z")
_UNIT_IN_HEADING = re.compile(rb"[(\[].*?[)\]]|_mm?\b")
#: A row that starts with one of these is a point that the scanner missed.
_MISSING = ("nan", "-nan", "inf")
_LINE_END = re.compile(rb"[\r\n]|\Z")
#: Text is parsed in pieces, so that the columns which are dropped never take much memory.
_PIECE_BYTES = 8 << 20
#: A lone number this near the end is a row that was cut short.
_LAST_ROW_BYTES = 20


def read(data: bytes) -> Mesh:
    """Three columns or more, under any header. A header that names x, y and z says which they are."""
    text = _space_separated(plain_text(data))
    opening = split_lines(text, _MISSING, stop=_piece_end(text, 0))
    body = opening[_first_point(opening) :]
    columns = _coordinate_columns(_column_names(text[: body.offsets[0]]), body)
    return Mesh.of_points(points_in(text, int(body.offsets[0]), columns))


def points_in(text: bytes, start: int, columns: list[int]) -> Array:
    """(row, 3): these columns of the rows from `start` on, with NaN for a point that is missing."""
    pieces = [_points(lines, columns) for lines in _pieces(text, start)]
    return np.concatenate([np.empty((0, 3)), *pieces])


def _piece_end(text: bytes, start: int) -> int:
    end = _LINE_END.search(text, min(start + _PIECE_BYTES, len(text)))
    assert end
    return end.end()


def _pieces(text: bytes, start: int) -> Iterator[Lines]:
    while start < len(text):
        stop = _piece_end(text, start)
        yield split_lines(text, _MISSING, start, stop)
        start = stop


def _points(lines: Lines, columns: list[int]) -> Array:
    rows = lines[~_is_count(lines)]
    is_given = np.isin(rows.tags, (NUMBERS, OTHER))
    given = rows[is_given]
    given.require((given.tags == NUMBERS) & (given.lengths > max(columns)), "is cut short or is not a point")
    coordinates = given.values[given.starts[:, None] + np.array(columns)]
    if not np.isfinite(coordinates).all() and b"nan" not in _text_of(rows).lower():
        given.require(np.isfinite(coordinates).all(1), "has a coordinate that is not a number")
    points = np.full((len(rows), 3), np.nan)
    points[is_given] = coordinates
    return points


def _text_of(lines: Lines) -> bytes:
    last_end = _LINE_END.search(lines.text, int(lines.offsets[-1]))
    assert last_end
    return lines.text[lines.offsets[0] : last_end.end()]


def _is_count(lines: Lines) -> Array:
    """In a PTS file, each scan starts with its number of points."""
    is_followed = lines.offsets < len(lines.text) - _LAST_ROW_BYTES
    is_count: Array = (lines.tags == NUMBERS) & (lines.lengths == 1) & is_followed
    numbers = lines.values[lines.starts[is_count]]
    is_count[is_count] = numbers == np.rint(numbers)
    return is_count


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
