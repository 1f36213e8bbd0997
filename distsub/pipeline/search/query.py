"""`query`: the nearest models of a few files or ids, here in this process."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import repeat
from typing import TYPE_CHECKING

import numpy as np

from distsub.arrays import Array, spans
from distsub.errors import DistsubError
from distsub.labels.csv import as_csv
from distsub.locations import Location
from distsub.matching import Distances
from distsub.matching.neighbours import sort_keys, split_keys
from distsub.matching.rerank import NEIGHBOURS, Graph
from distsub.pipeline.gallery import Gallery, IndexedMethod
from distsub.pipeline.indexing.describe import stacked
from distsub.pipeline.pairs.tiles import tile_size
from distsub.runtime.cluster import Cluster
from distsub.settings import Json

if TYPE_CHECKING:
    from distsub.pipeline.search.identify import Identifier

#: Features up to this size stay in memory between queries; larger ones are streamed for each call.
KEPT_BYTES = 2 << 30
_DISTANCES_AT_ONCE = 1 << 25


class Searcher:
    """Distances to all models of a gallery under one method."""

    def __init__(self, gallery: Gallery, indexed: IndexedMethod, keep: bool) -> None:
        self.gallery, self.indexed = gallery, indexed
        self._keeps = keep and len(gallery) * indexed.matcher.row_bytes <= KEPT_BYTES
        self._kept: list[tuple[Array, Distances]] | None = None
        self._graph: Graph | None = None

    def _tiles(self) -> Iterator[tuple[Array, Distances]]:
        models, matcher = self.indexed.models, self.indexed.matcher
        for positions in models.rows.by_segment():
            for span in spans(len(positions), max(tile_size(matcher), (32 << 20) // matcher.row_bytes)):
                yield positions[span], matcher.against(models[positions[span]].read())

    def distances(self, features: Array) -> Array:
        if self._keeps and self._kept is None:
            self._kept = list(self._tiles())
        out = np.empty((len(features), len(self.gallery)), np.float32)
        for positions, against in self._kept or self._tiles():
            out[:, positions] = against(features)
        return out

    def features(self, files: Sequence[Location]) -> Array:
        self.gallery.check_current(self.indexed)
        return self.indexed.projection.projector(stacked([self.gallery.describe(file) for file in files]))

    def graph(self, cluster: Cluster) -> Graph:
        self._graph = self._graph or Graph.of(self.gallery.neighbours(self.indexed, NEIGHBOURS, cluster))
        return self._graph

    def rows(self, files: Sequence[Location], ids: Sequence[str]) -> Iterator[tuple[str, int, Array, Array]]:
        """For each query: its name, its own position (-1 for a file), its features and its distances to all models."""
        positions, at_once = (
            self.gallery.positions(list(ids)) if ids else np.empty(0, int),
            min(256, max(1, _DISTANCES_AT_ONCE // (len(self.gallery) + 1))),
        )
        for span in spans(len(files), at_once):
            features = self.features(files[span])
            yield from zip(map(str, files[span]), repeat(-1), features, self.distances(features))
        for span in spans(len(positions), at_once):
            own, features = positions[span].tolist(), self.indexed.models[positions[span]].read()
            yield from zip((self.gallery.ids[at] for at in own), own, features, self.distances(features), strict=True)

    @cached_property
    def register(self) -> "Identifier":
        from distsub.pipeline.search.identify import Identifier

        return Identifier(self.gallery, self.indexed)


def best(scores: Array, k: int, own: int = -1) -> Array:
    """The positions of the k lowest scores but `own`, in order; ties go to the lower position."""
    near = np.flatnonzero(scores <= np.partition(scores, k)[k]) if len(scores) > k else np.arange(len(scores))
    near = near[near != own]
    return split_keys(np.sort(sort_keys(scores[near], near))[:k])[1]


def query(
    searcher: Searcher, files: Sequence[Location], ids: Sequence[str], k: int, rerank: bool, cluster: Cluster
) -> list[Json]:
    if not files and not ids:
        raise DistsubError("give at least one file or --id to query with")
    if k < 1:
        raise DistsubError("-k must be at least 1")
    gallery, answers = searcher.gallery, []
    graph = searcher.graph(cluster) if rerank and len(gallery) > 2 else None
    for name, own, features, distances in searcher.rows(files, ids):
        scores = graph.rerank(distances, own) if graph else distances
        matches = [
            {"id": gallery.ids[at], "distance": float(distances[at])} | ({"score": float(scores[at])} if graph else {})
            for at in best(scores, k, own)
        ]
        verdict = searcher.register.identify(features, own) if gallery.kind.biometric else {}
        answers.append({"query": name, **verdict, "matches": matches})
    return answers


def matches_csv(answers: Iterable[Json]) -> str:
    rows = (
        (answer["query"], rank, match["id"], round(match["distance"], 7))
        for answer in answers
        for rank, match in enumerate(answer["matches"], 1)
    )
    return as_csv(("query", "rank", "id", "distance"), rows)
