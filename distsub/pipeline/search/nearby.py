"""`query --recall`: a query is matched with the members of its nearest cells, and only those are read."""

from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import NamedTuple

import numpy as np

from distsub.arrays import Array, batched, groups
from distsub.matching import CLOSE, Distances, Matcher
from distsub.matching.cells import Cells, within_reach
from distsub.pipeline.pairs.recall import Recall, least_reach
from distsub.pipeline.projection import FEATURES
from distsub.results.distances import MeasuredRecall
from distsub.store.groups import Group
from distsub.store.manifest import StoredCells
from distsub.store.rows import Rows
from distsub.store.storage import READ_THREADS, Storage

_SEGMENTS_AT_ONCE = 16


class Width(NamedTuple):
    """How far to search for so many matches, and what that found for the index's sample."""

    k: int
    reach: float
    recall: Recall
    sample: int


class CellSearcher:
    """Segments that it has read stay in memory, up to `kept_bytes`."""

    def __init__(self, storage: Storage, stored: StoredCells, matcher: Matcher, kept_bytes: int) -> None:
        self._storage = storage
        self._stored = stored
        self._matcher = matcher
        self._sample = Group(storage, stored.reaches)
        self._most_rows = kept_bytes // matcher.row_bytes
        self._kept: dict[int, Distances] = {}  # from the least to the most recently used
        self._widths: dict[tuple[int, float], Width | None] = {}

    def width(self, k: int, recall: float) -> Width | None:
        """None if the index's sample cannot vouch for that."""
        if (k, recall) not in self._widths:
            needed = self._sample["needed"][:, :k]
            reach = least_reach(needed, recall) if needed.shape[1] == k else np.inf
            width = Width(k, reach, Recall.of((needed <= reach).mean(1)), len(needed))
            self._widths[k, recall] = width if np.isfinite(reach) else None
        return self._widths[k, recall]

    @cached_property
    def _usual_distance(self) -> float:
        """From a model of the gallery to its cell's centre. An index that has not noted it widens no search."""
        if "to_homes" not in self._sample:
            return np.inf
        return max(float(np.median(self._sample["to_homes"])), CLOSE)

    @cached_property
    def _cells(self) -> Cells:
        return Cells(self._matcher, Group(self._storage, self._stored.centres)["centres"])

    @cached_property
    def _rows(self) -> Rows:
        return Rows.of(self._storage, self._stored.features)

    @cached_property
    def _members(self) -> list[Array]:
        homes = Group(self._storage, self._stored.homes, len(self._rows))["homes"]
        sizes = np.bincount(homes, minlength=len(self._cells))
        return np.split(np.argsort(homes, kind="stable"), sizes.cumsum()[:-1])

    @cached_property
    def _sizes(self) -> Array:
        return np.array(list(map(len, self._members)))

    @cached_property
    def _segment_rows(self) -> Array:
        return np.array(list(self._stored.features.segments.values()))

    def _read(self, segment: int) -> Distances:
        name = self._rows.segments[segment]
        return self._matcher.against(Group(self._storage, name, int(self._segment_rows[segment]))[FEATURES])

    def _segments(self, numbers: list[int]) -> list[Distances]:
        found = {number: kept for number in numbers if (kept := self._kept.pop(number, None))}
        if lacking := [number for number in numbers if number not in found]:
            with ThreadPoolExecutor(READ_THREADS) as pool:
                found |= zip(lacking, pool.map(self._read, lacking), strict=True)
        self._kept |= found
        newest_first = np.array(list(self._kept)[::-1])
        for number in newest_first[self._segment_rows[newest_first].cumsum() > self._most_rows].tolist():
            self._kept.pop(number, None)
        return [found[number] for number in numbers]

    def _widened(self, reach: float, to_home: float) -> float:
        """The less a query is like the gallery, the more cells its nearest are spread over."""
        unusual = max(to_home - self._usual_distance, 0)
        return reach + unusual * max(reach / self._usual_distance, 1)  # well-parted families need no reach at all

    def distances(self, features: Array, width: Width) -> tuple[Array, MeasuredRecall]:
        """Of one query to all models. Those that it does not meet are infinitely far."""
        nearest = self._cells.nearest(features[None], len(self._cells))
        reach = self._widened(width.reach, float(nearest.distances[0, 0]))
        searched = nearest.indices[within_reach(nearest, self._sizes, reach, width.k)]
        positions = np.concatenate([self._members[cell] for cell in searched])
        segments, rows = self._rows.places[positions].T
        distances = np.full(len(self._rows), np.inf, np.float32)
        for batch in batched(groups(segments), _SEGMENTS_AT_ONCE):
            for at, against in zip(batch, self._segments([int(segments[at[0]]) for at in batch]), strict=True):
                distances[positions[at]] = against(features[None])[0, rows[at]]
        return distances, width.recall.reported(width.sample, len(positions) / len(distances))
