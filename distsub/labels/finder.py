"""From the name that a label file gives a model to the model itself."""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache

from distsub.errors import DistsubError
from distsub.formats.names import format_of, stem_of


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name.replace("\\", "/")).casefold().removeprefix("./")


def _bare(name: str) -> str:
    return name[: len(name) - len(format_of(name))]


def _numbered(stem: str) -> str:
    """PSB's model 12 is the file m12 or 12."""
    digits = stem.removeprefix("m")
    return str(int(digits)) if digits.isdecimal() else stem


#: From strict to loose: the key of an id, and the key of a name that is looked up.
_SPELLINGS: list[tuple[Callable[[str], str], Callable[[str], str]]] = [
    (str, lambda name: name.replace("\\", "/").removeprefix("./")),
    (_folded, _folded),
    (lambda each: _bare(_folded(each)), _folded),
    (lambda each: _folded(each).rpartition("/")[2], _folded),
    (lambda each: _numbered(stem_of(_folded(each))), lambda name: _numbered(_folded(name))),
]


class Finder:
    """Finds a model by its id or, failing that, in any case, without its extension, or by its file name alone."""

    def __init__(self, ids: Sequence[str], source: str = "") -> None:
        self.ids, self.source = ids, source
        self._table = cache(self._build)

    def _build(self, spelling: int) -> dict[str, list[int]]:
        table = defaultdict(list)
        for position, each in enumerate(self.ids):
            table[_SPELLINGS[spelling][0](each)].append(position)
        return table

    def evidence(self, names: Iterable[str]) -> float:
        """How much a column of these names looks like ids: by the distinct models found, a bare number for half."""
        found = {}
        for name in names:
            with suppress(DistsubError):
                found[self.find(name, "")] = 0.5 if name.isdecimal() else 1.0
        return sum(weight for position, weight in found.items() if position is not None)

    def find(self, name: str, where: str, by_stem: bool = False) -> int | None:
        name = name.removeprefix(f"{self.source}/") if self.source else name
        for spelling in range(len(_SPELLINGS))[-1 if by_stem else 0 :]:
            found = self._table(spelling).get(_SPELLINGS[spelling][1](name), [])
            if len(found) > 1:
                first, second = (self.ids[position] for position in found[:2])
                raise DistsubError(f"{where}: {name!r} is ambiguous: it may mean {first} or {second}")
            if found:
                return found[0]
        return None
