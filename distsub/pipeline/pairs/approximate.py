"""Nearest neighbours at a stated recall: the stages of the search through cells, which docs/scale.md describes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from distsub.arrays import Array, Arrays, ceil_div, spans
from distsub.matching.cells import Cells
from distsub.matching.neighbours import Neighbours
from distsub.matching.rerank import Graph
from distsub.pipeline.pairs.nearest import MOST_NEIGHBOURS
from distsub.pipeline.pairs.probing import Prober, merge_into
from distsub.pipeline.pairs.recall import Recall, Sample, least_reach, sample_size
from distsub.pipeline.pairs.scratch import Scratch
from distsub.pipeline.pairs.sorting import Sorter, cell_count
from distsub.pipeline.pairs.tiles import Tiling
from distsub.results.distances import MeasuredRecall
from distsub.runtime.cluster import Cluster
from distsub.store.runs import Runs

_BLOCK_BYTES = 128 << 20
_LEAST_BLOCK = 1024
_BLOCKS_A_WORKER = 4
#: The entries of lists that one task holds, while it searches and while it merges.
_BLOCK_ENTRIES = 1 << 23
_PART_ENTRIES = 1 << 21
_MOST_PART_ROWS = 1 << 14
#: Cells are tried if they promise to take under this share of the time of exact search, which is at least so long.
_WORTHWHILE_SHARE = 0.5
_WORTHWHILE_SECONDS = 1.0
#: For that promise: about so many cells are searched, and the features are read or written so many times besides.
_USUAL_CELLS = 6
_PASSES = 6
#: Re-ranking chooses k from so many times as many nearest at first, and never from more than the most.
_FIRST_CANDIDATES = 4
_MOST_CANDIDATES = 4 * MOST_NEIGHBOURS
_ENTRY_SECONDS = 1e-7
_RERANK_SECONDS = 4e-4
_WIDENING = 1.5
_MOST_ATTEMPTS = 3
#: With more of exact search's pairs than this to match, cells would be the slower.
_MOST_SHARE = 0.8


class Reranking(NamedTuple):
    graph: Graph
    #: The lists of the queries in these rows, as they are when all targets take part.
    exactly: Callable[[Array], Neighbours]


@dataclass(frozen=True)
class Lists:
    """The result of a search, in parts that workers have written."""

    scratch: Scratch
    parts: list[slice]
    measured: MeasuredRecall  #: its share of the pairs is that of the last search, as estimated from the sample

    def read(self, part: int) -> Arrays:
        """`neighbours`, `distances` and, after re-ranking, `scores`."""
        return (self.scratch / part).read()

    def whole(self) -> Neighbours:
        parts = [self.read(part) for part in range(len(self.parts))]
        return Neighbours(*(np.concatenate([part[name] for part in parts]) for name in ("neighbours", "distances")))


class _Part(NamedTuple):
    number: int
    rows: slice
    #: Copies that took no part, as rows of this part; and the first copies of each, which are its nearest.
    spare: Array
    originals: Array
    sampled: Array  #: rows of this part


def _finish(scratch: Scratch, entries: Runs, length: int, k: int, graph: Graph | None, part: _Part) -> Array:
    """Write one part of the result, and give the distances that its sampled queries got."""

    def compute() -> Arrays:
        lists = Neighbours.empty(part.rows.stop - part.rows.start, length)
        merge_into(lists, entries, part.number, part.rows.start)
        lists.indices[part.spare] = part.originals
        lists.distances[part.spare] = 0
        if graph is None:
            return {"neighbours": lists.indices, "distances": lists.distances}
        lists, scores = graph.rerank_lists(lists, k)
        return {"neighbours": lists.indices, "distances": lists.distances, "scores": scores}

    sampled: Array = (scratch / part.number).once(compute)["distances"][part.sampled]
    return sampled


@dataclass(frozen=True)
class CellSearch:
    """The targets of `pairs` are numbered by position. A query that is a target too has that target's number."""

    pairs: Tiling
    k: int
    recall: float
    cluster: Cluster
    sampled: Array | None = None  #: the positions of the queries to measure the recall on, if not of any

    @cached_property
    def _targets(self) -> Array:
        """Positions of those that can be in a list. Ties go to the lower, so few of a file's copies can."""
        return self.pairs.columns.rows.distinct(copies=self.k + 1)

    @cached_property
    def _queries(self) -> Array:
        return self._targets if self.pairs.symmetric else np.arange(len(self.pairs.queries))

    @cached_property
    def _sorter(self) -> Sorter:
        matcher = self.pairs.matcher
        row_bytes = max(matcher.row_bytes, self.pairs.columns[:1].read().nbytes)
        a_workers_share = ceil_div(max(self.pairs.shape), _BLOCKS_A_WORKER * self.cluster.width)
        rows = min(max(a_workers_share, _LEAST_BLOCK), _BLOCK_BYTES // row_bytes, _BLOCK_ENTRIES // self.k)
        return Sorter(matcher, row_bytes, max(rows, 1), self.cluster)

    @property
    def scratch_bytes(self) -> int:
        """Roughly, at its peak: two copies of the features, and partial lists."""
        models = len(self._targets) + (0 if self.pairs.symmetric else len(self._queries))
        return 2 * models * self._sorter.row_bytes + 150 * self.k * len(self.pairs.queries)

    @cached_property
    def is_worthwhile(self) -> bool:
        if self.recall == 1 or self.pairs.seconds < _WORTHWHILE_SECONDS or not self._can_list(self.k):
            return False
        sorter, queries, targets = self._sorter, len(self._queries), len(self._targets)
        models = targets if self.pairs.symmetric else targets + queries
        cell_size = targets / cell_count(targets, sorter.row_bytes)
        seconds = (
            sorter.sorting_seconds(models, targets)
            + sorter.seconds(targets, min(sample_size(self.recall), queries))
            + sorter.seconds(queries, _USUAL_CELLS * max(cell_size, self.k))
            + sorter.seconds(_PASSES * models, 0)
        )
        # A sample cannot show a recall whose misses are rarer than one query in all.
        return seconds < _WORTHWHILE_SHARE * self.pairs.seconds and sample_size(self.recall) <= queries

    def sorter(self, scratch: Scratch) -> Sorter:
        return self._sorter.as_at_first(scratch / "plan")

    def prepared(self, scratch: Scratch) -> tuple[Sorter, Cells]:
        sorter = self.sorter(scratch)
        return sorter, self.cluster.stage("cells", sorter.fit, self.pairs.columns[self._targets], scratch / "cells")

    def lists(self, scratch: Scratch, reranking: Reranking | None = None) -> Lists | None:
        """None if it turns out that exact search is the quicker way to this recall.

        Searches among the same targets may share the scratch files, and then share their cells.
        """
        stage = self.cluster.stage
        sorter, cells = self.prepared(scratch)
        own = scratch / ("reranked" if reranking else "nearest")
        graph = reranking.graph if reranking else None
        sample, true, length = stage("sample", self._sample, sorter, own, reranking)
        needed = stage("reach", self._reaches, sample, true, cells, sorter, own)
        reach = least_reach(needed, self.recall)
        if reranking:  # a query's other near targets sway its scores, so they must be found too
            reach *= _WIDENING
        for attempt in range(_MOST_ATTEMPTS):
            if np.isinf(reach) or not self._can_list(length):
                break
            search = replace(self, k=length)
            prober = stage("sort", search._prober, cells, reach, sorter, scratch)
            share = search._share(prober, sample)
            if share >= _MOST_SHARE:
                break
            entries = stage("match", search._entries, prober, share, sorter, own / attempt / "entries")
            finish = partial(_finish, own / attempt / "lists", entries, length, self.k, graph)
            seconds = _ENTRY_SECONDS * len(entries) + (_RERANK_SECONDS * prober.result_rows if graph else 0)
            found = stage("merge", search._merge, finish, prober, sample, seconds)
            recall = Recall.between(found, true.distances)
            if recall.at_least >= self.recall:
                parts = list(spans(prober.result_rows, prober.part_rows))
                return Lists(own / attempt / "lists", parts, recall.reported(len(sample), share))
            reach = max(_WIDENING * reach, float(needed.max()))  # each attempt is a whole search, so be generous
            if reranking:
                length *= 2
        return None

    def _can_list(self, length: int) -> bool:
        return length <= _MOST_CANDIDATES and 2 * length < len(self._targets)

    def _sample(self, sorter: Sorter, scratch: Scratch, reranking: Reranking | None) -> tuple[Sample, Neighbours, int]:
        """With its true lists, and how long the lists of the nearest must be for those to be among them."""
        among = self._queries if self.sampled is None else self.sampled
        draw = partial(Sample.draw, self.pairs.queries, among, sample_size(self.recall), sorter)
        sample = Sample(**(scratch / "sample").once(lambda: draw().to_arrays()))

        def search() -> Arrays:
            if reranking is None:
                true, length = sample.nearest(self.pairs.columns[self._targets], self.k, sorter), self.k
            else:
                true = reranking.exactly(sample.rows)
                length = self._candidates(sample, true, reranking.graph, sorter)
            return {"indices": true.indices, "distances": true.distances, "length": np.array(length)}

        found = (scratch / "true").once(search)
        return sample, Neighbours(found["indices"], found["distances"]), int(found["length"])

    def _candidates(self, sample: Sample, true: Neighbours, graph: Graph, sorter: Sorter) -> int:
        """How many of the nearest re-ranking must choose from. This leaves half of the allowed misses to the cells."""
        length = _FIRST_CANDIDATES * max(self.k, 10)
        while self._can_list(length):
            reranked, _ = graph.rerank_lists(sample.nearest(self.pairs.columns, length, sorter), self.k)
            recall = Recall.between(reranked.distances, true.distances)
            if recall.at_least >= self.recall and recall.measured >= (1 + self.recall) / 2:
                break
            length *= 2
        return length

    def _reaches(self, sample: Sample, true: Neighbours, cells: Cells, sorter: Sorter, scratch: Scratch) -> Array:
        reaches = partial(sample.reaches, true, self.pairs.columns, cells, self.pairs.symmetric, sorter)
        return (scratch / "reaches").once(lambda: {"needed": reaches()})["needed"]

    def _prober(self, cells: Cells, reach: float, sorter: Sorter, scratch: Scratch) -> Prober:
        # Longer lists take in more copies, and only then are the targets sorted again.
        of_targets = scratch / f"targets-{len(self._targets)}"
        queries = targets = sorter.sort(cells, self.pairs.columns, self._targets, of_targets)
        if not self.pairs.symmetric:
            queries = sorter.sort(cells, self.pairs.queries, self._queries, scratch / "queries")
        part_rows = min(_PART_ENTRIES // self.k, _MOST_PART_ROWS)
        return Prober(cells, queries, targets, self.pairs.symmetric, reach, self.k, self.pairs.shape[0], part_rows)

    def _share(self, prober: Prober, sample: Sample) -> float:
        pairs_each = prober.pairs_each(sample.features)
        return len(prober.queries) * pairs_each * self.pairs.matcher.pair_seconds / self.pairs.seconds

    def _entries(self, prober: Prober, share: float, sorter: Sorter, scratch: Scratch) -> Runs:
        blocks = list(spans(len(prober.queries), min(sorter.block_rows, _BLOCK_ENTRIES // self.k)))
        seconds = share * self.pairs.seconds + sorter.seconds(_PASSES * len(self._targets), 0)
        return Runs.joined(self.cluster.gather(partial(prober.search, scratch), blocks, seconds))

    def _parts(self, part_rows: int, sample: Sample) -> Iterator[_Part]:
        count = len(self.pairs.queries)
        is_spare = np.ones(count, bool)
        is_spare[self._queries] = False
        order, starts = self.pairs.queries.rows.copies()
        for number, rows in enumerate(spans(count, part_rows)):
            spare = np.flatnonzero(is_spare[rows])
            originals = order[starts[rows][spare, None] + np.arange(self.k)]
            sampled = sample.rows[(rows.start <= sample.rows) & (sample.rows < rows.stop)]
            yield _Part(number, rows, spare, originals, sampled - rows.start)

    def _merge(self, finish: Callable[[_Part], Array], prober: Prober, sample: Sample, seconds: float) -> Array:
        """The distances that the sample got."""
        found = dict(self.cluster.map(finish, self._parts(prober.part_rows, sample), seconds, prober.parts))
        return np.concatenate([found[part] for part in range(prober.parts)])
