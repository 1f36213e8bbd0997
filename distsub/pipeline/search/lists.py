"""Each query's nearest targets, as `distances --top-k` finds and writes them."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import cast

import numpy as np

from distsub.arrays import Arrays, spans
from distsub.matching.neighbours import NOBODY, Neighbours
from distsub.matching.rerank import NEIGHBOURS, Graph
from distsub.pipeline.files.outputs import write_text
from distsub.pipeline.pairs.approximate import CellSearch, Lists, Reranking
from distsub.pipeline.pairs.nearest import add_nearest, nearest
from distsub.pipeline.pairs.zarr_result import ZarrResult
from distsub.pipeline.scores.stripes import StoredFeatures
from distsub.pipeline.search.pairs import Pairs
from distsub.pipeline.search.query import matches_csv
from distsub.pipeline.search.reranked import Reranker
from distsub.results.distances import EXACT, MeasuredRecall
from distsub.results.search import Answer, Match
from distsub.settings import fingerprint
from distsub.store.storage import Storage
from distsub.version import VERSION

_CSV_ENTRIES_AT_ONCE = 1 << 16
#: One missing edge changes many re-ranked lists, so the graph may miss only this share of what they may.
_GRAPH_MISSES = 0.25
_ROOM_ADVICE = "with --recall it holds a sorted copy of the features for a while, which exact search does not need"


@dataclass
class ListWriter:
    pairs: Pairs
    k: int  #: no more than there are targets to list
    recall: float | None
    rerank: bool

    def __post_init__(self) -> None:
        self._graph: Graph | None = None
        #: Of the last search through cells whose lists were used.
        self.measured = EXACT.copy()

    def write_zarr(self, storage: Storage) -> None:
        result = ZarrResult(storage, self.pairs.gallery.kind.private)
        result.check()
        variables = self.pairs.ids
        if found := self._through_cells(result):
            self.pairs.cluster.stage("write", result.fill_lists, found, self.pairs.cluster)
        else:
            arrays = self._exact()
            variables |= {name: (("query", "rank"), values) for name, values in arrays.items()}
            result.begin("lists")
        result.finish(variables, self.pairs.about | ({"recall": self.measured} if self.recall else {}))

    def write_csv(self, path: Path) -> None:
        private = self.pairs.gallery.kind.private
        beside = ZarrResult(Storage.at(path.with_name(f"{path.name}.unfinished")), private)
        found = self._through_cells(beside)
        parts = map(found.read, range(len(found.parts))) if found else [self._exact()]
        write_text(path, self._csv(parts), private)
        beside.discard()

    @property
    def _reranks(self) -> bool:
        """Two targets make no graph, so their distances are their scores."""
        return self.rerank and len(self.pairs.targets) > 2

    def _is_kept(self, k: int) -> bool:
        """Whether the index has such lists among the targets already."""
        return self.pairs.has_every_target and self.pairs.gallery.keeps_neighbours(self.pairs.indexed, k)

    @property
    def _kept_recall(self) -> MeasuredRecall:
        cells = self.pairs.indexed.stored.cells
        return cast(MeasuredRecall, cells.recall) if cells and cells.recall else EXACT

    @cached_property
    def _needs_matching(self) -> bool:
        """Unless the index's own lists are the answer."""
        if self._reranks or self.pairs.apart is not None or not self._is_kept(self.k):
            return True
        return self._kept_recall["at_least"] < (self.recall or 1)

    def _through_cells(self, result: ZarrResult) -> Lists | None:
        """None if exact search is asked for, or is as quick. The graph for re-ranking may come from cells even so."""
        if self.recall is None or not self._needs_matching:
            return None
        pairs = self.pairs
        search = CellSearch(pairs.tiling, self.k, self.recall, pairs.cluster)
        for_graph = CellSearch(pairs.among_targets, NEIGHBOURS, 1 - _GRAPH_MISSES * (1 - self.recall), pairs.cluster)
        graph_from_cells = self._reranks and not self._is_kept(NEIGHBOURS) and for_graph.is_worthwhile
        if not (search.is_worthwhile or graph_from_cells):
            return None
        result.check_room(search.scratch_bytes, _ROOM_ADVICE)
        result.begin(fingerprint(VERSION, pairs.job, pairs.apart is None, self.k, self.recall, self.rerank))
        result.require_on(pairs.cluster)
        if graph_from_cells and (lists := self._noted(for_graph.lists(result.scratch))):
            self._graph = Graph.of(lists.whole())
        if not search.is_worthwhile:
            return None
        if not self._reranks:
            return self._noted(search.lists(result.scratch))
        reranker = self._reranker()
        reranking = Reranking(reranker.graph, lambda rows: reranker.lists(pairs.queries[rows], pairs.cluster).lists)
        return self._noted(search.lists(result.scratch, reranking))

    def _noted(self, found: Lists | None) -> Lists | None:
        if found:
            self.measured = found.measured
        return found

    def _reranker(self) -> Reranker:
        if self._graph is None:
            self._graph = Graph.of(self.pairs.cluster.stage("neighbours", self._for_graph))
        features = StoredFeatures(self.pairs.indexed.matcher, self.pairs.indexed.models)
        return Reranker(features, self.pairs.targets, self._graph, self.k)

    def _for_graph(self) -> Neighbours:
        return self._kept(NEIGHBOURS) if self._is_kept(NEIGHBOURS) else self._exact_among_targets(NEIGHBOURS)

    def _kept(self, k: int) -> Neighbours:
        return self.pairs.gallery.neighbours(self.pairs.indexed, k, self.pairs.cluster)

    def _exact_among_targets(self, k: int) -> Neighbours:
        pairs = self.pairs
        return nearest(pairs.indexed.matcher, pairs.among_targets.queries, k, pairs.cluster)

    def _exact_apart(self, k: int) -> Neighbours:
        tiling = self.pairs.tiling
        lists = Neighbours.empty(len(self.pairs.targets) + len(self.pairs.queries), k)
        add_nearest(lists, tiling, self.pairs.cluster)
        return lists[tiling.queries.numbers]

    def _exact_seconds(self) -> float:
        pairs = self.pairs
        if not self._reranks:
            return pairs.tiling.seconds if self._needs_matching else 0
        seconds = len(pairs.queries) * len(pairs.targets) * pairs.indexed.matcher.pair_seconds
        return seconds if self._graph or self._is_kept(NEIGHBOURS) else seconds + pairs.among_targets.seconds

    def _exact(self) -> Arrays:
        """The same arrays as a part of `Lists`, with -1 in a place that no target fills."""
        pairs = self.pairs
        advice = "cells would not be quicker at this recall" if self.recall else "--recall 0.99 is much quicker"
        pairs.forewarn(self._exact_seconds(), advice)
        if self._reranks:
            lists, scores = pairs.cluster.stage("match", self._reranker().lists, pairs.queries, pairs.cluster)
        elif not self._needs_matching:
            self.measured = self._kept_recall.copy()
            lists = self._kept(self.k)
            scores = lists.distances
        else:
            search = self._exact_among_targets if pairs.apart is None else self._exact_apart
            lists = pairs.cluster.stage("match", search, self.k)
            scores = lists.distances
        arrays = {"neighbours": np.where(lists.indices == NOBODY, -1, lists.indices), "distances": lists.distances}
        return arrays | {"scores": scores} if self.rerank else arrays

    def _csv(self, parts: Iterable[Arrays]) -> Iterator[str]:
        """A few lines at a time, since those of a million models would fill the memory."""
        ids = self.pairs.gallery.snapshot.ids
        queries = iter(self.pairs.queries.tolist())
        header = matches_csv([])
        yield header
        for part in parts:
            for span in spans(len(part["distances"]), _CSV_ENTRIES_AT_ONCE // self.k):
                names = ids[self.pairs.targets[part["neighbours"][span]]].tolist()
                lists = zip(names, part["distances"][span].tolist(), strict=True)
                answers = (Answer(query=str(ids[next(queries)]), matches=_matches(*each)) for each in lists)
                yield matches_csv(answers).removeprefix(header)


def _matches(ids: list[str], distances: list[float]) -> list[Match]:
    """A place that no target fills is infinitely far."""
    return [Match(id=name, distance=far) for name, far in zip(ids, distances, strict=True) if far != math.inf]
