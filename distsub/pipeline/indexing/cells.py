"""The cells that an index keeps: a copy of a method's features in which like models lie together."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain

import numpy as np

from distsub.arrays import Array, Arrays, ceil_div, spans
from distsub.matching.cells import Cells
from distsub.pipeline.indexing.layers import published
from distsub.pipeline.pairs.scratch import Scratch
from distsub.pipeline.pairs.sorting import Sorter
from distsub.pipeline.pairs.tiles import ModelSet
from distsub.pipeline.projection import FEATURES
from distsub.store.groups import Group
from distsub.store.manifest import Layer, StoredCells
from distsub.store.rows import Rows
from distsub.store.runs import Runs

#: A segment is one cell, unless that is smaller or larger than these.
_LEAST_SEGMENT_BYTES = 1 << 20
_MOST_SEGMENT_BYTES = 16 << 20
#: Each night's models get segments of their own. Those are merged once a cell lies in so many segments on average.
_MOST_SEGMENTS_A_CELL = 4
#: A segment is a night's if its cells have under this share of their members in it.
_STRAY_SHARE = 0.25
#: If those hold this share of the models, all segments are written again.
_MOST_STRAYS = 0.2
_NOWHERE = -1


def _segment_spans(starts: Array, row_bytes: int) -> list[slice]:
    """Of sorted records, given where each cell starts."""
    found = []
    start = 0
    for stop in starts[1:].tolist():
        if (stop - start) * row_bytes >= _LEAST_SEGMENT_BYTES or stop == starts[-1]:
            pieces = spans(stop - start, max(_MOST_SEGMENT_BYTES // row_bytes, 1))
            found += [slice(start + piece.start, start + piece.stop) for piece in pieces]
            start = stop
    return found


def _write_segments(runs: Runs, wanted: list[slice]) -> list[tuple[str, Array, Array]]:
    """Each segment's name, and the positions and homes of its rows."""
    written = []
    for records in runs.read(wanted):
        segment = Group.write(runs.storage, "cell", {FEATURES: np.ascontiguousarray(records["features"])})
        written.append((segment.name, records["row"].copy(), records["key"].copy()))
    return written


@dataclass
class CellDraft:
    """Where each model lies among the cells, while a run sorts models in. Of a file's copies, only the first is."""

    cells: Cells
    models: ModelSet  #: the method's own layer

    def __post_init__(self) -> None:
        self._homes = np.zeros(len(self.models), np.int32)
        self._places = np.full((len(self.models), 2), _NOWHERE, np.int32)
        self._sizes: dict[str, int] = {}

    @cached_property
    def _firsts(self) -> Array:
        return self.models.rows.first_copies()

    @cached_property
    def _distinct(self) -> Array:
        return self.models.rows.distinct()

    def inherit(self, old: StoredCells, positions: Array) -> None:
        """`positions` has each earlier model's position today, or -1."""
        storage = self.models.rows.storage
        survives = positions >= 0
        heirs = self._firsts[positions[survives]]
        self._homes[heirs] = Group(storage, old.homes)["homes"][survives]
        self._places[heirs] = Rows.of(storage, old.features).places[survives]
        self._sizes = dict(old.features.segments)

    def _to_sort(self) -> Array:
        """The new models, and any that lie so scattered that a query would read many segments."""
        is_new = self._places[self._distinct, 0] == _NOWHERE
        placed = self._distinct[~is_new]
        if 2 * len(placed) <= sum(self._sizes.values()):  # mostly dead rows, or none at all
            return self._distinct
        homes = self._homes[placed]
        _, stretch_of, lengths = np.unique(
            self._places[placed, 0].astype(np.int64) * len(self.cells) + homes, return_inverse=True, return_counts=True
        )
        cell_sizes = np.bincount(homes)
        is_stray = lengths[stretch_of] < _STRAY_SHARE * cell_sizes[homes]
        if len(lengths) < _MOST_SEGMENTS_A_CELL * np.count_nonzero(cell_sizes):
            return self._distinct.compress(is_new)
        if is_stray.mean() > _MOST_STRAYS:
            return self._distinct
        return np.union1d(self._distinct[is_new], placed[is_stray])

    def sort_in(self, sorter: Sorter, scratch: Scratch) -> None:
        which = self._to_sort()
        if not len(which):
            return
        runs = sorter.sort(self.cells, self.models, which, scratch / f"targets-{len(which)}")
        wanted = _segment_spans(runs.starts, runs.record_bytes)
        tasks = ceil_div(len(which), sorter.block_rows)
        batches = [wanted[span] for span in spans(len(wanted), ceil_div(len(wanted), tasks))]
        written = sorter.cluster.gather(partial(_write_segments, runs), batches, sorter.seconds(4 * len(which), 0))
        for segment, positions, homes in chain.from_iterable(written):
            self._homes[positions] = homes
            self._places[positions, 0] = len(self._sizes)
            self._places[positions, 1] = np.arange(len(positions))
            self._sizes[segment] = len(positions)

    @property
    def homes(self) -> Array:
        """In the smallest type that holds them, which a query sorts quickly."""
        homes: Array = self._homes[self._firsts].astype(np.min_scalar_type(len(self.cells)))
        return homes

    @property
    def sorted_models(self) -> ModelSet:
        """The same models, read from the cells' segments."""
        return replace(self.models, rows=Rows(self.models.rows.storage, list(self._sizes), self._places[self._firsts]))

    def publish(self, identity: str) -> tuple[str, Layer]:
        """The table of homes, and the layer."""
        rows = self.sorted_models.rows
        homes: Arrays = {"homes": self.homes}
        return Group.write(rows.storage, "homes", homes).name, published(rows, identity, self._sizes)
