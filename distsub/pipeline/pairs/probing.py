"""Matching queries with the members of their nearest cells, and merging what each task found into lists."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from distsub.arrays import Array, Arrays, ceil_div, groups, spans
from distsub.matching.cells import Cells, within_reach
from distsub.matching.neighbours import NOBODY, Neighbours
from distsub.pipeline.pairs.members import Members
from distsub.pipeline.pairs.scratch import Scratch
from distsub.pipeline.pairs.tiles import tile_size
from distsub.store.runs import Runs

_QUERIES_IN_CACHE = 256
_TARGET_BYTES = 16 << 20
#: Entries of lists that a task holds before it writes them out, and reads at once when it merges.
_ENTRIES_AT_ONCE = 1 << 22


class _Visit(NamedTuple):
    """Some of a cell's members, and the queries that search it."""

    targets: slice
    queries: Array


class _Found(NamedTuple):
    """Lists that have met only some of the targets, for the queries in these rows of the result."""

    rows: Array
    lists: Neighbours


@dataclass(frozen=True)
class Prober:
    cells: Cells
    queries: Runs
    targets: Runs | Members
    both_ways: bool  #: the targets have lists too, so that each pair is offered to both its models
    reach: float
    k: int
    result_rows: int
    part_rows: int  #: the result is merged in parts of so many rows
    bars: Array | None = None  #: by row: the distance that an entry must beat, if there are lists already

    def _within_reach(self, nearest: Neighbours) -> Array:
        return within_reach(nearest, np.diff(self.targets.starts), self.reach, self.k)

    def _searches_among_all(self, features: Array, which: Array) -> Iterator[Array]:
        """(2, search): one of these models, and a cell that it searches."""
        for span in spans(len(which), _QUERIES_IN_CACHE):
            nearest = self.cells.nearest(features[which[span]], len(self.cells))
            searched = self._within_reach(nearest)
            yield np.stack([which[span][np.nonzero(searched)[0]], nearest.indices[searched]])

    def _searches(self, queries: Array) -> Iterator[Array]:
        """The same for sorted queries, from the cells that their records name unless those are too few."""
        noted = Neighbours(queries["cells"], queries["cell_distances"])
        searched = self._within_reach(noted)
        go_further = np.flatnonzero(searched[:, -1])
        searched[go_further] = False
        yield np.stack([np.nonzero(searched)[0], noted.indices[searched]])
        yield from self._searches_among_all(queries["features"], go_further)

    def pairs_each(self, features: Array) -> float:
        """With how many targets such queries are matched, on average."""
        sizes = np.diff(self.targets.starts)
        searches = self._searches_among_all(features, np.arange(len(features)))
        return sum(int(sizes[cells].sum()) for _, cells in searches) / len(features)

    def _visits(self, queries: Array) -> Iterator[list[_Visit]]:
        """In the order of the targets, and in batches that are read together."""
        askers, cells = np.hstack(list(self._searches(queries)))
        batch: list[_Visit] = []
        batch_bytes = 0
        for searches in groups(cells):
            members = self.targets.span_of(cells[searches[0]])
            for span in spans(members.stop - members.start, tile_size(self.cells.matcher)):
                if batch_bytes > _TARGET_BYTES:
                    yield batch
                    batch, batch_bytes = [], 0
                batch.append(_Visit(slice(members.start + span.start, members.start + span.stop), askers[searches]))
                batch_bytes += (span.stop - span.start) * self.targets.record_bytes
        yield batch

    def _match(self, queries: Array, askers: Array, lists: Neighbours, targets: Array | Arrays) -> Neighbours | None:
        """Offer the targets to the lists of some queries. Gives the targets' own lists, if they have any."""
        distances_to = self.cells.matcher.against(targets["features"])
        mirror = Neighbours.empty(len(targets["number"]), min(self.k, len(askers))) if self.both_ways else None
        for span in spans(len(askers), _QUERIES_IN_CACHE):
            some = askers[span]
            theirs = lists[some]
            theirs.offer(distances_to(queries["features"][some]), queries["number"][some], targets["number"], mirror)
            lists.indices[some], lists.distances[some] = theirs.indices, theirs.distances
        return mirror

    def _found(self, span: slice) -> Iterator[_Found]:
        [queries] = self.queries.read([span])
        lists = Neighbours.empty(len(queries), self.k)
        for batch in self._visits(queries):
            read: Sequence[Array | Arrays] = self.targets.read([visit.targets for visit in batch])
            for visit, targets in zip(batch, read, strict=True):
                if mirror := self._match(queries, visit.queries, lists, targets):
                    yield _Found(targets["row"].copy(), mirror)
        yield _Found(queries["row"], lists)

    def _entries(self, found: list[_Found]) -> Arrays:
        rows = np.concatenate([rows.repeat(lists.indices.shape[1]) for rows, lists in found])
        indices = np.concatenate([lists.indices.ravel() for _, lists in found])
        distances = np.concatenate([lists.distances.ravel() for _, lists in found])
        filled = indices != NOBODY
        if self.bars is not None:
            filled &= distances <= self.bars[rows]
        parts = (rows[filled] // self.part_rows).astype(np.uint16 if self.parts <= 1 << 16 else np.int32)
        return {"key": parts, "row": rows[filled], "index": indices[filled], "distance": distances[filled]}

    @property
    def parts(self) -> int:
        return ceil_div(self.result_rows, self.part_rows)

    def _write_entries(self, scratch: Scratch, span: slice) -> Runs:
        written: list[Runs] = []
        held: list[_Found] = []
        entries = 0
        for found in self._found(span):
            if entries > _ENTRIES_AT_ONCE:
                written.append((scratch / len(written)).write_run(self._entries(held), self.parts))
                held, entries = [], 0
            held.append(found)
            entries += found.lists.indices.size
        written.append((scratch / len(written)).write_run(self._entries(held), self.parts))
        return Runs.joined(written)

    def search(self, scratch: Scratch, span: slice) -> Runs:
        """The entries that one span of the sorted queries adds to any list, keyed by the part of the result."""
        own: Scratch = scratch / span.start
        return own.runs_once(partial(self._write_entries, own, span))


def merge_into(lists: Neighbours, entries: Runs, part: int, first_row: int) -> None:
    """The lists are those of one part of the result, which starts at that row."""
    held = entries.span_of(part)
    for span in spans(held.stop - held.start, _ENTRIES_AT_ONCE):
        [some] = entries.read([slice(held.start + span.start, held.start + span.stop)])
        lists.take(some["row"] - first_row, some["index"], some["distance"])
