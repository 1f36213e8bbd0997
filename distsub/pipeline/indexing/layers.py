"""Assembling a layer from old and new segments, and compacting it so that many nights do not slow it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from distsub.arrays import spans
from distsub.pipeline.indexing.changes import Content, content
from distsub.runtime.cluster import Cluster
from distsub.store.catalog import Entry
from distsub.store.groups import Group
from distsub.store.manifest import Layer
from distsub.store.rows import Place, Rows
from distsub.store.storage import Storage
from distsub.store.versions import Snapshot

#: Segments under half full are merged once there are this many.
MOST_SMALL_SEGMENTS = 8


def _copy(rows: Rows) -> str:
    first = Group(rows.storage, rows.segments[0])
    dimensions = {name: first.array(name).metadata.dimension_names for name in first}
    return Group.write(rows.storage, first.name.split("-")[1], rows.read_all(dimensions), dimensions).name


@dataclass
class LayerDraft:
    """Where the row of each content is, while a run adds to it."""

    storage: Storage
    identity: str
    places: dict[Content, Place] = field(default_factory=dict)
    sizes: dict[str, int] = field(default_factory=dict)
    base: tuple[Layer, list[Place]] | None = None

    def inherit(self, previous: Snapshot, layer: Layer) -> None:
        """Start from a stored layer, if its rows are of the same identity."""
        if layer.identity == self.identity:
            self.base = layer, Rows.of(self.storage, layer).listed()
            self.places = dict(zip(map(content, previous.models), self.base[1], strict=True))
            self.sizes = dict(layer.segments)

    def add(self, segment: str, contents: Sequence[Content]) -> None:
        self.sizes[segment] = len(contents)
        for row, each in enumerate(contents):
            self.places.setdefault(each, (segment, row))

    def rows(self, contents: Iterable[Content]) -> Rows:
        return Rows.at(self.storage, [self.places[each] for each in contents])

    def publish(self, models: Sequence[Entry], full: int, purge: bool, cluster: Cluster) -> Layer:
        """`full` is the rows of a full segment. With `purge`, no segment keeps a row that no model uses."""
        places = [self.places[content(entry)] for entry in models]
        if self.base and places == self.base[1]:
            return self.base[0]
        moved = self._compact(set(places), full, purge, cluster)
        rows = Rows.at(self.storage, [moved.get(place, place) for place in places])
        table = Group.write(self.storage, "places", {"places": rows.places})
        return Layer(self.identity, {segment: self.sizes[segment] for segment in rows.segments}, table.name)

    def _compact(self, live: set[Place], full: int, purge: bool, cluster: Cluster) -> Mapping[Place, Place]:
        rows = Rows.at(self.storage, list(live))
        used = dict(zip(rows.segments, np.bincount(rows.places[:, 0]).tolist(), strict=True))
        small = {segment for segment, count in used.items() if 2 * count < full}
        wasteful = {segment for segment, count in used.items() if count * (1 if purge else 2) < self.sizes[segment]}
        chosen = wasteful | (small if len(small) >= MOST_SMALL_SEGMENTS else set())
        moving = sorted(place for place in live if place[0] in chosen)
        parts = [moving[span] for span in spans(len(moving), full)]
        names = cluster.gather(_copy, list(map(partial(Rows.at, self.storage), parts)), 1e-4 * len(moving))
        self.sizes |= {name: len(part) for name, part in zip(names, parts, strict=True)}
        return {place: (name, row) for name, part in zip(names, parts, strict=True) for row, place in enumerate(part)}
