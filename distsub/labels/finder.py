"""From the name that a label file gives a model to the model itself."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from distsub.errors import DistsubError
from distsub.formats.names import format_of, stem_of
from distsub.labels.label import composed


def _as_path(name: str) -> str:
    return name.replace("\\", "/").removeprefix("./")


def folded(name: str) -> str:
    return composed(_as_path(name)).casefold()


def _without_extension(path: str) -> str:
    name = folded(path)
    return name.removesuffix(format_of(name))


def _file_name(path: str) -> str:
    return folded(path).rpartition("/")[2]


def endings(path: str) -> list[str]:
    """Folded names for a file outside any source, the most exact first: its path, less more and more folders."""
    parts = folded(path).split("/")
    tails = ["/".join(parts[first:]) for first in range(len(parts))]
    return [name for tail in tails for name in (tail, _without_extension(tail))]


def _numbered(stem: str) -> str:
    """PSB's model 12 is the file m12 or 12."""
    digits = stem.removeprefix("m")
    return str(int(digits)) if digits.isdecimal() else stem


class _Spelling(NamedTuple):
    """A way to name a model. A name means an id if their keys are equal."""

    key_of_id: Callable[[str], str]
    key_of_name: Callable[[str], str]


_BY_STEM = _Spelling(lambda path: _numbered(stem_of(folded(path))), lambda name: _numbered(folded(name)))
#: From strict to loose.
_SPELLINGS = (
    _Spelling(str, _as_path),
    _Spelling(folded, folded),
    _Spelling(_without_extension, folded),
    _Spelling(_file_name, folded),
    _BY_STEM,
)


class Finder:
    """Finds a model by its id or, failing that, in any case, without its extension, or by its file name alone."""

    def __init__(self, ids: Sequence[str], source: str = "") -> None:
        self.ids = ids
        self.source = source
        self._positions = cache(self._positions_by_key)

    def _positions_by_key(self, spelling: _Spelling) -> dict[str, list[int]]:
        positions = defaultdict(list)
        for position, each in enumerate(self.ids):
            positions[spelling.key_of_id(each)].append(position)
        return positions

    def find(self, name: str, where: str, by_stem: bool = False) -> int | None:
        """The model's position. An ambiguous name is an error, which starts with `where`."""
        if self.source:
            name = name.removeprefix(f"{self.source}/")
        spellings = (_BY_STEM,) if by_stem else _SPELLINGS
        for spelling in spellings:
            found = self._positions(spelling).get(spelling.key_of_name(name), [])
            if len(found) > 1:
                first, second = (self.ids[position] for position in found[:2])
                raise DistsubError(f"{where}: {name!r} is ambiguous: it may mean {first} or {second}")
            if found:
                return found[0]
        return None

    def evidence(self, names: Iterable[str]) -> float:
        """How much a column of these names looks like ids: by the distinct models found, a bare number for half."""
        weights = {}
        for name in names:
            with suppress(DistsubError):
                weights[self.find(name, "")] = 0.5 if name.isdecimal() else 1.0
        weights.pop(None, None)
        return sum(weights.values())
