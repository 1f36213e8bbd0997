"""Assembling a layer from old and new segments, and compacting it so that many nights do not slow it."""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from distsub.arrays import Array, positions_in, spans
from distsub.runtime.cluster import Cluster
from distsub.store.catalog import content
from distsub.store.groups import Group
from distsub.store.manifest import Layer
from distsub.store.receipts import Receipt
from distsub.store.rows import Rows
from distsub.store.storage import Storage
from distsub.store.table import RowKey, Table

#: Segments under half full are merged once there are this many.
MOST_SMALL_SEGMENTS = 8
_COPY_SECONDS = 1e-4
_NOWHERE = -1
_NO_PLACE = np.full(2, _NOWHERE, np.int32)


def _copy(rows: Rows) -> str:
    first = Group(rows.storage, rows.segments[0])
    role = first.name.split("-")[1]
    dimensions = {name: first.array(name).dimensions for name in first}
    return Group.write(rows.storage, role, rows.read_all(dimensions), dimensions).name


def _rows_of(segment: int, count: int) -> Array:
    return np.column_stack([np.full(count, segment), np.arange(count)]).astype(np.int32)


@dataclass
class LayerDraft:
    """Where each model's row is, while a run adds to the layer. Of several rows for one key, the first counts."""

    storage: Storage
    identity: str
    key: RowKey = content
    #: No segment may keep a row that no model uses.
    erase: bool = False
    #: The stored layer that it started from, if any.
    base: Layer | None = None
    #: The rows of each segment, dead ones included. A place numbers the segments in this order.
    sizes: dict[str, int] = field(default_factory=dict)
    #: The models of `base`. Their keys are worked out only if a night has changed something.
    _inherited: Table | None = None
    _damaged: Collection[str] = ()
    _added: list[tuple[Array, Array]] = field(default_factory=list)
    #: All keys, their order and their places.
    _known: tuple[Array, Array, Array] | None = None

    def inherit(self, layer: Layer, models: Table, damaged: Collection[str]) -> None:
        """Start from the sound rows of a stored layer of these models, if they are of the same identity."""
        if layer.identity != self.identity:
            return
        self.base = layer
        if layer.places not in damaged:
            self.sizes = dict(layer.segments)
            self._inherited = models
            self._damaged = layer.segments.keys() & set(damaged)

    def add(self, segment: str, keys: Array) -> None:
        """A segment that has a row for each of these keys."""
        is_known = segment in self.sizes  # if its receipt has outlived a commit
        number = list(self.sizes).index(segment) if is_known else len(self.sizes)
        self._add(keys, _rows_of(number, len(keys)))
        self.sizes[segment] = len(keys)

    def take_up(self, receipt: Receipt) -> str:
        """Add its segment, and name that."""
        self.add(receipt.segment, Table.of(receipt.entries).keys(self.key))
        return receipt.segment

    def share(self, keys: Array, owners: Array) -> None:
        """Give each key the row of that one of the owners, unless it has its own."""
        self._add(keys, self._places(owners))

    def _add(self, keys: Array, places: Array) -> None:
        self._added.append((keys, places))
        self._known = None

    def _sound_inheritance(self) -> list[tuple[Array, Array]]:
        if self._inherited is None or self.base is None:
            return []
        places = Rows.of(self.storage, self.base).places
        is_sound = np.array([name not in self._damaged for name in self.base.segments], bool)[places[:, 0]]
        return [(self._inherited.keys(self.key)[is_sound], places[is_sound])]

    def _places(self, keys: Array) -> Array:
        if self._known is None:
            pieces = [(keys[:0], _rows_of(0, 0)), *self._sound_inheritance(), *self._added]
            known, places = map(np.concatenate, zip(*pieces, strict=True))
            self._known = known, np.argsort(known, kind="stable"), np.vstack([places, _NO_PLACE])
        known, order, places = self._known
        found: Array = places[positions_in(known, keys, order)]
        return found

    def _is_of(self, models: Table) -> bool:
        return models is self._inherited and not self._damaged

    def has(self, models: Table) -> Array:
        """Whether there is a row for each."""
        if self._is_of(models):
            return np.ones(len(models), bool)
        has: Array = self._places(models.keys(self.key))[:, 0] != _NOWHERE
        return has

    def lacking(self, models: Table) -> Array:
        """The ascending positions of the models that have no row; of the first one only, where several share a key."""
        positions = np.flatnonzero(~self.has(models))
        if not len(positions):
            return positions
        _, firsts = np.unique(models.keys(self.key)[positions], return_index=True)
        return positions[np.sort(firsts)]

    def publish(self, models: Table, segment_rows: int, cluster: Cluster) -> Layer:
        """The layer of these models. A full segment has `segment_rows`."""
        if self.base and self._is_of(models):
            return self.base
        places = self._places(models.keys(self.key))
        assert (places != _NOWHERE).all()
        self._known = None  # it is large, and later stages need the room
        if (
            self.base
            and self._inherited is not None
            and np.array_equal(places, Rows.of(self.storage, self.base).places)
        ):
            return self.base
        places = self._compacted(places, segment_rows, cluster)
        return published(Rows(self.storage, list(self.sizes), places), self.identity, self.sizes)

    def _is_to_rewrite(self, live: Array, segment_rows: int) -> Array:
        """For each segment, given the distinct places that are in use."""
        used = np.bincount(live[:, 0], minlength=len(self.sizes))
        least_share = 1.0 if self.erase else 0.5
        is_wasteful: Array = used < least_share * np.array(list(self.sizes.values()))
        is_small = (used > 0) & (used < segment_rows / 2)
        if np.count_nonzero(is_small) < MOST_SMALL_SEGMENTS:
            return is_wasteful
        is_either: Array = is_wasteful | is_small
        return is_either

    def _compacted(self, places: Array, segment_rows: int, cluster: Cluster) -> Array:
        """The places, once some segments have been rewritten."""
        rows = Rows(self.storage, list(self.sizes), places)
        distinct = rows.distinct()
        distinct = distinct[rows[distinct].storage_order()]
        moving = distinct[self._is_to_rewrite(places[distinct], segment_rows)[places[distinct, 0]]]
        if not len(moving):
            return places
        parts = [moving[span] for span in spans(len(moving), segment_rows)]
        segments = cluster.gather(_copy, [rows[part] for part in parts], _COPY_SECONDS * len(moving))
        moved = places.copy()
        for segment, part in zip(segments, parts, strict=True):
            moved[part] = _rows_of(len(self.sizes), len(part))
            self.sizes[segment] = len(part)
        of_each: Array = moved[rows.first_copies()]
        return of_each


def published(rows: Rows, identity: str, sizes: dict[str, int]) -> Layer:
    """The layer that has these rows. It lists its segments by name, and only those that are in use."""
    rows = rows[:]
    by_name = np.argsort(rows.segments)
    rows.places[:, 0] = np.argsort(by_name)[rows.places[:, 0]]
    table = Group.write(rows.storage, "places", {"places": rows.places})
    return Layer(identity, {segment: sizes[segment] for segment in sorted(rows.segments)}, table.name)


@dataclass(frozen=True)
class Inputs:
    """What one method is fitted on and projects: a published layer, and the models of its rows."""

    models: Table
    layer: Layer
    rows: Rows
    key: RowKey

    @classmethod
    def published(cls, draft: LayerDraft, models: Table, segment_rows: int, cluster: Cluster) -> "Inputs":
        layer = draft.publish(models, segment_rows, cluster)
        return cls(models, layer, Rows.of(draft.storage, layer), draft.key)
