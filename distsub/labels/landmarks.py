"""Landmark files: a row for each sample, with its id and then its coordinates."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from distsub.errors import DistsubError
from distsub.labels.csv import read_rows, read_text
from distsub.labels.finder import Finder, endings, folded

Coordinates = tuple[float, ...]


class _Line(NamedTuple):
    where: str
    name: str
    cells: list[str]


def _lines(path: Path, count: int) -> Iterator[_Line]:
    if not count:
        raise DistsubError(f"{path}: this kind of gallery takes no landmarks")
    for row in read_rows(path, read_text(path)):
        name, *cells = filter(None, row.cells)
        yield _Line(f"{path}: line {row.line}", name, cells)


def _coordinates(lines: Sequence[_Line], count: int) -> Coordinates:
    """Of the lines that name one sample, which must agree."""
    distinct = set()
    for line in lines:
        coordinates = tuple(map(_number, line.cells))
        if len(coordinates) != count or not all(map(math.isfinite, coordinates)):
            raise DistsubError(f"{line.where} should give {count} numbers after the id")
        distinct.add(coordinates)
        if len(distinct) > 1:
            raise DistsubError(f"{line.where} gives {line.name!r} other landmarks than an earlier line does")
    return distinct.pop()


def read_landmarks(path: Path, ids: Sequence[str], count: int) -> dict[str, Coordinates]:
    """Rows that name no sample, such as a title or a header, are passed over."""
    finder = Finder(ids)
    by_id = defaultdict(list)
    for line in _lines(path, count):
        position = finder.find(line.name, line.where)
        if position is not None:
            by_id[ids[position]].append(line)
    if not by_id:
        raise DistsubError(f"{path}: names none of the source's files in its first column")
    return {name: _coordinates(lines, count) for name, lines in by_id.items()}


class ProbeLandmarks:
    """For files that have no id. A row names one by the end of its path, so a source's own landmark file serves."""

    def __init__(self, path: Path, count: int) -> None:
        self._count = count
        self._by_name = defaultdict(list)
        for line in _lines(path, count):
            self._by_name[folded(line.name)].append(line)

    def of(self, *paths: str) -> Coordinates:
        """Of a file, given the ways to spell its path. They are empty if no row names it."""
        names = [name for path in paths for name in endings(path) if name in self._by_name]
        if not names:
            return ()
        return _coordinates(self._by_name[max(names, key=len)], self._count)


def _number(cell: str) -> float:
    """With a decimal comma or a typeset minus too. NaN if it is no number."""
    try:
        return float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return math.nan
