"""Landmark files: a row for each sample, with its id and then its coordinates."""

import math
from collections.abc import Sequence
from pathlib import Path

from distsub.errors import DistsubError
from distsub.labels.csv import read_rows, read_text
from distsub.labels.finder import Finder


def read_landmarks(path: Path, ids: Sequence[str], count: int) -> dict[str, tuple[float, ...]]:
    """Rows that name no sample, such as a title or a header, are passed over."""
    if not count:
        raise DistsubError(f"{path}: this kind of gallery takes no landmarks")
    finder = Finder(ids)
    landmarks: dict[str, tuple[float, ...]] = {}
    for row in read_rows(path, read_text(path)):
        where = f"{path}: line {row.line}"
        name, *cells = filter(None, row.cells)
        position = finder.find(name, where)
        if position is None:
            continue
        coordinates = tuple(map(_number, cells))
        if len(coordinates) != count or not all(map(math.isfinite, coordinates)):
            raise DistsubError(f"{where} should give {count} numbers after the id")
        earlier = landmarks.setdefault(ids[position], coordinates)
        if earlier != coordinates:
            raise DistsubError(f"{where} gives {name!r} other landmarks than an earlier line does")
    if not landmarks:
        raise DistsubError(f"{path}: names none of the source's files in its first column")
    return landmarks


def _number(cell: str) -> float:
    """With a decimal comma or a typeset minus too. NaN if it is no number."""
    try:
        return float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return math.nan
