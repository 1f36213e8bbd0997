"""Rows of arrays that lie scattered over segments."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from distsub.arrays import Array, Arrays, groups, spans
from distsub.store.groups import Group
from distsub.store.manifest import Layer
from distsub.store.storage import Storage

#: A block of copies may have this many rows, however small their segment is.
_LEAST_BLOCK = 256


@dataclass(frozen=True)
class Rows:
    """A handle that is cheap to slice and to send to a worker, which then reads the rows itself."""

    storage: Storage
    segments: Sequence[str]
    places: Array  #: (row, 2): a position in `segments`, and a row of that segment

    @classmethod
    def of(cls, storage: Storage, layer: Layer) -> "Rows":
        return cls(storage, list(layer.segments), Group(storage, layer.places)["places"])

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, which: Array | slice | list[int]) -> "Rows":
        places = self.places[which].copy()
        used, places[:, 0] = np.unique(places[:, 0], return_inverse=True)
        return Rows(self.storage, [self.segments[at] for at in used], places)

    def by_segment(self) -> list[Array]:
        """Positions of the rows, segment by segment: the order that reads each chunk once."""
        return groups(self.places[:, 0])

    def blocks(self) -> list[Array]:
        """As `by_segment`, but cut so that copies, which share a row, make no block larger than its segment."""
        blocks = []
        for positions in self.by_segment():
            stored = len(np.unique(self.places[positions, 1]))
            blocks += [positions[span] for span in spans(len(positions), max(stored, _LEAST_BLOCK))]
        return blocks

    def copies(self) -> tuple[Array, Array]:
        """The storage order, in which a row's copies are adjacent; and for each position, where its copies start."""
        order = self.storage_order()
        is_first = np.diff(self.places[order], axis=0, prepend=-1).any(1)
        starts = np.empty(len(self), np.intp)
        starts[order] = np.flatnonzero(is_first)[is_first.cumsum() - 1]
        return order, starts

    def first_copies(self) -> Array:
        """For each position, the first that has the same row."""
        order, starts = self.copies()
        firsts: Array = order[starts]
        return firsts

    def distinct(self, copies: int = 1) -> Array:
        """Ascending positions of the first of each stored row's copies, or of the first few."""
        order, starts = self.copies()
        return np.sort(order[np.arange(len(self)) - starts[order] < copies])

    def storage_order(self) -> Array:
        """Positions of the rows, by segment and then by their number there."""
        return np.lexsort(self.places.T[::-1])

    def read(self, name: str) -> Array:
        """These rows of one array, in this handle's order."""
        by_segment = self.by_segment()
        if not by_segment:
            return np.empty(0)
        first, *others = by_segment
        found = self._read_in_segment(name, first)
        if not others:
            return found
        out = np.empty((len(self), *found.shape[1:]), found.dtype)
        out[first] = found
        for positions in others:
            out[positions] = self._read_in_segment(name, positions)
        return out

    def _read_in_segment(self, name: str, positions: Array) -> Array:
        """One read of the range that covers the rows, and a copy only if they are not just that range."""
        segment = self.segments[self.places[positions[0], 0]]
        rows = self.places[positions, 1]
        start = int(rows.min())
        covering = Group(self.storage, segment).read(name, slice(start, int(rows.max()) + 1))
        if len(covering) == len(rows) and (np.diff(rows) == 1).all():
            return covering
        picked: Array = covering[rows - start]
        return picked

    def read_all(self, names: Iterable[str]) -> Arrays:
        return {name: self.read(name) for name in names}
