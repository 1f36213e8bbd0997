"""A catalogue in columns and in parts. Of a million entries, only one part at a time becomes Python objects."""

import hashlib
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import NamedTuple, cast

import numpy as np

from distsub.arrays import Array, Arrays, batched, ceil_div, groups
from distsub.store.catalog import COLUMNS, Entry, from_columns, to_columns
from distsub.store.groups import Group
from distsub.store.manifest import TablePart
from distsub.store.storage import Storage

PART_ROWS = 1 << 14
#: Models with equal keys share a row of a layer. A key is made of an entry's id and digest alone.
RowKey = Callable[[Entry], Hashable]
_KEY_BYTES = 16


class Part(NamedTuple):
    columns: Mapping[str, Array]  #: a stored part is a Group, which reads a column whenever it is asked for one
    rows: int
    first: str  #: its first id, which need not be given for a table's first part


def written_parts(storage: Storage, entries: Iterable[Entry], count: int) -> Iterator[Part]:
    """So many entries, stored in as few parts of about one size as can hold them."""
    if not count:
        return
    for batch in batched(entries, ceil_div(count, ceil_div(count, PART_ROWS))):
        yield Part(Group.write(storage, "models", to_columns(batch)), len(batch), batch[0].id)


class Table:
    """Entries in the order of their ids."""

    def __init__(self, parts: Sequence[Part]) -> None:
        self.parts = list(parts) or [Part(to_columns([]), 0, "")]
        self.starts: Array = np.cumsum([0, *(part.rows for part in self.parts)])
        self._looked_up: dict[tuple[int, str], Array] = {}
        self._keys: dict[RowKey, Array] = {}

    @classmethod
    def of(cls, entries: Iterable[Entry]) -> "Table":
        """In memory."""
        return cls([Part(to_columns(batch), len(batch), batch[0].id) for batch in batched(entries, PART_ROWS)])

    @property
    def stored(self) -> list[TablePart]:
        """Of a table whose parts are all stored."""
        return [TablePart(cast(Group, part.columns).name, part.rows, part.first) for part in self.parts]

    def __len__(self) -> int:
        return int(self.starts[-1])

    def __iter__(self) -> Iterator[Entry]:
        return chain.from_iterable(from_columns(part.columns) for part in self.parts)

    def all_ids(self) -> Iterator[str]:
        return chain.from_iterable(part.columns["id"].tolist() for part in self.parts)

    def by_part(self, positions: Array) -> Iterator[tuple[int, Array, Array]]:
        """Each part that has any of them, their places among the positions, and their rows in the part."""
        numbers = np.searchsorted(self.starts, positions, "right") - 1
        for places in groups(numbers):
            number = int(numbers[places[0]])
            yield number, places, positions[places] - self.starts[number]

    def column(self, name: str) -> Array:
        first, *others = (part.columns[name] for part in self.parts)
        return np.concatenate([first, *others]) if others else first

    def where(self, is_kept: Array) -> "Table":
        """Parts that lose no entry stay where they are, and the others come into memory."""
        if is_kept.all():
            return self
        parts = []
        for number, _, rows in self.by_part(np.flatnonzero(is_kept)):
            part = self.parts[number]
            if len(rows) < part.rows:
                columns: Arrays = {name: part.columns[name][rows] for name in COLUMNS}
                part = Part(columns, len(rows), columns["id"][0])
            parts.append(part)
        return Table(parts)

    def _ids_and_digests(self) -> Iterator[Entry]:
        for part in self.parts:
            for name, digest in zip(part.columns["id"].tolist(), part.columns["sha256"].tolist(), strict=True):
                yield Entry(name, 0, "", "", digest)

    def keys(self, key: RowKey) -> Array:
        """A short hash of each entry's key, so that keys can be sorted and searched as one array."""
        if key not in self._keys:
            texts = map(repr, map(key, self._ids_and_digests()))
            hashes = (hashlib.blake2b(text.encode(), digest_size=_KEY_BYTES).digest() for text in texts)
            self._keys[key] = np.fromiter(hashes, f"S{_KEY_BYTES}", len(self))
        return self._keys[key]

    def _kept(self, number: int, name: str) -> Array:
        """Whoever looks up a few entries is likely to come back for more."""
        if (number, name) not in self._looked_up:
            self._looked_up[number, name] = self.parts[number].columns[name]
        return self._looked_up[number, name]

    def values(self, name: str, positions: Array) -> Array:
        values = np.empty(len(positions), COLUMNS[name])
        for number, places, rows in self.by_part(positions):
            values[places] = self._kept(number, name)[rows]
        return values

    def ids(self, positions: Array | Sequence[int]) -> list[str]:
        ids: list[str] = self.values("id", np.asarray(positions, int)).tolist()
        return ids

    def entries(self, positions: Array | Sequence[int]) -> list[Entry]:
        return from_columns({name: self.values(name, np.asarray(positions, int)) for name in COLUMNS})

    @cached_property
    def cuts(self) -> list[str]:
        """The ids at which one part gives way to the next."""
        return [part.first for part in self.parts[1:]]

    def position(self, id: str) -> int | None:
        number = bisect_right(self.cuts, id)
        row = position_among(self._kept(number, "id"), id)
        return None if row is None else int(self.starts[number]) + row


def position_among(ids: Array, id: str) -> int | None:
    """Of sorted ids. NumPy's own search crashes on arrays of text."""
    at = bisect_left(ids, id)
    return at if at < len(ids) and ids[at] == id else None
