"""Assembling a layer from old and new segments, and compacting it so that many nights do not slow it."""

from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass, field

import numpy as np

from distsub.arrays import spans
from distsub.runtime.cluster import Cluster
from distsub.store.catalog import Entry, content
from distsub.store.groups import Group
from distsub.store.manifest import Layer
from distsub.store.rows import Place, Rows
from distsub.store.storage import Storage

#: Segments under half full are merged once there are this many.
MOST_SMALL_SEGMENTS = 8
_COPY_SECONDS = 1e-4
#: Models with equal keys share a row.
RowKey = Callable[[Entry], Hashable]


def _copy(rows: Rows) -> str:
    first = Group(rows.storage, rows.segments[0])
    role = first.name.split("-")[1]
    dimensions = {name: first.array(name).metadata.dimension_names for name in first}
    return Group.write(rows.storage, role, rows.read_all(dimensions), dimensions).name


@dataclass
class LayerDraft:
    """Where each model's row is, while a run adds to the layer."""

    storage: Storage
    identity: str
    key: RowKey = content
    #: No segment may keep a row that no model uses.
    erase: bool = False
    places: dict[Hashable, Place] = field(default_factory=dict)
    #: The stored layer that it started from, if any.
    base: Layer | None = None
    _base_places: list[Place] | None = None
    _sizes: dict[str, int] = field(default_factory=dict)

    def inherit(self, layer: Layer, models: Sequence[Entry], damaged: Collection[str]) -> None:
        """Start from the sound rows of a stored layer of these models, if they are of the same identity."""
        if layer.identity != self.identity:
            return
        self.base = layer
        if layer.places in damaged:
            return
        self._base_places = Rows.of(self.storage, layer).listed()
        self._sizes = dict(layer.segments)
        self.places = dict(zip(map(self.key, models), self._base_places, strict=True))
        if damaged:
            self.places = {key: place for key, place in self.places.items() if place[0] not in damaged}

    def has(self, model: Entry) -> bool:
        return self.key(model) in self.places

    def add(self, segment: str, models: Sequence[Entry]) -> None:
        self._sizes[segment] = len(models)
        for row, model in enumerate(models):
            self.places.setdefault(self.key(model), (segment, row))

    def publish(self, models: Sequence[Entry], segment_rows: int, cluster: Cluster) -> Layer:
        """The layer of these models. A full segment has `segment_rows`."""
        places = [self.places[self.key(model)] for model in models]
        if self.base and places == self._base_places:
            return self.base
        moved = self._compact(set(places), segment_rows, cluster)
        rows = Rows.at(self.storage, [moved.get(place, place) for place in places])
        table = Group.write(self.storage, "places", {"places": rows.places})
        return Layer(self.identity, {segment: self._sizes[segment] for segment in rows.segments}, table.name)

    def _to_rewrite(self, live: set[Place], segment_rows: int) -> set[str]:
        rows = Rows.at(self.storage, list(live))
        used = dict(zip(rows.segments, np.bincount(rows.places[:, 0]).tolist(), strict=True))
        least_share = 1.0 if self.erase else 0.5
        wasteful = {segment for segment, count in used.items() if count < least_share * self._sizes[segment]}
        small = {segment for segment, count in used.items() if count < segment_rows / 2}
        if len(small) < MOST_SMALL_SEGMENTS:
            return wasteful
        return wasteful | small

    def _compact(self, live: set[Place], segment_rows: int, cluster: Cluster) -> dict[Place, Place]:
        """The new place of each row that was moved."""
        chosen = self._to_rewrite(live, segment_rows)
        moving = sorted(place for place in live if place[0] in chosen)
        parts = [moving[span] for span in spans(len(moving), segment_rows)]
        segments = cluster.gather(_copy, [Rows.at(self.storage, part) for part in parts], _COPY_SECONDS * len(moving))
        moved: dict[Place, Place] = {}
        for segment, part in zip(segments, parts, strict=True):
            self._sizes[segment] = len(part)
            moved |= {place: (segment, row) for row, place in enumerate(part)}
        return moved


@dataclass(frozen=True)
class Inputs:
    """What one method is fitted on and projects: a published layer, and the models of its rows."""

    models: Sequence[Entry]
    layer: Layer
    rows: Rows
    key: RowKey

    @classmethod
    def published(cls, draft: LayerDraft, models: Sequence[Entry], segment_rows: int, cluster: Cluster) -> "Inputs":
        layer = draft.publish(models, segment_rows, cluster)
        return cls(models, layer, Rows.of(draft.storage, layer), draft.key)
