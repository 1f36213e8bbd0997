"""Rows of arrays that lie scattered over segments."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from distsub.arrays import Array, Arrays, groups
from distsub.store.groups import Group
from distsub.store.manifest import Layer
from distsub.store.storage import Storage

#: A row's segment, and its number there.
Place = tuple[str, int]


@dataclass(frozen=True)
class Rows:
    """A handle that is cheap to slice and to send to a worker, which then reads the rows itself."""

    storage: Storage
    segments: Sequence[str]
    places: Array  #: (row, 2): a position in `segments`, and a row of that segment

    @classmethod
    def at(cls, storage: Storage, places: Sequence[Place]) -> "Rows":
        segments = sorted({segment for segment, _ in places})
        number = {segment: at for at, segment in enumerate(segments)}
        table = np.array([(number[segment], row) for segment, row in places], np.int32)
        return cls(storage, segments, table.reshape(-1, 2))

    @classmethod
    def of(cls, storage: Storage, layer: Layer) -> "Rows":
        return cls(storage, list(layer.segments), Group(storage, layer.places)["places"])

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, which: Array | slice | list[int]) -> "Rows":
        places = self.places[which].copy()
        used, places[:, 0] = np.unique(places[:, 0], return_inverse=True)
        return Rows(self.storage, [self.segments[at] for at in used], places)

    def listed(self) -> list[Place]:
        return [(self.segments[segment], row) for segment, row in self.places.tolist()]

    def by_segment(self) -> list[Array]:
        """Positions of the rows, segment by segment: the order that reads each chunk once."""
        return groups(self.places[:, 0])

    def storage_order(self) -> Array:
        return np.lexsort(self.places.T[::-1])

    def read(self, name: str) -> Array:
        out = None
        for positions in self.by_segment():
            segment, rows = self.places[positions[0], 0], self.places[positions, 1]
            first = int(rows.min())
            found = Group(self.storage, self.segments[segment]).read(name, slice(first, int(rows.max()) + 1))
            if len(found) != len(rows) or (np.diff(rows) != 1).any():
                found = found[rows - first]
            if len(positions) == len(self):
                return found
            out = np.empty((len(self), *found.shape[1:]), found.dtype) if out is None else out
            out[positions] = found
        return np.empty(0) if out is None else out

    def read_all(self, names: Iterable[str]) -> Arrays:
        return {name: self.read(name) for name in names}
