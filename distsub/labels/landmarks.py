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
    finder, landmarks = Finder(ids), dict[str, tuple[float, ...]]()
    for line, cells in read_rows(path, read_text(path)):
        name, *numbers = filter(None, cells)
        if (position := finder.find(name, f"{path}: line {line}")) is None:
            continue
        try:
            values = tuple(float(number.replace(",", ".").replace("\N{MINUS SIGN}", "-")) for number in numbers)
        except ValueError:
            values = ()
        if len(values) != count or not all(map(math.isfinite, values)):
            raise DistsubError(f"{path}: line {line} should give {count} numbers after the id")
        if landmarks.setdefault(ids[position], values) != values:
            raise DistsubError(f"{path}: line {line} gives {name!r} other landmarks than an earlier line does")
    if not landmarks:
        raise DistsubError(f"{path}: names none of the source's files in its first column")
    return landmarks
